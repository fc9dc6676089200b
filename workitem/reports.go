package workitem

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/poll"
)

var errAttemptOver = errors.New("the attempt is over; stop when the activity's context ends")

// reports holds what stores an activity's items and its progress. Each part starts on first use.
type reports struct {
	sender atomic.Pointer[streamSender]
	saver  atomic.Pointer[progressSaver]
	// foundProgress says that the activity has read progress that an earlier attempt has stored.
	foundProgress atomic.Bool

	// mu guards the start of a part against the close.
	mu     sync.Mutex
	closed bool
}

// startOnce returns a part of r, and starts it if need be.
func startOnce[T any](r *reports, part *atomic.Pointer[T], start func() *T) (*T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errAttemptOver
	}
	if part.Load() == nil {
		part.Store(start())
	}
	return part.Load(), nil
}

// reported says what an activity has stored.
type reported struct {
	// batch is nil unless the activity has written to a stream.
	batch *history.Batch
	// hasLostItems says that the worker has stopped before it could store all the activity's items.
	hasLostItems bool
	// spentProgress says that the store has progress which no attempt will want once the outcome is stored.
	spentProgress bool
}

// close returns when all that has been reported is stored, or the worker has stopped.
func (r *reports) close(result executor.ActivityResult) (all reported) {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()

	isTerminated := result.Kind == executor.Failed && executor.IsEngineFailure(result.Failure, executor.Terminated)
	mayRunAgain := result.Kind != executor.Completed && !isTerminated
	saver := r.saver.Load()
	if saver != nil {
		saver.close(mayRunAgain)
	}
	all.spentProgress = !mayRunAgain && (saver != nil || r.foundProgress.Load())
	if sender := r.sender.Load(); sender != nil {
		all.batch = sender.close()
		all.hasLostItems = sender.hasLostItems
	}
	return all
}

// retry tries until ctx ends, and logs each failure.
func (it *Item) retry(ctx context.Context, warning string, try func() error) error {
	return poll.Retry(ctx, try, func(err error) {
		if ctx.Err() == nil {
			it.cfg.Log.Warn(warning, append(it.LogFields(), zap.Error(err))...)
		}
	})
}
