package server

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/replay"
)

// historyBytes bounds the history in one reply.
const historyBytes = 64 << 20

// historyEvent is an event as Durable Functions shows it. A raw field that is nil is left out, and one that is null is not.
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
	return &failureDetails{f.Type, f.Message, textOrNull(f.Stack), detailsOf(f.Cause), f.NonRetriable}
}

var null = json.RawMessage("null")

func textOrNull(text string) json.RawMessage {
	if text == "" {
		return null
	}
	return replay.Quote(text)
}

// historyFlags say which payloads a history shows.
type historyFlags struct{ input, output bool }

// fold shows a history, with each activity or child that has an outcome folded into that.
func (f historyFlags) fold(events iter.Seq2[history.Event, error]) ([]historyEvent, error) {
	shown, open, bytes := []historyEvent{}, map[int]int{}, 0
	for e, err := range events {
		if err != nil {
			return nil, err
		}
		if e.Kind == history.OrchestratorStarted || e.Kind == history.OrchestratorCompleted || e.Kind == history.StepKept {
			continue
		}
		v := f.show(e)
		bytes += 256 + len(v.Input) + len(v.Result) + len(v.Reason) + limit.FailureSize(e.Failure)
		if bytes > historyBytes {
			return nil, badRequest(fmt.Sprintf(
				"the history is over the limit of %d MiB for one reply; set showInput and showHistoryOutput to false, or use 'taskhub history'", historyBytes>>20))
		}
		switch asked := e.Kind.Answers(); {
		case e.Kind == history.TaskScheduled || e.Kind == history.ChildCreated:
			open[e.Step] = len(shown)
		case asked == history.TaskScheduled || asked == history.ChildCreated:
			if i, known := open[e.Step]; known {
				v.FunctionName, v.ScheduledTime, v.Input, v.InstanceID = shown[i].Name, shown[i].Timestamp, shown[i].Input, shown[i].InstanceID
				shown[i] = historyEvent{}
				delete(open, e.Step)
			}
		}
		shown = append(shown, v)
	}
	return slices.DeleteFunc(shown, func(v historyEvent) bool { return v.EventType == "" }), nil
}

func (f historyFlags) show(e history.Event) historyEvent {
	v := historyEvent{EventType: e.Kind, Timestamp: e.Time}
	var input, result json.RawMessage
	if f.input {
		input = textOrNull(e.Payload.Text())
	}
	if f.output {
		result = replay.Embed(e.Payload)
		if result == nil {
			result = null
		}
	}
	details, _ := json.Marshal(detailsOf(e.Failure)) // it has only text
	switch e.Kind {
	case history.ExecutionStarted:
		v.FunctionName, v.Input, v.ScheduledStartTime = e.Name, input, null
		if !e.FireAt.IsZero() {
			v.ScheduledStartTime = replay.Quote(e.FireAt.Format(time.RFC3339Nano))
		}
	case history.ExecutionCompleted:
		v.OrchestrationStatus, v.Result, v.FailureDetails = e.Status, result, details
		if e.Status == history.Terminated {
			v.FailureDetails = null
		}
	case history.TaskCompleted, history.ChildCompleted, history.EntityCompleted:
		v.Result = result
	case history.TaskFailed, history.ChildFailed, history.EntityFailed:
		v.FailureDetails = details
		if e.Failure != nil {
			v.Reason, v.Details = textOrNull(e.Failure.Message), textOrNull(e.Failure.Stack)
		}
	case history.TimerCreated, history.TimerFired:
		v.FireAt = e.FireAt
	case history.ExecutionSuspended, history.ExecutionResumed, history.ExecutionRewound, history.CancelRequested:
		v.Reason = textOrNull(e.Payload.Text())
	default:
		v.Name, v.InstanceID, v.Input = e.Name, e.Target.InstanceID, input
	}
	return v
}
