package wire

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// Operations returns the request to run operations on an entity.
func Operations(id string, state history.Payload, operations []history.Message) *pb.EntityRequest {
	r := &pb.EntityRequest{InstanceId: id, ExecutionId: ids.Derive(id), EntityState: protoPayload(state)}
	for _, m := range operations {
		r.OperationRequests = append(r.OperationRequests, protoOperation(m))
	}
	return r
}

// OperationSize returns the bytes that an operation takes in a request, but for its tag and its length.
func OperationSize(m history.Message) int { return proto.Size(protoOperation(m)) }

func protoOperation(m history.Message) *pb.HistoryEvent {
	e := m.Event
	out := &pb.HistoryEvent{EventId: noEventID, Timestamp: timestamppb.New(e.Time)}
	if e.Kind == history.EntityCalled {
		call := &pb.EntityOperationCalledEvent{
			RequestId:         guid(m.ID),
			Operation:         e.Name,
			Input:             protoPayload(e.Payload),
			ParentInstanceId:  Optional(m.From.InstanceID),
			ParentExecutionId: Optional(m.From.ExecutionID),
		}
		out.EventType = &pb.HistoryEvent_EntityOperationCalled{EntityOperationCalled: call}
		return out
	}
	signal := &pb.EntityOperationSignaledEvent{RequestId: guid(m.ID), Operation: e.Name, Input: protoPayload(e.Payload)}
	out.EventType = &pb.HistoryEvent_EntityOperationSignaled{EntityOperationSignaled: signal}
	return out
}

// Batch reads a worker's answer to a number of operations. The answer must have at least one result.
// If any operation has asked for what a hub cannot do, Batch returns a failure. It cannot tell which operation has.
func Batch(r *pb.EntityBatchResult, operations int, now time.Time) (executor.Batch, *history.Failure) {
	b, err := readBatch(r, operations, now)
	if err != nil {
		return executor.Batch{}, refusal(err)
	}
	return b, nil
}

func readBatch(r *pb.EntityBatchResult, operations int, now time.Time) (b executor.Batch, _ error) {
	if len(r.GetActions()) > limit.Sends {
		return b, fmt.Errorf("one operation can send at most %d messages; "+
			"start an orchestration to send more", limit.Sends)
	}
	b.State = Payload(r.GetEntityState())
	if err := checkPayload("the state", b.State); err != nil {
		return b, err
	}
	results := r.GetResults()
	for _, given := range results[:min(operations, len(results))] {
		result := readOperationResult(given)
		if err := checkPayload("the result", result.Value); err != nil {
			return b, err
		}
		b.Results = append(b.Results, result)
	}
	// The whole batch commits together, so its last operation can take all the steps.
	last := &b.Results[len(b.Results)-1]
	for _, action := range r.GetActions() {
		step, err := readOperationAction(action, now)
		if err != nil {
			return b, err
		}
		if err := checkStep(step); err != nil {
			return b, err
		}
		last.Steps = append(last.Steps, step)
	}
	return b, nil
}

func readOperationResult(r *pb.OperationResult) executor.Result {
	if r.GetFailure() == nil {
		return executor.Result{Value: Payload(r.GetSuccess().GetResult())}
	}
	details := r.GetFailure().GetFailureDetails()
	if details == nil {
		details = &pb.TaskFailureDetails{ErrorType: "error", ErrorMessage: "the operation failed"}
	}
	return executor.Result{Failure: readFailure(details)}
}

// readOperationAction returns the step that an entity's action asks for.
func readOperationAction(action *pb.OperationAction, now time.Time) (history.Event, error) {
	if a := action.GetSendSignal(); a != nil {
		return history.Event{
			Kind:    history.EntitySignaled,
			Name:    a.GetName(),
			Payload: Payload(a.GetInput()),
			Target:  entityAddress(a.GetInstanceId()),
			FireAt:  futureTime(a.GetScheduledTime(), now),
			Trace:   Trace(a.GetParentTraceContext()),
		}, nil
	}
	if a := action.GetStartNewOrchestration(); a != nil {
		return history.Event{
			Kind:     history.ChildCreated,
			Detached: true,
			Name:     a.GetName(),
			Version:  a.GetVersion().GetValue(),
			Payload:  Payload(a.GetInput()),
			Target:   history.Address{InstanceID: cmp.Or(a.GetInstanceId(), ids.NewOrdered())},
			FireAt:   futureTime(a.GetScheduledTime(), now),
			Trace:    Trace(a.GetParentTraceContext()),
		}, nil
	}
	return history.Event{}, errUnknownAction
}
