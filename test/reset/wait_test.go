package reset

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
)

// The worker tells of the first end only after the reset, while the client is waiting for the second.
func TestWaitAfterAResetIgnoresLateNewsOfTheEarlierEnd(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		o := w.RegisterOutage("one")
		world.Text.Register(w.Registry, echoes("one"))
		var isHeldUp atomic.Bool
		p := w.Client().Intercept(func(call faulty.Call, do func() error) error {
			err := do()
			if call.Op == "Commit" && call.Change.Head.Instance.Status == history.Failed {
				isHeldUp.Store(true)
				time.Sleep(2 * time.Second)
			}
			return err
		}).Work()
		world.Start(p, world.Text, "a", "")
		w.Until("the failure is committed", isHeldUp.Load)
		o.SetDown("")
		mustReset(p, 0, nil)
		checkOutput(p, "a", "one")
	})
}
