package task

import (
	"cmp"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
)

// call is an activity or a child, through all its attempts. Replies drive it,
// not Await, so the retries of many calls go on side by side.
type call struct {
	promise
	step    history.Event // of the latest attempt
	retry   Retry
	invalid error // what is wrong with the options

	backingOff bool
	lastErr    error
}

// start takes the first step of a call. Bad input fails the future and takes none.
func start[In, Out any](ctx *Context, c *call, in In) *Future[Out] {
	ctx.x.checkRunaway()
	c.x, c.what = ctx.x, describe(c.step)
	c.onCancel = c.stopRetrying
	input, err := payload.Encode("the input", in)
	if err = cmp.Or(limit.CheckName("name", c.step.Name), c.invalid, err); err != nil {
		c.settle(history.Payload{}, NonRetriable(fmt.Errorf("%s: %w", c.what, err)))
	} else {
		c.step.Payload = input
		c.step.Step = c.x.take(c.step, c.replied)
		if c.retry.MaxAttempts <= 1 {
			c.step.Payload = history.Payload{} // only a retry needs it
		}
	}
	return &Future[Out]{p: &c.promise}
}

func (c *call) replied(reply history.Event) {
	if reply.Failure == nil {
		c.settle(reply.Payload, nil)
		return
	}
	c.lastErr = fmt.Errorf("%s: %w", c.what, reply.Failure)
	attempt := max(c.step.Attempt, 1)
	if reply.Failure.NonRetriable || attempt >= c.retry.MaxAttempts {
		c.settle(history.Payload{}, c.lastErr)
		return
	}
	c.backingOff = true
	c.x.take(c.x.timer(c.x.now.Add(c.retry.delay(attempt))), func(history.Event) {
		if c.done {
			return
		}
		c.backingOff = false
		if attempt == 1 {
			c.step.FirstStep = c.step.Step
		}
		c.step.Attempt = attempt + 1
		c.x.take(c.step, c.replied)
	})
}

// stopRetrying leaves the call with the real outcome of its latest attempt.
func (c *call) stopRetrying() {
	c.retry.MaxAttempts = 0
	if c.backingOff {
		c.settle(history.Payload{}, c.lastErr)
	}
}
