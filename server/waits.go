package server

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The JavaScript SDK sets no deadline on a wait, and does not cancel one that it has given up on. Such waits would
// in time take every slot. So when none is free, the oldest wait without a deadline gives its slot to a new wait.

// minWait is how long a wait keeps its slot in any case. It is the JavaScript SDK's own default timeout.
const minWait = time.Minute

var errDisplaced = fmt.Errorf("the server is full, and this wait was its oldest; %w", errOverloaded)

// endlessWaits holds the waits that have no deadline. The zero value is ready to use.
type endlessWaits struct {
	mu sync.Mutex
	// byAge holds values of the type *endlessWait, the oldest first.
	byAge list.List
}

type endlessWait struct {
	began  time.Time
	cancel context.CancelCauseFunc
}

// add returns a context that ends if the wait is displaced. Remove reports whether the wait still has its slot.
func (w *endlessWaits) add(ctx context.Context) (_ context.Context, remove func() (hasSlot bool)) {
	ctx, cancel := context.WithCancelCause(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	entry := w.byAge.PushBack(&endlessWait{began: time.Now(), cancel: cancel})
	return ctx, func() bool {
		defer cancel(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		listed := w.byAge.Len()
		w.byAge.Remove(entry) // This does nothing if the wait was displaced.
		return w.byAge.Len() < listed
	}
}

// displaceOldest ends the oldest wait if that has had its time, and reports whether it did.
// The caller then has its slot.
func (w *endlessWaits) displaceOldest() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	entry := w.byAge.Front()
	if entry == nil {
		return false
	}
	oldest := entry.Value.(*endlessWait)
	if time.Since(oldest.began) < minWait {
		return false
	}
	w.byAge.Remove(entry)
	oldest.cancel(errDisplaced)
	return true
}

// enterWait takes a slot for a wait. The caller waits under the context that is returned, and then calls leave.
func (s *Server) enterWait(ctx context.Context) (_ context.Context, leave func(), _ error) {
	if err := s.waits.take(); err != nil {
		displaced := s.endless.displaceOldest()
		if !displaced {
			return nil, nil, err
		}
	}
	if _, hasDeadline := ctx.Deadline(); hasDeadline {
		return ctx, s.waits.free, nil
	}
	ctx, remove := s.endless.add(ctx)
	return ctx, func() {
		hasSlot := remove()
		if hasSlot {
			s.waits.free()
		}
	}, nil
}

// wait waits for whichever instance has an ID. If the instance is replaced, it goes on to wait for the new one.
// If there is none, it waits for one to be started, since an entity or an orchestration may be about to do that.
func (s *Server) wait(ctx context.Context, id string, o taskhub.WaitOptions) (tracking.Instance, error) {
	startBy := latestStart(ctx)
	ctx, leave, err := s.enterWait(ctx)
	if err != nil {
		return tracking.Instance{}, err
	}
	defer leave()
	ctx, cancel := s.untilClosed(ctx)
	defer cancel()
	lastIncarnation := ""
	for {
		in, err := s.hub.Wait(ctx, id, &o)
		if !errors.Is(err, taskhub.ErrNotFound) {
			return in, withCause(ctx, err)
		}
		in, err = s.statusOnceStarted(ctx, id, startBy)
		if err != nil {
			return in, withCause(ctx, err)
		}
		if in.Incarnation == lastIncarnation {
			return in, nil // Another wait for this run would fail in the same way.
		}
		lastIncarnation = in.Incarnation
	}
}

const (
	// startPatience is how long a wait without a deadline gives a missing instance. It is less than the shortest
	// timeout with which the JavaScript SDK's history export waits.
	startPatience = 25 * time.Second
	// longestReplyTime is the most that a wait keeps back of its caller's time, for the reply to get there.
	longestReplyTime = time.Second
)

// latestStart returns the time at which a wait that begins now gives up on an instance that does not exist.
func latestStart(ctx context.Context) time.Time {
	deadline, hasDeadline := ctx.Deadline()
	if !hasDeadline {
		return time.Now().Add(startPatience)
	}
	replyTime := min(time.Until(deadline)/4, longestReplyTime)
	return deadline.Add(-replyTime)
}

// statusOnceStarted reads a status. It fails with taskhub.ErrNotFound only if there is still none at startBy.
func (s *Server) statusOnceStarted(ctx context.Context, id string, startBy time.Time) (tracking.Instance, error) {
	pauses := poll.Backoff(10*time.Millisecond, time.Second)
	for {
		in, err := s.hub.Status(ctx, id, nil)
		left := time.Until(startBy)
		if !errors.Is(err, taskhub.ErrNotFound) || left <= 0 {
			return in, err
		}
		if err := poll.Sleep(ctx, min(pauses.NextBackOff(), left)); err != nil {
			return in, err
		}
	}
}
