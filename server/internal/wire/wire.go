// Package wire converts between a hub's values and the messages of the Durable Task protocol. It does no I/O, and
// passes payloads on unread. Whatever an SDK's worker asks for is held to the limits that Go code has.
//
// A [Transcript] converts the events of one execution, and reads the answers to its turns. The other conversions
// keep no state.
package wire

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/tracking"
)

// Payload reads a payload. It keeps an absent one apart from an empty one.
func Payload(v *wrapperspb.StringValue) history.Payload {
	if v == nil {
		return history.Payload{}
	}
	return history.TextPayload(v.GetValue())
}

func protoPayload(p history.Payload) *wrapperspb.StringValue {
	if p.IsZero() {
		return nil
	}
	return wrapperspb.String(p.Text())
}

// Optional wraps a text, and returns nil for an empty one.
func Optional(text string) *wrapperspb.StringValue {
	if text == "" {
		return nil
	}
	return wrapperspb.String(text)
}

// Time reads a timestamp, and moves it into the range that a hub can store. It returns the zero time for nil.
func Time(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	const maxSeconds = 1 << 40 // This is well short of an overflow.
	seconds := min(max(t.GetSeconds(), -1), maxSeconds)
	return limit.StorableTime(time.Unix(seconds, int64(t.GetNanos())))
}

// Timestamp converts a time, and returns nil for the zero time.
func Timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// maxTraceBytes is more than a valid trace context needs.
const maxTraceBytes = 1024

// Trace reads a trace context. It returns nil for one that is absent, too long or not UTF-8.
func Trace(t *pb.TraceContext) *history.Trace {
	parent := t.GetTraceParent()
	state := t.GetTraceState().GetValue()
	isValid := len(parent)+len(state) <= maxTraceBytes && utf8.ValidString(parent) && utf8.ValidString(state)
	if parent == "" || !isValid {
		return nil
	}
	return &history.Trace{Parent: parent, State: state}
}

func protoTrace(t *history.Trace) *pb.TraceContext {
	if t == nil {
		return nil
	}
	return &pb.TraceContext{TraceParent: t.Parent, TraceState: Optional(t.State)}
}

// readFailure cuts a failure to the limits, and replaces whatever is not UTF-8 in its texts. It returns nil for nil.
func readFailure(d *pb.TaskFailureDetails) *history.Failure {
	return limit.Failure(readWholeFailure(d))
}

func readWholeFailure(d *pb.TaskFailureDetails) *history.Failure {
	if d == nil {
		return nil
	}
	f := &history.Failure{
		Type:         d.GetErrorType(),
		Message:      d.GetErrorMessage(),
		Stack:        d.GetStackTrace().GetValue(),
		NonRetriable: d.GetIsNonRetriable(),
		Cause:        readWholeFailure(d.GetInnerFailure()),
	}
	if len(d.GetProperties()) > 0 {
		properties := &structpb.Struct{Fields: d.GetProperties()}
		text, _ := json.Marshal(properties.AsMap()) // AsMap makes only values that JSON has.
		f.Properties = string(text)
	}
	return f
}

func protoFailure(f *history.Failure) *pb.TaskFailureDetails {
	if f == nil {
		return nil
	}
	var properties structpb.Struct
	if f.Properties != "" {
		_ = properties.UnmarshalJSON([]byte(f.Properties)) // Properties that do not decode are left out.
	}
	return &pb.TaskFailureDetails{
		ErrorType:      f.Type,
		ErrorMessage:   f.Message,
		StackTrace:     Optional(f.Stack),
		IsNonRetriable: f.NonRetriable,
		InnerFailure:   protoFailure(f.Cause),
		Properties:     properties.GetFields(),
	}
}

// protoStatuses gives Canceled as terminated, since the JavaScript SDK throws on the protocol's own value for it.
var protoStatuses = map[history.Status]pb.OrchestrationStatus{
	history.Pending:        pb.OrchestrationStatus_ORCHESTRATION_STATUS_PENDING,
	history.Running:        pb.OrchestrationStatus_ORCHESTRATION_STATUS_RUNNING,
	history.Suspended:      pb.OrchestrationStatus_ORCHESTRATION_STATUS_SUSPENDED,
	history.Completed:      pb.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED,
	history.Failed:         pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED,
	history.Terminated:     pb.OrchestrationStatus_ORCHESTRATION_STATUS_TERMINATED,
	history.Canceled:       pb.OrchestrationStatus_ORCHESTRATION_STATUS_TERMINATED,
	history.ContinuedAsNew: pb.OrchestrationStatus_ORCHESTRATION_STATUS_CONTINUED_AS_NEW,
}

