package task

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// body is an orchestration's function with its types erased.
type body func(ctx *Context, input storedValue) (storedValue, error)

// execution runs a function and its branches as coroutines, and feeds them history.
//
// Events are played one at a time, and after each the code runs until all of it
// blocks again. So what it sees depends on the order of events alone, and not on
// whether they are new or replayed.
type execution struct {
	body         body
	log, userLog *zap.Logger
	guard        goroutineGuard

	branches map[int]*branch // those that have not returned, by number
	spawned  int
	current  *branch
	woken    []*branch
	root     scope
	live     bool // a new episode is being played
	strict   bool // as the episode's first event says
	evicted  bool
	// fillsResults is set only in a trial run, whose steps are never sent.
	fillsResults bool
	// stalled is why the code cannot go on. The episode in which it is set is never committed.
	stalled error

	start    history.Event
	now      time.Time
	played   int // events so far
	rewound  bool
	recorded recorded
	unread   mailbox
	// awaited counts the branches that are blocked on each timer and wait.
	awaited map[*promise]int

	steps      int                         // steps taken so far
	fresh      []history.Event             // steps that history does not hold yet
	freshBytes int                         // in the payloads of the episode's steps
	onReply    map[int]func(history.Event) // by step
	// stepsAtLastWait tells the calls that the code has waited beside from those that it made last.
	stepsAtLastWait int
	patches         patches
	failed          []*callError // the calls that have failed for good
	// These are the steps that the code has given up on, and the events that it has passed over.
	// History does not hold them yet.
	calledOff  map[int]bool
	passedOver []int
	unfit      []unfitEvent

	customStatus *history.Payload // nil until the code sets one
	nextInput    *storedValue     // set by ContinueAsNew
	end          *history.Event
}

func newExecution(b body, log *zap.Logger) *execution {
	return &execution{
		body: b, log: log, guard: goroutineGuard{broken: make(chan struct{})}, branches: map[int]*branch{},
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
	if err := cmp.Or(x.obstacle(), x.checkUnfit()); err != nil {
		return executor.Outcome{}, err
	}
	out := x.takeOutcome()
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

// takeOutcome returns what the episode has added, which history is then taken to hold.
func (x *execution) takeOutcome() executor.Outcome {
	out := executor.Outcome{
		Steps: append(x.fresh, x.patches.fresh...), End: x.end, KeepsStatus: x.customStatus == nil,
		PassedOver: x.passedOver, Unread: x.unread.summary(), StepsAtLastWait: x.stepsAtLastWait,
	}
	if x.customStatus != nil {
		out.CustomStatus = *x.customStatus
	}
	if len(x.calledOff) > 0 {
		out.CalledOff = slices.Sorted(maps.Keys(x.calledOff))
	}
	x.played += len(out.Steps) + 1 // and OrchestratorCompleted, as a replay counts them
	x.fresh, x.patches.fresh, x.calledOff, x.passedOver, x.unfit = nil, nil, nil, nil, nil
	return out
}

// obstacle returns why the code cannot go on, or nil.
func (x *execution) obstacle() error {
	if x.guard.isBroken() {
		return executor.ErrOwnGoroutine
	}
	return x.stalled
}

// stall parks the current branch for good, and stops the others.
func (x *execution) stall(reason error) {
	x.stalled = reason
	x.block(func() bool { return false })
}

// preview takes from an episode what the code must know before it runs.
func (x *execution) preview(episode []history.Event) {
	x.freshBytes = 0
	for _, e := range episode {
		switch {
		case e.Kind == history.PatchMarked:
			x.patches.decide(e.Name, true)
		case e.Kind == history.ExecutionRewound:
			x.rewound = true
		case e.Kind == history.CancelRequested && x.spawned == 0:
			x.root.cancel(canceled(e)) // or a loop that continues as new without a wait would never see it
		}
	}
}

// play takes in one event and lets the code run as far as it then can.
func (x *execution) play(e history.Event) {
	if e.Kind == history.StepKept || x.stalled != nil {
		return // A kept step is not counted, since the next rewind moves it.
	}
	x.played++
	switch {
	case e.Kind == history.OrchestratorStarted:
		x.now, x.strict = e.Time, e.Strict
	case e.Kind == history.ExecutionStarted:
		x.start, x.start.Payload = e, history.Payload{}
		input := valueOf(e) // or every event would escape to the heap
		x.spawn(func() {
			output, err := x.body(&Context{x, &x.root}, input)
			x.finish(output, toFailure(err), err)
		})
	case e.Kind == history.EventRaised:
		x.unread.add(e, x.played)
	case x.end != nil:
	case e.Kind == history.CancelRequested:
		x.root.cancel(canceled(e))
	case e.Kind.Answers() != "":
		x.deliver(e)
	}
	x.runWoken()
}

// deliver passes a reply to whatever waits for it.
func (x *execution) deliver(reply history.Event) {
	onReply := x.onReply[reply.Step]
	delete(x.onReply, reply.Step)
	delete(x.calledOff, reply.Step)
	if onReply != nil {
		onReply(reply)
	}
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
	x.freshBytes += len(step.Payload.Text())
	if onReply != nil {
		x.onReply[step.Step] = onReply
	}
	return step.Step
}

// callOff notes that the code no longer wants a step to begin.
func (x *execution) callOff(step int) {
	if x.calledOff == nil {
		x.calledOff = map[int]bool{}
	}
	x.calledOff[step] = true
}

// dropTimer calls off a timer, unless it has fired.
func (x *execution) dropTimer(step int) {
	if x.onReply[step] != nil {
		delete(x.onReply, step)
		x.callOff(step)
	}
}

// checkRunaway parks for good a function that takes steps without end and never
// waits. It has asked for more than a history holds, so the engine fails it.
func (x *execution) checkRunaway() {
	x.block(func() bool { return len(x.fresh) <= limit.HistoryEvents && x.freshBytes <= limit.HistoryBytes })
}

func (x *execution) timer(at time.Time) history.Event {
	if !ids.IsAfter(at, x.now) {
		at = x.now
	}
	return history.Event{Kind: history.TimerCreated, FireAt: ids.Deadline(at)}
}

// seed is what the execution's IDs and delays derive from. A rewind does not change it.
func (x *execution) seed() string { return cmp.Or(x.start.Key, x.start.Target.ExecutionID) }

// finish ends the execution. Err is the error behind the failure, if there is one.
func (x *execution) finish(output storedValue, failure *Failure, err error) {
	if x.end != nil {
		return
	}
	x.end = &history.Event{Kind: history.ExecutionCompleted, Step: x.steps, Status: history.Completed}
	switch {
	case x.root.err != nil && errors.Is(err, ErrCanceled):
		failure.NonRetriable = true // or a parent's retry policy would undo the cancel
		x.end.Status, x.end.Failure = history.Canceled, failure
	case failure != nil:
		x.end.Status, x.end.Failure, x.end.Blame = history.Failed, failure, blame(err, failure, x.failed)
	case x.nextInput != nil:
		x.end.Status, x.end.Payload, x.end.Typed = history.ContinuedAsNew, x.nextInput.payload, x.nextInput.typed
	default:
		x.end.Payload, x.end.Typed = output.payload, output.typed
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
