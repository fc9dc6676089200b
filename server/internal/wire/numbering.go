package wire

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// An SDK numbers its actions, and a step usually has its action's ID as its number. But the Python SDK gives
// every attempt of a call the same ID, while the engine needs a number for each attempt: only that keeps a late
// copy of one attempt's reply from answering the next. So a retry gets a spare number as its Step, and keeps
// the SDK's ID as its Action. Workers and SDK clients only ever see the SDK's ID.

// firstSpareStep is far above the IDs that an SDK reaches, and leaves room below the greatest int32.
const firstSpareStep = 1_000_000_000

// numbering ties the IDs of one execution's actions to its steps. The zero value is ready to use.
type numbering struct {
	// latest holds the last step that was recorded under each action ID.
	latest map[int]*recordedStep
	// actionIDs holds the action ID of each step that has a spare number.
	actionIDs map[int]int
	// sparesUsed counts the spare numbers that have been given out or passed over.
	sparesUsed int
}

// recordedStep is what it takes to judge another action under the ID of a step.
type recordedStep struct {
	kind                  history.Kind
	name, version, target string
	// details is a hash of the step's other fields. Input is a hash of its payload, or zero if that is not known.
	details, input uint64

	step, firstStep, attempt int
	failed                   bool
}

// hashSeed can differ between processes, since no hash is stored.
var hashSeed = maphash.MakeSeed()

func recordOf(e history.Event) recordedStep {
	r := recordedStep{
		kind: e.Kind, name: e.Name, version: e.Version, target: e.Target.InstanceID,
		step: e.Step, firstStep: executor.FirstStep(e), attempt: max(e.Attempt, 1),
	}
	switch e.Kind {
	case history.TimerCreated:
		r.details = maphash.Comparable(hashSeed, e.FireAt.UnixMilli())
	case history.EntityCalled, history.EntitySignaled:
		r.details = maphash.String(hashSeed, e.RequestID)
	case history.LockRequested:
		r.details = maphash.String(hashSeed, e.Section+"\x00"+strings.Join(e.Entities, "\x00"))
	case history.LockReleased:
		// .NET gives one ID to the unlocks of all the entities in a section.
		r.details, r.target = maphash.String(hashSeed, e.Section), ""
	}
	if input := e.Payload.Text(); input != "" {
		r.input = maphash.String(hashSeed, input)
	}
	return r
}

// isRepeatedBy reports whether an action asks for just what the recorded step did. A replayed step may lack
// its input, and an action may leave the ID of a child to the engine.
func (r *recordedStep) isRepeatedBy(action recordedStep) bool {
	return r.kind == action.kind && r.name == action.name && r.version == action.version &&
		r.details == action.details &&
		(action.target == "" || r.target == action.target) &&
		(r.input == 0 || r.input == action.input)
}

// isRetriedBy reports whether an action is a further attempt of the recorded step.
func (r *recordedStep) isRetriedBy(action history.Event) bool {
	canRetry := r.kind == history.TaskScheduled || r.kind == history.ChildCreated
	return canRetry && r.failed && r.kind == action.Kind && r.name == action.Name
}

// ActionID returns the ID under which an SDK knows a step.
func ActionID(step history.Event) int {
	if step.Action != nil {
		return *step.Action
	}
	return step.Step
}

// actionIDOf returns the ID under which an SDK knows the step that has this number.
func (n *numbering) actionIDOf(step int) int {
	if id, isSpare := n.actionIDs[step]; isSpare {
		return id
	}
	return step
}

func (n *numbering) noteStep(e history.Event) {
	if n.latest == nil {
		n.latest, n.actionIDs = map[int]*recordedStep{}, map[int]int{}
	}
	n.latest[ActionID(e)] = new(recordOf(e))
	if e.Step >= firstSpareStep {
		n.actionIDs[e.Step] = ActionID(e)
	}
}

// noteFailure marks a step as failed. It returns the first step of the call that the step is an attempt of.
func (n *numbering) noteFailure(step int) (firstStep int) {
	recorded := n.latest[n.actionIDOf(step)]
	if recorded == nil || recorded.step != step {
		return step
	}
	recorded.failed = true
	return recorded.firstStep
}

func (n *numbering) takeSpare() int {
	for {
		step := firstSpareStep + n.sparesUsed
		n.sparesUsed++
		if _, taken := n.actionIDs[step]; !taken {
			return step
		}
	}
}

// ConflictError says that a worker has asked for something under an ID that the history has for something else.
// Its text holds no payload.
type ConflictError struct {
	id              int
	recorded, asked recordedStep
}

func (e *ConflictError) Error() string {
	describe := func(r recordedStep) string { return strings.TrimSpace(fmt.Sprintf("%s %.60s", r.kind, r.name)) }
	asked := describe(e.asked)
	if asked == describe(e.recorded) {
		asked += " with other arguments"
	}
	return fmt.Sprintf("an SDK worker asks for %s as action %d, which the history has as %s; "+
		"deploy code that matches the history, or terminate the instance", asked, e.id, describe(e.recorded))
}

// number gives the step of an action its number. It reports false for an action that only repeats a recorded step,
// and fails with a [*ConflictError] for one that is neither new, nor a repeat, nor a retry.
//
// A suspended worker has put off reading its history, so it repeats even steps that have failed.
func (n *numbering) number(step *history.Event, id int, suspended bool) (isNew bool, _ error) {
	step.Step = id
	recorded := n.latest[id]
	switch {
	case recorded == nil && id < firstSpareStep:
		return true, nil
	case recorded == nil:
	case recorded.isRetriedBy(*step) && !suspended:
		step.Attempt, step.FirstStep = recorded.attempt+1, recorded.firstStep
		// The Python SDK leaves the version out of a retry, which would then run other code.
		step.Version = cmp.Or(step.Version, recorded.version)
	case recorded.isRepeatedBy(recordOf(*step)):
		return false, nil
	default:
		return false, &ConflictError{id: id, recorded: *recorded, asked: recordOf(*step)}
	}
	step.Step, step.Action = n.takeSpare(), &id
	return true, nil
}
