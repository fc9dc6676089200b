package wire

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// noEventID is the ID of an event that is not a step.
const noEventID = -1

// convert returns an event in the protocol's form, or nil if the protocol has no such kind.
func (t *Transcript) convert(e history.Event) *pb.HistoryEvent {
	out := &pb.HistoryEvent{EventId: noEventID, Timestamp: timestamppb.New(e.Time)}
	switch {
	case e.Kind.IsStep():
		out.EventId = int32(ActionID(e))
		t.fillStep(out, e)
	case e.Kind.Answers() != "":
		t.fillReply(out, e)
		delete(t.requestIDs, e.Step)
	default:
		t.fillOther(out, e)
	}
	if out.EventType == nil {
		return nil
	}
	return out
}

func (t *Transcript) fillStep(out *pb.HistoryEvent, e history.Event) {
	input := protoPayload(e.Payload)
	target := e.Target.InstanceID
	switch e.Kind {
	case history.TaskScheduled:
		event := &pb.TaskScheduledEvent{
			Name:               e.Name,
			Version:            Optional(e.Version),
			Input:              input,
			ParentTraceContext: protoTrace(e.Trace),
			Tags:               e.Tags,
		}
		out.EventType = &pb.HistoryEvent_TaskScheduled{TaskScheduled: event}
	case history.ChildCreated:
		event := &pb.SubOrchestrationInstanceCreatedEvent{
			InstanceId:         target,
			Name:               e.Name,
			Version:            Optional(e.Version),
			Input:              input,
			ParentTraceContext: protoTrace(e.Trace),
			Tags:               e.Tags,
		}
		out.EventType = &pb.HistoryEvent_SubOrchestrationInstanceCreated{SubOrchestrationInstanceCreated: event}
	case history.TimerCreated:
		event := &pb.TimerCreatedEvent{FireAt: timestamppb.New(e.FireAt)}
		out.EventType = &pb.HistoryEvent_TimerCreated{TimerCreated: event}
	case history.EventSent:
		event := &pb.EventSentEvent{InstanceId: target, Name: e.Name, Input: input}
		out.EventType = &pb.HistoryEvent_EventSent{EventSent: event}
	case history.EntitySignaled:
		event := &pb.EntityOperationSignaledEvent{
			RequestId:        t.requestID(e),
			Operation:        e.Name,
			ScheduledTime:    Timestamp(e.FireAt),
			Input:            input,
			TargetInstanceId: Optional(target),
		}
		out.EventType = &pb.HistoryEvent_EntityOperationSignaled{EntityOperationSignaled: event}
	case history.EntityCalled:
		event := &pb.EntityOperationCalledEvent{
			RequestId:        t.requestID(e),
			Operation:        e.Name,
			ScheduledTime:    Timestamp(e.FireAt),
			Input:            input,
			TargetInstanceId: Optional(target),
		}
		out.EventType = &pb.HistoryEvent_EntityOperationCalled{EntityOperationCalled: event}
	case history.LockRequested:
		event := &pb.EntityLockRequestedEvent{
			CriticalSectionId: e.Section,
			LockSet:           e.Entities,
			ParentInstanceId:  Optional(t.Self.InstanceID),
		}
		out.EventType = &pb.HistoryEvent_EntityLockRequested{EntityLockRequested: event}
	case history.LockReleased:
		event := &pb.EntityUnlockSentEvent{
			CriticalSectionId: e.Section,
			ParentInstanceId:  Optional(t.Self.InstanceID),
			TargetInstanceId:  Optional(target),
		}
		out.EventType = &pb.HistoryEvent_EntityUnlockSent{EntityUnlockSent: event}
	}
}

