package instance

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/tracking"
)

// A rewind makes a failed execution go on as if the calls that are to blame had not been answered yet. What the code
// did after it heard of those failures cannot stay in the history, since the code will now do something else. So a
// rewind has these stages:
//
//  1. The plan (this file) finds the calls to blame, and cuts the history before the first of their failures.
//  2. The commit (rewind_apply.go) stores the shortened history under a new execution ID. What was cut is held at its
//     end, as events for the code to catch up on.
//  3. The next turn rehearses (rewind_rehearsal.go). It learns which input today's code gives each old step.
//  4. That turn then catches up (rewind_catchup.go). Steps that the code takes again keep their outcomes.
//  5. Each episode is checked for what might do a thing twice (rewind_unsafe.go and rewind_trial.go).
//  6. The steps that are then open are sent again. A child is asked to rejoin: to report to the new execution, after a
//     rewind of its own if it has failed.

// RewindPlan says what a rewind keeps, cuts and sends again.
type RewindPlan struct {
	// execution is the one whose history is cut. FirstExecution is the one that began that history.
	execution, firstExecution string

	// staying holds the episodes before the cut, and reopened the positions in those of the steps to send again.
	staying  []history.Event
	reopened []int
	// locks holds the sections that have their locks at the cut.
	locks map[string]sectionLock

	// cutSteps holds the steps after the cut that the code may take again.
	cutSteps []history.Event
	// cutEvents holds all else after the cut that still counts, each with the clock of the episode that played it.
	cutEvents []history.Event
	catchUp   catchUpPlan

	// children are those that the new execution may wait for.
	children []plannedChild
	// goneChildren holds the incarnations of the children that must start afresh.
	goneChildren map[string]bool
	// purgedRisk names such a child that has failed and was then purged.
	purgedRisk UnsafeRewind
	// childRisk names any other such child that has begun.
	childRisk UnsafeRewind
}

// plannedChild is what a history knows of a child.
type plannedChild struct {
	history.Address
	// call is the step of the child's first attempt.
	call                    int
	neverBegan, hasReported bool
	// hasFailed says that the child has reported a failure of its own, and was not stopped.
	hasFailed bool
}

var errOpenOperation = fmt.Errorf("%w: it failed while a call to an entity was open, "+
	"and nothing shows whether that ran; restart it instead", outcome.ErrNotRewindable)

// CheckRewindable returns an error that says why the instance cannot be rewound, or nil.
func (r *Record) CheckRewindable() error {
	switch {
	case !r.Exists():
		return outcome.ErrNoInstance
	case r.instance.Status != history.Failed:
		return fmt.Errorf("%w: it is %s, not Failed", outcome.ErrNotRewindable, r.instance.Status)
	case r.dtfx.adopted:
		return fmt.Errorf("%w: the Durable Task Framework ran it; restart it instead", outcome.ErrNotRewindable)
	default:
		return nil
	}
}

// PlanRewind plans the rewind of a failed record that has this played history. It fails with outcome.ErrNotRewindable.
// The caller completes the plan with [RewindPlan.NoteChild].
func (r *Record) PlanRewind(past []history.Event) (*RewindPlan, error) {
	h := indexHistory(slices.DeleteFunc(slices.Clone(past), isKept))
	blamed := h.blamedCalls()
	p := r.newPlanner(h, h.cutBefore(blamed))
	p.blamed = blamed
	p.lastEpisode = h.episodeStart(h.end)

	for position, e := range h.events {
		_, isWaiting := p.waiting[e.Step]
		switch {
		case e.Kind == history.OrchestratorStarted:
			p.clock = e.Time
		case e.Kind == history.EntityCalled && !h.isAnswered(e.Step) && !isWaiting:
			return nil, errOpenOperation
		case e.Kind.IsStep():
			p.planStep(position)
		case position >= p.cut:
			p.planCutEvent(position)
		}
	}
	p.planCatchUp()
	return p.plan, nil
}

// planner goes through a failed history once, and fills in the plan.
type planner struct {
	plan    *RewindPlan
	history indexedHistory
	blamed  map[int]bool
	waiting map[int]waitingStep
	// cut and lastEpisode are positions in the history.
	cut, lastEpisode int
	// clock is the orchestration's time at the event that is being planned.
	clock time.Time
}

