package task

import (
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
)

// Patched makes a small change safe for live instances:
//
//	if ctx.Patched("check-fraud") {
//		// the new steps
//	}
//
// It returns false in an execution that passed this point before the patch was
// deployed, and true in any other. Within an execution its answer for a name never
// changes. Code that does not know the patch stalls an execution that has had true.
//
// Once no live instance has had false, remove the old way, and call [Context.RetirePatch] in place of the check.
func (c *Context) Patched(name string) bool { return c.x.patch(name, true) }

// RetirePatch stands where [Context.Patched] stood, once only the new way is left. It can be
// removed when the instances that were started before it have finished.
func (c *Context) RetirePatch(name string) { c.x.patch(name, false) }

// patch returns the execution's answer for a name, and marks a new answer of true in the history. Required says that
// only code which asks about the name may replay that mark.
func (x *execution) patch(name string, required bool) bool {
	x.enter()
	if err := limit.CheckName("patch name", name); err != nil {
		panic(err)
	}
	p := &x.patches
	// If a recorded episode has a mark for the name, beginEpisode has decided on true already.
	isNew := p.decide(name, x.live)
	if isNew && x.live {
		p.newMarks = append(p.newMarks, history.Event{Kind: history.PatchMarked, Name: name, Strict: required})
	}
	p.asked[name] = true
	return p.answers[name]
}

// patches are an execution's answers to Patched. Their marks have no step
// numbers, so that removing a check shifts no step.
type patches struct {
	answers map[string]bool
	// asked holds the names that the code has asked about.
	asked map[string]bool
	// newMarks lists the marks that the history does not hold yet.
	newMarks []history.Event
}

// decide gives a name its answer unless it has one, and reports whether the answer is new.
func (p *patches) decide(name string, answer bool) (isNew bool) {
	if _, decided := p.answers[name]; decided {
		return false
	}
	if p.answers == nil {
		p.answers = map[string]bool{}
		p.asked = map[string]bool{}
	}
	p.answers[name] = answer
	return true
}

// checkKnown refuses an episode that took a patch which the code has not asked about. The
// code may be from before the patch, and would go on in the old way with no step to show that.
func (p *patches) checkKnown(episode []history.Event) error {
	var unknown executor.UnknownPatchesError
	for _, e := range episode {
		if e.Kind == history.PatchMarked && e.Strict && !p.asked[e.Name] {
			unknown = append(unknown, e.Name)
		}
	}
	if unknown != nil {
		return unknown
	}
	return nil
}
