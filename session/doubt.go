package session

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/outcome"
)

// A rewind that might do a thing twice, or act on what is no longer true, stops until
// an operator forces it. A client is refused what shows at once. Otherwise the instance
// stalls before the step in doubt is sent: a failure would set off its callers' retries.

// doubtError is why a rewound execution may not go on. Its text has no payload.
type doubtError string

func (e doubtError) Error() string { return string(e) + "; if that is safe, rewind it with force" }

// stall words it as the reason of a stall.
func (e doubtError) stall() string { return outcome.RewindStopped + e.Error() }

// inDoubt reports whether force may let a live instance go on.
func (r *record) inDoubt() bool {
	return r.inst.Status.Live() && r.notes.Seed != "" && r.inst.Stalled != ""
}

// doubtOfLock says why a step is unsafe in its section, or returns "".
func doubtOfLock(locks map[string]lock, step history.Event) doubtError {
	l := locks[step.Section]
	if !l.Stale || step.Kind == history.LockReleased {
		return ""
	}
	return doubtError(fmt.Sprintf("it lost its lock on %.200s when it failed, so what it had read there may have changed", strings.Join(l.Entities, ", ")))
}

// doubt says why the outcome of an episode is unsafe, or returns "". A step with a new input may be
// a kept one over again. If that is the only doubt, it also returns the digests of the kept steps in question.
func (c *checkpoint) doubt(out executor.Outcome) (_ doubtError, alike []string) {
	if c.notes.Seed == "" || c.notes.Forced {
		return "", nil
	}
	var outgoing []history.Event
	if out.End != nil {
		for _, r := range c.notes.Redo {
			outgoing = append(outgoing, r.Step)
		}
	}
	used, changed := map[string]int{}, map[string]history.Event{}
	for _, e := range out.Steps {
		if !e.Kind.IsStep() {
			continue
		}
		d := digest(e)
		if kept := c.kept[d]; used[d] < len(kept) {
			used[d]++
			if kept[used[d]-1].Status != "" {
				continue
			}
		} else if e.Attempt <= 1 && e.Kind != history.LockRequested {
			changed[d[:shapeLength]] = e
		}
		outgoing = append(outgoing, e)
	}

	for _, e := range outgoing {
		if why := doubtOfLock(c.notes.Locks, e); why != "" {
			return why, nil
		} else if out.End != nil && c.notes.Locks[e.Section].Lapsed && !getsReply(e) && e.Kind != history.LockReleased {
			return "it ends before it has its locks again, so what it sends last would go without them", nil
		}
	}
	if len(changed) == 0 {
		return "", nil
	}
	name := ""
	for d, all := range c.kept {
		e, sameShape := changed[d[:shapeLength]]
		switch {
		case !sameShape || !slices.ContainsFunc(all[used[d]:], func(kept history.Event) bool { return kept.Failure == nil }):
		case e.Kind == history.TimerCreated:
			return "it sets a timer that may be one that had run out before it failed, so a race could now end the other way", nil
		default:
			name, alike = max(name, e.Name), append(alike, d)
		}
	}
	if len(alike) == 0 {
		return "", nil
	}
	return doubtError(fmt.Sprintf("it asks for %s with another input than before it failed, which may be the same step again", name)), alike
}

// force lets an execution that is in doubt go on. A child that has turned out to
// be gone starts afresh.
func (c *checkpoint) force(past []history.Event) {
	c.notes.Forced = true
	for _, e := range past {
		if _, stuck := c.notes.Stuck[e.Step]; stuck && e.Kind == history.ChildCreated {
			delete(c.notes.Stuck, e.Step)
			c.dispatch(e)
		}
	}
	c.explain()
	c.touch()
	c.send = append(c.send, c.wake(time.Time{}))
}
