package server

import (
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/replay"
)

const (
	// maxHistoryBytes bounds the history in one reply.
	maxHistoryBytes = 64 << 20
	// eventBytes is about what an event takes in a reply, beside its payloads and its failure.
	eventBytes = 256
)

var errHistoryTooLarge = badRequest("the history is over the limit of %d MiB for one reply; "+
	"set showInput and showHistoryOutput to false, or use 'taskhub history'", maxHistoryBytes>>20)

// historyEvent is an event as Durable Functions shows it. A raw field that is nil is left out, and one that
// holds null is shown.
//
//json:label http/history-event
type historyEvent struct {
	EventType           history.Kind
	Timestamp           time.Time
	FunctionName        string          `json:",omitzero"`
	Name                string          `json:",omitzero"`
	InstanceID          string          `json:"InstanceId,omitzero"`
	OrchestrationStatus history.Status  `json:",omitzero"`
	ScheduledTime       time.Time       `json:",omitzero"`
	ScheduledStartTime  json.RawMessage `json:",omitzero"`
	FireAt              time.Time       `json:",omitzero"`
	Input               json.RawMessage `json:",omitzero"`
	Result              json.RawMessage `json:",omitzero"`
	Reason              json.RawMessage `json:",omitzero"`
	Details             json.RawMessage `json:",omitzero"`
	FailureDetails      json.RawMessage `json:",omitzero"`
}

type failureDetails struct {
	ErrorType, ErrorMessage string
	StackTrace              json.RawMessage
	InnerFailure            *failureDetails
	IsNonRetriable          bool
}

func detailsOf(f *history.Failure) *failureDetails {
	if f == nil {
		return nil
	}
	return &failureDetails{
		ErrorType:      f.Type,
		ErrorMessage:   f.Message,
		StackTrace:     textOrNull(f.Stack),
		InnerFailure:   detailsOf(f.Cause),
		IsNonRetriable: f.NonRetriable,
	}
}

var null = json.RawMessage("null")

func textOrNull(text string) json.RawMessage {
	if text == "" {
		return null
	}
	return replay.Quote(text)
}

// historyOptions say which payloads a history shows.
type historyOptions struct{ showInput, showOutput bool }

// describeHistory shows a history as Durable Functions does: an activity or a child that has an outcome is shown only
// by that outcome, which takes over the call's name, time and input.
func describeHistory(events iter.Seq2[history.Event, error], o historyOptions) ([]historyEvent, error) {
	shown := []historyEvent{}
	openCalls := map[int]int{} // This holds positions in shown, by step.
	bytes := 0
	for e, err := range events {
		if err != nil {
			return nil, err
		}
		switch e.Kind {
		case history.OrchestratorStarted, history.OrchestratorCompleted, history.StepKept:
			continue
		}
		v := describeEvent(e, o)
		bytes += eventBytes + len(v.Input) + len(v.Result) + len(v.Reason) + limit.FailureSize(e.Failure)
		if bytes > maxHistoryBytes {
			return nil, errHistoryTooLarge
		}
		callAt, isOpen := openCalls[e.Step]
		switch {
		case isCall(e.Kind):
			openCalls[e.Step] = len(shown)
		case isCall(e.Kind.Answers()) && isOpen:
			call := shown[callAt]
			v.FunctionName = call.Name
			v.ScheduledTime = call.Timestamp
			v.Input = call.Input
			v.InstanceID = call.InstanceID
			shown[callAt] = historyEvent{} // Empty events are removed at the end.
			delete(openCalls, e.Step)
		}
		shown = append(shown, v)
	}
	return slices.DeleteFunc(shown, func(v historyEvent) bool { return v.EventType == "" }), nil
}

func isCall(k history.Kind) bool { return k == history.TaskScheduled || k == history.ChildCreated }

func describeEvent(e history.Event, o historyOptions) historyEvent {
	var input, result json.RawMessage
	if o.showInput {
		input = textOrNull(e.Payload.Text())
	}
	if o.showOutput {
		result = replay.Embed(e.Payload)
		if result == nil {
			result = null
		}
	}
	details, _ := json.Marshal(detailsOf(e.Failure)) // Text and flags always encode.

	v := historyEvent{EventType: e.Kind, Timestamp: e.Time}
	switch e.Kind {
	case history.ExecutionStarted:
		v.FunctionName = e.Name
		v.Input = input
		v.ScheduledStartTime = null
		if !e.FireAt.IsZero() {
			v.ScheduledStartTime = replay.Quote(e.FireAt.Format(time.RFC3339Nano))
		}
	case history.ExecutionCompleted:
		v.OrchestrationStatus = e.Status
		v.Result = result
		v.FailureDetails = details
		if e.Status == history.Terminated {
			v.FailureDetails = null
		}
	case history.TaskCompleted, history.ChildCompleted, history.EntityCompleted:
		v.Result = result
	case history.TaskFailed, history.ChildFailed, history.EntityFailed:
		v.FailureDetails = details
		if e.Failure != nil {
			v.Reason = textOrNull(e.Failure.Message)
			v.Details = textOrNull(e.Failure.Stack)
		}
	case history.TimerCreated, history.TimerFired:
		v.FireAt = e.FireAt
	case history.ExecutionSuspended, history.ExecutionResumed, history.ExecutionRewound, history.ExecutionReset,
		history.CancelRequested:
		v.Reason = textOrNull(e.Payload.Text())
	default:
		v.Name = e.Name
		v.InstanceID = e.Target.InstanceID
		v.Input = input
	}
	return v
}
