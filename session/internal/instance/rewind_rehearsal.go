package instance

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
)

// A catch-up knows a kept step by its name and its input. But a fix to the code may have changed that input. So before
// the catch-up, the code rehearses: it replays the failed history as that was, and sends nothing. A replay knows each
// step by its number, so the rehearsal shows which input today's code gives each old step. The kept steps are then
// known by those inputs, and the steps that are sent again are sent with them.
//
// Today's code may give a step another input for two reasons. It may mean the same step, whose input has a new field or
// has been corrected. Or it may mean another step, as when a fee has been put before a charge. To take the one for the
// other would charge twice, or not at all. [Rehearsal.isSameStep] tells them apart.

// Rehearsal collects what today's code asks for in a replay of the failed history.
type Rehearsal struct {
	checkpoint *Checkpoint
	// past is the played history, which ends at the cut.
	past []history.Event

	// today holds, by number, the code's steps that match a recorded step in kind and name.
	today map[int]history.Event
	// extra holds the steps that the code took where it departed from the history.
	extra []history.Event
	// patches holds the names of the patches in the episodes that have been replayed.
	patches map[string]bool

	// staying describes the steps of past.
	staying []oldStep
	// asked holds the digests of today and extra.
	asked map[string]bool
	// numbersMislead says that the code takes another step in the place of one that has succeeded. A step's number then
	// says nothing of which step the code means.
	numbersMislead bool
}

// oldStep is a step of the failed history.
type oldStep struct {
	number    int
	digest    string
	input     payload.Outline
	timeout   time.Duration
	succeeded bool
	// reopened says that the step is before the cut, and is to be sent again.
	reopened bool
	// copied says that the instance is a copy, and that its original has taken the step.
	copied bool
}

// NewRehearsal begins the rehearsal of a catch-up that is due. Past is the played history.
func (c *Checkpoint) NewRehearsal(past []history.Event) *Rehearsal {
	return &Rehearsal{checkpoint: c, past: past, today: map[int]history.Event{}, patches: map[string]bool{}}
}

// Episodes yields the episodes of the failed history.
func (r *Rehearsal) Episodes() iter.Seq[[]history.Event] {
	plan := r.checkpoint.state.CatchUp
	if plan.isOfReset() {
		return executor.Episodes(slices.Concat(r.past, plan.cutEpisode()))
	}
	return executor.Episodes(slices.Concat(r.past, plan.Cut))
}

// NoteEpisode takes an episode with the steps that the code has taken in its replay. See [executor.Rehearser].
func (r *Rehearsal) NoteEpisode(episode, matched, extra []history.Event) {
	for _, e := range matched {
		r.today[e.Step] = e
	}
	r.extra = extra
	for _, e := range episode {
		if e.Kind == history.PatchMarked {
			r.patches[e.Name] = true
		}
	}
}

// NoteUnknownPatches deals with code that lacks patches which the failed history has taken. That needs force.
func (r *Rehearsal) NoteUnknownPatches(unknown executor.UnknownPatchesError) error {
	c := r.checkpoint
	if c.state.CatchUp.isOfReset() {
		return nil // A reset removes the patches of the episode that it cuts.
	}
	if !c.state.Forced {
		return unsafeBecause("%s, so it would go on in the old way; deploy code that has the patch", unknown.Error())
	}
	for _, name := range unknown {
		delete(r.patches, name)
	}
	// The code goes on without the other patches. Code that has them again could not replay a history that said
	// otherwise.
	before := len(c.held)
	c.held = slices.DeleteFunc(c.held, func(e history.Event) bool {
		return e.Kind == history.PatchMarked && !r.patches[e.Name]
	})
	dropped := before - len(c.held)
	c.length -= dropped
	c.state.Held -= dropped
	c.state.CatchUp.Length -= dropped
	return nil
}

// NoteStayingStep takes a step of the played history, with the text of its input. The caller gives each before Apply.
func (r *Rehearsal) NoteStayingStep(step history.Event) {
	r.staying = append(r.staying, oldStep{
		number:  step.Step,
		digest:  digestOf(step),
		input:   payload.OutlineOf(step.Payload.Text()),
		timeout: step.Timeout,
	})
}

