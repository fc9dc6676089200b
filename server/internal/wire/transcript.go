package wire

import (
	"cmp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// Transcript follows one execution. It converts each event in turn, and keeps what
// later events and actions refer to. The zero value is ready for the first.
type Transcript struct {
	// Self is the execution as its code knows it: a rewind does not change that.
	Self history.Address

	version   string
	tags      map[string]string
	numbers   numbering
	requests  map[int]string // the request IDs of open calls to entities, by step
	section   string         // whose locks it holds
	suspended bool
	failed    []failedCall
}

func (t *Transcript) note(e history.Event) {
	if t.requests == nil {
		t.requests = map[int]string{}
	}
	switch {
	case e.Kind == history.ExecutionStarted:
		t.Self, t.version, t.tags = e.Target, e.Version, e.Tags
		t.Self.ExecutionID = cmp.Or(e.Key, t.Self.ExecutionID)
	case e.Kind == history.ExecutionSuspended || e.Kind == history.ExecutionResumed:
		t.suspended = e.Kind == history.ExecutionSuspended
	case e.Kind == history.LockGranted:
		t.section = e.Section
	case e.Kind == history.LockReleased:
		t.section = ""
	case e.Kind == history.EntityCalled:
		t.requests[e.Step] = t.requestID(e)
	case e.Kind.Answers() != "" && e.Failure != nil:
		firstStep := t.numbers.noteFailure(e.Step)
		call := failedCall{actionID: t.numbers.actionIDOf(e.Step), firstStep: firstStep, message: e.Failure.Message}
		t.failed = append(t.failed[max(0, len(t.failed)-maxFailed):], call)
	case e.Action != nil && e.Attempt > 1:
		t.failed = slices.DeleteFunc(t.failed, func(call failedCall) bool { return call.firstStep == e.FirstStep })
	}
	if e.Kind.IsStep() {
		t.numbers.noteStep(e)
	}
}

// requestID makes one up for a step of Go code.
func (t *Transcript) requestID(step history.Event) string {
	if step.RequestID != "" {
		return step.RequestID
	}
	return guid(t.Self.ExecutionID, strconv.Itoa(step.Step))
}

// ForWorker appends the events that a worker replays. It leaves out the kinds that
// some SDKs fail on, and the inputs of steps, which none reads.
func (t *Transcript) ForWorker(to []*pb.HistoryEvent, events ...history.Event) []*pb.HistoryEvent {
	for _, e := range events {
		t.note(e)
		if e.Kind.IsStep() {
			e.Payload = history.Payload{}
		}
		out := t.convert(e)
		if out != nil && e.Kind != history.ExecutionCompleted && e.Kind != history.ExecutionRewound {
			to = append(to, out)
		}
	}
	return to
}

// Event converts the next event. It returns nil for one that the protocol has no use for.
func (t *Transcript) Event(e history.Event) *pb.HistoryEvent {
	t.note(e)
	return t.convert(e)
}

func (t *Transcript) convert(e history.Event) *pb.HistoryEvent {
	out := &pb.HistoryEvent{EventId: -1, Timestamp: timestamppb.New(e.Time)}
	switch {
	case e.Kind.IsStep():
		out.EventId = int32(ActionID(e))
		t.step(out, e)
	case e.Kind.Answers() != "":
		t.reply(out, e)
	default:
		t.lifecycle(out, e)
	}
	if out.EventType == nil {
		return nil
	}
	return out
}

func (t *Transcript) step(out *pb.HistoryEvent, e history.Event) {
	input, version, target := payload(e.Payload), Optional(e.Version), e.Target.InstanceID
	switch e.Kind {
	case history.TaskScheduled:
		out.EventType = &pb.HistoryEvent_TaskScheduled{TaskScheduled: &pb.TaskScheduledEvent{
			Name: e.Name, Version: version, Input: input, ParentTraceContext: trace(e.Trace), Tags: e.Tags,
		}}
	case history.ChildCreated:
		out.EventType = &pb.HistoryEvent_SubOrchestrationInstanceCreated{SubOrchestrationInstanceCreated: &pb.SubOrchestrationInstanceCreatedEvent{
			InstanceId: target, Name: e.Name, Version: version, Input: input, ParentTraceContext: trace(e.Trace), Tags: e.Tags,
		}}
	case history.TimerCreated:
		out.EventType = &pb.HistoryEvent_TimerCreated{TimerCreated: &pb.TimerCreatedEvent{FireAt: timestamppb.New(e.FireAt)}}
	case history.EventSent:
		out.EventType = &pb.HistoryEvent_EventSent{EventSent: &pb.EventSentEvent{InstanceId: target, Name: e.Name, Input: input}}
	case history.EntitySignaled:
		out.EventType = &pb.HistoryEvent_EntityOperationSignaled{EntityOperationSignaled: &pb.EntityOperationSignaledEvent{
			RequestId: t.requestID(e), Operation: e.Name, ScheduledTime: timestamp(e.FireAt), Input: input, TargetInstanceId: Optional(target),
		}}
	case history.EntityCalled:
		out.EventType = &pb.HistoryEvent_EntityOperationCalled{EntityOperationCalled: &pb.EntityOperationCalledEvent{
			RequestId: t.requestID(e), Operation: e.Name, ScheduledTime: timestamp(e.FireAt), Input: input, TargetInstanceId: Optional(target),
		}}
	case history.LockRequested:
		out.EventType = &pb.HistoryEvent_EntityLockRequested{EntityLockRequested: &pb.EntityLockRequestedEvent{
			CriticalSectionId: e.Section, LockSet: e.Entities, ParentInstanceId: Optional(t.Self.InstanceID),
		}}
	case history.LockReleased:
		out.EventType = &pb.HistoryEvent_EntityUnlockSent{EntityUnlockSent: &pb.EntityUnlockSentEvent{
			CriticalSectionId: e.Section, ParentInstanceId: Optional(t.Self.InstanceID), TargetInstanceId: Optional(target),
		}}
	}
}

func (t *Transcript) reply(out *pb.HistoryEvent, e history.Event) {
	step := int32(t.numbers.actionIDOf(e.Step))
	result, f, request := payload(e.Payload), failure(e.Failure), t.requests[e.Step]
	delete(t.requests, e.Step)
	switch e.Kind {
	case history.TaskCompleted:
		out.EventType = &pb.HistoryEvent_TaskCompleted{TaskCompleted: &pb.TaskCompletedEvent{TaskScheduledId: step, Result: result}}
	case history.TaskFailed:
		out.EventType = &pb.HistoryEvent_TaskFailed{TaskFailed: &pb.TaskFailedEvent{TaskScheduledId: step, FailureDetails: f}}
	case history.ChildCompleted:
		out.EventType = &pb.HistoryEvent_SubOrchestrationInstanceCompleted{
			SubOrchestrationInstanceCompleted: &pb.SubOrchestrationInstanceCompletedEvent{TaskScheduledId: step, Result: result},
		}
	case history.ChildFailed:
		out.EventType = &pb.HistoryEvent_SubOrchestrationInstanceFailed{
			SubOrchestrationInstanceFailed: &pb.SubOrchestrationInstanceFailedEvent{TaskScheduledId: step, FailureDetails: f},
		}
	case history.TimerFired:
		out.EventType = &pb.HistoryEvent_TimerFired{TimerFired: &pb.TimerFiredEvent{TimerId: step, FireAt: timestamppb.New(e.FireAt)}}
	case history.EntityCompleted:
		out.EventType = &pb.HistoryEvent_EntityOperationCompleted{EntityOperationCompleted: &pb.EntityOperationCompletedEvent{RequestId: request, Output: result}}
	case history.EntityFailed:
		out.EventType = &pb.HistoryEvent_EntityOperationFailed{EntityOperationFailed: &pb.EntityOperationFailedEvent{RequestId: request, FailureDetails: f}}
	case history.LockGranted:
		out.EventType = &pb.HistoryEvent_EntityLockGranted{EntityLockGranted: &pb.EntityLockGrantedEvent{CriticalSectionId: e.Section}}
	}
}

func (t *Transcript) lifecycle(out *pb.HistoryEvent, e history.Event) {
	switch reason := e.Payload.Text(); e.Kind {
	case history.OrchestratorStarted:
		out.EventType = &pb.HistoryEvent_OrchestratorStarted{OrchestratorStarted: &pb.OrchestratorStartedEvent{}}
	case history.ExecutionStarted:
		started := &pb.ExecutionStartedEvent{
			Name: e.Name, Version: Optional(e.Version), Input: payload(e.Payload), OrchestrationInstance: instance(t.Self),
			ScheduledStartTimestamp: timestamp(e.FireAt), ParentTraceContext: trace(e.Trace), Tags: e.Tags,
		}
		if p := e.Parent; p != nil {
			started.ParentInstance = &pb.ParentInstanceInfo{TaskScheduledId: int32(p.Step), Name: Optional(p.Name), OrchestrationInstance: instance(p.Address)}
		}
		out.EventType = &pb.HistoryEvent_ExecutionStarted{ExecutionStarted: started}
	case history.ExecutionCompleted:
		result, f := ending(e.Status, e.Payload, e.Failure)
		out.EventType = &pb.HistoryEvent_ExecutionCompleted{
			ExecutionCompleted: &pb.ExecutionCompletedEvent{OrchestrationStatus: statuses[e.Status], Result: result, FailureDetails: f},
		}
	case history.EventRaised:
		out.EventType = &pb.HistoryEvent_EventRaised{EventRaised: &pb.EventRaisedEvent{Name: e.Name, Input: payload(e.Payload)}}
	case history.ExecutionTerminated:
		out.EventType = &pb.HistoryEvent_ExecutionTerminated{ExecutionTerminated: &pb.ExecutionTerminatedEvent{Input: Optional(reason), Recurse: e.Recursive}}
	case history.ExecutionSuspended:
		out.EventType = &pb.HistoryEvent_ExecutionSuspended{ExecutionSuspended: &pb.ExecutionSuspendedEvent{Input: Optional(reason)}}
	case history.ExecutionResumed:
		out.EventType = &pb.HistoryEvent_ExecutionResumed{ExecutionResumed: &pb.ExecutionResumedEvent{Input: Optional(reason)}}
	case history.ExecutionRewound:
		out.EventType = &pb.HistoryEvent_ExecutionRewound{ExecutionRewound: &pb.ExecutionRewoundEvent{Reason: Optional(reason)}}
	}
}
