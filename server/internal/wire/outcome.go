package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// Outcome reads a worker's answer to a turn whose clock was now. No action is passed over, unless it only repeats
// a recorded step. An action that a hub cannot carry out fails the instance, since the worker would only ask for it
// again. The only error is a [*ConflictError], which deploying other code can put right.
func (t *Transcript) Outcome(r *pb.OrchestratorResponse, now time.Time) (executor.Outcome, error) {
	out, err := t.readOutcome(r, now)
	if conflict, isConflict := errors.AsType[*ConflictError](err); isConflict {
		return executor.Outcome{}, conflict
	}
	if err != nil {
		end := &history.Event{
			Kind:    history.ExecutionCompleted,
			Step:    len(t.numbers.latest),
			Status:  history.Failed,
			Failure: refusal(err),
		}
		return executor.Outcome{End: end, KeepsStatus: true}, nil
	}
	return out, nil
}

func (t *Transcript) readOutcome(r *pb.OrchestratorResponse, now time.Time) (out executor.Outcome, err error) {
	out.CustomStatus = Payload(r.GetCustomStatus())
	if err := checkPayload("the custom status", out.CustomStatus); err != nil {
		return out, err
	}
	// The Go SDK sends its actions in no order.
	actions := slices.Clone(r.GetActions())
	slices.SortStableFunc(actions, func(a, b *pb.OrchestratorAction) int { return cmp.Compare(a.GetId(), b.GetId()) })
	out.Steps, err = t.newSteps(actions, now)
	if err != nil {
		return out, err
	}
	end, err := findEnd(actions)
	if err != nil || end == nil {
		return out, err
	}
	out.End, out.Carry, err = t.readEnd(end, now)
	return out, err
}

// newSteps returns the steps that the actions ask for and that the history does not hold yet.
func (t *Transcript) newSteps(actions []*pb.OrchestratorAction, now time.Time) (steps []history.Event, _ error) {
	section := t.section
	usedIDs := map[int]bool{}
	for _, a := range actions {
		if a.GetCompleteOrchestration() != nil {
			continue
		}
		id := int(a.GetId())
		step, err := t.readAction(a, now)
		if err != nil {
			return nil, fmt.Errorf("action %d: %w", id, err)
		}
		isNew, err := t.numbers.assign(&step, id, t.suspended)
		if err != nil {
			return nil, err
		}
		if !isNew {
			continue
		}
		// .NET gives all the unlocks of a section the same ID.
		if usedIDs[id] && step.Kind != history.LockReleased {
			return nil, fmt.Errorf("action %d: another action has the same ID", id)
		}
		usedIDs[id] = true

		switch step.Kind {
		case history.LockReleased:
			section = ""
		case history.LockRequested, history.TimerCreated:
			// A request for locks names its own section, and a timer belongs to none.
		default:
			step.Section = section
		}
		if err := cmp.Or(checkStep(step), t.checkInheritedTags(step)); err != nil {
			return nil, fmt.Errorf("action %d: %w", id, err)
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// findEnd returns the action that ends the execution, or nil. An SDK that finds a fault after its code has ended adds
// a failure as a second end, and the failure is the one that counts.
func findEnd(actions []*pb.OrchestratorAction) (*pb.OrchestratorAction, error) {
	var lastEnd, lastFailure *pb.OrchestratorAction
	ends := 0
	for _, a := range actions {
		completion := a.GetCompleteOrchestration()
		if completion == nil {
			continue
		}
		ends++
		lastEnd = a
		if completion.GetOrchestrationStatus() == pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED {
			lastFailure = a
		}
	}
	switch {
	case lastFailure != nil:
		return lastFailure, nil
	case ends > 1:
		return nil, errors.New("the orchestration ends more than once; return or continue as new, but not both")
	default:
		return lastEnd, nil
	}
}

// readEnd returns the event for an action that ends the execution, and the events that pass to the next execution.
func (t *Transcript) readEnd(
	action *pb.OrchestratorAction, now time.Time,
) (end *history.Event, carry []history.Event, err error) {
	a := action.GetCompleteOrchestration()
	end = &history.Event{Kind: history.ExecutionCompleted, Step: int(action.GetId()), Payload: Payload(a.GetResult())}
	text := end.Payload.Text()
	switch a.GetOrchestrationStatus() {
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED:
		end.Status = history.Completed
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED:
		end.Status = history.Failed
		end.Failure = failureOfEnd(a, text)
		end.Blame = t.blame(end.Failure)
		// The result of a failed orchestration is the text of an error, so invalid UTF-8 is repaired and not refused.
		if end.Payload.Altered() {
			end.Payload = history.TextPayload(text)
		}
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_TERMINATED:
		end.Status = history.Terminated
		end.Failure = executor.Termination(text)
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_CANCELED:
		end.Status = history.Canceled
		end.Failure = executor.Cancellation(text)
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_CONTINUED_AS_NEW:
		end.Status = history.ContinuedAsNew
		end.Version = cmp.Or(a.GetNewVersion().GetValue(), t.version)
		carry, err = readCarriedEvents(a.GetCarryoverEvents(), now)
		if err != nil {
			return nil, nil, err
		}
	default:
		return nil, nil, fmt.Errorf("an orchestration cannot end as %v", a.GetOrchestrationStatus())
	}
	return end, carry, cmp.Or(limit.CheckVersion(end.Version), checkPayload("the output", end.Payload))
}

// failureOfEnd returns the failure of a failed orchestration. Without details, the text of its result stands in.
func failureOfEnd(a *pb.CompleteOrchestrationAction, result string) *history.Failure {
	details := a.GetFailureDetails()
	if details == nil {
		details = &pb.TaskFailureDetails{
			ErrorType:    "error",
			ErrorMessage: cmp.Or(result, "the orchestration failed"),
			StackTrace:   a.GetDetails(),
		}
	}
	return readFailure(details)
}

// readCarriedEvents reads the events that an execution passes on as it continues as new.
func readCarriedEvents(events []*pb.HistoryEvent, now time.Time) (carry []history.Event, _ error) {
	for _, e := range events {
		raised := e.GetEventRaised()
		if raised == nil {
			return nil, errors.New("it carries over something that is not a raised event; upgrade the server")
		}
		name := raised.GetName()
		value := Payload(raised.GetInput())
		if err := cmp.Or(limit.CheckName("event name", name), checkPayload("an event", value)); err != nil {
			return nil, err
		}
		carry = append(carry, history.Event{Kind: history.EventRaised, Time: now, Name: name, Payload: value})
	}
	return carry, nil
}