// newPlanner begins a plan that cuts the record's history at the start of an episode.
func (r *Record) newPlanner(h indexedHistory, cut int) *planner {
	p := &planner{history: h, cut: cut}
	p.plan = &RewindPlan{
		execution:      r.instance.ExecutionID,
		firstExecution: cmp.Or(r.state.RewoundFrom, r.instance.ExecutionID),
		staying:        h.events[:cut:cut],
	}
	for _, u := range r.state.WaitingSteps {
		lazy.Put(&p.waiting, u.Step.Step, u)
	}
	return p
}

// outcomeStands reports whether a step has an outcome that the rewind keeps.
func (p *planner) outcomeStands(step int) bool {
	return p.history.isAnswered(step) && !p.blamed[p.history.callOf(step)]
}

func (p *planner) planStep(position int) {
	e := &p.history.events[position]
	if position >= p.cut && e.Attempt > 1 && p.blamed[e.FirstStep] {
		return // The retries of a call that is to blame begin anew.
	}
	stands := p.outcomeStands(e.Step)
	if e.Kind == history.ChildCreated && !e.Detached && !stands {
		child := p.describeChild(*e)
		p.plan.children = append(p.plan.children, child)
		e.Target = child.Address // The last attempt has replaced the earlier ones.
	}
	if position < p.cut {
		p.plan.noteStayingStep(position, stands)
	} else if stands || runsElsewhere(e.Kind) {
		p.plan.cutSteps = append(p.plan.cutSteps, *e)
	}
}

// runsElsewhere reports whether a kind of step has an effect outside the orchestration, as timers and locks do not.
func runsElsewhere(step history.Kind) bool {
	return step != history.TimerCreated && step != history.LockRequested && step != history.LockReleased
}

// describeChild describes the last attempt of the call of a child.
func (p *planner) describeChild(step history.Event) plannedChild {
	h := p.history
	last := h.lastAttempt[executor.FirstStep(step)]
	failure := h.failureOf(last)
	wasRefused := executor.IsEngineFailure(failure, executor.ChildExists) ||
		executor.IsEngineFailure(failure, executor.NotBegun)
	wasStopped := executor.IsEngineFailure(failure, executor.Terminated) ||
		executor.IsEngineFailure(failure, executor.Canceled) || executor.IsEngineFailure(failure, executor.Timeout)
	waiting, isWaiting := p.waiting[last]
	return plannedChild{
		Address:     h.step(last).Target,
		call:        executor.FirstStep(step),
		neverBegan:  wasRefused || (isWaiting && !waiting.Rejoin),
		hasReported: h.isAnswered(last),
		hasFailed:   failure != nil && !wasStopped,
	}
}

// noteStayingStep takes note of a step before the cut. Stands says that the step has an outcome which the rewind keeps.
func (p *RewindPlan) noteStayingStep(position int, stands bool) {
	e := p.staying[position]
	switch {
	case e.Kind == history.LockReleased:
		delete(p.locks, e.Section)
		p.reopened = slices.DeleteFunc(p.reopened, func(i int) bool {
			return p.staying[i].Kind == history.LockRequested && p.staying[i].Section == e.Section
		})
	case !kinds.GetsReply(e):
	case stands:
		noteLapsed(&p.locks, e)
	default:
		p.reopened = append(p.reopened, position)
	}
}

// planCutEvent keeps an event after the cut that is no step, if the code is to see it again.
func (p *planner) planCutEvent(position int) {
	e := p.history.events[position]
	if marksCut(e) {
		p.plan.cutEvents = append(p.plan.cutEvents, e)
		return
	}
	// The sender of a refused request has been told so. The code counts positions from 1.
	wasRefused := e.Kind == history.RequestReceived && p.history.passedOver[position+1]
	if !p.isSeenAgain(e) || wasRefused {
		return
	}

	wasPlayed := position < p.history.end
	if wasPlayed {
		e.Time = p.clock
	} else if staysUnread(e) {
		// The events are sorted by time later on, and the clocks of their senders must not change the order of arrival.
		p.clock = ids.Later(p.clock, e.Time)
		e.Time = p.clock
	}
	if wasPlayed && e.Failure != nil {
		// The code may have ended before it came to a failure in its last episode, and so have decided nothing.
		retried := p.history.wasRetried(e.Step)
		if retried || position < p.lastEpisode {
			e.Retried = new(retried)
		}
	}
	p.plan.cutEvents = append(p.plan.cutEvents, e)
}

// marksCut reports whether an event is the mark of a rewind or of a reset.
func marksCut(e history.Event) bool {
	return e.Kind == history.ExecutionRewound || e.Kind == history.ExecutionReset
}

