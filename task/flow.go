package task

import (
	"cmp"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/limit"
)

// Queue sends an activity to the workers that serve the queue of this name. A name has up to 40 lower-case letters and
// digits, with single hyphens between them. Without the option, an activity goes to the queue of its instance, which is
// the one named "default" unless its start or its schedule has named another.
type Queue string

func (q Queue) applyToActivity(c *call) {
	c.step.Queue = string(q)
	c.invalid = cmp.Or(c.invalid, limit.CheckQueue(string(q)))
}

// Priority has an activity or a new instance go ahead of those of a lower priority, wherever they wait together.
// The normal priority is 0, and the range is a million either way. Without the option, a step has the priority of its
// instance. A priority interrupts nothing that is running.
type Priority int

func (p Priority) applyToChild(c *call) { p.applyToActivity(c) }
func (p Priority) applyToStart(c *call) { p.applyToActivity(c) }

func (p Priority) applyToActivity(c *call) {
	c.step.Priority = new(int(p))
	c.invalid = cmp.Or(c.invalid, limit.CheckPriority(int(p)))
}

// Limit names a bound that holds across all the workers of a hub. Each of its keys has a count of its own, so one limit
// can serve every tenant. A name has up to 64 characters, and no @.
type Limit string

// Bound says how much each key of a [Limit] allows. Either part may be left out.
type Bound struct {
	// Concurrent is the most activities and instances that hold a place at once. It can be up to 10,000. Without it,
	// that many activities can, and instances are not counted.
	Concurrent int
	// Rate is the most that begin within any period of the length Per. Each attempt of an activity counts.
	Rate int
	Per  time.Duration
}

// Register gives the limit its bound. A worker stores the bound in the hub as it starts, so the worker that started
// last decides, unless an operator has set another bound. Register panics if the name is invalid or taken, or if the
// bound is negative or has only half of a rate.
func (l Limit) Register(reg *Registry, bound Bound) {
	must(limit.CheckLimitName(string(l)))
	if err := flow.Bound(bound).Check(); err != nil {
		must(fmt.Errorf("limit %q: %w", l, err))
	}
	added := reg.table().AddLimit(string(l), flow.Bound(bound))
	if !added {
		panic(fmt.Sprintf("task: limit %q is registered twice; give each bound its own name", l))
	}
}

// Key returns one key of the limit. A key has up to 256 characters. For a limit with only one count, use the empty key.
func (l Limit) Key(key string) LimitKey { return LimitKey{Limit: l, Key: key} }

// LimitKey has an activity or a new instance wait until it has a place under a key of a limit. Those of equal priority
// get their places in the order in which they were asked for. A call takes one LimitKey.
//
// Each attempt of an activity holds a place until it ends. An instance is Pending until it has its place, and keeps the
// place until it has finished. Its own calls and its descendants may borrow that place, one at a time.
type LimitKey struct {
	Limit Limit
	Key   string
}

func (k LimitKey) applyToChild(c *call) { k.applyToActivity(c) }
func (k LimitKey) applyToStart(c *call) { k.applyToActivity(c) }

func (k LimitKey) applyToActivity(c *call) {
	if c.step.Limit != nil {
		c.invalid = cmp.Or(c.invalid, limit.Refuse(
			"it has two limits; give it one, or put the other on a child that makes the call"))
	}
	c.step.Limit = &history.LimitKey{Name: string(k.Limit), Key: k.Key}
	c.invalid = cmp.Or(c.invalid, limit.CheckLimitKey(string(k.Limit), k.Key))
}
