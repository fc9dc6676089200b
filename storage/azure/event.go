package azure

import (
	"slices"

	"github.com/taskhub-go/durable/history"
)

// These are kinds of event that the framework makes and the engine does not. They keep the framework's names.
const (
	continueAsNew   history.Kind = "ContinueAsNew"
	executionFailed history.Kind = "ExecutionFailed"
	genericEvent    history.Kind = "GenericEvent"
	historyState    history.Kind = "HistoryState"
)

// kinds has each of the framework's kinds of event at its number.
var kinds = []history.Kind{
	0:  history.ExecutionStarted,
	1:  history.ExecutionCompleted,
	2:  executionFailed,
	3:  history.ExecutionTerminated,
	4:  history.TaskScheduled,
	5:  history.TaskCompleted,
	6:  history.TaskFailed,
	7:  history.ChildCreated,
	8:  history.ChildCompleted,
	9:  history.ChildFailed,
	10: history.TimerCreated,
	11: history.TimerFired,
	12: history.OrchestratorStarted,
	13: history.OrchestratorCompleted,
	14: history.EventSent,
	15: history.EventRaised,
	16: continueAsNew,
	17: genericEvent,
	18: historyState,
	19: history.ExecutionSuspended,
	20: history.ExecutionResumed,
	21: history.ExecutionRewound,
}

// statuses has each of the framework's statuses at its number.
var statuses = []history.Status{
	0: history.Running,
	1: history.Completed,
	2: history.ContinuedAsNew,
	3: history.Failed,
	4: history.Canceled,
	5: history.Terminated,
	6: history.Pending,
	7: history.Suspended,
}

// takeKind returns the kind under which an event is stored. A kind that the framework lacks stays in e, and is stored
// as the framework's generic event.
func takeKind(e *history.Event) history.Kind {
	kind := e.Kind
	if !slices.Contains(kinds, kind) {
		return genericEvent
	}
	e.Kind = ""
	return kind
}

// eventMembers lists the fields of the framework's class for a kind, each bound to its part of e. Messages and history
// rows are both made from this one list.
func eventMembers(kind history.Kind, e *history.Event) []member {
	return append(membersOfKind(kind, e), timeMember("Timestamp", &e.Time))
}

func membersOfKind(kind history.Kind, e *history.Event) []member {
	step := intMember("EventId", &e.Step)
	noStep := fixedMember("EventId", scalarForm, "-1")
	answeredStep := intMember("TaskScheduledId", &e.Step)
	name := textMember("Name", &e.Name)
	version := textMember("Version", &e.Version)
	input := payloadMember("Input", &e.Payload)
	noTrace := fixedMember("ParentTraceContext", objectForm, "null")

	switch kind {
	case history.ExecutionStarted:
		generation := "0"
		if e.Parent != nil {
			generation = "null"
		}
		return []member{
			instanceMember(&e.Target),
			parentMember(&e.Parent),
			name,
			version,
			input,
			tagsMember(&e.Tags),
			fixedMember("Correlation", scalarForm, "null"),
			noTrace,
			timeMember("ScheduledStartTime", &e.FireAt),
			fixedMember("Generation", scalarForm, generation),
			fixedMember("GenerateNewTrace", scalarForm, "false"),
			noStep,
		}
	case history.ExecutionCompleted, continueAsNew:
		return []member{statusMember(&e.Status), payloadMember("Result", &e.Payload), failureMember(&e.Failure), step}
	case history.ExecutionTerminated:
		return []member{input, noStep}
	case history.TaskScheduled:
		return []member{name, version, input, noTrace, tagsMember(&e.Tags), step}
	case history.TaskCompleted, history.ChildCompleted:
		return []member{answeredStep, payloadMember("Result", &e.Payload), noStep}
	case history.TaskFailed, history.ChildFailed:
		return []member{
			answeredStep,
			reasonMember(&e.Failure),
			detailsMember(&e.Failure),
			failureMember(&e.Failure),
			noStep,
		}
	case history.ChildCreated:
		return []member{
			name,
			version,
			textMember("InstanceId", &e.Target.InstanceID),
			input,
			fixedMember("ClientSpanId", scalarForm, "null"),
			tagsMember(&e.Tags),
			step,
		}
	case history.TimerCreated:
		return []member{timeMember("FireAt", &e.FireAt), step}
	case history.TimerFired:
		return []member{intMember("TimerId", &e.Step), timeMember("FireAt", &e.FireAt), noStep}
	case history.EventSent:
		return []member{textMember("InstanceId", &e.Target.InstanceID), name, input, step}
	case history.EventRaised:
		return []member{name, input, noTrace, noStep}
	case genericEvent:
		return []member{payloadMember("Data", &e.Payload), noStep}
	case history.ExecutionSuspended, history.ExecutionResumed, history.ExecutionRewound:
		return []member{payloadMember("Reason", &e.Payload), noStep}
	default:
		return []member{noStep}
	}
}

// isPlayed is the framework's column IsPlayed, which is true for an event that arrived as a message.
func isPlayed(kind history.Kind) bool {
	switch kind {
	case history.OrchestratorStarted, history.OrchestratorCompleted, history.ExecutionCompleted:
		return false
	case continueAsNew, historyState:
		return false
	default:
		return !kind.IsStep()
	}
}
