package instance

import (
	"cmp"
	"maps"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/lazy"
)

// maxStuck bounds the steps whose trouble an instance keeps track of.
const maxStuck = 32

// StallCause says how a stall ends.
type StallCause uint8

// The causes of a stall.
const (
	// NotStalled is the cause of the zero Stall.
	NotStalled StallCause = iota
	// CannotRun says that the code cannot run just now. The worker tries it again, with a back-off.
	CannotRun
	// KillsWorkers says that the code keeps killing workers. Only an operator has it tried again.
	KillsWorkers
)

// Stall says why an instance's code cannot go on. Only its Text is stored.
type Stall struct {
	Cause StallCause
	Text  string
}

// StallFor returns the stall of code that cannot run just now.
func StallFor(text string) Stall { return Stall{CannotRun, text} }

// StallForKillingWorkers returns the stall of code that keeps killing workers.
func StallForKillingWorkers() Stall {
	return Stall{KillsWorkers, executor.ErrKillsWorkers.Error() + "; fix it and retry its dead letter"}
}

// IsBlocked reports whether the code could not run in the last turn that tried it.
func (r *Record) IsBlocked() bool { return r.state.Blocked }

// Block records why the code cannot run, and reports whether that is news.
func (c *Checkpoint) Block(stall Stall) (isNews bool) {
	if c.state.Blocked && c.instance.Stalled == stall.Text {
		return false
	}
	c.state.Blocked = true
	c.instance.Stalled = stall.Text
	c.touch()
	return true
}

// changesStuck reports whether a TaskStalled event has something to add to the state.
func (r *Record) changesStuck(e history.Event) bool {
	known, isListed := r.state.Stuck[e.Step]
	hasRoom := isListed || len(r.state.Stuck) < maxStuck
	return r.IsOpen(e.Step) && known != e.Payload.Text() && hasRoom
}

// noteStuck takes in a TaskStalled event. One without a text says that the step is running again.
func (c *Checkpoint) noteStuck(e history.Event) {
	if c.changesStuck(e) {
		lazy.Put(&c.state.Stuck, e.Step, e.Payload.Text())
	}
	c.touch()
}

// showStuck has the status name the first step that is stuck, unless the code itself is blocked.
func (c *Checkpoint) showStuck() {
	stuck := c.state.Stuck
	maps.DeleteFunc(stuck, func(step int, why string) bool { return why == "" || !c.IsOpen(step) })
	if c.state.Blocked {
		return
	}
	c.instance.Stalled = ""
	if len(stuck) > 0 {
		c.instance.Stalled = stuck[smallestKey(stuck)]
	}
}

// smallestKey needs a map that is not empty.
func smallestKey[K cmp.Ordered, V any](m map[K]V) K { return slices.Min(slices.Collect(maps.Keys(m))) }
