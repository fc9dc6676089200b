package instance

import (
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/outcome"
)

// A reset takes an instance back to before a step. It is a rewind in which an operator chooses the cut, and in which
// the steps from the cut on are forgotten instead of kept. It has these stages:
//
//  1. The cut (reset_cut.go) takes out of the history all that the reset forgets.
//  2. The plan (this file) is that of a rewind of what is left. So the episode of the cut runs again, the steps that it
//     took before the cut are kept steps, and the results and events that came later are held for a catch-up.
//  3. What cannot be done safely is refused (reset_unsafe.go). A person sees the rest first (reset_preview.go).
//  4. The commit (reset_apply.go) ends the old execution, and begins the new one. For a copy it does only the latter,
//     under another ID.
//  5. The next turn catches up (reset_catchup.go).

// ResetRequest is what an operator asks of a reset.
type ResetRequest struct {
	// Step is the first step that is to run again.
	Step int
	// Version is that of the code to go on with, or nil for the instance's own.
	Version *string
	Reason  string
	// CopyID, unless empty, is the ID of a copy that is to be reset in place of the instance.
	CopyID string
}

func (q ResetRequest) makesCopy() bool { return q.CopyID != "" }

// ResetPlan says what a reset keeps, forgets and sends again. The caller completes it as it would a [RewindPlan].
type ResetPlan struct {
	*RewindPlan
	request ResetRequest
	cut     resetCut
	version string

	// start and customStatus are those of the instance. A copy begins with them.
	start        history.Event
	customStatus history.Payload
	// writers holds, by stream, the calls whose items are to be taken back.
	writers map[string]map[string]bool
}

// PlanReset plans the reset of a record that has this played history. It fails with outcome.ErrNotFound,
// outcome.ErrNotResettable, or limit.ErrInvalid for a step that the history lacks.
func (r *Record) PlanReset(past []history.Event, request ResetRequest) (*ResetPlan, error) {
	if !r.Exists() {
		return nil, outcome.ErrNoInstance
	}
	if r.dtfx.adopted {
		return nil, notResettable("the Durable Task Framework ran it; restart it instead")
	}
	cut, err := r.cutBefore(past, request.Step)
	if err != nil {
		return nil, err
	}
	if err := r.checkCut(cut, request); err != nil {
		return nil, err
	}
	if request.makesCopy() {
		markAsCopied(cut.retained.events)
	}

	p := &ResetPlan{request: request, cut: cut, version: r.instance.Version}
	if request.Version != nil {
		p.version = *request.Version
	}
	p.RewindPlan = r.planRetained(cut)
	p.start = r.startEvent(r.instance.CreatedAt)
	// The custom status of a first execution is cleared, since the replay sets it again. That of a later execution may
	// come from before a continue-as-new, and so must stay.
	if p.firstExecution != r.instance.Incarnation {
		p.customStatus = r.instance.CustomStatus
	}
	return p, nil
}

// markAsCopied makes the steps of an original those of its copy. A child gets an incarnation that does not exist, so
// that no terminate, purge or rewind of the copy reaches a child of the original.
func markAsCopied(events []history.Event) {
	for i := range events {
		e := &events[i]
		e.Copied = e.Kind.IsStep()
		if e.Kind == history.ChildCreated {
			e.Target = newIncarnation(e.Target.InstanceID)
		}
	}
}

// planRetained plans the rewind of what a cut leaves.
func (r *Record) planRetained(cut resetCut) *RewindPlan {
	h := cut.retained
	p := r.newPlanner(h, cut.episode)
	for step := range cut.neverBegan {
		lazy.Put(&p.waiting, step, waitingStep{})
	}
	catchUp := &p.plan.catchUp
	first := h.events[cut.position]
	catchUp.Reset = &resetCatchUp{Step: first.Step, Succeeded: cut.hasSucceeded(first)}
	for position, e := range h.events {
		switch {
		case position == cut.position: // The step of the cut is forgotten.
		case position >= cut.episode && isPause(e) && !h.isAnswered(e.Step):
			// All pauses look alike, and are matched in their order. Without this one, its call would take the pause of
			// another call, whose kept retries would then be lost.
			p.plan.cutSteps = append(p.plan.cutSteps, e)
		case e.Kind.IsStep():
			p.planStep(position)
		case position >= cut.episode && cut.isPlayedAgain(position):
			p.plan.cutEvents = append(p.plan.cutEvents, cut.withRetryDecided(position))
			if position < cut.position && !opensCatchUp(e) {
				catchUp.Reset.Arrivals++
			}
		}
	}
	if cut.keepsClock() {
		catchUp.From = h.events[cut.episode].Time
	}
	catchUp.Cut = slices.Clone(h.events[cut.episode:])
	for _, e := range p.plan.cutSteps {
		catchUp.Kept = append(catchUp.Kept, e.Step)
	}
	return p.plan
}

// isPause reports whether an event is the timer that a retry policy in Go sets between two attempts.
func isPause(e history.Event) bool { return e.Kind == history.TimerCreated && e.Attempt > 1 }

// StoredPayloads points at the payloads whose text the reset needs. A copy needs them all, since it must outlast the
// blobs of its original.
func (p *ResetPlan) StoredPayloads() (payloads []*history.Payload) {
	add := func(events []history.Event) {
		for i := range events {
			if p.request.makesCopy() || events[i].Kind.IsStep() {
				payloads = append(payloads, &events[i].Payload)
			}
		}
	}
	add(p.catchUp.Cut) // The blobs of these inputs go with the episode.
	if p.request.makesCopy() {
		add(p.staying)
		add(p.cutEvents)
		payloads = append(payloads, &p.start.Payload, &p.customStatus)
	}
	return payloads
}

// KeysThatRunAgain returns the idempotency keys of the activities that the reset forgets, or sends again.
func (p *ResetPlan) KeysThatRunAgain() (keys map[string]bool) {
	for _, call := range p.calls() {
		if call.First.Kind == history.TaskScheduled && call.Action != KeepsOutcome {
			lazy.Put(&keys, executor.ActivityKey(p.execution, call.First), true)
		}
	}
	return keys
}

// TakeBackItems notes that a stream has items of an activity which runs again.
func (p *ResetPlan) TakeBackItems(stream, key string) {
	writers := p.writers[stream]
	lazy.Put(&writers, key, true)
	lazy.Put(&p.writers, stream, writers)
}
