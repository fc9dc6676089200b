package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub/internal/scale"
)

// Queue is the state of one of a hub's queues. A timer that is not due counts nowhere.
type Queue struct {
	// Name is "workitems", "control-" and a partition's number, or "workitems-" and the name of a named queue.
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
	// Queues has the default queue of work items first, then each partition, and then the named queues that are in use
	// or were asked about.
	Queues []Queue
	// Wanted is the number of workers that would run all the activities at once, and give
	// each partition that is behind its own. It is zero only if nothing is due, running or asked for.
	Wanted int
}

// DemandOptions describes the workers that [Hub.Demand] is asked about.
type DemandOptions struct {
	// Queues names the queues that the workers serve, as in [WorkerOptions]. The default is the default queue.
	Queues []string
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
	var p problems
	p.add(limit.CheckQueues(o.Queues))
	p.checkCount("ActivitiesPerWorker", o.ActivitiesPerWorker)
	err := errors.Join(p...)
	var all measures
	var look scale.Look
	if err == nil {
		all, err = h.measureQueues(ctx, queuesNamed(o.Queues))
	}
	if err == nil {
		look, err = h.lookForWorkers(ctx, all, o)
	}
	if err != nil {
		return Demand{}, scale.Look{}, fmt.Errorf("measure the queues of hub %s: %w", h.store.Name, err)
	}
	if o.ActivitiesOnly {
		all.control = nil
	}
	wanted := look.Wanted(cmp.Or(o.ActivitiesPerWorker, defaultActivities))
	return Demand{Queues: all.describe(), Wanted: wanted}, look, nil
}

// measures is one look at all the queues of a hub.
type measures struct {
	workItems map[storage.Queue]scale.Queue
	control   []scale.Queue
}

// lookForWorkers returns the work that the workers of these options could do. It narrows the measures of their queues
// to their activities.
func (h *Hub) lookForWorkers(ctx context.Context, all measures, o DemandOptions) (look scale.Look, err error) {
	for _, q := range queuesNamed(o.Queues) {
		if len(o.Activities) > 0 {
			all.workItems[q], err = h.estimateShare(ctx, q, all.workItems[q], o.Activities)
			if err != nil {
				return scale.Look{}, err
			}
		}
		look.WorkItems = look.WorkItems.Plus(all.workItems[q])
	}
	if o.ActivitiesOnly {
		return look, nil
	}
	look.Control = all.control
	look.Jobs, err = h.hasJobs(ctx)
	return look, err
}

func (all measures) describe() []Queue {
	describe := func(q storage.Queue, m scale.Queue) Queue {
		return Queue{Name: q.String(), Backlog: m.Backlog, Oldest: m.Oldest, InProgress: m.InProgress}
	}
	queues := []Queue{describe(storage.WorkItems, all.workItems[storage.WorkItems])}
	for partition, measured := range all.control {
		queues = append(queues, describe(storage.Control(partition), measured))
	}
	for _, q := range storage.SortedByName(slices.Collect(maps.Keys(all.workItems))) {
		if q != storage.WorkItems {
			queues = append(queues, describe(q, all.workItems[q]))
		}
	}
	return queues
}

// measureQueues measures the queues that are in use, and the served ones in any case.
//
// It must not miss work that moves from one queue to another. So it takes the work items first, since each becomes a
// control message. If nothing shows, it takes the served ones again, since a control message may have become one.
func (h *Hub) measureQueues(ctx context.Context, served []storage.Queue) (measures, error) {
	inUse, err := h.store.WorkItemQueues(ctx)
	if err != nil {
		return measures{}, err
	}
	all := measures{workItems: map[storage.Queue]scale.Queue{}}
	isInUse := func(q storage.Queue) bool { return slices.Contains(inUse, q) }
	servedButUnused := slices.DeleteFunc(slices.Clone(served), isInUse)
	if err := h.measureWorkItems(ctx, all, append(inUse, servedButUnused...)); err != nil {
		return measures{}, err
	}
	for partition := range h.store.Partitions {
		gauge, err := h.store.Queues.Gauge(ctx, storage.Control(partition))
		if err != nil {
			return measures{}, err
		}
		measured := scale.Queue{Backlog: gauge.Due, InProgress: gauge.Locked, Oldest: gauge.Oldest}
		all.control = append(all.control, measured)
	}

	seen := scale.Look{Control: all.control}
	for _, q := range served {
		seen.WorkItems = seen.WorkItems.Plus(all.workItems[q])
	}
	if seen.Wanted(1) == 0 {
		err = h.measureWorkItems(ctx, all, served)
	}
	return all, err
}

func (h *Hub) measureWorkItems(ctx context.Context, all measures, queues []storage.Queue) error {
	for _, q := range queues {
		measured, err := h.lookAtWorkItems(ctx, q)
		if err != nil {
			return err
		}
		all.workItems[q] = measured
	}
	return nil
}

func (h *Hub) lookAtWorkItems(ctx context.Context, q storage.Queue) (scale.Queue, error) {
	items, err := h.store.Queues.Count(ctx, q)
	if err != nil || items == 0 {
		return scale.Queue{}, err
	}
	gauge, err := h.store.Queues.Gauge(ctx, q)
	due := gauge.Due
	if due > 0 && due == h.store.Traits.PeekLimit {
		due = max(items, due) // The gauge has stopped counting. This queue has no timers, so all its items may be due.
	}
	return scale.Queue{Backlog: due, InProgress: max(items-due, 0), Oldest: gauge.Oldest}, err
}

// maxSample bounds the work items that are read to tell whose they are.
const maxSample = 1000

// estimateShare returns the part of the work items that are for some activities.
func (h *Hub) estimateShare(
	ctx context.Context, q storage.Queue, all scale.Queue, activities []string,
) (scale.Queue, error) {
	if all == (scale.Queue{}) {
		return all, nil
	}
	size := cmp.Or(h.store.Traits.PeekLimit, maxSample)
	sample, _, err := h.store.Queues.Peek(ctx, q, "", size)
	matches := 0
	for _, peeked := range sample {
		e, err := h.store.AsStored().EnvelopeFormat.Decode(peeked.Body)
		hidesName := err != nil || e.Blob != ""
		if hidesName || slices.Contains(activities, e.Event.Name) {
			matches++
		}
	}
	return all.Share(matches, len(sample), len(sample) == size), err
}
