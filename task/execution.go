package task

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/stream"
)

// body is an orchestration's function with its types erased.
type body func(ctx *Context, input storedValue) (storedValue, error)

// execution runs an orchestration's function and its branches as coroutines, and feeds them the history.
//
// Events are played one at a time, and after each one the code runs until all its branches are blocked again. So what
// the code sees depends on the order of the events alone, and not on whether they are new or replayed.
//
// Each step that the code takes goes to newSteps. In a new episode, Run returns those steps to the engine. In a
// recorded episode, Replay compares them with the history's steps, and removes each one that matches.
type execution struct {
	body body
	// log is the worker's logger. UserLog and userSlog are those that the code gets, and are made on first use.
	log, userLog *zap.Logger
	userSlog     *slog.Logger

	// These fields run the branches; see coroutine.go.

	guard goroutineGuard
	// branches holds those that have not returned, by number. Spawned counts all that have been started.
	branches map[int]*branch
	spawned  int
	current  *branch
	woken    []*branch
	closed   bool
	// awaited holds the promises that a branch is blocked on, if a timer or a wait for an event is among them.
	awaited map[*branch][]*promise

	// These fields describe the episode that is being played.

	now time.Time
	// live says that the episode is new: it is neither replayed nor repeated by a rewind.
	live bool
	// strict is false if the episode first ran without the checks on values, times and tags.
	strict   bool
	recorded recordedEpisode
	// toPlay holds the events of the episode after the one that is being played.
	toPlay []history.Event
	// lastArrivals is nil until a poll has looked ahead in the episode.
	lastArrivals map[awaitedName]int
	// isReplay says that the episode's outcome is recorded already. An episode that a rewind runs again is neither a
	// replay nor live.
	isReplay bool
	// fillsResults is set only in a trial run, whose steps are never sent.
	fillsResults bool
	// stopsEarly is set from StopAtContinueAsNew until the next episode.
	stopsEarly bool

	// These fields hold what the history has brought so far.

	// start is the ExecutionStarted event, without its payload.
	start history.Event
	// played counts the events, and so is the position of the latest one in the history.
	played  int
	rewound bool
	// resets lists the resets that have made the history, the oldest first.
	resets  []resetMark
	unread  unreadEvents
	patches patches
	// root is the scope of the orchestration's function. A request to cancel the instance cancels it.
	root scope
	// timedOut says that the instance's time limit has made that request.
	timedOut bool

	// These fields hold what the code has done so far.

	// stepCount counts the steps, and so is the number of the next one.
	stepCount int
	// stepsAtLastWait is the stepCount when the code last waited. The steps from there on have had no wait after them.
	stepsAtLastWait int
	// onReply holds, by step, the function that gets the step's reply.
	onReply map[int]func(history.Event)
	// failedCalls lists the calls that have failed for good.
	failedCalls []*callError
	// customStatus is nil until the code sets one.
	customStatus *history.Payload
	// nextInput is set by ContinueAsNew.
	nextInput *storedValue
	// end is the ExecutionCompleted event, once the code has ended. EndedAt is the position of the last event that the
	// code has seen.
	end     *history.Event
	endedAt int
	// stalled says why the code cannot go on. The episode in which it is set is never committed.
	stalled error

	// These fields hold what the code has done and the history does not hold yet.

	newSteps []history.Event
	// newStepBytes is the size of the payloads in the episode's steps.
	newStepBytes int
	// calledOff holds the steps that the code has given up on.
	calledOff map[int]bool
	// passedOver lists the positions of the events that a wait could not read. Unfit lists those that had a value.
	passedOver []int
	unfit      []unfitEvent
	// taken and refused are as in [executor.Outcome].
	taken   []string
	refused map[string]string
	// newItems holds what the episode has sent to streams, and newItemBytes is the size of that.
	newItems     stream.Writes
	newItemBytes int
}

func newExecution(b body, log *zap.Logger) *execution {
	return &execution{
		body:     b,
		log:      log,
		guard:    goroutineGuard{broken: make(chan struct{})},
		branches: map[int]*branch{},
		awaited:  map[*branch][]*promise{},
		onReply:  map[int]func(history.Event){},
	}
}