// Statuses reads a list of statuses, and leaves out those that no instance can have.
// Canceled is selected both by its own value and by terminated.
func Statuses(list []pb.OrchestrationStatus) []history.Status {
	namesCanceled := slices.Contains(list, pb.OrchestrationStatus_ORCHESTRATION_STATUS_CANCELED)
	var statuses []history.Status
	for _, s := range limit.Statuses {
		if slices.Contains(list, protoStatuses[s]) || (s == history.Canceled && namesCanceled) {
			statuses = append(statuses, s)
		}
	}
	return statuses
}

// State describes an instance, with whichever payloads it has.
func State(in tracking.Instance) *pb.OrchestrationState {
	s := &pb.OrchestrationState{
		InstanceId:              in.ID,
		Name:                    in.Name,
		Version:                 Optional(in.Version),
		OrchestrationStatus:     protoStatuses[in.Status],
		ExecutionId:             Optional(in.ExecutionID),
		Tags:                    in.Tags,
		ScheduledStartTimestamp: Timestamp(in.StartAt),
		CreatedTimestamp:        timestamppb.New(in.CreatedAt),
		LastUpdatedTimestamp:    timestamppb.New(in.UpdatedAt),
		CompletedTimestamp:      Timestamp(in.FinishedAt),
		Input:                   protoPayload(in.Input),
		CustomStatus:            protoPayload(in.CustomStatus),
		Output:                  protoOutput(in.Status, in.Output),
		FailureDetails:          protoFinalFailure(in.Status, in.Failure),
	}
	if in.Parent != nil {
		s.ParentInstanceId = Optional(in.Parent.InstanceID)
	}
	return s
}

// protoOutput converts an instance's output. For a terminated instance that is the reason, and an empty one is none.
func protoOutput(status history.Status, output history.Payload) *wrapperspb.StringValue {
	if status == history.Terminated {
		return Optional(output.Text())
	}
	return protoPayload(output)
}

// protoFinalFailure converts an instance's failure. The SDKs expect one only with the status Failed.
func protoFinalFailure(status history.Status, f *history.Failure) *pb.TaskFailureDetails {
	if status != history.Failed {
		return nil
	}
	return protoFailure(f)
}

// Entity describes an entity.
func Entity(in tracking.Instance, withState bool) *pb.EntityMetadata {
	e := &pb.EntityMetadata{
		InstanceId:       in.ID,
		LastModifiedTime: timestamppb.New(in.UpdatedAt),
		BacklogQueueSize: int32(in.Backlog),
		LockedBy:         Optional(in.LockedBy),
	}
	if withState {
		e.SerializedState = protoPayload(in.Input)
	}
	return e
}

// EntityID puts the name in an entity's ID into lower case. The ID may be only the start of one.
func EntityID(id string) string {
	if !ids.IsEntity(id) {
		return id
	}
	endsInName := strings.Count(id, "@") == 1
	if endsInName {
		return strings.ToLower(id)
	}
	return ids.Entity(ids.SplitEntity(id))
}

// guid derives a request ID in the form that .NET parses.
func guid(parts ...string) string { return ids.GUID(ids.Derive(parts...)) }

func protoInstance(a history.Address) *pb.OrchestrationInstance {
	return &pb.OrchestrationInstance{InstanceId: a.InstanceID, ExecutionId: Optional(a.ExecutionID)}
}

// Activity returns the request to run the activity of a message.
func Activity(m history.Message) *pb.ActivityRequest {
	e := m.Event
	return &pb.ActivityRequest{
		Name:                  e.Name,
		Version:               Optional(e.Version),
		Input:                 protoPayload(e.Payload),
		OrchestrationInstance: protoInstance(m.To),
		TaskId:                int32(ActionID(e)),
		ParentTraceContext:    protoTrace(e.Trace),
		Tags:                  e.Tags,
	}
}

// ActivityOutcome reads the answer to an activity. It returns either a result or a failure.
func ActivityOutcome(r *pb.ActivityResponse) (history.Payload, *history.Failure) {
	if f := readFailure(r.GetFailureDetails()); f != nil {
		return history.Payload{}, f
	}
	result := Payload(r.GetResult())
	if err := checkPayload("the result", result); err != nil {
		return history.Payload{}, refusal(err)
	}
	return result, nil
}

// refusal returns the failure of code that has asked for what a hub cannot do.
func refusal(err error) *history.Failure {
	return &history.Failure{Type: "InvalidAction", Message: err.Error(), NonRetriable: true}
}
