package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/taskhub/internal/scale"
)

// Queue is the state of one of a hub's queues. A timer that is not due counts nowhere.
type Queue struct {
	// Name is "workitems", or "control-" and a partition's number.
	Name string
	// Backlog counts the messages that are due and not taken, and Oldest is how long the
	// first has been due. Azure counts up to 32 in a control queue. Past 32 work items it counts them all here.
	Backlog int
	Oldest  time.Duration
	// InProgress counts those that workers have taken: for activities also those put
	// back for another worker. Azure does not show it for a control queue.
	InProgress int
}

// Demand is the work that a hub has for a set of workers at one moment.
type Demand struct {
	// Queues has the work items first, and then each partition.
	Queues []Queue
	// Wanted is the number of workers that would run all the activities at once, and give
	// each partition that is behind its own. It is zero only if nothing is due, running or asked for.
	Wanted int
}

// DemandOptions describes the workers that [Hub.Demand] is asked about.
type DemandOptions struct {
	// Activities names the activities that the workers have. The default is all. With many work items
	// their share is estimated from the first, and on Azure any that is running counts.
	Activities []string
	// ActivitiesOnly says that the workers have no orchestrations or entities.
	ActivitiesOnly bool
	// ActivitiesPerWorker is the MaxActivities of each. The default is 128.
	ActivitiesPerWorker int

	_ growing
}

// Demand takes one look at the queues. It needs no worker, and changes nothing.
func (h *Hub) Demand(ctx context.Context, options *DemandOptions) (Demand, error) {
	d, _, err := h.demand(ctx, orZero(options))
	return d, err
}

func (h *Hub) demand(ctx context.Context, o DemandOptions) (d Demand, look scale.Look, err error) {
	var p problems
	p.checkCount("ActivitiesPerWorker", o.ActivitiesPerWorker)
	if err = errors.Join(p...); err == nil {
		look, err = h.look(ctx)
	}
	if err == nil && len(o.Activities) > 0 {
		look.WorkItems, err = h.share(ctx, look.WorkItems, o.Activities)
	}
	if err == nil && !o.ActivitiesOnly {
		look.Jobs, err = h.hasJobs(ctx)
	}
	if err != nil {
		return d, look, fmt.Errorf("measure the queues of hub %s: %w", h.store.Name, err)
	}
	if o.ActivitiesOnly {
		look.Control = nil
	}
	return Demand{queuesOf(look), look.Wanted(cmp.Or(o.ActivitiesPerWorker, defaultActivities))}, look, nil
}

func queuesOf(look scale.Look) (queues []Queue) {
	for i, q := range append([]scale.Queue{look.WorkItems}, look.Control...) {
		queues = append(queues, Queue{(storage.WorkItems + storage.Queue(i)).String(), q.Backlog, q.Oldest, q.InProgress})
	}
	return queues
}

// look takes the work items first, so that one which becomes its result is not missed,
// and if nothing shows, again last, for one that a control message has become.
func (h *Hub) look(ctx context.Context) (look scale.Look, err error) {
	look.Control = make([]scale.Queue, h.store.Partitions)
	look.WorkItems, err = h.lookAtWorkItems(ctx)
	for p := 0; p < len(look.Control) && err == nil; p++ {
		var g storage.Gauge
		g, err = h.store.Queues.Gauge(ctx, storage.Queue(p))
		look.Control[p] = scale.Queue{Backlog: g.Due, InProgress: g.Locked, Oldest: g.Oldest}
	}
	if err == nil && look.Wanted(1) == 0 {
		look.WorkItems, err = h.lookAtWorkItems(ctx)
	}
	return look, err
}

func (h *Hub) lookAtWorkItems(ctx context.Context) (scale.Queue, error) {
	items, err := h.store.Queues.Count(ctx, storage.WorkItems)
	if err != nil || items == 0 {
		return scale.Queue{}, err
	}
	g, err := h.store.Queues.Gauge(ctx, storage.WorkItems)
	if g.Due > 0 && g.Due == h.store.Traits.PeekLimit {
		g.Due = max(items, g.Due) // that queue has no timers
	}
	return scale.Queue{Backlog: g.Due, InProgress: max(items-g.Due, 0), Oldest: g.Oldest}, err
}

// sampleSize bounds the work items that are read to tell whose they are.
const sampleSize = 1000

func (h *Hub) share(ctx context.Context, all scale.Queue, activities []string) (scale.Queue, error) {
	if all == (scale.Queue{}) {
		return all, nil
	}
	most, theirs := cmp.Or(h.store.Traits.PeekLimit, sampleSize), 0
	sample, _, err := h.store.Queues.Peek(ctx, storage.WorkItems, "", most)
	for _, g := range sample {
		// One that lies in a blob does not show its name.
		if e, err := h.store.EnvelopeFormat.Decode(g.Body); err != nil || e.Blob != "" || slices.Contains(activities, e.Event.Name) {
			theirs++
		}
	}
	return all.Share(theirs, len(sample), len(sample) == most), err
}

// observeQueues serves a collection of metrics.
func (h *Hub) observeQueues(ctx context.Context, report telemetry.Queue) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	look, err := h.look(ctx)
	if err != nil {
		return fmt.Errorf("measure the queues of hub %s: %w", h.store.Name, err)
	}
	for _, q := range queuesOf(look) {
		report(q.Name, q.Backlog, q.InProgress, q.Oldest)
	}
	return nil
}
