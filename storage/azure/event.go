package azure

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/taskhub-go/durable/history"
)

// The framework's kinds of event that the engine does not make. They keep their names.
const (
	continueAsNew history.Kind = "ContinueAsNew"
	generic       history.Kind = "GenericEvent"
	historyState  history.Kind = "HistoryState"
)

// kinds and statuses are in the order of the framework's numbers for them.
var (
	kinds = []history.Kind{
		history.ExecutionStarted, history.ExecutionCompleted, "ExecutionFailed", history.ExecutionTerminated,
		history.TaskScheduled, history.TaskCompleted, history.TaskFailed,
		history.ChildCreated, history.ChildCompleted, history.ChildFailed, history.TimerCreated, history.TimerFired,
		history.OrchestratorStarted, history.OrchestratorCompleted, history.EventSent, history.EventRaised,
		continueAsNew, generic, historyState, history.ExecutionSuspended, history.ExecutionResumed, history.ExecutionRewound,
	}
	statuses = []history.Status{
		history.Running, history.Completed, history.ContinuedAsNew, history.Failed,
		history.Canceled, history.Terminated, history.Pending, history.Suspended,
	}
)

// takeKind returns the kind under which an event is stored. One that the framework
// lacks passes for its generic event, and stays in e.
func takeKind(e *history.Event) history.Kind {
	kind := e.Kind
	if !slices.Contains(kinds, kind) {
		return generic
	}
	e.Kind = ""
	return kind
}

// members lists the fields that the framework's class for a kind has, each bound
// to its part of e. Messages and history rows are both made from this one list.
func members(kind history.Kind, e *history.Event) []member {
	step, noStep := number("EventId", &e.Step), fixed("EventId", scalar, "-1")
	name, version, input := text("Name", &e.Name), text("Version", &e.Version), payload("Input", &e.Payload)
	trace, request := fixed("ParentTraceContext", object, "null"), number("TaskScheduledId", &e.Step)

	var own []member
	switch kind {
	case history.ExecutionStarted:
		generation := "0"
		if e.Parent != nil {
			generation = "null"
		}
		own = []member{
			instance("OrchestrationInstance", &e.Target), parent(&e.Parent), name, version, input, tags(&e.Tags),
			fixed("Correlation", scalar, "null"), trace, moment("ScheduledStartTime", &e.FireAt),
			fixed("Generation", scalar, generation), fixed("GenerateNewTrace", scalar, "false"), noStep,
		}
	case history.ExecutionCompleted, continueAsNew:
		own = []member{status(&e.Status), payload("Result", &e.Payload), failure(&e.Failure), step}
	case history.ExecutionTerminated:
		own = []member{input, noStep}
	case history.TaskScheduled:
		own = []member{name, version, input, trace, tags(&e.Tags), step}
	case history.TaskCompleted, history.ChildCompleted:
		own = []member{request, payload("Result", &e.Payload), noStep}
	case history.TaskFailed, history.ChildFailed:
		own = []member{request, reason(&e.Failure), details(&e.Failure), failure(&e.Failure), noStep}
	case history.ChildCreated:
		own = []member{name, version, text("InstanceId", &e.Target.InstanceID), input, fixed("ClientSpanId", scalar, "null"), tags(&e.Tags), step}
	case history.TimerCreated:
		own = []member{moment("FireAt", &e.FireAt), step}
	case history.TimerFired:
		own = []member{number("TimerId", &e.Step), moment("FireAt", &e.FireAt), noStep}
	case history.EventSent:
		own = []member{text("InstanceId", &e.Target.InstanceID), name, input, step}
	case history.EventRaised:
		own = []member{name, input, trace, noStep}
	case generic:
		own = []member{payload("Data", &e.Payload), noStep}
	case history.ExecutionSuspended, history.ExecutionResumed, history.ExecutionRewound:
		own = []member{payload("Reason", &e.Payload), noStep}
	default:
		own = []member{noStep}
	}
	return append(own, moment("Timestamp", &e.Time))
}

// isPlayed is what the framework's rows have in that column: true for what arrived as a message.
func isPlayed(kind history.Kind) json.RawMessage {
	own := []history.Kind{history.OrchestratorStarted, history.OrchestratorCompleted, history.ExecutionCompleted, continueAsNew, historyState}
	return json.RawMessage(strconv.FormatBool(!kind.IsStep() && !slices.Contains(own, kind)))
}
