package dashboard

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// vitals are the reads of the whole hub. Open pages share them, so a second costs the store nothing more.
type vitals struct {
	hub   *taskhub.Hub
	store *storage.Hub

	info   *cached[taskhub.Info]
	demand *cached[taskhub.Demand]
	scale  *cached[taskhub.Scale]
	board  *cached[maintenance.Board]
	// One of these is nil. Only a store with transactions can count, or list by age.
	census     *cached[storage.Census]
	sample     *cached[batch]
	sampleSize *cached[int]

	mu      sync.Mutex
	backlog map[int64]int // the highest reading in each slot
}

func newVitals(hub *taskhub.Hub, store *storage.Hub) *vitals {
	fresh := max(time.Second, store.Traits.MaxPollInterval)
	v := &vitals{hub: hub, store: store, backlog: map[int64]int{}}
	v.info = newCached(fresh, func(ctx context.Context) (taskhub.Info, error) { return hub.Info(ctx, nil) })
	v.demand = newCached(fresh, v.measure)
	v.scale = newCached(3*fresh, func(ctx context.Context) (taskhub.Scale, error) { return hub.Scale(ctx, nil) })
	v.scale.rest = 2 // it mostly waits
	v.board = newCached(fresh, func(ctx context.Context) (maintenance.Board, error) { return maintenance.Read(ctx, store) })
	if !store.HasStatusRows() {
		v.census = newCached(fresh, store.Atomic.Census)
	} else {
		v.sample = newCached(fresh, func(ctx context.Context) (batch, error) { return v.readSample(ctx, tracking.Query{}, "") })
		v.sampleSize = newCached(10*time.Minute, v.weigh)
	}
	return v
}

// forget has the next page show what an action has done.
func (v *vitals) forget() {
	v.info.forget()
	if v.census != nil {
		v.census.forget()
	} else {
		v.sample.forget()
	}
}

func (v *vitals) measure(ctx context.Context) (taskhub.Demand, error) {
	d, err := v.hub.Demand(ctx, nil)
	if err != nil {
		return d, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	now := maintenance.SlotOf(time.Now())
	v.backlog[now] = max(v.backlog[now], sumOf(d).Backlog)
	maps.DeleteFunc(v.backlog, func(slot int64, _ int) bool { return slot <= now-maintenance.Slots })
	return d, nil
}

func (v *vitals) backlogs() map[int64]int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.backlog)
}

// sumOf takes all the queues as one.
func sumOf(d taskhub.Demand) (sum taskhub.Queue) {
	for _, q := range d.Queues {
		sum.Backlog, sum.InProgress, sum.Oldest = sum.Backlog+q.Backlog, sum.InProgress+q.InProgress, max(sum.Oldest, q.Oldest)
	}
	return sum
}

// recorded reports whether the backlog is read while no page is open. Elsewhere each read may be billed.
func (v *vitals) recorded() bool { return v.store.File != nil }

func (v *vitals) record(ctx context.Context) {
	for v.recorded() && poll.Sleep(ctx, maintenance.Slot) == nil {
		// Any other error leaves a gap in the chart.
		if _, err := v.demand.get(ctx); errors.Is(err, taskhub.ErrClosed) {
			return
		}
	}
}
