package session

import (
	"fmt"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// A rewind that might do a thing twice, or act on what is no longer true, stops
// unless an operator has forced it. What shows at once is refused; the rest fails
// the instance again, before the step in doubt is sent.

const forceRemedy = "; if that is safe, rewind with force, and otherwise restart it"

// doubtOfLock says why a step is unsafe in its section, or returns "".
func doubtOfLock(locks map[string]lock, step history.Event) string {
	l := locks[step.Section]
	if !l.Stale || step.Kind == history.LockReleased {
		return ""
	}
	return fmt.Sprintf("it lost its lock on %.200s when it failed, so what it had read there may have changed", strings.Join(l.Entities, ", "))
}

// doubt says why the steps of an episode are unsafe, or returns "".
func (c *checkpoint) doubt(out executor.Outcome) string {
	used, unknown := map[string]int{}, map[string]string{}
	for _, e := range out.Steps {
		if !e.Kind.IsStep() {
			continue
		}
		d := digest(e)
		if kept := c.kept[d]; used[d] < len(kept) {
			if used[d]++; kept[used[d]-1].Status != "" {
				continue
			}
		} else if out.Volatile && e.Kind != history.TimerCreated && e.Kind != history.LockRequested {
			unknown[d[:shapeLength]] = e.Name
		}
		if why := doubtOfLock(c.notes.Locks, e); why != "" {
			return why
		}
	}
	if len(unknown) == 0 {
		return ""
	}
	for d, all := range c.kept {
		for _, kept := range all[used[d]:] {
			if name, alike := unknown[d[:shapeLength]]; alike && kept.Failure == nil {
				return fmt.Sprintf("it asks for %s with another input than before it failed. It has read the clock or made an ID, so this may be the same step again", name)
			}
		}
	}
	return ""
}

// cautious returns the outcome, or a failure in its place if it is in doubt.
func (c *checkpoint) cautious(out executor.Outcome) executor.Outcome {
	if c.notes.Seed == "" || c.notes.Forced {
		return out
	}
	why := c.doubt(out)
	if why == "" {
		return out
	}
	f := executor.Failure(executor.RewindUnsure, "the rewind has stopped: "+why+forceRemedy)
	f.NonRetriable = true
	return c.ending(history.Failed, history.Payload{}, f)
}
