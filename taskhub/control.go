package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/session"
	"github.com/taskhub-go/durable/tracking"
)

// TerminateOptions configures [Hub.Terminate].
type TerminateOptions struct {
	// Recursive also terminates the children that the instance is waiting for, and theirs.
	Recursive bool

	_ growing
}

// Terminate ends a live instance without running any more of its code, so it
// works on one that is pending, suspended or stalled too. Its locks are released,
// and the contexts of its activities end. It fails with [ErrNotFound] or [ErrFinished].
//
// It needs no worker, and returns once the request is durable. Until that takes
// effect the instance may go on, or even finish; [Hub.Wait] tells how it ended.
//
// An entity keeps its state. Its waiting operations fail, and its lock is broken.
func (h *Hub) Terminate(ctx context.Context, id, reason string, options *TerminateOptions) error {
	return h.control(ctx, "terminate", id, reason, history.Event{Kind: history.ExecutionTerminated, Recursive: orZero(options).Recursive})
}

// TerminateAllOptions configures [Hub.TerminateAll].
type TerminateAllOptions struct {
	// DryRun only counts the instances that match.
	DryRun bool
	// Recursive is as in [TerminateOptions]. The children are not counted for that.
	Recursive bool
	// OnTerminated is called for each instance that is counted, one call at a time.
	OnTerminated func(id string)
	// Token goes on after an [Interrupted] call with the same query.
	Token string

	_ growing
}

// TerminateAll is [Hub.Terminate] for the live instances that match q, and for entities
// only under an IDPrefix. It returns for how many the request is durable, also with an error.
func (h *Hub) TerminateAll(ctx context.Context, q tracking.Query, reason string, options *TerminateAllOptions) (int, error) {
	o := orZero(options)
	if i := slices.IndexFunc(q.Statuses, history.Status.Finished); i >= 0 {
		return 0, limit.Refuse(fmt.Sprintf("terminate: only live instances can be terminated, not %s ones; leave that status out", q.Statuses[i]))
	} else if err := limit.CheckSize("the reason", len(reason)); err != nil {
		return 0, err
	}
	if len(q.Statuses) == 0 {
		q.Statuses = live
	}
	meant := func(in tracking.Instance) bool { return q.IDPrefix != "" || !ids.IsEntity(in.ID) }
	if o.DryRun {
		return h.sweep(ctx, q, o.Token, o.OnTerminated, h.dryRun(q, meant))
	}
	e := history.Event{Kind: history.ExecutionTerminated, Payload: history.TextPayload(reason), Recursive: o.Recursive}
	return h.sweep(ctx, q, o.Token, o.OnTerminated, h.pooled(func(ctx context.Context, row tracking.Row, done func(string)) error {
		id := row.Instance.ID
		// The instance is judged as it is now: the ID may have been reused since the page was read.
		m, extent, err := h.request(ctx, id, e)
		if errors.Is(err, ErrNotFound) || errors.Is(err, ErrFinished) || (err == nil && (!q.Matches(extent.Instance) || !meant(extent.Instance))) {
			return nil
		} else if err == nil {
			err = h.ledger.Request(ctx, m)
		}
		if err != nil {
			return fmt.Errorf("terminate %q: %w", id, err)
		}
		done(id)
		return nil
	}))
}

// CancelOptions configures [Hub.Cancel]. It has no fields yet.
type CancelOptions struct{ _ growing }

// Cancel asks a live instance to stop. Its code sees [task.ErrCanceled], and may
// take compensating steps before it returns. The cancel also reaches its children
// and the contexts of its activities, but for those started under WithoutCancel.
//
// An instance whose code has never run ends at once, and one that is suspended
// sees the cancel when it is resumed. Otherwise Cancel behaves as [Hub.Terminate] does.
func (h *Hub) Cancel(ctx context.Context, id, reason string, _ *CancelOptions) error {
	return h.control(ctx, "cancel", id, reason, history.Event{Kind: history.CancelRequested})
}

