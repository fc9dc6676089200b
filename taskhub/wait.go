package taskhub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/tracking"
)

// WaitOptions configures [Hub.Wait].
type WaitOptions struct {
	// Started ends the wait as soon as the instance is no longer Pending.
	Started bool
}

func hasStarted(s history.Status) bool { return s != history.Pending }

// Wait waits for an instance to finish, and returns its status however it ended.
// It is [Run.Result] for a caller that does not know the orchestration's types.
func (h *Hub) Wait(ctx context.Context, id string, options *WaitOptions) (tracking.Instance, error) {
	enough := history.Status.Finished
	if orZero(options).Started {
		enough = hasStarted
	}
	in, err := h.wait(ctx, id, "", "", enough)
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

// wait returns an instance whose status is enough, with its output resolved. It hears
// at once from a worker on this Hub, and polls for those elsewhere.
func (h *Hub) wait(ctx context.Context, id, name, incarnation string, enough func(history.Status) bool) (_ tracking.Instance, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("wait for %.60q: %w", id, err)
		}
	}()
	news, stop := h.watchers.watch(id, enough)
	defer stop()
	longest := h.store.Traits.MaxPollInterval
	pauses, retries, faults := poll.Backoff(min(longest/8, 250*time.Millisecond), longest), poll.Retries(), 0
	pauses.Multiplier = 1.25 // so that the news is late by at most a quarter of the time waited
	for {
		in, err := h.status(ctx, id, false)
		pause := pauses.NextBackOff()
		switch {
		case err == nil:
			faults = 0
			retries.Reset()
			if name != "" && in.Name != name {
				return in, limit.Refuse(fmt.Sprintf("the instance runs %s, not %s; find it with that orchestration", in.Name, name))
			}
			if incarnation != "" && in.Incarnation != "" && in.Incarnation != incarnation {
				return in, fmt.Errorf("the run was replaced by a later one: %w", ErrNotFound)
			}
			if incarnation = in.Incarnation; enough(in.Status) {
				return h.withOutput(ctx, in)
			}
		case isFinal(err) || faults == waitFaults:
			return in, err
		default:
			faults, pause = faults+1, retries.NextBackOff()
		}
		select {
		case done := <-news:
			if done.Incarnation == in.Incarnation {
				return h.withOutput(ctx, done)
			}
		case <-time.After(pause):
		case <-ctx.Done():
			return in, ctx.Err()
		case <-h.closed:
			return in, ErrClosed
		}
	}
}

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

// watchers tells waiting clients of the instances that advance in this process.
type watchers struct {
	mu   sync.Mutex
	byID map[string]map[chan tracking.Instance]func(history.Status) bool
}

func (w *watchers) watch(id string, enough func(history.Status) bool) (news <-chan tracking.Instance, stop func()) {
	ch := make(chan tracking.Instance, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byID == nil {
		w.byID = map[string]map[chan tracking.Instance]func(history.Status) bool{}
	}
	if w.byID[id] == nil {
		w.byID[id] = map[chan tracking.Instance]func(history.Status) bool{}
	}
	w.byID[id][ch] = enough
	return ch, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.byID[id], ch); len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

func (w *watchers) notify(in tracking.Instance) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ch, enough := range w.byID[in.ID] {
		if !enough(in.Status) {
			continue
		}
		select {
		case ch <- detach(in):
		default:
		}
	}
}

// detach copies what an instance points at, so that a user can change it.
func detach(in tracking.Instance) tracking.Instance {
	in.Tags, in.Failure = maps.Clone(in.Tags), cloneFailure(in.Failure)
	if in.Parent != nil {
		in.Parent = new(*in.Parent)
	}
	return in
}

func cloneFailure(f *history.Failure) *history.Failure {
	if f == nil {
		return nil
	}
	c := *f
	c.Codes, c.Cause = slices.Clone(f.Codes), cloneFailure(f.Cause)
	return &c
}
