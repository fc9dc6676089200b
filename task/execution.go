package task

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// body is an orchestration's function with its types erased.
type body func(ctx *Context, input history.Payload) (history.Payload, *Failure)

// execution runs a function as a coroutine and feeds it history.
//
// Events are played one at a time, and after each the function runs until it
// blocks again. So what it sees depends on the order of events alone, and not on
// whether they are new or replayed.
type execution struct {
	body         body
	log, userLog *zap.Logger

	resume  func() (struct{}, bool)
	stop    func()
	yield   func(struct{}) bool
	blocked func() bool // while the function is blocked: whether it can go on
	live    bool        // a new episode is being played
	evicted bool

	start  history.Event
	now    time.Time
	played int // events so far
	newIDs int
	unread mailbox

	steps   int                         // steps taken so far
	fresh   []history.Event             // steps that history does not hold yet
	onReply map[int]func(history.Event) // by step

	customStatus history.Payload
	nextInput    history.Payload // set by ContinueAsNew
	end          *history.Event
}

func newExecution(b body, log *zap.Logger) *execution {
	return &execution{body: b, log: log, unread: mailbox{}, onReply: map[int]func(history.Event){}}
}

// Run implements [executor.Execution].
func (x *execution) Run(_ context.Context, events []history.Event) (executor.Outcome, error) {
	x.live = true
	for _, e := range events {
		x.play(e)
	}
	x.live = false
	out := executor.Outcome{Steps: x.fresh, End: x.end, CustomStatus: x.customStatus}
	if x.end != nil && x.end.Status == history.ContinuedAsNew {
		out.Carry = x.unread.inOrder()
	}
	x.played += len(x.fresh) + 1 // the steps and OrchestratorCompleted, as a replay counts them
	x.fresh = nil
	return out, nil
}

// Replay implements [executor.Execution].
func (x *execution) Replay(episode []history.Event) error {
	for _, e := range episode {
		if e.Kind.IsStep() || e.Kind == history.OrchestratorCompleted {
			if err := x.match(e); err != nil {
				return err
			}
		}
		x.play(e)
	}
	return nil
}

// match checks a recorded step, or the end of an episode, against what the code did.
func (x *execution) match(recorded history.Event) error {
	step, actual := x.steps-len(x.fresh), "waits"
	switch {
	case len(x.fresh) > 0:
		taken := x.fresh[0]
		if taken.Kind != recorded.Kind || taken.Step != recorded.Step || taken.Name != recorded.Name {
			actual = "asks for " + describe(taken)
			break
		}
		if id := taken.Target.InstanceID; id != "" && id != recorded.Target.InstanceID {
			actual = fmt.Sprintf("gives it the ID %q in place of %q", id, recorded.Target.InstanceID)
			break
		}
		x.fresh = x.fresh[1:]
		return nil
	case x.end != nil && x.end.Failure != nil:
		// Not its text, which may quote a payload: this reason is logged.
		actual = "fails (" + x.end.Failure.Type + ")"
	case x.end != nil:
		actual = "returns"
	case recorded.Kind == history.OrchestratorCompleted:
		return nil
	}
	expected := "a wait"
	if recorded.Kind.IsStep() {
		expected = describe(recorded)
	}
	return fmt.Errorf("replay mismatch at step %d (history event %d): the history has %s, but the code %s",
		step, x.played, expected, actual)
}

func describe(step history.Event) string {
	switch step.Kind {
	case history.TaskScheduled:
		return "activity " + step.Name
	case history.ChildCreated:
		return "child " + step.Name
	default:
		return "a timer"
	}
}

// play takes in one event and lets the function run as far as it then can.
func (x *execution) play(e history.Event) {
	x.played++
	switch {
	case e.Kind == history.OrchestratorStarted:
		x.now = e.Time
		return
	case e.Kind == history.ExecutionStarted:
		x.start = e
		x.resume, x.stop = iter.Pull(x.coroutine)
		x.resume()
		return
	case e.Kind == history.EventRaised:
		x.unread.add(e, x.played)
	case e.Kind.Answers() != "" && x.onReply[e.Step] != nil && x.end == nil:
		reply := x.onReply[e.Step]
		delete(x.onReply, e.Step)
		reply(e)
	default:
		return
	}
	if x.blocked != nil && x.blocked() {
		x.resume()
	}
}

// take notes a new step and returns its number.
func (x *execution) take(step history.Event, onReply func(history.Event)) int {
	step.Step = x.steps
	x.steps++
	x.fresh = append(x.fresh, step)
	x.onReply[step.Step] = onReply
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

// block parks the function until ready reports true.
func (x *execution) block(ready func() bool) {
	if ready() {
		return
	}
	x.blocked = ready
	if x.evicted || !x.yield(struct{}{}) {
		runtime.Goexit() // unlike a panic, no recover can see it
	}
	x.blocked = nil
}

func (x *execution) coroutine(yield func(struct{}) bool) {
	x.yield = yield
	returned := false
	defer func() {
		r := recover()
		switch {
		case returned || x.evicted:
		case r != nil:
			x.finish(history.Payload{}, panicFailure(r))
		default:
			// The function called runtime.Goexit, which iter.Pull would pass on to
			// the worker's goroutine. Park here instead, until Close.
			x.finish(history.Payload{}, panicFailure("the orchestration called runtime.Goexit"))
			yield(struct{}{})
		}
	}()
	input := x.start.Payload
	x.start.Payload = history.Payload{}
	x.finish(x.body(&Context{x}, input))
	returned = true
}

func (x *execution) finish(output history.Payload, failure *Failure) {
	x.end = &history.Event{Kind: history.ExecutionCompleted, Step: x.steps, Status: history.Completed, Payload: output}
	switch {
	case failure != nil:
		x.end.Status, x.end.Failure = history.Failed, failure
	case !x.nextInput.IsZero():
		x.end.Status, x.end.Payload = history.ContinuedAsNew, x.nextInput
	}
}

// Close implements [executor.Execution]. Deferred functions run, but nobody
// collects the steps that they take, and their logger is silent.
func (x *execution) Close() {
	if x.stop == nil || x.evicted {
		return
	}
	x.evicted = true
	// The coroutine's Goexit ends the goroutine that stops it too.
	done := make(chan struct{})
	go func() {
		defer close(done)
		x.stop()
	}()
	<-done
}
