package instance

import (
	"maps"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

// childStart returns the event that starts the child of a ChildCreated step.
func (c *Checkpoint) childStart(step history.Event) history.Event {
	return history.Event{
		Kind:    history.ExecutionStarted,
		Name:    step.Name,
		Version: step.Version,
		Payload: step.Payload,
		Typed:   step.Typed,
		Target:  step.Target,
		Parent:  c.asParentOf(step),
		Tags:    mergeTags(c.instance.Tags, step.Tags),
		FireAt:  step.FireAt,
		Forced:  step.Forced,
		Trace:   step.Trace,

		Queue:    c.instance.Queue,
		Priority: step.Priority,
		Limit:    step.Limit,
		Timeout:  step.Timeout,
		Grace:    step.Grace,

		AfterReset: c.state.WasReset,
	}
}

// asParentOf describes the current execution to the child of a step. It returns nil for a detached child.
func (c *Checkpoint) asParentOf(step history.Event) *history.Parent {
	if step.Detached {
		return nil
	}
	parent := &history.Parent{
		Address:    c.Address(),
		Name:       c.instance.Name,
		Step:       step.Step,
		Ancestors:  ancestorsBelow(c.instance.Parent),
		Places:     c.placesForChildren(),
		RootKey:    c.rootKey(),
		Unshielded: !step.Shielded,
		AtEnd:      step.AtEnd,
		BeginBy:    step.BeginBy,
	}
	if !step.Unnamed {
		parent.CalledAt = c.instance.UpdatedAt // Unlike the clock, UpdatedAt always rises.
	}
	return parent
}

// ancestorsBelow returns the ancestors of an instance that has this parent, which may be nil.
func ancestorsBelow(parent *history.Parent) string {
	if parent == nil {
		return ""
	}
	ancestors := append(strings.Fields(parent.Ancestors), parent.Incarnation)
	return strings.Join(ancestors[:min(len(ancestors), limit.Ancestors)], " ")
}

func mergeTags(inherited, own map[string]string) map[string]string {
	if len(inherited) == 0 {
		return own
	}
	tags := maps.Clone(inherited)
	maps.Copy(tags, own)
	return tags
}

// sentTagBytes bounds the tags that the message of each activity carries.
const sentTagBytes = 1 << 10

// addTags gives the message of an activity its instance's tags. If those are many, its worker reads them instead.
func (c *Checkpoint) addTags(activity *history.Event) {
	if limit.TagsSize(c.instance.Tags) > sentTagBytes {
		activity.TagsLeftOut = true
		return
	}
	activity.Tags = mergeTags(c.instance.Tags, activity.Tags)
}
