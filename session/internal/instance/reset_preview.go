package instance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/words"
)

// ResetAction says what a reset does with a step. Package taskhub has the same values.
type ResetAction string

// The actions.
const (
	// KeepsOutcome is for a step before the cut that has its outcome.
	KeepsOutcome ResetAction = "kept"
	// GoesOn is for a step before the cut that is open. It is sent again under its key, or waited for.
	GoesOn ResetAction = "goes on"
	// RunsAgain is for a step from the cut on.
	RunsAgain ResetAction = "runs again"
)

// ResetCall is a step with all its attempts, and what a reset does with it.
type ResetCall struct {
	// First and Last are the steps of its first and its last attempt.
	First, Last history.Event
	// Key is the idempotency key that an activity has had.
	Key    string
	Action ResetAction
	// Succeeded and Failure are the outcome of the last attempt. Both are zero while that is open.
	Succeeded bool
	Failure   *history.Failure
	// Canceled says that the code has given up on the step, which has no outcome.
	Canceled bool
}

// ResetPreview is what a reset would do.
type ResetPreview struct {
	Calls   []ResetCall
	Version string
	// Notes says for a person what else the reset does. They hold no payload.
	Notes []string
	// Token changes with whatever an operator has to agree to: the run, the options, the notes, and the steps that run
	// again.
	Token string
}

// PreviewReset describes a plan that the record has made.
func (r *Record) PreviewReset(p *ResetPlan) ResetPreview {
	preview := ResetPreview{Calls: p.calls(), Version: p.version}
	preview.Notes = slices.Concat(p.notesOnHistory(), p.notesOnChildren(), r.notesOnInstance(p))

	// The steps before the cut may get their outcomes meanwhile, since the reset keeps those.
	agreed := []string{r.instance.Incarnation, p.execution, p.version, p.request.CopyID}
	for _, call := range preview.Calls {
		if call.Action == RunsAgain {
			agreed = append(agreed, strconv.Itoa(call.First.Step), strconv.FormatBool(call.Succeeded))
		}
	}
	preview.Token = ids.Derive(append(agreed, preview.Notes...)...)
	return preview
}

// calls lists the steps of the history, but for retries, and for the release of a lock unless the cut is there.
func (p *ResetPlan) calls() (calls []ResetCall) {
	h := p.cut.whole
	for position, first := range h.events {
		isUnlock := first.Kind == history.LockReleased && position != p.cut.position
		if !first.Kind.IsStep() || h.callOf(first.Step) != first.Step || isUnlock {
			continue
		}
		last := h.lastStepOf(first)
		call := ResetCall{First: first, Last: h.step(last), Action: KeepsOutcome, Failure: h.failureOf(last)}
		call.Succeeded = p.cut.hasSucceeded(first)
		_, wasCalledOff := p.cut.calledOffIn[last]
		call.Canceled = wasCalledOff && !h.isAnswered(last)
		if first.Kind == history.TaskScheduled {
			call.Key = executor.ActivityKey(p.execution, first)
		}
		if position >= p.cut.position {
			call.Action = RunsAgain
		} else if kinds.GetsReply(first) && p.cut.isOpen(first) && !p.cut.wasCalledOffBefore(last) {
			call.Action = GoesOn
		}
		calls = append(calls, call)
	}
	return calls
}

func (p *ResetPlan) notesOnHistory() (notes []string) {
	cut := p.cut
	if cut.earlier != nil {
		notes = append(notes, fmt.Sprintf("An earlier reset has removed the steps after step %d. "+
			"They run again too if the code takes them.", cut.earlier.Step))
	}
	if cut.dropsCancel {
		notes = append(notes, "The request to cancel came after the cut, and is taken back.")
	}
	if cut.cancel != nil {
		notes = append(notes, "The request to cancel came before the cut, and stands.")
	}
	if cut.droppedRequests > 0 {
		notes = append(notes, fmt.Sprintf("The code will not get the %s that it has answered since the cut.",
			words.Plural(cut.droppedRequests, "request")))
	}
	if len(cut.droppedKept) > 0 {
		notes = append(notes, fmt.Sprintf("An earlier rewind or reset has kept %s, which the history shows as %s. "+
			"They run again too if the code takes them.", words.Plural(len(cut.droppedKept), "step"), history.StepKept))
	}
	setsTimer := false
	for _, e := range cut.whole.events[cut.position:] {
		if e.Kind == history.OrchestratorCompleted {
			break
		}
		setsTimer = setsTimer || (e.Kind == history.TimerCreated && e.Attempt <= 1)
	}
	if setsTimer && cut.keepsClock() {
		notes = append(notes, fmt.Sprintf("A timer that is set again counts from %s, and not from now, since the "+
			"code set it together with steps that are kept.", words.FormatTime(p.catchUp.From)))
	}
	return notes
}

// mostNamed bounds the instances that one note names.
const mostNamed = 5

func nameSome(instanceIDs []string) string {
	text := strings.Join(instanceIDs[:min(len(instanceIDs), mostNamed)], ", ")
	if more := len(instanceIDs) - mostNamed; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

func (p *ResetPlan) notesOnChildren() (notes []string) {
	var named, abandoned []string
	for _, e := range p.cut.whole.events[p.cut.position:] {
		if e.Kind == history.ChildCreated && !e.Unnamed && e.Attempt <= 1 {
			named = append(named, e.Target.InstanceID)
		}
	}
	for _, child := range p.cut.abandonedChildren() {
		abandoned = append(abandoned, child.InstanceID)
	}
	if len(abandoned) > 0 && !p.request.makesCopy() {
		notes = append(notes, "These children are terminated, with their descendants, if they are still running: "+
			nameSome(abandoned)+".")
	}
	switch {
	case len(named) == 0:
	case p.request.makesCopy():
		notes = append(notes, "The original's instances keep these IDs, and the copy cannot start others under them: "+
			nameSome(named)+".")
	default:
		notes = append(notes, "A finished instance is replaced if the code starts its ID again: "+nameSome(named)+".")
	}
	return notes
}

func (r *Record) notesOnInstance(p *ResetPlan) (notes []string) {
	if p.request.makesCopy() {
		if r.IsLive() {
			notes = append(notes, "The original goes on too, so both may take the steps that are still to come.")
		}
		return notes
	}
	if r.instance.Status == history.Suspended {
		notes = append(notes, "It stays suspended until it is resumed.")
	}
	if parent := r.ParentToCheck(); parent != "" {
		notes = append(notes, fmt.Sprintf("Its parent %s gets the new outcome only if that is rewound.", parent))
	}
	return notes
}
