package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// Outcome reads a worker's answer to a turn whose clock was now. No action is passed over, unless it only repeats
// a recorded step. An action that a hub cannot carry out fails the instance, since the worker would only ask for it
// again. The only error is a [*ConflictError], which other code can put right.
func (t *Transcript) Outcome(r *pb.OrchestratorResponse, now time.Time) (executor.Outcome, error) {
	out, err := t.outcome(r, now)
	if conflict, isConflict := errors.AsType[*ConflictError](err); isConflict {
		return executor.Outcome{}, conflict
	}
	if err != nil {
		end := &history.Event{
			Kind: history.ExecutionCompleted, Step: len(t.numbers.latest), Status: history.Failed, Failure: refusal(err),
		}
		return executor.Outcome{End: end, KeepsStatus: true}, nil
	}
	return out, nil
}

func (t *Transcript) outcome(r *pb.OrchestratorResponse, now time.Time) (out executor.Outcome, err error) {
	out.CustomStatus = Payload(r.GetCustomStatus())
	if err := checkPayload("the custom status", out.CustomStatus); err != nil {
		return out, err
	}
	actions := slices.Clone(r.GetActions())
	slices.SortStableFunc(actions, func(a, b *pb.OrchestratorAction) int { return cmp.Compare(a.GetId(), b.GetId()) })
	out.Steps, err = t.newSteps(actions, now)
	if err != nil {
		return out, err
	}
	end, err := endOf(actions)
	if end != nil {
		out.End, out.Carry, err = t.end(int(end.GetId()), end.GetCompleteOrchestration(), now)
	}
	return out, err
}

// newSteps returns the steps that the actions ask for and that the history does not hold yet.
func (t *Transcript) newSteps(actions []*pb.OrchestratorAction, now time.Time) (steps []history.Event, _ error) {
	section, used := t.section, map[int]bool{}
	for _, a := range actions {
		if a.GetCompleteOrchestration() != nil {
			continue
		}
		id := int(a.GetId())
		e, err := t.action(a, now)
		if err != nil {
			return nil, fmt.Errorf("action %d: %w", id, err)
		}
		isNew, err := t.numbers.number(&e, id, t.suspended)
		if err != nil {
			return nil, err
		}
		if !isNew {
			continue
		}
		switch {
		case e.Kind == history.LockReleased: // .NET gives all the unlocks of a section the same ID.
			section = ""
		case used[id]:
			return nil, fmt.Errorf("action %d: another action has the same ID", id)
		case e.Kind != history.LockRequested && e.Kind != history.TimerCreated:
			e.Section = section
		}
		if err := cmp.Or(checkStep(e), t.checkInheritedTags(e)); err != nil {
			return nil, fmt.Errorf("action %d: %w", id, err)
		}
		steps, used[id] = append(steps, e), true
	}
	return steps, nil
}

// endOf returns the action that ends the execution, or nil. An SDK that finds a fault after its code has ended adds
// a failure, which then counts.
func endOf(actions []*pb.OrchestratorAction) (end *pb.OrchestratorAction, _ error) {
	ends := 0
	for _, a := range actions {
		completion := a.GetCompleteOrchestration()
		if completion == nil {
			continue
		}
		ends++
		if !isFailure(end) || isFailure(a) {
			end = a
		}
	}
	if ends > 1 && !isFailure(end) {
		return nil, errors.New("the orchestration ends more than once; return or continue as new, but not both")
	}
	return end, nil
}

func isFailure(a *pb.OrchestratorAction) bool {
	return a.GetCompleteOrchestration().GetOrchestrationStatus() == pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED
}

func (t *Transcript) action(a *pb.OrchestratorAction, now time.Time) (history.Event, error) {
	switch a.GetOrchestratorActionType().(type) {
	case *pb.OrchestratorAction_ScheduleTask:
		s := a.GetScheduleTask()
		return history.Event{
			Kind: history.TaskScheduled, Name: s.GetName(), Version: s.GetVersion().GetValue(), Payload: Payload(s.GetInput()),
			Tags: s.GetTags(), Trace: Trace(s.GetParentTraceContext()),
		}, nil
	case *pb.OrchestratorAction_CreateSubOrchestration:
		s := a.GetCreateSubOrchestration()
		id := s.GetInstanceId()
		if usual := fmt.Sprintf("%s:%04x", t.Self.InstanceID, a.GetId()); id == "" && limit.CheckID(usual) == nil {
			id = usual
		}
		return history.Event{
			Kind: history.ChildCreated, Name: s.GetName(), Version: s.GetVersion().GetValue(), Payload: Payload(s.GetInput()),
			Target: history.Address{InstanceID: id}, Tags: s.GetTags(), Trace: Trace(s.GetParentTraceContext()),
		}, nil
	case *pb.OrchestratorAction_CreateTimer:
		return history.Event{Kind: history.TimerCreated, FireAt: ids.Deadline(cmp.Or(Time(a.GetCreateTimer().GetFireAt()), now))}, nil
	case *pb.OrchestratorAction_SendEvent:
		s := a.GetSendEvent()
		return history.Event{
			Kind: history.EventSent, Name: s.GetName(), Payload: Payload(s.GetData()), Target: history.Address{InstanceID: s.GetInstance().GetInstanceId()},
		}, nil
	case *pb.OrchestratorAction_TerminateOrchestration:
		s := a.GetTerminateOrchestration()
		return history.Event{
			Kind: history.TerminationSent, Payload: history.TextPayload(s.GetReason().GetValue()), Recursive: s.GetRecurse(),
			Target: history.Address{InstanceID: s.GetInstanceId()},
		}, nil
	case *pb.OrchestratorAction_SendEntityMessage:
		return entityMessage(a.GetSendEntityMessage(), now)
	default:
		return history.Event{}, errUnknownAction
	}
}

