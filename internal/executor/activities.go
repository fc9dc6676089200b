package executor

import (
	"math"
	"slices"
)

// Unbounded is the capacity of code that sets no bound of its own.
const Unbounded = math.MaxInt32

// Activities finds the code of activities, and says which work items a worker should receive. All that can change.
// The default queue has the empty name here.
type Activities interface {
	// Queues returns the queues that the code serves.
	Queues() []string
	// Names returns the activities that the code is known to have, in any of its queues.
	Names() []string
	// Capacity returns how many of an activity from a queue the code can run at once, which is 0 if it lacks the
	// activity. The empty name stands for any activity that Names does not list.
	Capacity(queue, name string) int
	// Find takes the empty version for any.
	Find(queue, name, version string) (Activity, bool)
}

// Code is all that a worker runs.
type Code interface {
	Executor
	Activities
	// Inventory lists the code as it is just now.
	Inventory() Inventory
}

// Serving returns the code of a registry, for a worker that serves these queues.
func (r *Registry) Serving(queues []string) Code { return registryCode{r, queues} }

type registryCode struct {
	*Registry
	queues []string
}

func (c registryCode) Queues() []string { return c.queues }

func (c registryCode) Names() []string { return c.Activities() }

func (c registryCode) Capacity(queue, name string) int {
	if _, found := c.Find(queue, name, ""); found {
		return Unbounded
	}
	return 0
}

func (c registryCode) Find(queue, name, _ string) (Activity, bool) {
	if !slices.Contains(c.queues, queue) {
		return nil, false
	}
	return c.Activity(name)
}
