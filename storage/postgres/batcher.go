package postgres

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

const (
	// maxBatch bounds the calls that share a transaction.
	maxBatch = 256
	// A lane runs one batch at a time. One lane makes the largest batches, which cost least for each call. So a further
	// lane opens only beside a slow batch.
	defaultLanes = 3
	slowBatch    = 20 * time.Millisecond
)

// batcher lets the calls that wait at the same time share one transaction. A call never waits for others to come: it
// waits only while every lane is busy. So batches grow with the load.
type batcher[Call any] struct {
	db       *db
	maxLanes int
	// take returns how many of the first waiting calls make a batch, which is at least one.
	take func(waiting []Call) int
	// run leaves the outcome of each call in that call, or fails for all of them.
	run func(batch []Call) error

	mu      sync.Mutex
	waiting []*waiter[Call]
	lanes   int
	// lastBegan is when a lane last opened, or took a batch.
	lastBegan time.Time
}

type waiter[Call any] struct {
	call Call
	done chan error
}

func newBatcher[Call any](d *db, take func([]Call) int, run func([]Call) error) *batcher[Call] {
	return &batcher[Call]{db: d, maxLanes: defaultLanes, take: take, run: run}
}

func takeAll[Call any](waiting []Call) int { return len(waiting) }

// do returns once the call's batch has run. After an error the caller must not read the call, which may be in use.
func (b *batcher[Call]) do(ctx context.Context, call Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &waiter[Call]{call: call, done: make(chan error, 1)}
	if !b.add(w) {
		return storage.ErrClosed
	}
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
	}

	withdrawn := b.withdraw(w)
	if !withdrawn {
		select {
		case err := <-w.done:
			return err
		case <-time.After(finishGrace):
		}
	}
	return fmt.Errorf("waiting for the database: %w", ctx.Err())
}

// add reports false if the handle is closed.
func (b *batcher[Call]) add(w *waiter[Call]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lanes == 0 || (b.lanes < b.maxLanes && time.Since(b.lastBegan) > slowBatch) {
		started := b.db.spawn(b.runLane)
		if !started {
			return false
		}
		b.lanes++
		b.lastBegan = time.Now()
	}
	b.waiting = append(b.waiting, w)
	return true
}

// withdraw reports false if the call is in a batch already.
func (b *batcher[Call]) withdraw(w *waiter[Call]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.waiting, w)
	if i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
	}
	return i >= 0
}

// runLane runs batches until no call waits.
func (b *batcher[Call]) runLane() {
	for {
		runtime.Gosched() // The goroutines that are ready to run may add their calls.
		waiters, calls := b.nextBatch()
		if len(calls) == 0 {
			return
		}
		err := b.run(calls)
		for _, w := range waiters {
			w.done <- err
		}
	}
}

// nextBatch ends the caller's lane if no call waits.
func (b *batcher[Call]) nextBatch() ([]*waiter[Call], []Call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		b.lanes--
		return nil, nil
	}
	calls := make([]Call, min(len(b.waiting), maxBatch))
	for i := range calls {
		calls[i] = b.waiting[i].call
	}
	b.lastBegan = time.Now()
	n := b.take(calls)
	waiters := slices.Clone(b.waiting[:n])
	b.waiting = slices.Delete(b.waiting, 0, n)
	return waiters, calls[:n]
}
