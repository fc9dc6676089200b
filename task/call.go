package task

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
)

// call is an activity, a child or an operation, through all its attempts. Replies
// drive it, not Await, so the retries of many calls go on side by side.
type call struct {
	*promise
	step    history.Event // of the latest attempt
	retry   Retry
	invalid error // what is wrong with the options

	began      time.Time
	backingOff bool
	lastErr    *callError
}

// prepare gives the call its input, and returns what is wrong with the whole.
func prepare[In any](c *call, in In) (err error) {
	c.step.Payload, err = payload.Encode("the input", in)
	return cmp.Or(limit.CheckName("name", c.step.Name), c.invalid, err)
}

// start takes the first step of a call. Bad input fails the future and takes none.
func start[In, Out any](ctx *Context, c *call, in In) *Future[Out] {
	c.promise = ctx.promise(describe(c.step))
	if c.refuse(cmp.Or(prepare(c, in), ctx.x.current.section.admit(&c.step))); !c.done {
		c.onCancel, c.step.Shielded = c.stopRetrying, ctx.scope.shielded
		c.step.Step, c.began = c.x.take(c.step, c.replied), c.x.now
		if b := c.x.current; c.step.Kind != history.TaskScheduled {
			b.calls = appendOpen(b.calls, c, func(c *call) bool { return c.done })
		}
		if c.retry.MaxAttempts <= 1 {
			c.step.Payload = history.Payload{} // only a retry needs it
		}
	}
	return &Future[Out]{p: c.promise}
}

func (c *call) replied(reply history.Event) {
	if reply.Failure == nil {
		c.settle(reply.Payload, nil)
		return
	}
	first, attempt := executor.FirstStep(c.step), max(c.step.Attempt, 1)
	c.lastErr = &callError{c.what, first, reply.Failure}
	if !c.retry.repeats(reply.Failure, attempt, c.x.now.Sub(c.began)) {
		c.fail(c.lastErr)
		return
	}
	c.backingOff, c.step.Attempt, c.step.FirstStep = true, attempt+1, first
	pause := c.x.timer(c.x.now.Add(c.retry.delay(attempt)))
	pause.Name, pause.Attempt, pause.FirstStep = c.step.Name, c.step.Attempt, first
	c.x.take(pause, func(history.Event) {
		if !c.done {
			c.backingOff = false
			c.x.take(c.step, c.replied)
		}
	})
}

func (c *call) fail(err error) {
	c.x.failed = append(c.x.failed, c.lastErr)
	c.settle(history.Payload{}, err)
}

// stopRetrying leaves the call with the real outcome of its latest attempt. If
// another was to follow, the error says that it was canceled too.
func (c *call) stopRetrying(cause error) {
	if c.retry.MaxAttempts = 0; c.backingOff {
		c.fail(fmt.Errorf("%w (not retried: %w)", c.lastErr, cause))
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
}

func send[In any](from Sender, c *call, in In) error {
	err := NonRetriable(prepare(c, in))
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