// SuspendOptions configures [Hub.Suspend]. It has no fields yet.
type SuspendOptions struct{ _ growing }

// Suspend stops a live instance's code from running until [Hub.Resume]. What it has
// started goes on, it keeps its locks, and whatever reaches it is stored. It fails
// with [ErrNotFound] or [ErrFinished], and returns once the request is durable.
func (h *Hub) Suspend(ctx context.Context, id, reason string, _ *SuspendOptions) error {
	return h.control(ctx, "suspend", id, reason, history.Event{Kind: history.ExecutionSuspended})
}

// ResumeOptions configures [Hub.Resume]. It has no fields yet.
type ResumeOptions struct{ _ growing }

// Resume undoes [Hub.Suspend], and is like it otherwise. It does no harm to an instance that is not suspended.
func (h *Hub) Resume(ctx context.Context, id, reason string, _ *ResumeOptions) error {
	return h.control(ctx, "resume", id, reason, history.Event{Kind: history.ExecutionResumed})
}

func (h *Hub) control(ctx context.Context, verb, id, reason string, e history.Event) error {
	e.Payload = history.TextPayload(reason)
	m, extent, err := h.request(ctx, id, e)
	if err = cmp.Or(limit.CheckSize("the reason", len(reason)), err); err == nil {
		// However this machine's clock stands, a toggle counts as later than those it has seen.
		m.Event.Time = ids.Later(m.Event.Time, extent.Toggled.Add(time.Microsecond))
		err = h.ledger.Request(ctx, m)
	}
	if err != nil {
		return fmt.Errorf("%s %.60q: %w", verb, id, err)
	}
	return nil
}

// RewindOptions configures [Hub.Rewind].
type RewindOptions struct {
	// Force accepts the risk that a step is repeated, or that the code acts on what it read under a
	// lock that it has since lost. Without it such a rewind is refused, or stalls the instance if the
	// risk shows only later. A rewind with Force also lets such an instance go on.
	Force bool

	_ growing
}

// Rewind makes a failed instance live again, and has it repeat the calls that it
// failed for, each with its whole retry policy. A failed child is rewound in turn.
// No step that succeeded runs again, and that includes compensating steps: what
// they undid stays undone. It fails with [ErrNotFound] or [ErrNotRewindable].
func (h *Hub) Rewind(ctx context.Context, id, reason string, options *RewindOptions) error {
	err := cmp.Or(limit.CheckLookup(id), refuseEntity(id), limit.CheckSize("the reason", len(reason)), h.usable())
	if err == nil {
		err = h.ledger.Rewind(ctx, id, history.Event{
			Kind: history.ExecutionRewound, Time: h.store.Now(), Payload: history.TextPayload(reason), Forced: orZero(options).Force,
		})
	}
	if err != nil {
		return fmt.Errorf("rewind %.60q: %w", id, err)
	}
	return nil
}

func refuseEntity(id string) error {
	if ids.IsEntity(id) {
		return limit.Refuse("it is an entity, not an orchestration; signal it instead")
	}
	return nil
}

// request addresses an event to the incarnation that is live now, so that a later one never sees it.
func (h *Hub) request(ctx context.Context, id string, e history.Event) (history.Message, session.Extent, error) {
	if err := cmp.Or(limit.CheckLookup(id), h.usable()); err != nil {
		return history.Message{}, session.Extent{}, err
	}
	if err := refuseEntity(id); err != nil && e.Kind != history.ExecutionTerminated {
		return history.Message{}, session.Extent{}, err
	}
	extent, err := h.ledger.Extent(ctx, id)
	switch in := extent.Instance; {
	case err != nil:
	case in.Status == "":
		err = errNoInstance
	case in.Status.Finished():
		err = fmt.Errorf("%w (%s)", ErrFinished, in.Status)
	}
	e.Time = h.store.Now()
	return history.Message{ID: ids.New(), To: history.Address{InstanceID: id, Incarnation: extent.Instance.Incarnation}, Event: e}, extent, err
}
