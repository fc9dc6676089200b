package dashboard

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// hubReads has the reads that cover the whole hub. Open pages share them, so a further page costs the store nothing.
type hubReads struct {
	hub   *taskhub.Hub
	store *storage.Hub
	// records reads instances as the engine does.
	records *commit.Store

	info    *cached[taskhub.Info]
	demand  *cached[taskhub.Demand]
	scale   *cached[taskhub.Scale]
	limits  *cached[[]taskhub.LimitInfo]
	board   *cached[maintenance.Board]
	workers *cached[[]taskhub.WorkerInfo]
	// heldUp and queued say which code is needed; see workers.go and queues.go.
	heldUp *cached[[]tracking.Instance]
	queued *cached[map[string]queueSample]
	// counts is set for a store with transactions, since only such a store can count, or list by age.
	counts *cached[storage.StatusCounts]
	// sample and sampleSize are set for any other store; see listing.go.
	sample     *cached[batch]
	sampleSize *cached[int]

	mu sync.Mutex
	// backlog holds the highest reading in each slot of time.
	backlog map[int64]int
}

func newHubReads(hub *taskhub.Hub, store *storage.Hub) *hubReads {
	lifetime := max(time.Second, store.Traits.MaxPollInterval)
	r := &hubReads{hub: hub, store: store, records: *inside.Of(hub), backlog: map[int64]int{}}
	r.info = newCached(lifetime, func(ctx context.Context) (taskhub.Info, error) { return hub.Info(ctx, nil) })
	r.demand = newCached(lifetime, r.readDemand)
	r.scale = newCached(3*lifetime, func(ctx context.Context) (taskhub.Scale, error) { return hub.Scale(ctx, nil) })
	r.scale.costFactor = 2 // This read mostly waits, which costs the store nothing.
	r.limits = newCached(lifetime, func(ctx context.Context) ([]taskhub.LimitInfo, error) {
		return hub.Limits(ctx, &taskhub.LimitsOptions{Busiest: rowsPerPage})
	})
	r.board = newCached(lifetime, func(ctx context.Context) (maintenance.Board, error) {
		return maintenance.Read(ctx, store)
	})
	r.workers = newCached(lifetime, func(ctx context.Context) ([]taskhub.WorkerInfo, error) {
		return hub.Workers(ctx, nil)
	})
	r.heldUp = newCached(lifetime, r.readHeldUp)
	r.queued = newCached(lifetime, r.readQueued)
	if store.HasStatusRows() {
		r.sampleSize = newCached(10*time.Minute, r.readSampleSize)
		r.sample = newCached(lifetime, func(ctx context.Context) (batch, error) {
			return r.readSample(ctx, tracking.Query{}, "")
		})
	} else {
		r.counts = newCached(lifetime, store.Atomic.CountByStatus)
	}
	return r
}

func (r *hubReads) isSampled() bool { return r.sample != nil }

// forget has the next page show what an action has done.
func (r *hubReads) forget() {
	r.info.forget()
	r.limits.forget()
	if r.isSampled() {
		r.sample.forget()
	} else {
		r.counts.forget()
	}
}

// countInstances reports whether the counts are of a sample that has only a part of the hub.
func (r *hubReads) countInstances(ctx context.Context) (_ storage.StatusCounts, isPartial bool, _ error) {
	if r.isSampled() {
		sample, err := r.sample.get(ctx)
		return sample.counts(), sample.next != "", err
	}
	counts, err := r.counts.get(ctx)
	return counts, false, err
}

// readDemand also keeps the backlog that it reads, for the chart.
func (r *hubReads) readDemand(ctx context.Context) (taskhub.Demand, error) {
	demand, err := r.hub.Demand(ctx, nil)
	if err != nil {
		return demand, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	slot := maintenance.SlotOf(now)
	r.backlog[slot] = max(r.backlog[slot], sumOfQueues(demand).Backlog)
	maps.DeleteFunc(r.backlog, func(slot int64, _ int) bool { return slot < firstSlot(now) })
	return demand, nil
}

func (r *hubReads) backlogBySlot() map[int64]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.backlog)
}

// sumOfQueues takes all the queues as one.
func sumOfQueues(d taskhub.Demand) (sum taskhub.Queue) {
	for _, q := range d.Queues {
		sum.Backlog += q.Backlog
		sum.InProgress += q.InProgress
		sum.Oldest = max(sum.Oldest, q.Oldest)
	}
	return sum
}

// recordsBacklog reports whether the backlog is also read while no page is open. That is so only for a hub in a file,
// since elsewhere each read may be billed.
func (r *hubReads) recordsBacklog() bool { return r.store.File != nil }

// recordBacklog reads the backlog once in each slot, until ctx ends or the hub is closed.
func (r *hubReads) recordBacklog(ctx context.Context) {
	if !r.recordsBacklog() {
		return
	}
	for {
		if err := poll.Sleep(ctx, maintenance.Slot); err != nil {
			return
		}
		// Any other error only leaves a gap in the chart.
		if _, err := r.demand.get(ctx); errors.Is(err, taskhub.ErrClosed) {
			return
		}
	}
}
