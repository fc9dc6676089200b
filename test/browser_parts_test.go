//go:build unix

package test

import (
	"context"
	"errors"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// registerPress registers Publish, which has a child and an activity whose first attempt fails in mid-stream. It then
// sends each event Line to the same stream.
func registerPress(reg *task.Registry) {
	const Typeset = task.Activity[string, string]("Typeset")
	attempts := new(world.Tally)
	Typeset.Register(reg, func(ctx context.Context, title string) (string, error) {
		attempt := attempts.Add(task.Info(ctx).Key)
		if attempt == 1 {
			return "", errors.Join(printed.Write(ctx, "a draft"), errors.New("the press has jammed"))
		}
		return "", printed.Write(ctx, title)
	})
	world.Child.Register(reg, world.WaitOnce)
	task.Orchestration[string, string]("Publish").Register(reg, func(ctx *task.Context, title string) (string, error) {
		world.Child.Call(ctx, 0, task.ID(ctx.InstanceID()+"-proof"))
		_, err := Typeset.Call(ctx, title, task.Retry{MaxAttempts: 2, FirstDelay: 1}).Await()
		for err == nil {
			var line string
			line, err = task.Event[string]("Line").Wait(ctx).Await()
			err = errors.Join(err, printed.Send(ctx, line))
		}
		return "", err
	})
}

// The tests themselves are in browser/parts.test.js.
func TestPartsOfTheDashboardInABrowser(t *testing.T) {
	onEachSite(t, func(_ *testing.T, s *site) {
		const Tenants = task.Limit("Tenants")
		s.Registry = task.NewRegistry()
		registerPress(s.Registry)
		s.RegisterBasics()
		world.Main.Register(s.Registry, world.DoubleOnce)
		Tenants.Register(s.Registry, task.Bound{Concurrent: 1})
		s.WorkerOptions.ID = "<b>first</b>"
		p := s.hub.Work()

		start := func(o task.Orchestration[int, int], options taskhub.StartOptions) {
			_, err := taskhub.Start(s.Ctx(), p.Hub, o, 0, &options)
			s.OK(err)
		}
		start(world.Child, taskhub.StartOptions{ID: "holder", Limit: Tenants.Key("<i>acme</i>")})
		start(world.Main, taskhub.StartOptions{ID: "queued", Queue: "gpu"})
		start(world.Main, taskhub.StartOptions{ID: "lost", Version: "7"})
		start(world.Main, taskhub.StartOptions{ID: "yearly-by-hand"})
		world.Start(p, task.Orchestration[string, string]("Publish"), "book", "<img src=x onerror=alert(1)>")
		for _, name := range []string{"yearly", "yearly-eu"} {
			s.OK(taskhub.SetSchedule(s.Ctx(), p.Hub, name, world.Main, task.Schedule{Cron: "0 0 1 7 *"}, 0, nil))
		}
		_, err := p.TriggerSchedule(s.Ctx(), "yearly-eu", nil)
		s.OK(err)
		p.UntilWaits("holder", "event Number")
		start(world.Child, taskhub.StartOptions{ID: "next", Limit: Tenants.Key("<i>acme</i>")})

		// The second worker has only one of the activities.
		fewer := task.NewRegistry()
		world.Double.Register(fewer, func(_ context.Context, n int) (int, error) { return 2 * n, nil })
		p.UntilWaits("book", "event Line")
		_, err = p.StartWorker(s.Ctx(), fewer, &taskhub.WorkerOptions{ID: "second"})
		s.OK(err)

		s.serveDashboard(p)
		s.runInBrowser("parts.test.js")
	})
}
