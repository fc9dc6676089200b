package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/session/follow"
	"github.com/taskhub-go/durable/tracking"
)

// WaitOptions configures [Hub.Wait].
type WaitOptions struct {
	// Started ends the wait as soon as the instance is no longer Pending.
	Started bool

	_ growing
}

func hasStarted(s history.Status) bool { return s != history.Pending }

// Wait waits for an instance to finish, and returns its status however it ended.
// It is [Run.Result] for a caller that does not know the orchestration's types.
func (h *Hub) Wait(ctx context.Context, id string, options *WaitOptions) (tracking.Instance, error) {
	enough := history.Status.Finished
	if orZero(options).Started {
		enough = hasStarted
	}
	ctx = codec.WithPlaceholders(ctx)
	in, err := h.wait(ctx, awaited{id: id}, enough)
	if err != nil {
		return tracking.Instance{}, err
	}
	if err := h.large.Resolve(ctx, &in.Input, &in.CustomStatus); err != nil {
		return h.Status(ctx, id, nil) // A later commit may have replaced those payloads.
	}
	return in, nil
}

const (
	// maxWaitFaults is how many reads in a row may fail before a wait gives up.
	maxWaitFaults = 10
	// untilTold is a pause that only news or the poller ends.
	untilTold time.Duration = math.MaxInt64
)

// awaited is an instance that a client waits for. Only the ID is required.
type awaited struct {
	id, name, incarnation string
	// started is from just before the start, if that was on this Hub.
	started endMark
}

// check returns an error if the instance under the ID is not the awaited one.
func (a *awaited) check(in tracking.Instance) error {
	if a.name != "" && in.Name != a.name {
		return limit.Refuse(fmt.Sprintf(
			"the instance runs %s, not %s; find it with that orchestration", in.Name, a.name))
	}
	if a.incarnation != "" && in.Incarnation != "" && in.Incarnation != a.incarnation {
		return outcome.ErrReplaced
	}
	return nil
}

// waiter waits for one instance. It hears at once from a worker on its Hub. For the workers elsewhere it reads when the
// store has a notice from them, or when the hub's one poller says so.
type waiter struct {
	awaited
	hub    *Hub
	enough func(history.Status) bool
	news   <-chan tracking.Instance
	polls  *follow.Wait
	// updatedAt is that of the last status that was read.
	updatedAt time.Time
	// reads counts the reads that have succeeded.
	reads int

	// retries spaces the reads that fail, and faults counts the failures in a row.
	retries *backoff.ExponentialBackOff
	faults  int
}

// wait returns an instance whose status is enough, with the text of its output.
func (h *Hub) wait(ctx context.Context, a awaited, enough func(history.Status) bool) (tracking.Instance, error) {
	h.notices.listen()
	news, stopWatching := h.watchers.watch(a.id, enough)
	defer stopWatching()
	isForEnd := !enough(history.Running)
	polls := h.followers.NewWait(a.id, time.Now(), isForEnd)
	defer polls.Close()
	w := waiter{awaited: a, hub: h, enough: enough, news: news, polls: polls, retries: poll.Retries()}

	in, err := w.run(ctx)
	if err == nil {
		err = explainMissingBlob(h.large.Resolve(ctx, &in.Output))
	}
	if err != nil {
		return in, fmt.Errorf("wait for %.60q: %w", a.id, err)
	}
	return in, nil
}

func (w *waiter) run(ctx context.Context) (tracking.Instance, error) {
	pause := w.firstPause()
	for {
		in, done, err := w.listen(ctx, pause)
		if done || err != nil {
			return in, err
		}
		head, err := w.read(ctx)
		in = head.Instance
		if err != nil {
			if isFinal(err) || w.faults == maxWaitFaults {
				return in, err
			}
			w.faults++
			pause = w.retries.NextBackOff()
			continue
		}
		w.reads++
		if err := w.check(in); err != nil {
			return in, err
		}
		if w.enough(in.Status) {
			w.noteTime()
			return in, nil
		}
		w.incarnation = in.Incarnation
		w.updatedAt = in.UpdatedAt
		w.faults = 0
		w.retries.Reset()
		w.polls.PollFrom(head.Revision)
		pause = untilTold
	}
}

func (w *waiter) read(ctx context.Context) (tracking.Head, error) {
	if err := cmp.Or(limit.CheckLookup(w.id), w.hub.usable()); err != nil {
		return tracking.Head{}, err
	}
	head, err := w.hub.instances.StoredHead(ctx, w.id)
	if err == nil && head.Instance.Status == "" {
		err = outcome.ErrNoInstance
	}
	return head, err
}

// firstPause lets the start stand for the first read, unless the instance may have ended before the wait began.
func (w *waiter) firstPause() time.Duration {
	if !w.hub.watchers.noEndSince(w.id, w.started) {
		return 0
	}
	usual := min(w.hub.usualTimes.of(w.name), w.longestUsualTime())
	return max(w.polls.FirstPause(), usual) - time.Since(w.started.at)
}

// longestUsualTime bounds how late a first read can be. A run that takes twice as long is not a quick one.
func (w *waiter) longestUsualTime() time.Duration { return w.hub.store.Traits.MaxPollInterval / 4 }

// noteTime follows the read that has found the end of a run.
func (w *waiter) noteTime() {
	took := time.Since(w.started.at) // This is centuries for a run that was started elsewhere.
	if w.hub.store.Traits.BillsRequests && took < 2*w.longestUsualTime() {
		w.hub.usualTimes.note(w.name, w.reads, took)
	}
}

// listen waits for the length of a pause, and reports whether a worker on this Hub has told of the awaited status.
// The poller, a notice from elsewhere, or the status of another run under the same ID only ends the pause.
func (w *waiter) listen(ctx context.Context, pause time.Duration) (_ tracking.Instance, done bool, _ error) {
	if pause <= 0 {
		return tracking.Instance{}, false, nil
	}
	select {
	case in := <-w.news:
		// News of an end can come after a reset or a rewind has taken that end back.
		isCurrent := in.Incarnation == w.incarnation && in.UpdatedAt.After(w.updatedAt)
		return in, in.Status != "" && isCurrent && w.check(in) == nil, nil
	case <-w.polls.Changed:
		return tracking.Instance{}, false, nil
	case <-time.After(pause):
		return tracking.Instance{}, false, nil
	case <-ctx.Done():
		return tracking.Instance{}, false, ctx.Err()
	case <-w.hub.closed:
		return tracking.Instance{}, false, ErrClosed
	}
}

// isFinal reports whether another read would fail in the same way.
func isFinal(err error) bool {
	finals := []error{ErrInvalid, ErrNotFound, ErrClosed, ErrNoHub, ErrMoved, ErrNoKey, tracking.ErrCorrupt}
	for _, final := range finals {
		if errors.Is(err, final) {
			return true
		}
	}
	return false
}
