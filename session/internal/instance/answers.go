package instance

import "github.com/taskhub-go/durable/history"

// Answers is a set of steps that have been answered, as shown by messages that no commit has consumed yet.
type Answers map[executionStep]bool

type executionStep struct {
	executionID string
	step        int
}

// Note adds the step that a message shows to be answered, if any.
func (a Answers) Note(m history.Message) {
	e := &m.Event
	if e.Kind.Answers() != "" || e.Kind == history.TaskStalled {
		a[executionStep{m.To.ExecutionID, e.Step}] = true
	}
	// The release of its place is all that the record of a limit hears of an activity's end.
	if e.Kind == history.PlaceReleased && !e.Began.IsZero() {
		a[executionStep{m.From.ExecutionID, e.Step}] = true
	}
}

// Covers reports whether a message of an outbox is for a step that has been answered, and so need not be sent again.
func (a Answers) Covers(m history.Message) bool {
	switch e := &m.Event; {
	case e.Kind == history.TaskScheduled, e.Kind == history.TimerFired:
		return a[executionStep{m.To.ExecutionID, e.Step}]
	case e.Kind == history.ExecutionStarted && e.Parent != nil:
		return a[executionStep{e.Parent.ExecutionID, e.Parent.Step}]
	default:
		return false
	}
}
