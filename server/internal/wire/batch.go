package wire

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// Operations is the request to run operations on an entity.
func Operations(id string, state history.Payload, operations []history.Message) *pb.EntityRequest {
	r := &pb.EntityRequest{InstanceId: id, ExecutionId: ids.Derive(id), EntityState: payload(state)}
	for _, m := range operations {
		e, out := m.Event, &pb.HistoryEvent{EventId: -1, Timestamp: timestamppb.New(m.Event.Time)}
		if e.Kind == history.EntityCalled {
			out.EventType = &pb.HistoryEvent_EntityOperationCalled{EntityOperationCalled: &pb.EntityOperationCalledEvent{
				RequestId: guid(m.ID), Operation: e.Name, Input: payload(e.Payload),
				ParentInstanceId: Optional(m.From.InstanceID), ParentExecutionId: Optional(m.From.ExecutionID),
			}}
		} else {
			out.EventType = &pb.HistoryEvent_EntityOperationSignaled{EntityOperationSignaled: &pb.EntityOperationSignaledEvent{
				RequestId: guid(m.ID), Operation: e.Name, Input: payload(e.Payload),
			}}
		}
		r.OperationRequests = append(r.OperationRequests, out)
	}
	return r
}

// Batch reads a worker's answer to so many operations, which must have a result. If any
// has asked for what a hub cannot do, it returns that as a failure; it cannot tell which has.
func Batch(r *pb.EntityBatchResult, operations int, now time.Time) (executor.Batch, *history.Failure) {
	b := executor.Batch{State: Payload(r.GetEntityState())}
	err := checkPayload("the state", b.State)
	for _, result := range r.GetResults()[:min(operations, len(r.GetResults()))] {
		if failed := result.GetFailure(); failed != nil {
			details := cmp.Or(failed.GetFailureDetails(), &pb.TaskFailureDetails{ErrorType: "error", ErrorMessage: "the operation failed"})
			b.Results = append(b.Results, executor.Result{Failure: Failure(details)})
			continue
		}
		value := Payload(result.GetSuccess().GetResult())
		b.Results = append(b.Results, executor.Result{Value: value})
		err = cmp.Or(err, checkPayload("the result", value))
	}
	if len(r.GetActions()) > limit.Sends {
		err = fmt.Errorf("one operation can send at most %d messages; start an orchestration to send more", limit.Sends)
	}
	last := &b.Results[len(b.Results)-1] // the whole batch commits together
	for _, a := range r.GetActions() {
		e, unknown := operationAction(a, now)
		last.Steps, err = append(last.Steps, e), cmp.Or(err, unknown, checkStep(e))
	}
	if err != nil {
		return executor.Batch{}, refusal(err)
	}
	return b, nil
}

func operationAction(a *pb.OperationAction, now time.Time) (history.Event, error) {
	if s := a.GetSendSignal(); s != nil {
		return history.Event{
			Kind: history.EntitySignaled, Name: s.GetName(), Payload: Payload(s.GetInput()), Target: entity(s.GetInstanceId()),
			FireAt: due(s.GetScheduledTime(), now), Trace: Trace(s.GetParentTraceContext()),
		}, nil
	}
	if s := a.GetStartNewOrchestration(); s != nil {
		return history.Event{
			Kind: history.ChildCreated, Detached: true, Name: s.GetName(), Version: s.GetVersion().GetValue(), Payload: Payload(s.GetInput()),
			Target: history.Address{InstanceID: cmp.Or(s.GetInstanceId(), ids.NewOrdered())},
			FireAt: due(s.GetScheduledTime(), now), Trace: Trace(s.GetParentTraceContext()),
		}, nil
	}
	return history.Event{}, errUnknownAction
}
