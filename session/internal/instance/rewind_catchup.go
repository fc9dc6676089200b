package instance

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/payload"
)

// The first turn after a rewind catches up. It runs the code through what the failed execution saw after the cut, in
// the same order and at the same times of the orchestration's clock. So whatever did not depend on the failure is
// decided as it was before.
//
// Each step that was cut is held as a StepKept event. When the code takes the same step with the same input, nothing is
// sent, and the kept outcome is played in its old place.
//
// Nothing at all is sent until the catch-up is over. The kept steps that are left then go into the history, for
// whenever the code takes them.

// catchUpPlan describes the first of the held events. Its JSON form is stored.
//
// The events that the code is to see have places, which count from 1. A StepKept event has the place of its outcome as
// its Step, or 0 if it has no outcome to play. The other events take the places that are left, in their order.
//
//json:label stored/catch-up-plan
type catchUpPlan struct {
	// Length counts the held events that belong to the catch-up. Those after them have arrived since the rewind.
	Length int `json:"length"`
	// From is the clock of the first episode that was cut.
	From time.Time `json:"from"`
	// Repeated is false if only the episode in which the code itself failed was cut. That code may have been patched
	// since.
	Repeated bool `json:"repeated,omitzero"`
	// Reset is set if a reset has made the plan. See reset_catchup.go for how such a catch-up differs.
	Reset *resetCatchUp `json:"reset,omitzero"`

	// The remaining fields serve the rehearsal.

	// Cut holds the episodes that were cut, without the inputs of their steps.
	Cut []history.Event `json:"cut,omitzero"`
	// Kept has the numbers that the first of the kept steps had in Cut, and Inputs outlines the input of each.
	Kept   []int             `json:"kept,omitzero"`
	Inputs []payload.Outline `json:"inputs,omitzero"`
}

// IsCatchUpDue reports whether the instance has been rewound, and has had no episode since.
func (r *Record) IsCatchUpDue() bool { return r.state.CatchUp != nil }

// IsCatchingUp reports whether the episodes of the checkpoint are those of a catch-up.
func (c *Checkpoint) IsCatchingUp() bool { return c.catchUp.active }

// catchUp plays the held events of a rewind, and the outcomes of kept steps. The code may take a kept step long after
// the catch-up is over, so queue can have entries while active is false.
type catchUp struct {
	checkpoint *Checkpoint

	active, repeated bool
	// justEnded says that the turn's last episode, which follows the catch-up, is under way.
	justEnded bool
	// queue holds the events that can be played, by place.
	queue []catchUpEvent
	// arrivedSince holds the events that have arrived since the rewind.
	arrivedSince []history.Event

	// afterReset says that the catch-up is that of a reset. Required then lists the kept steps that its first episode
	// must take, until that episode has been checked.
	afterReset bool
	required   []requiredStep
}

type catchUpEvent struct {
	place int
	history.Event
}

// opensCatchUp reports whether an event belongs in the first episode of a catch-up, whenever it happened.
func opensCatchUp(e history.Event) bool {
	return marksCut(e) || e.Kind == history.PatchMarked
}

// begin takes the held events out of the record, and returns the first episode.
func (u *catchUp) begin(arrived []history.Event) []history.Event {
	c := u.checkpoint
	plan := c.state.CatchUp
	events := c.held[:plan.Length]
	u.active = true
	u.repeated = plan.Repeated
	u.arrivedSince = slices.Concat(c.held[plan.Length:], arrived)
	c.length -= c.state.Held
	c.state.Held = 0
	c.held = nil

	opening := u.fillQueue(events)
	if plan.isOfReset() {
		return u.beginAfterReset(plan, opening, events)
	}
	// If the first place is not filled yet, the code's first steps may fill it with a kept outcome.
	if len(u.queue) > 0 && u.queue[0].place == 1 {
		opening = append(opening, u.takeDue(plan.From)...)
	}
	return u.episodeAt(opening, plan.From)
}

// fillQueue gives the events their places. It returns those that open the catch-up.
func (u *catchUp) fillQueue(events []history.Event) (opening []history.Event) {
	reserved := map[int]bool{}
	for _, e := range events {
		if isKept(e) {
			reserved[e.Step] = true
		}
	}
	place := 0
	for _, e := range events {
		if opensCatchUp(e) {
			opening = append(opening, e)
			continue
		}
		if isKept(e) {
			continue
		}
		place++
		for reserved[place] {
			place++
		}
		u.queue = append(u.queue, catchUpEvent{place, e})
	}
	return opening
}

