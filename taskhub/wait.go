package taskhub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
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
	in, err := h.wait(ctx, awaited{id: id}, enough)
	if err != nil {
		return tracking.Instance{}, err
	}
	if err := h.large.Resolve(ctx, &in.Input, &in.CustomStatus); err != nil {
		return h.Status(ctx, id, nil)
	}
	return in, nil
}

// waitFaults is how many reads in a row may fail before a wait gives up.
const waitFaults = 10

// awaited is an instance that a client waits for. Only the ID is required.
type awaited struct {
	id, name, incarnation string
	// started is from just before the start, if that was on this Hub.
	started moment
}

// wait returns an instance whose status is enough, with its output resolved. It hears
// at once from a worker on this Hub, and polls for those elsewhere.
func (h *Hub) wait(ctx context.Context, a awaited, enough func(history.Status) bool) (in tracking.Instance, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("wait for %.60q: %w", a.id, err)
		}
	}()
	news, stop := h.watchers.watch(a.id, enough)
	defer stop()
	longest := h.store.Traits.MaxPollInterval
	pauses, retries, faults := poll.Backoff(min(longest/8, 250*time.Millisecond), longest), poll.Retries(), 0
	pauses.Multiplier = 1.25 // so that the news is late by at most a quarter of the time waited

	// A start counts as a poll, unless its end has come and gone or is another process's to bring.
	var pause time.Duration
	if h.runsHere(a.id) && h.watchers.noEndSince(a.id, a.started) {
		pause = longest/4 - time.Since(a.started.at)
	}
	for {
		if pause > 0 {
			select {
			case done := <-news:
				if done.Incarnation == a.incarnation && (a.name == "" || done.Name == a.name) {
					return h.withOutput(ctx, done)
				}
			case <-time.After(pause):
			case <-ctx.Done():
				return in, ctx.Err()
			case <-h.closed:
				return in, ErrClosed
			}
		}
		pause = pauses.NextBackOff()
		if h.runsHere(a.id) {
			pause = max(pause, longest/4)
		}
		in, err = h.status(ctx, a.id, false)
		switch {
		case err == nil:
			faults = 0
			retries.Reset()
			if a.name != "" && in.Name != a.name {
				return in, limit.Refuse(fmt.Sprintf("the instance runs %s, not %s; find it with that orchestration", in.Name, a.name))
			}
			if a.incarnation != "" && in.Incarnation != "" && in.Incarnation != a.incarnation {
				return in, fmt.Errorf("the run was replaced by a later one: %w", ErrNotFound)
			}
			a.incarnation = in.Incarnation
			if enough(in.Status) {
				return h.withOutput(ctx, in)
			}
		case isFinal(err) || faults == waitFaults:
			return in, err
		default:
			faults, pause = faults+1, retries.NextBackOff()
		}
	}
}

func (h *Hub) runsHere(id string) bool { return controlqueue.IsReadHere(h.queues, id) }

func isFinal(err error) bool {
	for _, final := range []error{ErrInvalid, ErrNotFound, ErrClosed, ErrNoHub, tracking.ErrCorrupt} {
		if errors.Is(err, final) {
			return true
		}
	}
	return false
}

func (h *Hub) withOutput(ctx context.Context, in tracking.Instance) (tracking.Instance, error) {
	return in, gone(h.large.Resolve(ctx, &in.Output))
}
