package doctor_test

import (
	"testing"

	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/session/doctor"
)

// The repair job may list an instance as live, and come to it only when it has finished and its purge has begun.
func TestSafeRepairsLeaveAPurgeToWhoeverHasBegunIt(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "a", 1))
		p.UntilQuiet()
		p.Stop()
		purging := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "DeleteRow" {
				return world.ErrInjected
			}
			return do()
		})
		w.ErrorIs(purging.Purge(w.Ctx(), "a", nil), world.ErrInjected)

		run, err := doctor.Begin(w.Ctx(), *inside.Of(p.Hub))
		w.OK(err)
		w.OK(run.Examine(w.Ctx(), "a"))
		_, err = run.Conclude(w.Ctx(), doctor.SafeRepairs, func(found doctor.Problem) { w.Error("found", found) })
		w.OK(err)
		checkFinds(p, true, map[string]string{"a": "a purge was cut off"})
	})
}
