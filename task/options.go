package task

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// ActivityOption is an option of [Activity.Call]: a [Retry], a [Timeout], a [Heartbeat], a [Queue], a [Priority] or a
// [LimitKey].
type ActivityOption interface{ applyToActivity(*call) }

// ChildOption is an option of [Orchestration.Call]: a [Retry], an [ID], [Replace], a [Version], [Tags], a [Priority],
// a [LimitKey], a [Timeout] or [Grace].
type ChildOption interface{ applyToChild(*call) }

// StartOption is an option of [Orchestration.Start]: an [ID], [Replace], a [Version], [Tags], [At], a [Priority], a
// [LimitKey], a [Timeout] or [Grace].
type StartOption interface{ applyToStart(*call) }

// SignalOption is an option of [Operation.Signal]: [At].
type SignalOption interface{ applyToSignal(*call) }

// WaitOption is an option of [Event.Wait] and [Request.Wait]: a [Timeout].
type WaitOption interface{ applyToWait(*wait) }

// RegisterOption is an option of [Orchestration.Register]: a [Version].
type RegisterOption interface{ applyToRegister(*registration) }

type registration struct{ version string }

// ID is the ID of a new instance, in place of a generated one. It replaces a finished
// instance that the same caller has started. If any other instance has the ID, the call of a
// child fails with [ErrChildExists], and a start becomes a dead letter. A start does nothing
// while the caller's own earlier one is live.
type ID string

func (id ID) applyToStart(c *call) { id.applyToChild(c) }

func (id ID) applyToChild(c *call) {
	c.step.Target.InstanceID = string(id)
	c.invalid = cmp.Or(c.invalid, limit.CheckID(string(id)))
}

// Replace lets a new instance take its [ID] from any finished instance, whose history is then lost.
const Replace = replace(true)

type replace bool

func (r replace) applyToStart(c *call) { r.applyToChild(c) }
func (r replace) applyToChild(c *call) { c.step.Forced = bool(r) }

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
	at := time.Time(t)
	if !ids.IsAfter(at, time.Unix(0, 0)) {
		return // The zero time, like any other before 1970, holds nothing back.
	}
	c.step.FireAt = ids.Deadline(at)
	c.tooFarAhead = at.After(ids.Never)
}

// Timeout bounds a wait for an event, or each attempt of an activity from when it
// begins to run. Past it they fail with [ErrTimeout], which a [Retry] repeats.
//
// The activity's context ends then. If it has not returned a second later, the
// attempt fails without it, so the next may run while it is still going.
//
// A wait whose Timeout is zero or less takes an event that has already arrived, and otherwise times out at once.
//
// For a child or a start it is the time limit of the new instance, and counts from the start or from [At]. The instance
// is canceled then, so that it can clean up, and is terminated if it outlasts its [Grace].
type Timeout time.Duration

func (t Timeout) applyToChild(c *call) { t.applyToActivity(c) }
func (t Timeout) applyToStart(c *call) { t.applyToActivity(c) }

func (t Timeout) applyToWait(w *wait) { w.timeout = new(time.Duration(t)) }

func (t Timeout) applyToActivity(c *call) {
	c.step.Timeout = time.Duration(t)
	if t <= 0 {
		c.invalid = limit.Refuse(fmt.Sprintf("its time limit is %v; give a positive one, or none", c.step.Timeout))
	}
}

// Grace is how long a new instance has to clean up once its [Timeout] has passed. The default is five minutes.
type Grace time.Duration

func (g Grace) applyToChild(c *call) { c.step.Grace = time.Duration(g) }
func (g Grace) applyToStart(c *call) { g.applyToChild(c) }
