// Package wire converts between a hub's values and the messages of the Durable
// Task protocol. It does no I/O. Payloads pass through unread.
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

// Payload keeps absent apart from empty.
func Payload(v *wrapperspb.StringValue) history.Payload {
	if v == nil {
		return history.Payload{}
	}
	return history.TextPayload(v.GetValue())
}

func payload(p history.Payload) *wrapperspb.StringValue {
	if p.IsZero() {
		return nil
	}
	return wrapperspb.String(p.Text())
}

// Optional leaves out empty text.
func Optional(text string) *wrapperspb.StringValue {
	if text == "" {
		return nil
	}
	return wrapperspb.String(text)
}

// Time is zero for nil.
func Time(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	const farOff = 1 << 40 // well short of an overflow
	return limit.Storable(time.Unix(min(max(t.GetSeconds(), -1), farOff), int64(t.GetNanos())))
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// maxTrace is more than a valid trace context needs.
const maxTrace = 1024

// Trace is nil for a context that is absent, too long or not UTF-8.
func Trace(t *pb.TraceContext) *history.Trace {
	parent, state := t.GetTraceParent(), t.GetTraceState().GetValue()
	if parent == "" || len(parent)+len(state) > maxTrace || !utf8.ValidString(parent) || !utf8.ValidString(state) {
		return nil
	}
	return &history.Trace{Parent: parent, State: state}
}

func trace(t *history.Trace) *pb.TraceContext {
	if t == nil {
		return nil
	}
	return &pb.TraceContext{TraceParent: t.Parent, TraceState: Optional(t.State)}
}

// Failure is nil for nil. It replaces whatever is not UTF-8 in the texts.
func Failure(d *pb.TaskFailureDetails) *history.Failure { return limit.Failure(unbounded(d)) }

func unbounded(d *pb.TaskFailureDetails) *history.Failure {
	if d == nil {
		return nil
	}
	f := &history.Failure{
		Type: d.GetErrorType(), Message: d.GetErrorMessage(), Stack: d.GetStackTrace().GetValue(),
		NonRetriable: d.GetIsNonRetriable(), Cause: unbounded(d.GetInnerFailure()),
	}
	if len(d.GetProperties()) > 0 {
		text, _ := json.Marshal((&structpb.Struct{Fields: d.GetProperties()}).AsMap()) // AsMap makes only what JSON has
		f.Properties = string(text)
	}
	return f
}

func failure(f *history.Failure) *pb.TaskFailureDetails {
	if f == nil {
		return nil
	}
	var properties structpb.Struct
	if f.Properties != "" {
		_ = properties.UnmarshalJSON([]byte(f.Properties)) // or the failure goes without them
	}
	return &pb.TaskFailureDetails{
		ErrorType: f.Type, ErrorMessage: f.Message, StackTrace: Optional(f.Stack),
		IsNonRetriable: f.NonRetriable, InnerFailure: failure(f.Cause), Properties: properties.GetFields(),
	}
}

// Canceled goes out as terminated, since the JavaScript SDK throws on it.
var statuses = map[history.Status]pb.OrchestrationStatus{
	history.Pending:        pb.OrchestrationStatus_ORCHESTRATION_STATUS_PENDING,
	history.Running:        pb.OrchestrationStatus_ORCHESTRATION_STATUS_RUNNING,
	history.Suspended:      pb.OrchestrationStatus_ORCHESTRATION_STATUS_SUSPENDED,
	history.Completed:      pb.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED,
	history.Failed:         pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED,
	history.Terminated:     pb.OrchestrationStatus_ORCHESTRATION_STATUS_TERMINATED,
	history.Canceled:       pb.OrchestrationStatus_ORCHESTRATION_STATUS_TERMINATED,
	history.ContinuedAsNew: pb.OrchestrationStatus_ORCHESTRATION_STATUS_CONTINUED_AS_NEW,
}

// Statuses returns those of an instance that a list names. A list that names none gives none.
func Statuses(list []pb.OrchestrationStatus) []history.Status {
	return slices.DeleteFunc(slices.Clone(limit.Statuses), func(s history.Status) bool {
		return !slices.Contains(list, statuses[s]) &&
			(s != history.Canceled || !slices.Contains(list, pb.OrchestrationStatus_ORCHESTRATION_STATUS_CANCELED))
	})
}

// State describes an instance, with whichever payloads it has.
func State(in tracking.Instance) *pb.OrchestrationState {
	s := &pb.OrchestrationState{
		InstanceId: in.ID, Name: in.Name, Version: Optional(in.Version), OrchestrationStatus: statuses[in.Status],
		ExecutionId: Optional(in.ExecutionID), Tags: in.Tags,
		ScheduledStartTimestamp: timestamp(in.StartAt), CreatedTimestamp: timestamppb.New(in.CreatedAt),
		LastUpdatedTimestamp: timestamppb.New(in.UpdatedAt), CompletedTimestamp: timestamp(in.FinishedAt),
		Input: payload(in.Input), CustomStatus: payload(in.CustomStatus),
	}
	s.Output, s.FailureDetails = ending(in.Status, in.Output, in.Failure)
	if in.Parent != nil {
		s.ParentInstanceId = Optional(in.Parent.InstanceID)
	}
	return s
}

// ending gives a failure only for the status that SDKs expect one with.
func ending(status history.Status, output history.Payload, f *history.Failure) (*wrapperspb.StringValue, *pb.TaskFailureDetails) {
	switch status {
	case history.Failed:
		return payload(output), failure(f)
	case history.Terminated:
		return Optional(output.Text()), nil
	default:
		return payload(output), nil
	}
}

// Entity describes an entity, with its state if asked to.
func Entity(in tracking.Instance, state bool) *pb.EntityMetadata {
	e := &pb.EntityMetadata{
		InstanceId: in.ID, LastModifiedTime: timestamppb.New(in.UpdatedAt), BacklogQueueSize: int32(in.Backlog), LockedBy: Optional(in.LockedBy),
	}
	if state {
		e.SerializedState = payload(in.Input)
	}
	return e
}

// EntityID puts the name in an entity's ID, or in the start of one, in lower case.
func EntityID(id string) string {
	if strings.Count(id, "@") == 1 && ids.IsEntity(id) {
		return strings.ToLower(id)
	} else if !ids.IsEntity(id) {
		return id
	}
	return ids.Entity(ids.SplitEntity(id))
}

// guid derives a request ID in the form that .NET parses.
func guid(parts ...string) string { return ids.GUID(ids.Derive(parts...)) }

func instance(a history.Address) *pb.OrchestrationInstance {
	return &pb.OrchestrationInstance{InstanceId: a.InstanceID, ExecutionId: Optional(a.ExecutionID)}
}

// Activity is the request to run the activity of a message.
func Activity(m history.Message) *pb.ActivityRequest {
	e := m.Event
	return &pb.ActivityRequest{
		Name: e.Name, Version: Optional(e.Version), Input: payload(e.Payload), OrchestrationInstance: instance(m.To),
		TaskId: int32(ActionID(e)), ParentTraceContext: trace(e.Trace), Tags: e.Tags,
	}
}

// ActivityOutcome returns a result or a failure.
func ActivityOutcome(r *pb.ActivityResponse) (history.Payload, *history.Failure) {
	if f := Failure(r.GetFailureDetails()); f != nil {
		return history.Payload{}, f
	}
	result := Payload(r.GetResult())
	if err := checkPayload("the result", result); err != nil {
		return history.Payload{}, refusal(err)
	}
	return result, nil
}

// refusal is the failure of code that has asked for what a hub cannot do.
func refusal(err error) *history.Failure {
	return &history.Failure{Type: "InvalidAction", Message: err.Error(), NonRetriable: true}
}
