package taskhub_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// failByRemainder completes for one input in four, fails for one cause for two, and for another for the fourth.
func failByRemainder(ctx *task.Context, n int) (int, error) {
	switch n % 4 {
	case 0:
		return n, nil
	case 1:
		return 0, fmt.Errorf("the card of %s has expired", ctx.InstanceID())
	default:
		return 0, fmt.Errorf("charge %d cents: the bank answered 503", n)
	}
}

func TestCausesGroupAndSelectInstances(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		// A store sees only ciphertext here, so it could not tell a cause.
		codec, err := taskhub.Encrypt(bytes.Repeat([]byte{7}, 32))
		w.OK(err)
		w.Options.Codec = codec
		world.Main.Register(w.Registry, failByRemainder)
		p := w.Serve()
		world.StartMany(p, world.Main, "order-", 12)
		world.StartMany(p, world.Child, "unknown-", 2)
		p.UntilStalled("unknown-0")
		p.UntilStalled("unknown-1")
		w.Until("all have ended", func() bool {
			return len(p.Statuses(tracking.Query{Statuses: []history.Status{history.Failed, history.Completed}})) == 12
		})
		w.Until("the stalls are listed", func() bool { return len(p.Statuses(tracking.Query{Stalled: true})) == 2 })

		causes, err := p.Causes(w.Ctx(), tracking.Query{}, nil)
		w.OK(err)
		var summary []string
		for _, g := range causes.Groups {
			summary = append(summary, fmt.Sprint(g.Count, " ", g.Name, ": ", g.Cause.Pattern))
			selected := p.Statuses(tracking.Query{Name: g.Name, Cause: g.Cause.ID})
			world.Same(w, "instances of "+g.Cause.Pattern, len(selected), g.Count)
			world.Same(w, "the example is among them", selected[g.Example] != "", true)
		}
		world.Same(w, "groups", summary, []string{
			"6 Main: charge … cents: the bank answered 503",
			"3 Main: the card of … has expired",
			"2 Child: orchestration Child is not registered on worker …; deploy code that has it",
		})
		world.Same(w, "partial", causes.Partial, false)

		sample, err := p.Causes(w.Ctx(), tracking.Query{}, &taskhub.CausesOptions{Sample: 8})
		w.OK(err)
		world.Same(w, "a sample is partial", sample.Partial, true)

		bankDown := tracking.Query{Cause: causes.Groups[0].Cause.ID}
		seen := map[string]int{}
		for o := (taskhub.ListOptions{PageSize: 2}); ; {
			page, err := p.ListPage(w.Ctx(), bankDown, &o)
			w.OK(err)
			world.Same(w, "the page fits", len(page.Instances) <= 2, true)
			for _, in := range page.Instances {
				seen[in.ID]++
			}
			o.Token = page.Next
			if o.Token == "" {
				break
			}
		}
		world.Same(w, "paged", seen, map[string]int{
			"order-2": 1, "order-3": 1, "order-6": 1, "order-7": 1, "order-10": 1, "order-11": 1,
		})

		purged, err := p.PurgeAll(w.Ctx(), bankDown, nil)
		w.OK(err)
		world.Same(w, "purged", purged, 6)
		world.Same(w, "left", len(p.Statuses(tracking.Query{})), 8)
		_, err = p.PurgeAll(w.Ctx(), tracking.Query{Cause: "the bank"}, nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "not the ID of a cause")
	})
}