var errUnknownAction = errors.New("it is of a kind that this server does not know; upgrade the server")

func entityMessage(a *pb.SendEntityMessageAction, now time.Time) (history.Event, error) {
	if s := a.GetEntityOperationSignaled(); s != nil {
		return history.Event{
			Kind: history.EntitySignaled, Name: s.GetOperation(), Payload: Payload(s.GetInput()), RequestID: s.GetRequestId(),
			Target: entity(s.GetTargetInstanceId().GetValue()), FireAt: due(s.GetScheduledTime(), now),
		}, nil
	}
	if s := a.GetEntityOperationCalled(); s != nil {
		return history.Event{
			Kind: history.EntityCalled, Name: s.GetOperation(), Payload: Payload(s.GetInput()), RequestID: s.GetRequestId(),
			Target: entity(s.GetTargetInstanceId().GetValue()), FireAt: due(s.GetScheduledTime(), now),
		}, nil
	}
	if s := a.GetEntityLockRequested(); s != nil {
		e := history.Event{Kind: history.LockRequested, Section: s.GetCriticalSectionId()}
		for _, id := range s.GetLockSet() {
			e.Entities = append(e.Entities, EntityID(id))
		}
		slices.Sort(e.Entities) // SDKs differ in their order, and only one order rules out deadlock
		e.Entities = slices.Compact(e.Entities)
		return e, nil
	}
	if s := a.GetEntityUnlockSent(); s != nil {
		return history.Event{Kind: history.LockReleased, Section: s.GetCriticalSectionId(), Target: entity(s.GetTargetInstanceId().GetValue())}, nil
	}
	return history.Event{}, errUnknownAction
}

func entity(id string) history.Address { return history.Address{InstanceID: EntityID(id)} }

// due is zero for a time that has come.
func due(t *timestamppb.Timestamp, now time.Time) time.Time {
	if at := Time(t); at.After(now) {
		return ids.Deadline(at)
	}
	return time.Time{}
}

func (t *Transcript) end(id int, a *pb.CompleteOrchestrationAction, now time.Time) (end *history.Event, carry []history.Event, err error) {
	end = &history.Event{Kind: history.ExecutionCompleted, Step: id, Payload: Payload(a.GetResult())}
	switch text := end.Payload.Text(); a.GetOrchestrationStatus() {
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED:
		end.Status = history.Completed
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED:
		end.Status = history.Failed
		end.Failure = Failure(cmp.Or(a.GetFailureDetails(), &pb.TaskFailureDetails{
			ErrorType: "error", ErrorMessage: cmp.Or(text, "the orchestration failed"), StackTrace: a.GetDetails(),
		}))
		end.Blame = t.blame(end.Failure)
		// What a failed orchestration gives as its result is the text of an error, so its repair stands.
		if end.Payload.Altered() {
			end.Payload = history.TextPayload(text)
		}
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_TERMINATED:
		end.Status, end.Failure = history.Terminated, executor.Termination(text)
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_CANCELED:
		end.Status, end.Failure = history.Canceled, executor.Cancellation(text)
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_CONTINUED_AS_NEW:
		end.Status, end.Version = history.ContinuedAsNew, cmp.Or(a.GetNewVersion().GetValue(), t.version)
		carry, err = carriedEvents(a.GetCarryoverEvents(), now)
	default:
		err = fmt.Errorf("an orchestration cannot end as %v", a.GetOrchestrationStatus())
	}
	return end, carry, cmp.Or(err, limit.CheckVersion(end.Version), checkPayload("the output", end.Payload))
}

// carriedEvents reads the events that an execution passes on as it continues as new.
func carriedEvents(events []*pb.HistoryEvent, now time.Time) (carry []history.Event, _ error) {
	for _, e := range events {
		raised := e.GetEventRaised()
		if raised == nil {
			return nil, errors.New("it carries over something that is not a raised event; upgrade the server")
		}
		name, value := raised.GetName(), Payload(raised.GetInput())
		if err := cmp.Or(limit.CheckName("event name", name), checkPayload("an event", value)); err != nil {
			return nil, err
		}
		carry = append(carry, history.Event{Kind: history.EventRaised, Time: now, Name: name, Payload: value})
	}
	return carry, nil
}