// nextEpisode returns the events of a further episode of the turn, or nil.
func (u *catchUp) nextEpisode() []history.Event {
	if len(u.queue) > 0 {
		at := u.queue[0].Time
		if u.afterReset {
			at = u.checkpoint.Now
		}
		return u.episodeAt(u.takeDue(at), at)
	}
	if !u.active {
		return nil
	}
	events := u.checkpoint.episodeEvents(u.end(), u.checkpoint.Now)
	u.justEnded = true
	return events
}

func (u *catchUp) episodeAt(events []history.Event, at time.Time) []history.Event {
	events = u.checkpoint.episodeEvents(events, at)
	events[0].Repeated = u.repeated
	return events
}

// takeDue takes the next events of this time out of the queue. It stops at a gap in their places, since the code's
// answer to the events before the gap may fill it.
func (u *catchUp) takeDue(at time.Time) []history.Event {
	count := 0
	for i, e := range u.queue {
		isDue := u.afterReset || e.Time.Equal(at)
		if !isDue || e.place != u.queue[0].place+i {
			break
		}
		count++
	}
	return u.take(count)
}

// take takes the first events out of the queue.
func (u *catchUp) take(count int) (events []history.Event) {
	for _, e := range u.queue[:count] {
		events = append(events, e.Event)
	}
	u.queue = u.queue[count:]
	u.checkpoint.index(events)
	return events
}

// end returns all the events that have not been played, and that the history does not hold.
func (u *catchUp) end() (events []history.Event) {
	for _, e := range u.queue {
		events = append(events, e.Event)
	}
	if u.afterReset {
		u.checkpoint.kept = nil // Only retries can be left, of calls that the code has now given up on.
	}
	if u.active {
		events = slices.Concat(events, u.checkpoint.unusedKept(), u.arrivedSince)
	}
	*u = catchUp{checkpoint: u.checkpoint}
	return events
}

// matchKept gives a new step the identity that a rewind has kept for it, if any. It reports whether the rewind has kept
// the step's outcome too, and then queues that outcome.
func (u *catchUp) matchKept(step *history.Event) (hasOutcome bool) {
	c := u.checkpoint
	if len(c.kept) == 0 || !step.Kind.IsStep() {
		return false
	}
	candidates := c.kept[digestOf(*step)]
	if len(candidates) == 0 {
		return false
	}
	kept := candidates[0]
	step.Digest = kept.Digest
	step.Key = kept.Key
	step.Target = cmp.Or(kept.Target, step.Target)
	step.Unnamed = kept.Unnamed
	step.Copied = kept.Copied
	if kept.Status == "" {
		return false
	}
	if kinds.GetsReply(*step) {
		byPlace := func(e catchUpEvent, place int) int { return e.place - place }
		i, _ := slices.BinarySearchFunc(u.queue, kept.Step, byPlace)
		u.queue = slices.Insert(u.queue, i, catchUpEvent{kept.Step, replyTo(*step, kept)})
		noteLapsed(&c.state.Locks, *step)
	}
	return true
}

// shapeLength is the length of a digest's first part.
const shapeLength = 8

// digestOf returns a text that is the same for steps that ask for the same thing. The step's payload must be text.
func digestOf(step history.Event) string {
	if step.Unnamed {
		step.Target.InstanceID = ""
	}
	input := []string{strconv.Itoa(step.Attempt), step.Payload.Text(), step.Target.InstanceID}
	// The pause before a retry has a random length, which says nothing of which pause it is.
	if step.Kind == history.TimerCreated && step.Attempt <= 1 {
		input = append(input, step.FireAt.UTC().Format(time.RFC3339Nano))
	}
	if step.Kind == history.RequestAnswered {
		input = append(input, step.RequestID, strconv.FormatBool(step.Failure == nil))
	}
	input = append(input, step.Entities...)
	shape := ids.Derive(string(step.Kind), step.Name, strconv.FormatBool(step.Detached))[:shapeLength]
	return shape + ids.Derive(input...)
}

// shapeOf returns the part of a digest that is the same for steps of one kind and name, whatever their input.
func shapeOf(digest string) string { return digest[:shapeLength] }
