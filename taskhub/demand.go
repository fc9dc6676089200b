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

// demand also returns the measurement that the demand is worked out from.
func (h *Hub) demand(ctx context.Context, o DemandOptions) (Demand, scale.Look, error) {
	look, err := h.lookForWorkers(ctx, o)
	if err != nil {
		return Demand{}, scale.Look{}, fmt.Errorf("measure the queues of hub %s: %w", h.store.Name, err)
	}
	wanted := look.Wanted(cmp.Or(o.ActivitiesPerWorker, defaultActivities))
	return Demand{Queues: queuesOf(look), Wanted: wanted}, look, nil
}

// lookForWorkers measures the work that the workers of these options could do.
func (h *Hub) lookForWorkers(ctx context.Context, o DemandOptions) (scale.Look, error) {
	var p problems
	p.checkCount("ActivitiesPerWorker", o.ActivitiesPerWorker)
	if err := errors.Join(p...); err != nil {
		return scale.Look{}, err
	}
	look, err := h.lookAtQueues(ctx)
	if err != nil {
		return scale.Look{}, err
	}
	if len(o.Activities) > 0 {
		look.WorkItems, err = h.estimateShare(ctx, look.WorkItems, o.Activities)
		if err != nil {
			return scale.Look{}, err
		}
	}
	if o.ActivitiesOnly {
		look.Control = nil
		return look, nil
	}
	look.Jobs, err = h.hasJobs(ctx)
	return look, err
}

func queuesOf(look scale.Look) []Queue {
	describe := func(q storage.Queue, m scale.Queue) Queue {
		return Queue{Name: q.String(), Backlog: m.Backlog, Oldest: m.Oldest, InProgress: m.InProgress}
	}
	queues := []Queue{describe(storage.WorkItems, look.WorkItems)}
	for partition, measured := range look.Control {
		queues = append(queues, describe(storage.Queue(partition), measured))
	}
	return queues
}

// lookAtQueues must not miss work that moves from one queue to another. So it takes the work items first, since each
// becomes a control message. If nothing shows, it takes them again, since a control message may have become one.
func (h *Hub) lookAtQueues(ctx context.Context) (look scale.Look, err error) {
	look.WorkItems, err = h.lookAtWorkItems(ctx)
	if err != nil {
		return scale.Look{}, err
	}
	for partition := range h.store.Partitions {
		gauge, err := h.store.Queues.Gauge(ctx, storage.Queue(partition))
		if err != nil {
			return scale.Look{}, err
		}
		measured := scale.Queue{Backlog: gauge.Due, InProgress: gauge.Locked, Oldest: gauge.Oldest}
		look.Control = append(look.Control, measured)
	}
	if look.Wanted(1) == 0 {
		look.WorkItems, err = h.lookAtWorkItems(ctx)
	}
	return look, err
}

func (h *Hub) lookAtWorkItems(ctx context.Context) (scale.Queue, error) {
	items, err := h.store.Queues.Count(ctx, storage.WorkItems)
	if err != nil || items == 0 {
		return scale.Queue{}, err
	}
	gauge, err := h.store.Queues.Gauge(ctx, storage.WorkItems)
	due := gauge.Due
	if due > 0 && due == h.store.Traits.PeekLimit {
		due = max(items, due) // The gauge has stopped counting. This queue has no timers, so all its items may be due.
	}
	return scale.Queue{Backlog: due, InProgress: max(items-due, 0), Oldest: gauge.Oldest}, err
}

// maxSample bounds the work items that are read to tell whose they are.
const maxSample = 1000

// estimateShare returns the part of the work items that are for some activities.
func (h *Hub) estimateShare(ctx context.Context, all scale.Queue, activities []string) (scale.Queue, error) {
	if all == (scale.Queue{}) {
		return all, nil
	}
	size := cmp.Or(h.store.Traits.PeekLimit, maxSample)
	sample, _, err := h.store.Queues.Peek(ctx, storage.WorkItems, "", size)
	matches := 0
	for _, peeked := range sample {
		e, err := h.store.EnvelopeFormat.Decode(peeked.Body)
		hidesName := err != nil || e.Blob != ""
		if hidesName || slices.Contains(activities, e.Event.Name) {
			matches++
		}
	}
	return all.Share(matches, len(sample), len(sample) == size), err
}

// metricsTimeout bounds the look at the queues for one collection of metrics.
const metricsTimeout = 5 * time.Second

// observeQueues serves a collection of metrics.
func (h *Hub) observeQueues(ctx context.Context, report telemetry.Queue) error {
	ctx, cancel := context.WithTimeout(ctx, metricsTimeout)
	defer cancel()
	look, err := h.lookAtQueues(ctx)
	if err != nil {
		return fmt.Errorf("measure the queues of hub %s: %w", h.store.Name, err)
	}
	for _, q := range queuesOf(look) {
		report(q.Name, q.Backlog, q.InProgress, q.Oldest)
	}
	return nil
}