func (t *Transcript) fillReply(out *pb.HistoryEvent, e history.Event) {
	actionID := int32(t.numbers.actionIDOf(e.Step))
	result := protoPayload(e.Payload)
	failure := protoFailure(e.Failure)
	switch e.Kind {
	case history.TaskCompleted:
		event := &pb.TaskCompletedEvent{TaskScheduledId: actionID, Result: result}
		out.EventType = &pb.HistoryEvent_TaskCompleted{TaskCompleted: event}
	case history.TaskFailed:
		event := &pb.TaskFailedEvent{TaskScheduledId: actionID, FailureDetails: failure}
		out.EventType = &pb.HistoryEvent_TaskFailed{TaskFailed: event}
	case history.ChildCompleted:
		event := &pb.SubOrchestrationInstanceCompletedEvent{TaskScheduledId: actionID, Result: result}
		out.EventType = &pb.HistoryEvent_SubOrchestrationInstanceCompleted{SubOrchestrationInstanceCompleted: event}
	case history.ChildFailed:
		event := &pb.SubOrchestrationInstanceFailedEvent{TaskScheduledId: actionID, FailureDetails: failure}
		out.EventType = &pb.HistoryEvent_SubOrchestrationInstanceFailed{SubOrchestrationInstanceFailed: event}
	case history.TimerFired:
		event := &pb.TimerFiredEvent{TimerId: actionID, FireAt: timestamppb.New(e.FireAt)}
		out.EventType = &pb.HistoryEvent_TimerFired{TimerFired: event}
	case history.EntityCompleted:
		event := &pb.EntityOperationCompletedEvent{RequestId: t.requestIDs[e.Step], Output: result}
		out.EventType = &pb.HistoryEvent_EntityOperationCompleted{EntityOperationCompleted: event}
	case history.EntityFailed:
		event := &pb.EntityOperationFailedEvent{RequestId: t.requestIDs[e.Step], FailureDetails: failure}
		out.EventType = &pb.HistoryEvent_EntityOperationFailed{EntityOperationFailed: event}
	case history.LockGranted:
		event := &pb.EntityLockGrantedEvent{CriticalSectionId: e.Section}
		out.EventType = &pb.HistoryEvent_EntityLockGranted{EntityLockGranted: event}
	}
}

// fillOther is for the events that are neither steps nor replies.
func (t *Transcript) fillOther(out *pb.HistoryEvent, e history.Event) {
	reason := e.Payload.Text()
	switch e.Kind {
	case history.OrchestratorStarted:
		out.EventType = &pb.HistoryEvent_OrchestratorStarted{OrchestratorStarted: &pb.OrchestratorStartedEvent{}}
	case history.ExecutionStarted:
		event := &pb.ExecutionStartedEvent{
			Name:                    e.Name,
			Version:                 Optional(e.Version),
			Input:                   protoPayload(e.Payload),
			OrchestrationInstance:   protoInstance(t.Self),
			ScheduledStartTimestamp: Timestamp(e.FireAt),
			ParentTraceContext:      protoTrace(e.Trace),
			Tags:                    e.Tags,
		}
		if e.Parent != nil {
			event.ParentInstance = &pb.ParentInstanceInfo{
				TaskScheduledId:       int32(e.Parent.Step),
				Name:                  Optional(e.Parent.Name),
				OrchestrationInstance: protoInstance(e.Parent.Address),
			}
		}
		out.EventType = &pb.HistoryEvent_ExecutionStarted{ExecutionStarted: event}
	case history.ExecutionCompleted:
		event := &pb.ExecutionCompletedEvent{
			OrchestrationStatus: protoStatuses[e.Status],
			Result:              protoOutput(e.Status, e.Payload),
			FailureDetails:      protoFinalFailure(e.Status, e.Failure),
		}
		out.EventType = &pb.HistoryEvent_ExecutionCompleted{ExecutionCompleted: event}
	case history.EventRaised:
		event := &pb.EventRaisedEvent{Name: e.Name, Input: protoPayload(e.Payload)}
		out.EventType = &pb.HistoryEvent_EventRaised{EventRaised: event}
	case history.ExecutionTerminated:
		event := &pb.ExecutionTerminatedEvent{Input: Optional(reason), Recurse: e.Recursive}
		out.EventType = &pb.HistoryEvent_ExecutionTerminated{ExecutionTerminated: event}
	case history.ExecutionSuspended:
		event := &pb.ExecutionSuspendedEvent{Input: Optional(reason)}
		out.EventType = &pb.HistoryEvent_ExecutionSuspended{ExecutionSuspended: event}
	case history.ExecutionResumed:
		event := &pb.ExecutionResumedEvent{Input: Optional(reason)}
		out.EventType = &pb.HistoryEvent_ExecutionResumed{ExecutionResumed: event}
	case history.ExecutionRewound:
		event := &pb.ExecutionRewoundEvent{Reason: Optional(reason)}
		out.EventType = &pb.HistoryEvent_ExecutionRewound{ExecutionRewound: event}
	}
}
