package dashboard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	// maxPeeked bounds the work items that are read from each queue, and maxPeekedQueues the queues.
	maxPeeked       = 500
	maxPeekedQueues = 16
	// maxShownActivities bounds the names that are listed for one queue.
	maxShownActivities = 12
)

// queueSample says which activities the first work items of a queue are for.
type queueSample struct {
	// counts leaves out a work item that is so large that its name lies in a blob.
	counts map[view.Code]int
	// isPartial says that the queue may have further work items.
	isPartial bool
}

// readQueued looks into the queues of activities that are not empty. Its keys are the names of [taskhub.Queue].
func (r *hubReads) readQueued(ctx context.Context) (map[string]queueSample, error) {
	demand, err := r.demand.get(ctx)
	if err != nil {
		return nil, err
	}
	samples := map[string]queueSample{}
	for _, measured := range demand.Queues {
		q, isForActivities := workItemQueue(measured)
		if !isForActivities || measured.Backlog+measured.InProgress == 0 || len(samples) == maxPeekedQueues {
			continue
		}
		samples[measured.Name], err = r.peek(ctx, q)
		if err != nil {
			return nil, err
		}
	}
	return samples, nil
}

// workItemQueue returns the queue that a measure is of, and reports whether that holds activities.
func workItemQueue(measured taskhub.Queue) (storage.Queue, bool) {
	if measured.Name == storage.WorkItems.String() {
		return storage.WorkItems, true
	}
	name, isNamed := strings.CutPrefix(measured.Name, storage.WorkItems.String()+"-")
	return storage.Named(name), isNamed
}

func (r *hubReads) peek(ctx context.Context, q storage.Queue) (queueSample, error) {
	stored := r.store.AsStored() // The names of activities are in clear, so this needs no key.
	size := cmp.Or(stored.Traits.PeekLimit, maxPeeked)
	found, _, err := stored.Queues.Peek(ctx, q, "", size)
	sample := queueSample{counts: map[view.Code]int{}, isPartial: len(found) == size}
	queueName := cmp.Or(q.Name, storage.DefaultQueueName)
	for _, peeked := range found {
		if e, err := stored.EnvelopeFormat.Decode(peeked.Body); err == nil && e.Event.Name != "" {
			sample.counts[view.Code{Kind: view.Activity, Name: e.Event.Name, Queue: queueName}]++
		}
	}
	return sample, err
}

// queueRow is a queue of activities, with what lies in it.
type queueRow struct {
	taskhub.Queue
	// Label is the name by which workers and calls know the queue.
	Label string
	// Activities begins with those that no worker serves.
	Activities     []queuedActivity
	MoreActivities int
	IsPartial      bool
}

type queuedActivity struct {
	view.Coverage
	Count int
}

// queueRows returns the queues of activities among all the queues of a hub.
func queueRows(all []taskhub.Queue, samples map[string]queueSample, workers []taskhub.WorkerInfo) (rows []queueRow) {
	for _, measured := range all {
		q, isForActivities := workItemQueue(measured)
		if !isForActivities {
			continue
		}
		sample := samples[measured.Name]
		var unserved, served []queuedActivity
		for _, code := range slices.SortedFunc(maps.Keys(sample.counts), view.Code.Compare) {
			a := queuedActivity{Coverage: view.CoverageOf(code, workers), Count: sample.counts[code]}
			if a.IsMissing() {
				unserved = append(unserved, a)
			} else {
				served = append(served, a)
			}
		}
		activities := slices.Concat(unserved, served)
		shown := min(len(activities), maxShownActivities)
		rows = append(rows, queueRow{
			Queue:          measured,
			Label:          cmp.Or(q.Name, storage.DefaultQueueName),
			Activities:     activities[:shown],
			MoreActivities: len(activities) - shown,
			IsPartial:      sample.isPartial,
		})
	}
	return rows
}
