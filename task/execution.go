package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// body is an orchestration's function with its types erased.
type body func(ctx *Context, input history.Payload) (history.Payload, error)

// execution runs a function and its branches as coroutines, and feeds them history.
//
// Events are played one at a time, and after each the code runs until all of it
// blocks again. So what it sees depends on the order of events alone, and not on
// whether they are new or replayed.
type execution struct {
	body         body
	log, userLog *zap.Logger

	branches map[int]*branch // those that have not returned, by number
	spawned  int
	current  *branch
	woken    []*branch
	root     scope
	live     bool // a new episode is being played
	evicted  bool

	start  history.Event
	now    time.Time
	played int // events so far
	// volatile says that the code has read the clock or made an ID since the first rewind.
	rewound, volatile bool
	unread            mailbox
	// awaited counts the branches that are blocked on each timer and wait.
	awaited map[*promise]int

	steps   int                         // steps taken so far
	fresh   []history.Event             // steps that history does not hold yet
	onReply map[int]func(history.Event) // by step
	patches patches
	failed  []*callError // the calls that have failed for good

	customStatus history.Payload
	nextInput    history.Payload // set by ContinueAsNew
	end          *history.Event
}

func newExecution(b body, log *zap.Logger) *execution {
	return &execution{
		body: b, log: log, branches: map[int]*branch{}, unread: mailbox{},
		awaited: map[*promise]int{}, onReply: map[int]func(history.Event){},
	}
}

// Run implements [executor.Execution].
func (x *execution) Run(_ context.Context, events []history.Event) (executor.Outcome, error) {
	x.live = !events[0].Repeated
	x.preview(events)
	for _, e := range events {
		x.play(e)
	}
	x.live = false
	out := executor.Outcome{Steps: append(x.fresh, x.patches.fresh...), End: x.end, CustomStatus: x.customStatus, Volatile: x.volatile}
	x.played += len(out.Steps) + 1 // and OrchestratorCompleted, as a replay counts them
	x.fresh, x.patches.fresh = nil, nil
	if x.end == nil {
		out.Awaits = x.awaits()
		return out, nil
	}
	if x.end.Status == history.ContinuedAsNew {
		out.Carry = x.unread.inOrder()
	}
	x.Close() // the branches that are left
	return out, nil
}

// preview takes from an episode what the code must know before it runs.
func (x *execution) preview(episode []history.Event) {
	for _, e := range episode {
		switch {
		case e.Kind == history.PatchMarked:
			x.patches.decide(e.Name, true)
		case e.Kind == history.ExecutionRewound && !x.rewound:
			x.rewound, x.volatile = true, false
		case e.Kind == history.CancelRequested && x.spawned == 0:
			x.root.cancel(canceled(e)) // or a loop that continues as new without a wait would never see it
		}
	}
}

// play takes in one event and lets the code run as far as it then can.
func (x *execution) play(e history.Event) {
	if e.Kind == history.StepKept {
		return // uncounted, since the next rewind moves it
	}
	x.played++
	switch {
	case e.Kind == history.OrchestratorStarted:
		x.now = e.Time
	case e.Kind == history.ExecutionStarted:
		x.start, x.start.Payload = e, history.Payload{}
		input := e.Payload // or every event would escape to the heap
		x.spawn(func() {
			output, err := x.body(&Context{x, &x.root}, input)
			x.finish(output, toFailure(err), err)
		})
	case e.Kind == history.EventRaised:
		x.unread.add(e, x.played)
	case x.end != nil:
	case e.Kind == history.CancelRequested:
		x.root.cancel(canceled(e))
	case e.Kind.Answers() != "" && x.onReply[e.Step] != nil:
		reply := x.onReply[e.Step]
		delete(x.onReply, e.Step)
		reply(e)
	}
	x.runWoken()
}

// take notes a new step and returns its number. OnReply is nil if there will be none.
func (x *execution) take(step history.Event, onReply func(history.Event)) int {
	step.Step = x.steps
	x.steps++
	if n := len(x.fresh); n == cap(x.fresh) {
		// Append grows a long slice by a quarter, and so would leave four times its size as garbage.
		x.fresh = append(make([]history.Event, 0, max(2*n, 1)), x.fresh...)
	}
	x.fresh = append(x.fresh, step)
	if onReply != nil {
		x.onReply[step.Step] = onReply
	}
	return step.Step
}

// checkRunaway parks for good a function that takes steps without end and never
// waits. It has asked for more than a history holds, so the engine fails it.
func (x *execution) checkRunaway() {
	x.block(func() bool { return len(x.fresh) <= limit.HistoryEvents })
}

func (x *execution) timer(at time.Time) history.Event {
	return history.Event{Kind: history.TimerCreated, FireAt: ids.Deadline(ids.Later(at, x.now))}
}

// finish ends the execution. Err is the error behind the failure, if there is one.
func (x *execution) finish(output history.Payload, failure *Failure, err error) {
	if x.end != nil {
		return
	}
	x.end = &history.Event{Kind: history.ExecutionCompleted, Step: x.steps, Status: history.Completed, Payload: output}
	switch {
	case x.root.err != nil && errors.Is(err, ErrCanceled):
		failure.NonRetriable = true // or a parent's retry policy would undo the cancel
		x.end.Status, x.end.Failure = history.Canceled, failure
	case failure != nil:
		x.end.Status, x.end.Failure, x.end.Blame = history.Failed, failure, blame(err, failure, x.failed)
	case !x.nextInput.IsZero():
		x.end.Status, x.end.Payload = history.ContinuedAsNew, x.nextInput
	}
}

// maxAwaits bounds what an episode reports of the timers and events that it leaves the code blocked on.
const maxAwaits = 100

func (x *execution) awaits() *executor.Awaits {
	a := new(executor.Awaits)
	for p := range x.awaited {
		if p.event != nil {
			a.Events = append(a.Events, p.event.name)
		}
		if p.timed {
			a.Timers = append(a.Timers, p.timer)
		}
		if len(a.Events)+len(a.Timers) >= maxAwaits {
			break
		}
	}
	slices.Sort(a.Events)
	slices.Sort(a.Timers)
	a.Events = slices.Compact(a.Events)
	return a
}
