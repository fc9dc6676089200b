package flow

import (
	"context"
	"slices"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// earlierLeases writes leases as a release does that knows only the first format.
type earlierLeases struct{ storage.Leases }

func (l earlierLeases) Swap(ctx context.Context, rows ...storage.Lease) error {
	rows = slices.Clone(rows)
	for i := range rows {
		rows[i].Format = 0
	}
	return l.Leases.Swap(ctx, rows...)
}

func formatOf(w *world.World) int {
	version, err := w.RawHub().Format.Version(w.Ctx())
	w.OK(err)
	return version
}

var released = world.Only(world.SQLite, world.Azure)

func TestHubKeepsItsFormatUntilSomethingNeedsTheNext(t *testing.T) {
	for name, use := range map[string]func(*world.Process){
		"queue":    func(p *world.Process) { world.Start(p, Caller, "", []job{{Key: "none", Queue: "gpu"}}) },
		"priority": func(p *world.Process) { startSession(p, "", taskhub.StartOptions{Priority: 1}) },
		"limit":    func(p *world.Process) { world.Start(p, Caller, "", []job{{}}) },
		"bound":    func(p *world.Process) { p.World.OK(p.SetLimit(p.World.Ctx(), PerTenant, task.Bound{}, nil)) },
	} {
		t.Run(name, func(t *testing.T) {
			world.On(t, released, func(w *world.World) {
				register(w)
				w.WorkerOptions.MaxActivities = 1
				p := w.Serve()
				world.Result(w, world.Start(p, Caller, "plain", jobs(3, job{Key: "none", Queue: "default"})))
				world.Same(w, "format", formatOf(w), storage.FirstFormat)
				use(p)
				w.Until("the format has moved", func() bool { return formatOf(w) == storage.LatestFormat })
			})
		})
	}
}

func TestNewFormatWaitsForTheWorkersOfAnEarlierRelease(t *testing.T) {
	world.On(t, released, func(w *world.World) {
		register(w)
		w.Wrap = world.Altered(func(hub *storage.Hub) { hub.Leases = earlierLeases{hub.Leases} })
		w.WorkerOptions.ID = "earlier"
		earlier := w.Serve()
		w.Wrap, w.WorkerOptions.ID = nil, "later"
		p := w.Serve()
		w.Until("they share the hub", func() bool { return p.PartitionsByOwner()["later"] == 2 })

		const refusal = "format version 2, which these live workers do not know: earlier; upgrade or stop them"
		_, err := taskhub.Start(w.Ctx(), p.Hub, Session, "", &taskhub.StartOptions{Priority: 1})
		w.ErrorIs(err, taskhub.ErrInvalid, refusal)
		w.ErrorIs(p.SetLimit(w.Ctx(), PerTenant, task.Bound{}, nil), taskhub.ErrInvalid, refusal)
		run := world.Start(p, Caller, "a", []job{{Key: "none", Priority: 1}})
		w.Mentions(p.UntilStalled("a"), refusal)
		world.Same(w, "format", formatOf(w), storage.FirstFormat)

		earlier.Stop()
		world.Same(w, "calls done", world.Result(w, run), 1)
		world.Same(w, "format", formatOf(w), storage.LatestFormat)
	})
}
