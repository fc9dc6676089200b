package worker

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/poll"
)

const (
	// storingBytes bounds the large results that are being encoded and stored, since each is copied several times.
	// A larger result is stored alone.
	storingBytes = 16 << 20
	// pendingBytes is the size of the large results, stored just now or waiting to be, from which no activity begins.
	pendingBytes = 64 << 20
	// expectedBytes bounds the results that running activities are expected to return, going by earlier ones.
	// An activity waits for that room for expectedWait, and is then left for other workers.
	expectedBytes = 256 << 20
	expectedWait  = 5 * time.Second
	// storingLimit is how long one result may keep the others waiting.
	storingLimit = 30 * time.Second
)

// largeResults bounds the memory of activities' results until they are stored. The size of a result
// is not known until its activity returns, so the bounds hold back the activities that have not begun.
type largeResults struct {
	pending  *poll.Budget
	storing  *semaphore.Weighted
	expected *semaphore.Weighted

	mu sync.RWMutex
	// sizes holds the expected size for each name of an activity whose results have been large.
	sizes map[string]int
}

func newLargeResults() *largeResults {
	return &largeResults{
		pending:  poll.NewBudget(0, pendingBytes),
		storing:  semaphore.NewWeighted(storingBytes),
		expected: semaphore.NewWeighted(expectedBytes),
	}
}

func (l *largeResults) expectedSize(name string) int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.sizes[name]
}

// noteSize lets the expected size rise at once, and fall by half with each smaller result.
func (l *largeResults) noteSize(name string, bytes int) {
	if bytes < payload.LargeBytes && l.expectedSize(name) == 0 {
		return // The usual result is small, and must not take the write lock.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	size := max(bytes, l.sizes[name]/2)
	if size >= payload.LargeBytes {
		lazy.Put(&l.sizes, name, size)
	} else {
		delete(l.sizes, name)
	}
}

// reserveExpected takes room for the result that an activity is expected to return. The function
// that gives it back can be called more than once, and is nil if no large result is expected.
func (l *largeResults) reserveExpected(ctx context.Context, name string) (unreserve func(), _ error) {
	size := int64(l.expectedSize(name))
	if size == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, expectedWait)
	defer cancel()
	if err := l.expected.Acquire(ctx, size); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { l.expected.Release(size) }), nil
}

// resultRoom is the share of one activity. Only that activity's goroutine uses it.
type resultRoom struct {
	results *largeResults
	// release is nil until room is taken.
	release func()
}

// take waits until a result of this size may be encoded and stored, or until ctx ends.
// It does nothing for a small result, nor a second time.
func (r *resultRoom) take(ctx context.Context, bytes int) {
	if bytes < payload.LargeBytes || r.release != nil {
		return
	}
	results, weight := r.results, int64(min(bytes, storingBytes))
	results.pending.Charge(bytes)
	err := results.storing.Acquire(ctx, weight)
	free := sync.OnceFunc(func() {
		if err == nil {
			results.storing.Release(weight)
		}
		results.pending.Free(0, bytes)
	})
	timer := time.AfterFunc(storingLimit, free)
	r.release = func() {
		timer.Stop()
		free()
	}
	payload.CollectCopies(bytes)
}

// free is called once the result is stored.
func (r *resultRoom) free() {
	if r.release != nil {
		r.release()
	}
}
