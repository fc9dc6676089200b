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

// recordedStep is what it takes to tell whether a later action with the same ID repeats a step, or retries it.
type recordedStep struct {
	kind                  history.Kind
	name, version, target string
	// details is a hash of the fields that only some kinds have.
	details uint64
	// input is a hash of the payload, or zero if the payload is not known.
	input uint64

	step, firstStep, attempt int
	failed                   bool
}

// hashSeed can differ between processes, since no hash is stored.
var hashSeed = maphash.MakeSeed()

func recordOf(e history.Event) recordedStep {
	r := recordedStep{
		kind:      e.Kind,
		name:      e.Name,
		version:   e.Version,
		target:    e.Target.InstanceID,
		step:      e.Step,
		firstStep: executor.FirstStep(e),
		attempt:   max(e.Attempt, 1),
	}
	switch e.Kind {
	case history.TimerCreated:
		r.details = maphash.Comparable(hashSeed, e.FireAt.UnixMilli())
	case history.EntityCalled, history.EntitySignaled:
		r.details = maphash.String(hashSeed, e.RequestID)
	case history.LockRequested:
		r.details = maphash.String(hashSeed, e.Section+"\x00"+strings.Join(e.Entities, "\x00"))
	case history.LockReleased:
		r.details = maphash.String(hashSeed, e.Section)
		// .NET gives one ID to the unlocks of all the entities in a section.
		r.target = ""
	}
	if input := e.Payload.Text(); input != "" {
		r.input = maphash.String(hashSeed, input)
	}
	return r
}

// isRepeatedBy reports whether an action asks for just what the recorded step did. A replayed step may lack
// its input, and an action may leave the ID of a child to the engine.
func (r *recordedStep) isRepeatedBy(action recordedStep) bool {
	sameCode := r.kind == action.kind && r.name == action.name && r.version == action.version
	sameTarget := action.target == "" || r.target == action.target
	sameInput := r.input == 0 || r.input == action.input
	return sameCode && sameTarget && sameInput && r.details == action.details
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
		n.latest = map[int]*recordedStep{}
		n.actionIDs = map[int]int{}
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

// assign gives the step of an action its number. It reports false for an action that only repeats a recorded step,
// and fails with a [*ConflictError] for one that is neither new, nor a repeat, nor a retry.
//
// A suspended worker has put off reading its history, so it repeats even steps that have failed.
func (n *numbering) assign(step *history.Event, id int, suspended bool) (isNew bool, _ error) {
	step.Step = id
	recorded := n.latest[id]
	switch {
	case recorded == nil:
		// An ID among the spare numbers cannot be a step's number, since a retry may have that number.
		if id >= firstSpareStep {
			n.assignSpare(step, id)
		}
		return true, nil
	case recorded.isRetriedBy(*step) && !suspended:
		n.assignSpare(step, id)
		step.Attempt = recorded.attempt + 1
		step.FirstStep = recorded.firstStep
		// The Python SDK leaves the version out of a retry, which would then run other code.
		step.Version = cmp.Or(step.Version, recorded.version)
		return true, nil
	case recorded.isRepeatedBy(recordOf(*step)):
		return false, nil
	default:
		return false, &ConflictError{id: id, recorded: *recorded, asked: recordOf(*step)}
	}
}

func (n *numbering) assignSpare(step *history.Event, id int) {
	step.Step = n.takeSpare()
	step.Action = &id
}
