package instance

import (
	"slices"

	"github.com/taskhub-go/durable/history"
)

// The catch-up after a reset differs from that after a rewind in these ways:
//
//   - Its first episode has exactly the events that the episode of the cut had, and must take every kept step of that
//     episode again.
//   - It runs at the present time, so that new timers have their whole length. Only a first episode with kept steps
//     has its old time, which is then the plan's From.
//   - No episode is marked as repeated, so the code takes the patches that it has today.
//   - The plan's Cut holds all that the reset has retained from the episode of the cut on, inputs included.

// resetCatchUp is what only the catch-up after a reset needs. Its JSON form is stored.
//
//json:label stored/reset-catch-up
type resetCatchUp struct {
	// Arrivals counts the events with places that the episode of the cut had. They have the first places.
	Arrivals int `json:"arrivals,omitzero"`
	// Step is that of the cut. Succeeded says that it had succeeded, which the history no longer shows.
	Step      int  `json:"step,omitzero"`
	Succeeded bool `json:"succeeded,omitzero"`
}

func (p *catchUpPlan) isOfReset() bool { return p.Reset != nil }

// cutEpisode returns the episode in which a reset has cut, up to the step of the cut.
func (p *catchUpPlan) cutEpisode() []history.Event {
	closing := slices.IndexFunc(p.Cut, func(e history.Event) bool { return e.Kind == history.OrchestratorCompleted })
	return p.Cut[:closing+1]
}

// keptSteps returns the steps that a reset has kept, in the order of the StepKept events.
func (p *catchUpPlan) keptSteps() []history.Event {
	byNumber := map[int]history.Event{}
	for _, e := range p.Cut {
		if e.Kind.IsStep() {
			byNumber[e.Step] = e
		}
	}
	steps := make([]history.Event, len(p.Kept))
	for i, number := range p.Kept {
		steps[i] = byNumber[number]
	}
	return steps
}

// NeedsRehearsal reports whether a catch-up that is due has anything to learn from a rehearsal.
func (r *Record) NeedsRehearsal() bool { return !r.isResetDue() || len(r.state.CatchUp.Kept) > 0 }

// requiredStep is a step that the episode of the cut had before the cut, with the digest under which it is kept.
type requiredStep struct {
	history.Event
	digest string
}

// beginAfterReset returns the first episode. Held has the plan's events, and opening those among them without a place.
func (u *catchUp) beginAfterReset(plan *catchUpPlan, opening, held []history.Event) []history.Event {
	u.afterReset = true
	kept := slices.DeleteFunc(slices.Clone(held), func(e history.Event) bool { return !isKept(e) })
	h := indexHistory(plan.cutEpisode())
	for i, step := range plan.keptSteps() {
		_, isOfCutEpisode := h.stepAt[step.Step]
		if isOfCutEpisode && step.Attempt <= 1 {
			u.required = append(u.required, requiredStep{step, kept[i].Digest})
		}
	}
	clock := plan.From
	if clock.IsZero() {
		clock = u.checkpoint.Now
	}
	return u.episodeAt(append(opening, u.take(plan.Reset.Arrivals)...), clock)
}

// noteRetries says which steps today's code takes for the retries that a reset has kept. The rehearsal ends at the cut,
// but a retry always has the input of its first attempt.
func (r *Rehearsal) noteRetries() {
	for _, retry := range r.checkpoint.state.CatchUp.keptSteps() {
		today, rehearsed := r.today[retry.FirstStep]
		if retry.Attempt > 1 && rehearsed && today.Kind == retry.Kind {
			today.Attempt = retry.Attempt
			r.today[retry.Step] = today
		}
	}
}
