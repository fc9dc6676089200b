package task

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// ActivityOption is an option of [Activity.Call]: a [Retry] or a [Timeout].
type ActivityOption interface{ applyToActivity(*call) }

// ChildOption is an option of [Orchestration.Call]: a [Retry], an [ID], a [Version] or [Tags].
type ChildOption interface{ applyToChild(*call) }

// StartOption is an option of [Orchestration.Start]: an [ID], a [Version], [Tags] or [At].
type StartOption interface{ applyToStart(*call) }

// SignalOption is an option of [Operation.Signal]: [At].
type SignalOption interface{ applyToSignal(*call) }

// WaitOption is an option of [Event.Wait]: a [Timeout].
type WaitOption interface{ applyToWait(*wait) }

// RegisterOption is an option of [Orchestration.Register]: a [Version].
type RegisterOption interface{ applyToRegister(*registration) }

type registration struct{ version string }

// ID is the ID of a new instance, in place of a generated one. It replaces a
// finished instance of that ID. If a live one has it, the call of a child fails
// with [ErrChildExists], and a start does nothing.
type ID string

func (id ID) applyToStart(c *call) { id.applyToChild(c) }

func (id ID) applyToChild(c *call) {
	c.step.Target.InstanceID = string(id)
	c.invalid = cmp.Or(c.invalid, limit.CheckID(string(id)))
}

// Tags are laid over the tags that a new instance inherits.
type Tags map[string]string

func (t Tags) applyToStart(c *call) { t.applyToChild(c) }

func (t Tags) applyToChild(c *call) {
	if c.step.Tags == nil {
		c.step.Tags = map[string]string{}
	}
	maps.Copy(c.step.Tags, t)
	c.invalid = cmp.Or(c.invalid, limit.CheckTags(c.step.Tags))
}

// Version tells apart the functions that are registered under one name. A new
// instance that is given none takes the default of the worker that first runs it.
type Version string

func (v Version) applyToRegister(r *registration) { r.version = string(v) }
func (v Version) applyToStart(c *call)            { v.applyToChild(c) }

func (v Version) applyToChild(c *call) {
	c.step.Version = string(v)
	c.invalid = cmp.Or(c.invalid, limit.CheckVersion(string(v)))
}

// At holds a signal or a start back until a time, as in task.At(deadline).
type At time.Time

func (t At) applyToStart(c *call) { t.applyToSignal(c) }

func (t At) applyToSignal(c *call) {
	if at := time.Time(t); at.After(time.Unix(0, 0)) {
		c.step.FireAt = ids.Deadline(at)
		c.invalid = cmp.Or(c.invalid, limit.CheckTime("its time", at))
	}
}

// Timeout bounds a wait for an event, or each attempt of an activity from when it
// begins to run. Past it they fail with [ErrTimeout], which a [Retry] repeats.
//
// The activity's context ends then. If it has not returned a second later, the
// attempt fails without it, so the next may run while it is still going.
type Timeout time.Duration

func (t Timeout) applyToWait(w *wait) { w.timeout = new(time.Duration(t)) }

func (t Timeout) applyToActivity(c *call) {
	if c.step.Timeout = time.Duration(t); t <= 0 {
		c.invalid = limit.Refuse(fmt.Sprintf("its time limit is %v; give a positive one, or none", c.step.Timeout))
	}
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
	// MaxElapsed, if set, allows no attempt to begin later than this after the first.
	MaxElapsed time.Duration
	// If, if set, says whether a failure is worth another attempt. It must depend on nothing else.
	If func(error) bool
}

func (r Retry) applyToChild(c *call) { r.applyToActivity(c) }

func (r Retry) applyToActivity(c *call) {
	if r.MaxAttempts < 0 || r.FirstDelay < 0 || r.MaxDelay < 0 || r.MaxElapsed < 0 || (r.Backoff != 0 && !(r.Backoff >= 1)) {
		c.invalid = limit.Refuse("its retry policy is invalid: no field may be negative, and Backoff must be at least 1")
	}
	r.MaxAttempts = cmp.Or(r.MaxAttempts, 3)
	r.FirstDelay = cmp.Or(r.FirstDelay, time.Second)
	r.Backoff = cmp.Or(r.Backoff, 2)
	r.MaxDelay = cmp.Or(r.MaxDelay, max(time.Hour, r.FirstDelay))
	c.retry = r
}

// repeats reports whether another attempt is to follow one that has failed so long after the first began.
func (r Retry) repeats(f *Failure, attempt int, elapsed time.Duration) bool {
	return !f.NonRetriable && attempt < r.MaxAttempts &&
		(r.MaxElapsed == 0 || r.delay(attempt) <= r.MaxElapsed-elapsed) && (r.If == nil || r.If(f))
}

// delay returns the wait after the given attempt has failed.
func (r Retry) delay(attempt int) time.Duration {
	d := float64(r.FirstDelay) * math.Pow(r.Backoff, float64(attempt-1))
	if d >= float64(r.MaxDelay) {
		return r.MaxDelay
	}
	return time.Duration(d)
}
