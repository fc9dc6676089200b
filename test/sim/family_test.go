package sim

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file checks that a recursive terminate or purge reaches every descendant. The auditor knows the family from
// the commits, and so also knows the members that no history lists any more.

// parentOf returns nil for an instance that is no child. It needs a.mu.
func (a *auditor) parentOf(l *life) *life {
	if l.inst.Parent == nil {
		return nil
	}
	return a.lives[l.inst.Parent.Incarnation]
}

// descendants returns those of root that exist, that a listing has shown, and that are selected. The selection is
// given a descendant's line: itself, and then its ancestors below root.
func (a *auditor) descendants(root *life, selects func(line []*life) bool) (found []*life) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, l := range a.lives {
		var line []*life
		up := l
		for ; up != nil && up != root; up = a.parentOf(up) {
			line = append(line, up)
		}
		if up == root && l != root && !l.gone && (l.listed || a.s.Store.atomic()) && selects(line) {
			found = append(found, l)
		}
	}
	return found
}

func isLive(l *life) bool { return l.inst.Status.Live() }

// terminateFamily terminates a run recursively. If descendants have begun meanwhile, it repeats the call for those.
func (c keeper) terminateFamily() {
	live := func(line []*life) bool { return isLive(line[0]) }
	due := c.audit.descendants(c.life, live)
	c.audit.locked(func() {
		for _, l := range due {
			l.mustBeTerminated = true
		}
	})
	c.terminateAndCheck(due)
	c.until(func(in tracking.Instance) bool { return in.Status.Finished() })
	if left := c.audit.descendants(c.life, live); len(left) > 0 {
		c.count("repeated recursive terminate")
		c.terminateAndCheck(left)
	}
	c.audit.locked(func() { c.run.familyTerminated = true })
}

// terminateAndCheck makes one recursive call, which must end all of these descendants.
func (c keeper) terminateAndCheck(due []*life) {
	c.request("terminate recursively", func(ctx context.Context, h *taskhub.Hub) error {
		return h.Terminate(ctx, c.run.id, c.life.run, &taskhub.TerminateOptions{Recursive: true})
	})
	for _, l := range due {
		c.count("descendant to terminate")
		var id string
		ended := c.eventually(func() bool {
			id = l.inst.ID
			// A start that lands late can take the ID of the root before the call has found the family.
			return !isLive(l) || c.life.gone
		})
		if !ended {
			c.failf(id, "a recursive terminate of %s has not reached this descendant", c.life.run)
		}
	}
}

// terminateLatecomers ends the children that would wait for ever, and that began too late for the recursive calls.
func (s *sim) terminateLatecomers() {
	reasons := map[string]string{}
	s.audit.locked(func() {
		for _, l := range s.audit.lives {
			if isLive(l) && s.audit.runs[l.run].familyTerminated && l.program.has(linger) {
				reasons[l.inst.ID] = l.run
			}
		}
	})
	for id, reason := range reasons {
		s.count("descendant that began after a recursive terminate")
		_ = s.insist(id, "terminate", func(ctx context.Context, h *taskhub.Hub) error {
			return h.Terminate(ctx, id, reason, nil)
		})
	}
}

// purgeable returns the descendants that a recursive purge of root must take. A live one stays, with all below it.
func (a *auditor) purgeable(root *life) []*life {
	mayBeLive := func(l *life) bool {
		// A request from a rewound parent may be on its way to a child that has failed or was called off.
		return isLive(l) || (a.runs[l.run].fate == rewind && l.inst.Status != history.Completed)
	}
	return a.descendants(root, func(line []*life) bool { return !slices.ContainsFunc(line, mayBeLive) })
}

// checkPurged follows a recursive purge that has taken its root.
func (a *auditor) checkPurged(root *life, due []*life) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// The root may have gone in another way, before the recursive purge had come to it.
	if !root.gone || root.replaced || a.runs[root.run].purging {
		return
	}
	for _, l := range due {
		a.s.count("descendant to purge")
		if !l.gone {
			a.s.failf(l.inst.ID, "a recursive purge of %s has not reached this descendant", root.run)
		}
	}
}
