package control_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	other = task.Event[int]("Other")
	quote = task.Request[int, int]("Quote")
)

// untilAwaits waits until the kinds and names of the waits of the instance "a" are exactly these.
func untilAwaits(p *world.Process, want ...string) {
	w := p.World
	w.Helper()
	w.Until("a waits for "+strings.Join(want, ", "), func() bool {
		waits, err := p.Explain(w.Ctx(), "a", nil)
		w.OK(err)
		var got []string
		for _, wait := range waits {
			got = append(got, strings.TrimSpace(string(wait.For)+" "+wait.Name))
		}
		return slices.Equal(got, want)
	})
}

func TestSuspendedInstanceDoesNotWaitForWhatHasArrived(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.Patience = 5 * time.Second
		w.RegisterSlowDouble(time.Second)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, err := task.First(ctx,
				world.Double.Call(ctx, 1),
				world.Number.Wait(ctx, task.Timeout(time.Hour)),
				other.Wait(ctx, task.Timeout(2*time.Second)),
				quote.Wait(ctx),
			)
			return 0, err
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		p.UntilWaits("a", "event Number")
		w.OK(p.Suspend(w.Ctx(), "a", "", nil))
		untilAwaits(p, "resume", "activity Double", "timer", "timer",
			"event Number", "event Other", "request Quote")

		// The activity returns, and the wait for Other runs out.
		untilAwaits(p, "resume", "timer", "event Number", "request Quote")
		world.Raise(p, "a", task.Event[int]("quote"), 1) // An event is no request.
		world.Raise(p, "a", task.Event[int]("NUMBER"), 1)
		untilAwaits(p, "resume", "request Quote")
		_, err := taskhub.Ask(w.Within(time.Second), p.Hub, "a", quote, 1, nil)
		w.ErrorIs(err, nil)
		untilAwaits(p, "resume")
	})
}

func TestStalledInstanceDoesNotWaitForWhatHasArrived(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		untilAwaits(p, "event Number")
		p.Stop()
		w.Registry = task.NewRegistry()
		world.Child.Register(w.Registry, world.WaitOnce)
		world.Raise(p.Work(), "a", world.Number, 1)
		p.UntilStalled("a")
		world.Same(w, "waits", p.Waits("a"), "[]")
	})
}

func TestInstanceWhoseStartTimeHasComeWaitsForAWorker(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		p := w.Client()
		o := taskhub.StartOptions{ID: "a", At: time.Now().Add(time.Second)}
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &o)
		w.OK(err)
		untilAwaits(p, string(tracking.ForStart))
		untilAwaits(p, string(tracking.ForWorker))
	})
}