// isSeenAgain reports whether the catch-up plays an event after the cut.
func (p *planner) isSeenAgain(e history.Event) bool {
	if e.Kind.Answers() != "" {
		return p.outcomeStands(e.Step)
	}
	return staysUnread(e) || e.Kind == history.CancelRequested || e.Kind == history.PatchMarked
}

// planCatchUp fills in what the catch-up and its rehearsal need to know of the episodes that are cut.
func (p *planner) planCatchUp() {
	h, catchUp := p.history, &p.plan.catchUp
	opening := h.events[p.cut]
	catchUp.From = opening.Time
	catchUp.Repeated = p.cut != p.lastEpisode || opening.Repeated

	cut := slices.Clone(h.events[p.cut:h.end])
	for i := range cut {
		if cut[i].Kind.IsStep() {
			cut[i].Payload = history.Payload{}
		}
	}
	// The replay of the last episode needs to know which events that episode passed over.
	for _, e := range h.events[h.end:] {
		if e.Kind == history.OrchestratorCompleted && len(cut) > 0 {
			cut[len(cut)-1].PassedOver = e.PassedOver
		}
	}
	catchUp.Cut = cut
	for _, e := range p.plan.cutSteps {
		catchUp.Kept = append(catchUp.Kept, e.Step)
	}
}

// ChildIDs names the children whose statuses [RewindPlan.NoteChild] needs.
func (p *RewindPlan) ChildIDs() []string {
	childIDs := make([]string, len(p.children))
	for i, child := range p.children {
		childIDs[i] = child.InstanceID
	}
	return childIDs
}

// NoteChild takes the status of one of the [RewindPlan.ChildIDs], and notes whether that child must start afresh.
func (p *RewindPlan) NoteChild(i int, status tracking.Instance) {
	child := p.children[i]
	if !child.mustStartAfresh(status) {
		return
	}
	lazy.Put(&p.goneChildren, child.Incarnation, true)
	if child.neverBegan {
		return
	}
	risk := unsafeBecause(
		"its child %q has been stopped, purged or replaced, and would repeat its steps from the top", child.InstanceID)
	isPurged := status.Status == ""
	if child.hasFailed && isPurged {
		p.purgedRisk = risk
	} else {
		p.childRisk = risk
	}
}

// FailedChildren returns those of the plan's children that have reported a failure.
func (p *RewindPlan) FailedChildren() (failed []history.Origin) {
	for _, child := range p.children {
		if child.hasFailed {
			failed = append(failed, history.Origin{InstanceID: child.InstanceID, Incarnation: child.Incarnation})
		}
	}
	return failed
}

// NoteSuccessor takes an instance that a restart or a reset has made of one of the [RewindPlan.FailedChildren].
func (p *RewindPlan) NoteSuccessor(childID, successorID string) {
	const format = "its child %q has been restarted as %q, and would do the same work again"
	p.childRisk = UnsafeRewind(fmt.Sprintf(format, childID, successorID))
}

func (child plannedChild) mustStartAfresh(in tracking.Instance) bool {
	if in.Incarnation == child.Incarnation {
		return in.Status == history.Terminated || (in.Status == history.Canceled && !NeverRan(in))
	}
	// The start of any other child may still be on its way.
	return child.neverBegan || child.hasReported
}

// Risk says why a request to rewind needs force, as far as that shows before any code runs. It returns "" if nothing
// shows.
func (p *RewindPlan) Risk(request history.Event) UnsafeRewind {
	risk := p.childRisk
	if !request.RerunsPurgedChild {
		risk = cmp.Or(risk, p.purgedRisk)
	}
	for _, position := range p.reopened {
		risk = cmp.Or(risk, lockRisk(p.locks, p.staying[position]))
	}
	return risk
}

// CutInputs returns the stored inputs of the steps that are cut.
func (p *RewindPlan) CutInputs() []history.Payload {
	inputs := make([]history.Payload, len(p.cutSteps))
	for i, e := range p.cutSteps {
		inputs[i] = e.Payload
	}
	return inputs
}

// NoteCutInput takes the text of one of the [RewindPlan.CutInputs]. The caller gives each, in order, before the rewind.
func (p *RewindPlan) NoteCutInput(i int, text history.Payload) {
	step := p.cutSteps[i]
	step.Payload = text
	p.cutSteps[i].Digest = cmp.Or(step.Digest, digestOf(step))
	p.catchUp.Inputs = append(p.catchUp.Inputs, payload.OutlineOf(text.Text()))
}