// Run implements [executor.Execution].
func (x *execution) Run(_ context.Context, events []history.Event) (executor.Outcome, error) {
	x.live = !events[0].Repeated
	x.isReplay = false
	unplayed := x.playNew(events)
	x.live = false
	if err := cmp.Or(x.stallReason(), x.checkUnfit()); err != nil {
		return executor.Outcome{}, err
	}

	out := x.takeOutcome()
	if x.end == nil {
		out.Awaits = x.awaits()
		return out, nil
	}
	out.Carry = x.carry()
	out.Unplayed = unplayed
	x.Close() // Some branches may still be blocked.
	return out, nil
}

// StopAtContinueAsNew implements [executor.EarlyStopper].
func (x *execution) StopAtContinueAsNew() { x.stopsEarly = true }

// playNew plays the events of a new episode, and returns how many it has left out.
func (x *execution) playNew(events []history.Event) (unplayed int) {
	stopsEarly := x.stopsEarly
	x.stopsEarly = false
	if stopsEarly {
		x.beginEpisode(nil) // Raised events hold nothing that the code must know in advance.
	} else {
		x.beginEpisode(events)
	}
	defer func() { x.toPlay = nil }()
	for i, e := range events {
		x.toPlay = events[i+1:]
		x.play(e)
		if stopsEarly && statusOf(x.end) == history.ContinuedAsNew {
			return len(x.toPlay)
		}
	}
	return 0
}

// carry returns the unread events that outlast an execution which has ended. A run that has failed, or that a client
// has canceled, passes on only those that came too late for it. The others stay with it, as for a rewind.
func (x *execution) carry() []history.Event {
	switch status := x.end.Status; {
	case status == history.ContinuedAsNew:
		return x.unread.forNextExecution()
	case status == history.Completed, status == history.Canceled && x.timedOut:
		return x.unread.forNextRun(0)
	default:
		return x.unread.forNextRun(x.endedAt)
	}
}

// beginEpisode looks ahead in an episode, for what the code must know before it runs.
func (x *execution) beginEpisode(episode []history.Event) {
	x.newStepBytes = 0
	x.newItemBytes = 0
	x.lastArrivals = nil
	x.taken = nil
	for _, e := range episode {
		switch {
		case e.Kind == history.PatchMarked:
			x.patches.decide(e.Name, true)
		case e.Kind == history.ExecutionRewound:
			x.rewound = true
		case e.Kind == history.ExecutionReset:
			x.rewound = true
			x.resets = append(x.resets, resetMark{firstStep: e.Step, seed: e.Key})
		case e.Kind == history.CancelRequested && x.spawned == 0:
			// Code that continues as new without a wait would otherwise end each execution before it saw the request.
			x.cancel(e)
		}
	}
}

// play takes in one event, and lets the code run as far as it then can.
func (x *execution) play(e history.Event) {
	if x.stalled != nil {
		return
	}
	if e.Kind == history.StepKept {
		return // A kept step is not counted, since the next rewind moves it.
	}
	x.played++
	switch {
	case e.Kind == history.OrchestratorStarted:
		x.now = e.Time
		x.strict = e.Strict
	case e.Kind == history.ExecutionStarted:
		x.startBody(e)
	case e.Kind == history.EventRaised, e.Kind == history.RequestReceived:
		queue := x.unread.add(e, x.played)
		x.runEventWaiters(queue)
	case x.end != nil: // Code that has ended has no use for a cancel or a reply.
	case e.Kind == history.CancelRequested:
		x.cancel(e)
	case e.Kind.Answers() != "":
		x.deliver(e)
	}
	x.runWoken()
}

// startBody starts the orchestration's function as the first branch.
func (x *execution) startBody(started history.Event) {
	// The closure takes only the input. If it took the event, play would copy every event to the heap.
	input := valueOf(started)
	x.start = started
	x.start.Payload = history.Payload{}
	x.spawn(func() {
		output, err := x.body(&Context{x: x, scope: &x.root}, input)
		x.finish(output, toFailure(err), err)
	})
}

// deliver passes a reply to the function that waits for it, if there is one.
func (x *execution) deliver(reply history.Event) {
	onReply := x.onReply[reply.Step]
	delete(x.onReply, reply.Step)
	delete(x.calledOff, reply.Step)
	if onReply != nil {
		onReply(reply)
	}
}

