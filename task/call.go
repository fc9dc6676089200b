package task

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// call is an activity, a child or an operation, through all its attempts. Replies
// drive it, not Await, so the retries of many calls go on side by side.
type call struct {
	*promise
	step     history.Event // of the latest attempt
	retry    Retry
	invalid  error // what is wrong with the options
	farAhead bool  // its time is beyond what a store can hold

	began time.Time // when the first attempt did
	// open is the step that the call waits for: an attempt, or while it is backing off the timer before the next.
	open            int
	backingOff      bool
	lastErr         *callError
	pausesAreMarked bool  // in the history, as the replay of one has shown
	canceled        error // the cause, once the code has given up on the call
}

// sendRules is what a sender's steps are checked against.
type sendRules struct {
	strict bool
	// tags are those that a new instance inherits.
	tags map[string]string
}

// prepare gives the call its input, and returns what is wrong with the whole.
func prepare[In any](c *call, rules sendRules, in In) error {
	input, err := encode(rules.strict, "the input", in)
	c.step.Payload, c.step.Typed = input.payload, input.typed
	if !rules.strict && c.farAhead {
		return limit.Refuse("its time is too far ahead; choose a time before the year 9999")
	}
	if rules.strict && len(rules.tags) > 0 && len(c.step.Tags) > 0 {
		tags := maps.Clone(rules.tags)
		maps.Copy(tags, c.step.Tags)
		err = cmp.Or(err, limit.CheckTags(tags))
	}
	return cmp.Or(limit.CheckName("name", c.step.Name), c.invalid, err)
}

// start takes the first step of a call. Bad input fails the future and takes none.
func start[In, Out any](ctx *Context, c *call, in In) *Future[Out] {
	c.promise = ctx.promise(describe(c.step))
	x := ctx.x
	c.refuse(cmp.Or(prepare(c, ctx.rules(), in), x.current.section.admit(&c.step)))
	if c.done {
		return &Future[Out]{p: c.promise}
	}
	c.onCancel, c.step.Shielded, c.began = c.giveUp, ctx.scope.shielded, x.now
	c.open = x.take(c.step, c.replied)
	c.step.Step = c.open
	if c.step.Kind != history.TaskScheduled {
		x.current.calls = appendOpen(x.current.calls, c, func(c *call) bool { return c.done })
	}
	// Only a retry needs the input again. The history may hold one that today's policy would not make.
	if c.retry.MaxAttempts <= 1 && x.live && !x.rewound {
		c.step.Payload = history.Payload{}
	}
	return &Future[Out]{p: c.promise}
}

func (c *call) replied(reply history.Event) {
	if reply.Failure == nil {
		c.step.Payload = history.Payload{}
		c.settle(valueOf(reply), nil)
		return
	}
	attempt := max(c.step.Attempt, 1)
	if attempt == 1 && !reply.Began.IsZero() {
		c.began = reply.Began
	}
	// A further attempt that never ran leaves the call with the error of the last one that did.
	neverRan := attempt > 1 && executor.IsEngines(reply.Failure, executor.NotBegun)
	if !neverRan {
		c.lastErr = &callError{c.what, executor.FirstStep(c.step), reply.Failure}
	}
	switch {
	case c.isRetried(reply, attempt):
		c.backOff(attempt)
	case neverRan && c.canceled != nil:
		c.failCanceled()
	default:
		c.fail(c.lastErr)
	}
}

// isRetried reports whether another attempt follows one that has failed. What was decided in
// the past stands, so the policy may change under a live instance.
func (c *call) isRetried(reply history.Event, attempt int) bool {
	if reply.Retried != nil {
		return *reply.Retried && c.canceled == nil
	}
	if retried, known := c.recordedRetry(attempt + 1); known {
		return retried
	}
	if c.canceled != nil || !c.retry.allows(reply.Failure, attempt, c.x.now.Sub(c.began)) {
		return false
	}
	if c.retry.If == nil {
		return true
	}
	// A branch of its own confines a panic in the user's function to this instance.
	worthwhile := false
	c.x.spawn(func() { worthwhile = c.retry.If(reply.Failure) })
	return worthwhile
}

// backOff sets the timer after which the next attempt is made.
func (c *call) backOff(failed int) {
	x, first := c.x, executor.FirstStep(c.step)
	c.backingOff, c.step.Attempt, c.step.FirstStep = true, failed+1, first
	if c.retry.MaxElapsed > 0 {
		c.step.BeginBy = ids.Deadline(c.began.Add(c.retry.MaxElapsed))
	}
	share := ids.Fraction(x.seed(), strconv.Itoa(first), strconv.Itoa(failed))
	pause := x.timer(x.now.Add(c.retry.spreadDelay(failed, x.now.Sub(c.began), share)))
	pause.Name, pause.Attempt, pause.FirstStep = c.step.Name, c.step.Attempt, first
	c.open = x.take(pause, func(history.Event) {
		c.backingOff = false
		c.open = x.take(c.step, c.replied)
	})
}

func (c *call) fail(err error) {
	c.step.Payload = history.Payload{}
	c.x.failed = append(c.x.failed, c.lastErr)
	c.settle(storedValue{}, err)
}

func (c *call) failCanceled() { c.fail(fmt.Errorf("%w (not retried: %w)", c.lastErr, c.canceled)) }

// giveUp makes no further attempt, and calls off the latest. If that has begun, the call still gets its real outcome.
func (c *call) giveUp(cause error) {
	if c.canceled != nil {
		return
	}
	c.canceled = cause
	if c.backingOff {
		c.x.dropTimer(c.open)
		c.failCanceled()
	} else {
		c.x.callOff(c.open)
	}
}

// callError is the error of a call. It tells a rewind where to go back to.
type callError struct {
	what      string
	firstStep int
	failure   *Failure
}

func (e *callError) Error() string { return e.what + ": " + e.failure.Message }
func (e *callError) Unwrap() error { return e.failure }

// blame returns the first steps of the calls whose errors err wraps. Failing
// that, it returns one for each error that the failure quotes: the latest with that text.
func blame(err error, f *Failure, failed []*callError) (steps []int) {
	walk(err, func(err error) {
		if e, ok := err.(*callError); ok { //nolint:errorlint // walk does the unwrapping
			steps = append(steps, e.firstStep)
		}
	})
	if len(steps) == 0 {
		failed = slices.Clone(failed)
		slices.Reverse(failed)
		slices.SortStableFunc(failed, func(a, b *callError) int { return len(b.Error()) - len(a.Error()) }) // one text may be part of another
		text := f.Message
		for _, e := range failed {
			if before, after, quoted := strings.Cut(text, e.Error()); quoted {
				steps, text = append(steps, e.firstStep), before+"\x00"+after
			}
		}
	}
	slices.Sort(steps)
	return slices.Compact(steps)
}

// Sender is where a message can be sent from: a [*Context] or an [*EntityContext].
type Sender interface {
	// send takes a step that gets no reply.
	send(step history.Event) error
	newID() string
	rules() sendRules
}

func send[In any](from Sender, c *call, in In) error {
	err := NonRetriable(prepare(c, from.rules(), in))
	if err == nil {
		err = from.send(c.step)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", describe(c.step), err)
	}
	return nil
}

func (c *Context) send(step history.Event) error {
	c.x.checkRunaway()
	if err := cmp.Or(c.Err(), NonRetriable(c.x.current.section.admit(&step))); err != nil {
		return err
	}
	c.x.take(step, nil)
	return nil
}

func (c *Context) newID() string { return c.NewID() }

func (c *Context) rules() sendRules {
	c.x.enter()
	return sendRules{c.x.strict, c.x.start.Tags}
}