// Apply brings the old steps up to date with today's code. It returns an [UnsafeRewind] if the code may mean other
// steps.
func (r *Rehearsal) Apply() error {
	r.noteOutcomes()
	if r.checkpoint.state.CatchUp.isOfReset() {
		r.noteRetries()
	}
	cut := r.cutSteps()
	r.compare(slices.Concat(r.staying, cut))

	changed := map[int]history.Event{}
	for _, old := range r.staying {
		step, rehearsed := r.today[old.number]
		if !rehearsed || !old.reopened || (digestOf(step) == old.digest && step.Timeout == old.timeout) {
			continue
		}
		if !r.isSameStep(old) && !r.checkpoint.state.Forced {
			return UnsafeRewind(fmt.Sprintf("the code gives other inputs to step %d (%s) and to steps that have "+
				"succeeded, so it may mean other steps than those that ran", old.number, step.Name))
		}
		changed[old.number] = step
	}
	r.replaceInputs(changed)
	r.replaceDigests(cut)
	return nil
}

// noteOutcomes completes the descriptions of the steps before the cut.
func (r *Rehearsal) noteOutcomes() {
	reopened, succeeded := map[int]bool{}, map[int]bool{}
	for _, u := range r.checkpoint.state.WaitingSteps {
		// A reset changes nothing of a step before its cut.
		reopened[u.Step.Step] = !u.Rejoin && !r.checkpoint.state.WasReset
	}
	for _, e := range r.past {
		if e.Kind.Answers() != "" && e.Failure == nil {
			succeeded[e.Step] = true
		}
	}
	for i := range r.staying {
		old := &r.staying[i]
		old.reopened = reopened[old.number]
		old.succeeded = succeeded[old.number]
	}
}

// cutSteps describes the steps that this rewind has cut. They are the first of the kept steps among the held events.
func (r *Rehearsal) cutSteps() (steps []oldStep) {
	plan := r.checkpoint.state.CatchUp
	for _, kept := range r.checkpoint.held {
		if i := len(steps); isKept(kept) && i < len(plan.Inputs) {
			steps = append(steps, oldStep{
				number:    plan.Kept[i],
				digest:    kept.Digest,
				input:     plan.Inputs[i],
				succeeded: kept.Status == history.Completed,
				copied:    kept.Copied,
			})
		}
	}
	return steps
}

// compare looks at all the old steps together. It must come before isSameStep.
func (r *Rehearsal) compare(steps []oldStep) {
	r.asked = map[string]bool{}
	for _, e := range r.today {
		r.asked[digestOf(e)] = true
	}
	for _, e := range r.extra {
		r.asked[digestOf(e)] = true
	}
	r.numbersMislead = slices.ContainsFunc(steps, func(old oldStep) bool {
		_, rehearsed := r.today[old.number]
		return rehearsed && old.succeeded && !r.isSameStep(old)
	})
}

// isSameStep reports whether the step that today's code takes in the place of an old one is that old step.
func (r *Rehearsal) isSameStep(old oldStep) bool {
	step, rehearsed := r.today[old.number]
	switch {
	case !rehearsed:
		return false
	case digestOf(step) == old.digest:
		return true
	case r.asked[old.digest]:
		return false // The code takes the old step in another place.
	case old.copied:
		return true // The input may hold the instance's ID.
	case !old.succeeded && !r.numbersMislead:
		return true // To correct the input of a step that has failed is a usual fix.
	default:
		return old.resembles(step) && !slices.ContainsFunc(r.extra, old.resembles)
	}
}

// resembles reports whether a step is of the same kind and name, and its input differs at most in its type.
func (old oldStep) resembles(step history.Event) bool {
	sameShape := shapeOf(digestOf(step)) == shapeOf(old.digest)
	return sameShape && old.input.Resembles(payload.OutlineOf(step.Payload.Text()))
}

// replaceInputs gives the steps that are sent again the inputs of today's steps, in the history too.
func (r *Rehearsal) replaceInputs(changed map[int]history.Event) {
	if len(changed) == 0 {
		return
	}
	update := func(step *history.Event) {
		if today, found := changed[step.Step]; found && step.Kind == today.Kind {
			step.Payload = today.Payload
			step.Typed = today.Typed
			step.Timeout = today.Timeout
		}
	}
	c := r.checkpoint
	for i := range c.state.WaitingSteps {
		update(&c.state.WaitingSteps[i].Step)
	}
	c.events = slices.Clone(r.past)
	c.rewritten = true
	for i, before := range r.past {
		update(&c.events[i])
		c.state.Bytes += limit.EventSize(c.events[i]) - limit.EventSize(before)
	}
}

// replaceDigests gives the kept steps that this rewind has cut the digests under which today's code asks for them.
func (r *Rehearsal) replaceDigests(cut []oldStep) {
	c := r.checkpoint
	c.kept = nil
	seen := 0
	for i := range c.held {
		kept := &c.held[i]
		if !isKept(*kept) {
			continue
		}
		if seen < len(cut) && r.isSameStep(cut[seen]) {
			kept.Digest = digestOf(r.today[cut[seen].number])
		}
		seen++
		c.addKept(*kept)
	}
}
