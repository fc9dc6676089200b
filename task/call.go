package task

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
)

// call is the call of an activity, a child or an operation, through all its attempts. It moves on when a reply is
// played, whether or not the code awaits it, so the retries of many calls go on side by side.
//
// A step that gets no reply also collects its options in a call, but has no promise; see send.go.
type call struct {
	*promise

	// The options set these.

	// step is the step of the latest attempt.
	step  history.Event
	retry Retry
	// invalid says what is wrong with the options, or is nil.
	invalid error
	// tooFarAhead says that the time of an [At] is later than a store can hold.
	tooFarAhead bool

	// began is when the first attempt began.
	began time.Time
	// openStep is the step that the call waits for: the latest attempt or, while backingOff, the timer before the next.
	openStep   int
	backingOff bool
	// lastErr is the error of the latest attempt that has failed.
	lastErr *callError
	// hasMarkedTimers says that replay has found a timer that the history marks as a back-off of this call.
	hasMarkedTimers bool
	// canceled is the cause of the cancel, once the code has given up on the call.
	canceled error
}

func (c *call) isDone() bool { return c.done }

// startCall takes the first step of a call. With bad input it takes no step, and fails the future.
func startCall[In, Out any](ctx *Context, c *call, in In) *Future[Out] {
	x := ctx.x
	c.promise = ctx.newPromise(describe(c.step))
	future := &Future[Out]{p: c.promise}
	inputErr := setInput(c, ctx.rules(), in)
	lockErr := x.current.section.admit(&c.step)
	c.refuse(cmp.Or(inputErr, lockErr))
	if c.done {
		return future
	}

	c.onCancel = c.giveUp
	c.began = x.now
	c.step.Shielded = ctx.scope.shielded
	c.openStep = x.takeStep(c.step, c.onReply)
	c.step.Step = c.openStep
	if c.step.Kind != history.TaskScheduled {
		x.current.calls = appendOpen(x.current.calls, c, (*call).isDone)
	}
	// Only a retry needs the input again. A replay or a rewind may repeat a retry that today's policy would not make.
	mayBeRetried := c.retry.MaxAttempts > 1 || !x.live || x.rewound
	if !mayBeRetried {
		c.dropInput()
	}
	return future
}

// dropInput frees the memory of the input, once no attempt can need it.
func (c *call) dropInput() { c.step.Payload = history.Payload{} }

// onReply handles the outcome of an attempt.
func (c *call) onReply(reply history.Event) {
	if reply.Failure == nil {
		c.dropInput()
		c.settle(valueOf(reply), nil)
		return
	}
	attempt := max(c.step.Attempt, 1)
	if attempt == 1 && !reply.Began.IsZero() {
		c.began = reply.Began
	}
	// If a retry never ran, the call keeps the error of the last attempt that did.
	retryNeverRan := attempt > 1 && executor.IsEngineFailure(reply.Failure, executor.NotBegun)
	if !retryNeverRan {
		c.lastErr = &callError{what: c.what, firstStep: executor.FirstStep(c.step), failure: reply.Failure}
	}
	retries := c.decideRetry(reply, attempt)
	switch {
	case retries:
		c.backOff(attempt, reply.Failure.RetryAfter)
	case retryNeverRan && c.canceled != nil:
		c.failCanceled()
	default:
		c.fail(c.lastErr)
	}
}

// decideRetry reports whether another attempt follows one that has failed. A decision that a rewind has kept, or that
// the history shows, comes before the policy. So the policy may change under a live instance.
func (c *call) decideRetry(reply history.Event, attempt int) bool {
	if reply.Retried != nil {
		return *reply.Retried && c.canceled == nil
	}
	if retried, known := c.recordedRetry(attempt + 1); known {
		return retried
	}
	if c.canceled != nil || !c.retry.allows(reply.Failure, attempt, c.elapsed()) {
		return false
	}
	if c.retry.If == nil {
		return true
	}
	// The user's function runs in a branch, so that a panic in it fails only this instance.
	worthwhile := false
	c.x.spawn(func() { worthwhile = c.retry.If(reply.Failure) })
	return worthwhile
}

// recordedRetry reports whether the next step in the history is the back-off timer before this attempt of the call.
// Known is false in a new episode, and where the history cannot tell. It notes in the call that it has seen a mark.
func (c *call) recordedRetry(attempt int) (retried, known bool) {
	x := c.x
	// A history without an incarnation may lack the marks on its timers. It is either the Durable Task Framework's,
	// which marks no timer, or from an export that names no first step.
	mayLackMarks := !x.strict && x.start.Target.Incarnation == ""
	timer, nextIsTimer := x.recorded.timers[x.stepCount]
	sameCall := timer.FirstStep == executor.FirstStep(c.step) || (mayLackMarks && timer.Name == c.step.Name)
	if nextIsTimer && timer.Attempt == attempt && sameCall {
		c.hasMarkedTimers = true
		return true, true
	}
	if !x.recorded.replaying {
		return false, false
	}
	if nextIsTimer && mayLackMarks && !c.hasMarkedTimers {
		return false, false // The timer may be a back-off without its mark.
	}
	return false, true
}

// elapsed returns the time since the first attempt began.
func (c *call) elapsed() time.Duration { return c.x.now.Sub(c.began) }

// backOff sets the timer after which the next attempt is made. NamedDelay is zero unless the failure has named one.
func (c *call) backOff(failedAttempt int, namedDelay time.Duration) {
	x := c.x
	firstStep := executor.FirstStep(c.step)
	c.step.Attempt = failedAttempt + 1
	c.step.FirstStep = firstStep
	if c.retry.MaxElapsed > 0 {
		c.step.BeginBy = ids.Deadline(c.began.Add(c.retry.MaxElapsed))
	}

	share := ids.Fraction(x.seed(), strconv.Itoa(firstStep), strconv.Itoa(failedAttempt))
	delay := cmp.Or(namedDelay, c.retry.spreadDelay(failedAttempt, c.elapsed(), share))
	timer := x.timerStep(x.now.Add(delay))
	// These mark the timer as the call's back-off, for recordedRetry.
	timer.Name = c.step.Name
	timer.Attempt = c.step.Attempt
	timer.FirstStep = firstStep

	c.backingOff = true
	c.openStep = x.takeStep(timer, func(history.Event) {
		c.backingOff = false
		c.openStep = x.takeStep(c.step, c.onReply)
	})
}

func (c *call) fail(err error) {
	c.dropInput()
	c.x.failedCalls = append(c.x.failedCalls, c.lastErr)
	c.settle(storedValue{}, err)
}

func (c *call) failCanceled() { c.fail(fmt.Errorf("%w (not retried: %w)", c.lastErr, c.canceled)) }

// giveUp stops the retries, and calls off the latest attempt. An attempt that has begun still gives the call its real
// outcome.
func (c *call) giveUp(cause error) {
	if c.canceled != nil {
		return
	}
	c.canceled = cause
	if c.backingOff {
		c.x.dropTimer(c.openStep)
		c.failCanceled()
	} else {
		c.x.callOff(c.openStep)
	}
}
