package taskhub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/tracking"
)

// TerminateOptions configures [Hub.Terminate].
type TerminateOptions struct {
	// Recursive also terminates every live descendant, also those of earlier executions and those
	// under a child that has finished or is gone. On an instance that is already terminated, it
	// terminates the descendants that are still live.
	Recursive bool
	// OnLeftRunning is called, one call at a time, for each descendant that goes on because
	// Recursive is not set. It is not called for the descendants of those. By default they are
	// named in a warning in the log.
	OnLeftRunning func(id string)
	// Expect refuses the call if the instance is another run than this.
	Expect Expected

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
//
// Terminate also ends an instance whose head is corrupt or needs a later release, so that it can be purged.
// Its locks then stay until the doctor releases them, and such an entity loses its waiting operations.
//
// Terminate needs no key. If one is missing, a fixed text is stored in place of the reason.
func (h *Hub) Terminate(ctx context.Context, id, reason string, options *TerminateOptions) error {
	o := orZero(options)
	err := h.orWithoutKey(func(h *Hub) error { return h.terminate(ctx, id, reason, o) })
	if err != nil {
		return fmt.Errorf("terminate %.60q: %w", id, err)
	}
	return nil
}

func (h *Hub) terminate(ctx context.Context, id, reason string, o TerminateOptions) error {
	e := control.Storable(h.instances, termination(reason, o.Recursive))
	in, err := h.deliver(ctx, id, reason, e, o.Expect)
	search := newAncestorSearch(h)
	switch {
	case o.Recursive && (err == nil || in.Status == history.Terminated):
		err = h.passDownAfter(ctx, err, in, e, search)
	case err == nil:
		left := &leftRunning{hub: h, report: o.OnLeftRunning}
		left.tell(ctx, in, search)
	}
	return err
}

func termination(reason string, recursive bool) history.Event {
	return history.Event{Kind: history.ExecutionTerminated, Payload: history.TextPayload(reason), Recursive: recursive}
}

// maxLogged bounds the IDs in one warning.
const maxLogged = 20

// leftRunning names the descendants that go on after a terminate that is not recursive.
type leftRunning struct {
	hub *Hub
	// endsToo, unless nil, selects the descendants that the same call terminates.
	endsToo func(tracking.Instance) bool

	// mu is held during the calls of report, which may be nil.
	mu     sync.Mutex
	report func(id string)
}

// tell names the descendants to the caller or in the log. It only logs an error of its own, since the terminate is
// durable all the same.
func (l *leftRunning) tell(ctx context.Context, root tracking.Instance, s *ancestorSearch) {
	left, err := l.find(codec.WithPlaceholders(ctx), root, s)
	if err != nil {
		l.hub.log.Warn("cannot tell whether a terminated instance has left children running",
			zap.String("instance", root.ID), zap.Error(err))
	}
	if l.report != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, id := range left {
			l.report(id)
		}
	} else if len(left) > 0 {
		l.hub.log.Warn("a terminated instance has left children running; terminate it recursively to end them",
			zap.String("instance", root.ID), zap.Int("count", len(left)),
			zap.Strings("children", left[:min(len(left), maxLogged)]))
	}
}

// find returns the sorted IDs of the live descendants that have no live instance between them and the root.
func (l *leftRunning) find(ctx context.Context, root tracking.Instance, s *ancestorSearch) ([]string, error) {
	var mu sync.Mutex
	var found []string
	w := &walk{hub: l.hub, search: s, before: func(_ context.Context, m member) (bool, error) {
		if !m.Status.Live() {
			return true, nil
		}
		if l.endsToo == nil || !l.endsToo(m.Instance) {
			mu.Lock()
			defer mu.Unlock()
			found = append(found, m.ID)
		}
		return false, nil
	}}
	err := w.from(ctx, root)
	slices.Sort(found)
	return found, err
}

// TerminateAllOptions configures [Hub.TerminateAll].
type TerminateAllOptions struct {
	// DryRun only counts the instances that match.
	DryRun bool
	// Recursive is as in [TerminateOptions]. The children are not counted for that.
	Recursive bool
	// OnTerminated is called for each instance that is counted, one call at a time.
	OnTerminated func(id string)
	// OnLeftRunning is as in [TerminateOptions], for the descendants that do not match the query.
	OnLeftRunning func(id string)
	// Token goes on after an [Interrupted] call with the same query.
	Token string

	confirmedIDs
	_ growing
}

// TerminateAll is [Hub.Terminate] for the live instances that match q, and for entities
// only under an IDPrefix. It returns for how many the request is durable, also with an error.
func (h *Hub) TerminateAll(
	ctx context.Context, q tracking.Query, reason string, options *TerminateAllOptions,
) (int, error) {
	o := orZero(options)
	if i := slices.IndexFunc(q.Statuses, history.Status.Finished); i >= 0 {
		return 0, limit.Refuse(fmt.Sprintf(
			"terminate: only live instances can be terminated, not %s ones; leave that status out", q.Statuses[i]))
	}
	if err := checkReason(reason); err != nil {
		return 0, err
	}
	if len(q.Statuses) == 0 {
		q.Statuses = limit.LiveStatuses
	}
	t := &bulkTermination{hub: h, query: q}
	endsToo := func(in tracking.Instance) bool { return t.selects(in) && isConfirmed(&o.confirmedIDs, in.ID) }
	t.left = &leftRunning{hub: h, report: o.OnLeftRunning, endsToo: endsToo}
	t.event = termination(reason, o.Recursive)
	if o.DryRun {
		return h.forEachPage(ctx, q, o.Token, o.OnTerminated, h.countMatches(t.selects))
	}
	return h.forEachPage(ctx, q, o.Token, o.OnTerminated, pageAction(t.terminatePage).onlyConfirmed(&o.confirmedIDs))
}

// bulkTermination is one call of TerminateAll.
type bulkTermination struct {
	hub   *Hub
	query tracking.Query
	event history.Event
	left  *leftRunning
}

func (t *bulkTermination) selects(in tracking.Instance) bool {
	return t.query.Matches(in) && (t.query.IDPrefix != "" || !ids.IsEntity(in.ID))
}

func (t *bulkTermination) terminatePage(ctx context.Context, rows []tracking.Row, count func(string)) error {
	search := newAncestorSearch(t.hub)
	return t.hub.forEachRow(ctx, rows, count, func(ctx context.Context, row tracking.Row, count func(string)) error {
		err := t.hub.orWithoutKey(func(h *Hub) error { return t.terminateOne(ctx, h, row.Instance.ID, search, count) })
		if err != nil {
			return fmt.Errorf("terminate %q: %w", row.Instance.ID, err)
		}
		return nil
	})
}

func (t *bulkTermination) terminateOne(
	ctx context.Context, h *Hub, id string, search *ancestorSearch, count func(string),
) error {
	e := control.Storable(h.instances, t.event)
	// The instance is judged as it is now: the ID may have been reused since the page was read.
	m, extent, err := h.addressToLive(ctx, id, e, Expected{})
	in := extent.Instance
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrFinished) || (err == nil && !t.selects(in)) {
		return nil
	}
	if err != nil {
		return err
	}
	var damage error
	if t.event.Recursive {
		// The descendants go first. Once the instance has ended, a call that is repeated no longer finds it.
		_, damage = h.passDown(ctx, in, e, search)
		if damage != nil && !errors.Is(damage, tracking.ErrCorrupt) {
			return damage
		}
	}
	if err := control.Request(ctx, h.instances, m); err != nil {
		return err
	}
	count(id)
	if !t.event.Recursive {
		t.left.tell(ctx, in, search)
	}
	return damage
}
