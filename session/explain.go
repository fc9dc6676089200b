package session

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/tracking"
)

// maxLooks bounds the children and entities that an explanation reads.
const maxLooks = 20

// Explain returns what an instance is waiting for, or outcome.ErrNotFound.
func (l *Ledger) Explain(ctx context.Context, id string) ([]tracking.Wait, error) {
	r, err := l.load(ctx, id)
	if err != nil {
		return nil, err
	} else if r.inst.Status == "" {
		return nil, outcome.ErrNoInstance
	}
	waits := r.waits()
	looks := 0
	for i, w := range waits {
		if w.InstanceID == "" {
			continue
		} else if looks++; looks > maxLooks {
			break
		}
		// What the other instance adds is a help, and no reason to fail.
		if other, err := l.head(ctx, w.InstanceID); err == nil {
			if d := other.notes.Desk; d != nil && d.Holder != nil && (w.For == tracking.ForLock || d.Holder.InstanceID != id) {
				waits[i].Holder = d.Holder.InstanceID
			}
			waits[i].Stalled = other.inst.Stalled
		}
	}
	return waits, nil
}

func (r *record) waits() (waits []tracking.Wait) {
	switch d := r.notes.Desk; {
	case !r.inst.Status.Live():
		return nil
	case d != nil && d.Holder != nil:
		return []tracking.Wait{{For: tracking.ForUnlock, Holder: d.Holder.InstanceID}}
	case d != nil:
		return nil
	case r.inst.Status == history.Suspended:
		waits = append(waits, tracking.Wait{For: tracking.ForResume})
	}
	if !r.started() || (r.notes.Held > 0 && !r.dormant()) {
		w := tracking.Wait{For: tracking.ForWorker}
		if r.untouched() && r.inst.StartAt.After(r.inst.CreatedAt) {
			w = tracking.Wait{For: tracking.ForStart, Until: r.inst.StartAt}
		}
		waits = append(waits, w)
	}
	awaits := r.notes.Awaits
	for _, e := range r.past {
		if !e.Kind.IsStep() || r.offTimers[e.Step] || (!r.steps[e.Step].open && e.Kind != history.LockRequested) {
			continue
		}
		w := tracking.Wait{Name: e.Name, Attempt: max(e.Attempt, 1), InstanceID: e.Target.InstanceID, Since: e.Time}
		switch lock := r.notes.Locks[e.Section]; {
		case e.Kind == history.TaskScheduled:
			w.For = tracking.ForActivity
		case e.Kind == history.ChildCreated:
			w.For = tracking.ForChild
		case e.Kind == history.EntityCalled:
			w.For, w.Attempt = tracking.ForOperation, 0
		case e.Kind == history.LockRequested && lock.awaited() != "":
			w.For, w.Attempt, w.InstanceID = tracking.ForLock, 0, lock.awaited()
		case e.Kind == history.TimerCreated && e.Attempt > 1:
			w.For, w.Until = tracking.ForRetry, e.FireAt
		case e.Kind == history.TimerCreated && isAwaited(awaits, e.Step):
			w.For, w.Attempt, w.Until = tracking.ForTimer, 0, e.FireAt
		default:
			continue
		}
		waits = append(waits, w)
	}
	if awaits != nil {
		for _, name := range awaits.Events {
			waits = append(waits, tracking.Wait{For: tracking.ForEvent, Name: name})
		}
	}
	return waits
}

func isAwaited(a *executor.Awaits, timer int) bool {
	return a == nil || slices.Contains(a.Timers, timer)
}
