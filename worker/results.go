package worker

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/room"
)

const (
	// storingBytes bounds the large results that are being encoded and stored, since each is copied several times.
	// A larger result is stored alone.
	storingBytes = 16 << 20
	// pendingBytes is the size of the large results, stored just now or waiting to be, from which no activity begins.
	pendingBytes = 64 << 20
	// storingLimit is how long one result may keep the others waiting.
	storingLimit = 30 * time.Second
)

// largeResults bounds the memory of activities' results from their return until they are stored.
// The size of a result is not known before that, so the bound holds back the activities that have not begun.
type largeResults struct {
	pending *poll.Budget
	storing *semaphore.Weighted
}

func newLargeResults() *largeResults {
	return &largeResults{pending: poll.NewBudget(0, pendingBytes), storing: semaphore.NewWeighted(storingBytes)}
}

// resultRoom is the share of one activity. Only that activity's goroutine uses it.
type resultRoom struct {
	results *largeResults
	release func() // nil until room is taken
}

// take waits until a result of this size may be encoded and stored, or until ctx ends.
// It does nothing for a small result, nor a second time.
func (r *resultRoom) take(ctx context.Context, bytes int) {
	if bytes < room.LargePayload || r.release != nil {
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
	room.Collect(bytes)
}

// free is called once the result is stored.
func (r *resultRoom) free() {
	if r.release != nil {
		r.release()
	}
}
