package instance

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/lazy"
)

// An instance is stalled in one of two ways, and the Stalled of its status gives the reason for either:
//
//   - Its code is stalled if that cannot run, as when no worker has it. The instance then holds what arrives.
//   - A step is stalled if its activity or its child cannot run. The instance's own code goes on meanwhile.

// maxStalledSteps bounds the steps whose trouble an instance keeps track of.
const maxStalledSteps = 32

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

// IsCodeStalled reports whether the code could not run in the last turn that tried it.
func (r *Record) IsCodeStalled() bool { return r.state.CodeStalled }

// StallCode records why the code cannot run, and reports whether that is news.
func (c *Checkpoint) StallCode(stall Stall) (isNews bool) {
	if c.state.CodeStalled && c.instance.Stalled == stall.Text {
		return false
	}
	c.state.CodeStalled = true
	c.instance.Stalled = stall.Text
	c.touch()
	return true
}

// changesStalledSteps reports whether a TaskStalled event has something to add to the state.
func (r *Record) changesStalledSteps(e history.Event) bool {
	known, isListed := r.state.StalledSteps[e.Step]
	hasRoom := isListed || len(r.state.StalledSteps) < maxStalledSteps
	return r.IsOpen(e.Step) && known != e.Payload.Text() && hasRoom
}

// noteStalledStep takes in a TaskStalled event. One without a text says that the step is running again.
func (c *Checkpoint) noteStalledStep(e history.Event) {
	if c.changesStalledSteps(e) {
		lazy.Put(&c.state.StalledSteps, e.Step, e.Payload.Text())
	}
	c.touch()
}

// showStalledStep has the status name the first step that is stalled, unless the code itself is.
func (c *Checkpoint) showStalledStep() {
	stalled := c.state.StalledSteps
	maps.DeleteFunc(stalled, func(step int, why string) bool { return why == "" || !c.IsOpen(step) })
	if c.state.CodeStalled {
		return
	}
	c.instance.Stalled = ""
	if len(stalled) > 0 {
		c.instance.Stalled = stalled[smallestKey(stalled)]
	}
}

// smallestKey needs a map that is not empty.
func smallestKey[K cmp.Ordered, V any](m map[K]V) K { return slices.Min(slices.Collect(maps.Keys(m))) }

// keyStallStart begins the text of a stall that is for a codec. Such a stall is recorded below the codec, by a worker
// that cannot take a turn. So it is only in the status, and the next turn that can be taken ends it.
const keyStallStart = "a key is needed "

// KeyStall returns the text of a stall that is for a codec.
func KeyStall(workerID string, cause error) string {
	return fmt.Sprintf("%son worker %s: %v", keyStallStart, workerID, cause)
}

// CanStallForKey is false if the status must go on saying why the code is stalled, since nothing else records that.
func (r *Record) CanStallForKey() bool { return r.IsLive() && !r.state.CodeStalled }

// IsStalledForKey reports whether the status has the text of a [KeyStall].
func (r *Record) IsStalledForKey() bool { return strings.HasPrefix(r.instance.Stalled, keyStallStart) }

// StallForKey has the status give the text of a [KeyStall].
func (c *Checkpoint) StallForKey(text string) {
	c.instance.Stalled = text
	c.touch()
}

// EndKeyStall undoes [Checkpoint.StallForKey], if that was called.
func (c *Checkpoint) EndKeyStall() {
	if c.IsStalledForKey() {
		c.instance.Stalled = ""
		c.showStalledStep()
		c.touch()
	}
}
