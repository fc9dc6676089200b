package task

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
)

// ActivityOption is an option of [Activity.Call]: a [Retry].
type ActivityOption interface{ applyToActivity(*call) }

// ChildOption is an option of [Orchestration.Call]: a [Retry], an [ID] or [Tags].
type ChildOption interface{ applyToChild(*call) }

// ID is the instance ID of a child, in place of a generated one. The child
// replaces a finished instance of that ID. If a live one has it, the call fails
// with [ErrChildExists].
type ID string

func (id ID) applyToChild(c *call) {
	c.step.Target.InstanceID = string(id)
	c.invalid = cmp.Or(c.invalid, limit.CheckID(string(id)))
}

// Tags are laid over the tags that a child inherits.
type Tags map[string]string

func (t Tags) applyToChild(c *call) {
	if c.step.Tags == nil {
		c.step.Tags = map[string]string{}
	}
	maps.Copy(c.step.Tags, t)
	c.invalid = cmp.Or(c.invalid, limit.CheckTags(c.step.Tags))
}

// Retry repeats a failed call, after a durable timer. It does not repeat one
// whose error is [NonRetriable]. A call without it is tried once.
type Retry struct {
	// MaxAttempts counts the first attempt too. The default is 3.
	MaxAttempts int
	// FirstDelay is the wait before the second attempt. The default is a second.
	FirstDelay time.Duration
	// Backoff multiplies the delay after each attempt. The default is 2.
	Backoff float64
	// MaxDelay caps the delay. The default is an hour, or FirstDelay if that is longer.
	MaxDelay time.Duration
}

func (r Retry) applyToChild(c *call) { r.applyToActivity(c) }

func (r Retry) applyToActivity(c *call) {
	if r.MaxAttempts < 0 || r.FirstDelay < 0 || r.MaxDelay < 0 || (r.Backoff != 0 && !(r.Backoff >= 1)) {
		c.invalid = limit.Refuse(fmt.Sprintf("retry policy %+v is invalid: no field may be negative, and Backoff must be at least 1", r))
	}
	r.MaxAttempts = cmp.Or(r.MaxAttempts, 3)
	r.FirstDelay = cmp.Or(r.FirstDelay, time.Second)
	r.Backoff = cmp.Or(r.Backoff, 2)
	r.MaxDelay = cmp.Or(r.MaxDelay, max(time.Hour, r.FirstDelay))
	c.retry = r
}

// delay returns the wait after the given attempt has failed.
func (r Retry) delay(attempt int) time.Duration {
	d := float64(r.FirstDelay) * math.Pow(r.Backoff, float64(attempt-1))
	if d >= float64(r.MaxDelay) {
		return r.MaxDelay
	}
	return time.Duration(d)
}