// finish ends the execution, unless it has ended already. Err is the error behind the failure, and is nil for a panic.
func (x *execution) finish(output storedValue, failure *Failure, err error) {
	if x.end != nil {
		return
	}
	end := &history.Event{Kind: history.ExecutionCompleted, Step: x.stepCount, Status: history.Completed}
	x.end = end
	x.endedAt = x.played
	switch {
	case x.root.err != nil && errors.Is(err, ErrCanceled):
		failure.NonRetriable = true // A parent's retry policy would otherwise undo the cancel.
		end.Status = history.Canceled
		end.Failure = failure
	case failure != nil:
		end.Status = history.Failed
		end.Failure = failure
		end.Blame = blame(err, failure, x.failedCalls)
	case x.nextInput != nil:
		end.Status = history.ContinuedAsNew
		x.nextInput.storeIn(end)
	default:
		output.storeIn(end)
	}
}

// stall parks the current branch for good, and keeps the others from running.
func (x *execution) stall(reason error) {
	x.stalled = reason
	x.parkForGood()
}

// stallReason returns why the code cannot go on, or nil.
func (x *execution) stallReason() error {
	if x.guard.isBroken() {
		return executor.ErrOwnGoroutine
	}
	return x.stalled
}

// hasStopped reports whether the code has ended or stalled. No branch runs after that.
func (x *execution) hasStopped() bool { return x.end != nil || x.stalled != nil }

// resetMark says from which step on a reset has given the execution another seed.
type resetMark struct {
	firstStep int
	seed      string
}

// seed is what the execution's IDs and delays derive from. A rewind does not change it. A reset does from its cut on,
// so that an ID which the code makes for a step that runs again is a new one.
func (x *execution) seed() string {
	for _, reset := range slices.Backward(x.resets) {
		if x.stepCount >= reset.firstStep {
			return reset.seed
		}
	}
	return cmp.Or(x.start.Key, x.start.Target.ExecutionID)
}

// takeOutcome returns what the episode has added. From then on the execution assumes that the history holds all of it.
func (x *execution) takeOutcome() executor.Outcome {
	out := executor.Outcome{
		Steps:           append(x.newSteps, x.patches.newMarks...),
		StepsAtLastWait: x.stepsAtLastWait,
		End:             x.end,
		KeepsStatus:     x.customStatus == nil,
		PassedOver:      x.passedOver,
		Unread:          x.unread.summary(),
		Taken:           x.taken,
		Refused:         x.refused,
		Items:           x.newItems,
	}
	if x.customStatus != nil {
		out.CustomStatus = *x.customStatus
	}
	if len(x.calledOff) > 0 {
		out.CalledOff = slices.Sorted(maps.Keys(x.calledOff))
	}
	x.played += len(out.Steps) + 1 // A replay plays the steps too, and then OrchestratorCompleted.
	x.newSteps = nil
	x.patches.newMarks = nil
	x.calledOff = nil
	x.passedOver = nil
	x.unfit = nil
	x.refused = nil
	x.newItems = nil
	return out
}

// maxAwaits bounds the timers, events and requests that an episode reports.
const maxAwaits = 100

// awaits returns the timers, events and requests that the code is blocked on.
func (x *execution) awaits() *executor.Awaits {
	a := new(executor.Awaits)
	for p := range x.awaitedPromises {
		switch {
		case p.wait == nil:
		case p.wait.isRequest:
			a.Requests = append(a.Requests, p.wait.name)
		default:
			a.Events = append(a.Events, p.wait.name)
		}
		if p.hasTimer {
			a.Timers = append(a.Timers, p.timer)
		}
		if p.hasTimer && p.wait != nil {
			timeout := executor.WaitTimeout{Timer: p.timer, Name: p.wait.name, IsRequest: p.wait.isRequest}
			a.Timeouts = append(a.Timeouts, timeout)
		}
		if len(a.Events)+len(a.Requests)+len(a.Timers) >= maxAwaits {
			break
		}
	}
	slices.Sort(a.Events)
	slices.Sort(a.Timers)
	slices.Sort(a.Requests)
	slices.SortFunc(a.Timeouts, func(x, y executor.WaitTimeout) int { return cmp.Compare(x.Timer, y.Timer) })
	a.Events = slices.Compact(a.Events)
	a.Requests = slices.Compact(a.Requests)
	return a
}

// These estimate the memory of a parked branch, which is mostly its stack, and of a call that waits for its reply.
const (
	branchBytes = 8 << 10
	callBytes   = 1 << 10
)

// Size implements [executor.Sized].
func (x *execution) Size() int { return branchBytes*len(x.branches) + callBytes*len(x.onReply) }
