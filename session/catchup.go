package session

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/payload"
)

// The first turn after a rewind catches up: it runs the code through what the
// failed execution saw after the cut, in the same order and at the same times of
// the orchestration's clock, so that whatever did not depend on the failure is
// decided as it was. That script is held at the end of the history:
//
//   - what had arrived, but for the failures to blame;
//   - a StepKept event for each step. When the code takes the same step with the
//     same input, nothing is sent, and the kept outcome joins the script in its old place.
//
// Nothing is sent until the script is over. The kept steps that are left go into
// the history, for whenever the code takes them.

// script describes the first of the held events.
//
//json:label stored/catch-up-plan
type script struct {
	Length int `json:"length"`
	// From is the clock of the first episode that was cut.
	From time.Time `json:"from"`
	// Repeated is false if the script is just the episode in which the code itself
	// failed. That may have been patched since.
	Repeated bool `json:"repeated,omitzero"`
	// Cut holds the episodes that were cut, without the inputs of their steps. Kept has the
	// numbers that the script's first kept steps had in them. See rehearse.go.
	Cut  []history.Event `json:"cut,omitzero"`
	Kept []int           `json:"kept,omitzero"`
	// Inputs outlines the input of each step in Kept.
	Inputs []payload.Outline `json:"inputs,omitzero"`
}

// cue is an event that can be played, with its place in the script, counted from 1.
type cue struct {
	place int
	history.Event
}

// playback is the part of a checkpoint that plays a script and kept outcomes.
type playback struct {
	catchingUp, repeated bool
	caughtUp             bool            // the script is over, and the turn's last episode is under way
	cues                 []cue           // by place
	behind               []history.Event // what has arrived since the rewind
}

// opens reports whether an event of a script belongs in its first episode, whenever it was.
func opens(e history.Event) bool {
	return e.Kind == history.ExecutionRewound || e.Kind == history.PatchMarked
}

// write returns the events of a script. The kept steps come in the order of their
// taking, each with the place of its outcome as its Step. The others fill the gaps.
func (p rewinding) write(old string, gone map[string]bool, unused []history.Event) []history.Event {
	kept, byStep := make([]history.Event, len(p.removed), len(p.removed)+len(unused)), map[int]*history.Event{}
	for i, e := range p.removed {
		k := &kept[i]
		*k, byStep[e.Step] = history.Event{Kind: history.StepKept, Time: e.Time, Name: e.Name, Digest: e.Digest}, k
		if e.Kind == history.TaskScheduled {
			k.Key = executor.ActivityKey(old, e)
		} else if e.Kind == history.ChildCreated && !gone[e.Target.Incarnation] {
			k.Target, k.Unnamed, k.Detached = e.Target, e.Unnamed, e.Detached
		}
		if !getsReply(e) {
			k.Status = history.Completed
		}
	}
	var events []history.Event
	var order, left []*history.Event
	for _, e := range p.later {
		switch k := byStep[e.Step]; {
		case opens(e):
			e.Strict = false // The code may ask about a patch in a later episode than this.
			events = append(events, e)
		case k == nil || e.Kind.Answers() == "":
			order = append(order, &e)
		default:
			k.Time, k.Status, k.Payload, k.Failure = e.Time, history.Completed, e.Payload, e.Failure
			k.Typed, k.Retried = e.Typed, e.Retried
			if e.Failure != nil {
				k.Status = history.Failed
			}
			order = append(order, k)
		}
	}
	for _, e := range unused {
		if kept = append(kept, e); e.Step > 0 {
			left = append(left, &kept[len(kept)-1])
		}
	}
	slices.SortFunc(left, func(a, b *history.Event) int { return a.Step - b.Step })
	order = append(order, left...)
	slices.SortStableFunc(order, func(a, b *history.Event) int { return a.Time.Compare(b.Time) })
	for i, e := range order {
		if isKept(*e) {
			e.Step = i + 1
		} else {
			events = append(events, *e)
		}
	}
	return append(events, kept...)
}

// unused returns the kept steps that the code has not taken.
func (r *record) unused() (events []history.Event) {
	for _, digest := range slices.Sorted(maps.Keys(r.kept)) {
		events = append(events, r.kept[digest]...)
	}
	return events
}

// firstEpisode returns the events with which a turn begins.
func (c *checkpoint) firstEpisode(arrived []history.Event) []history.Event {
	s := c.notes.Script
	if s == nil {
		return c.inbound(arrived, c.now)
	}
	events, places := c.held[:s.Length], map[int]bool{0: true}
	c.playback = playback{catchingUp: true, repeated: s.Repeated, behind: slices.Concat(c.held[s.Length:], arrived)}
	c.length, c.notes.Held, c.held = c.length-c.notes.Held, 0, nil
	for _, e := range events {
		if isKept(e) {
			places[e.Step] = true
		}
	}
	var first []history.Event
	place := 0
	for _, e := range events {
		if opens(e) {
			first = append(first, e)
		} else if !isKept(e) {
			for place++; places[place]; {
				place++
			}
			c.cues = append(c.cues, cue{place, e})
		}
	}
	if len(c.cues) > 0 && c.cues[0].place > 1 {
		return c.episodeAt(first, s.From) // a kept outcome may come before it
	}
	return c.episodeAt(append(first, c.takeCues(s.From)...), s.From)
}

// nextEpisode returns the events of a further episode of the turn, or nil.
func (c *checkpoint) nextEpisode() []history.Event {
	switch {
	case len(c.cues) > 0:
		at := c.cues[0].Time
		return c.episodeAt(c.takeCues(at), at)
	case c.catchingUp:
		events := c.inbound(c.endScript(), c.now)
		c.caughtUp = true
		return events
	default:
		return nil
	}
}

func (c *checkpoint) episodeAt(events []history.Event, at time.Time) []history.Event {
	events = c.inbound(events, at)
	events[0].Repeated = c.repeated
	return events
}

// takeCues stops at a gap, which the code's answer to what it returns may fill.
func (c *checkpoint) takeCues(at time.Time) (events []history.Event) {
	n := 0
	for ; n < len(c.cues) && c.cues[n].Time.Equal(at) && c.cues[n].place == c.cues[0].place+n; n++ {
		events = append(events, c.cues[n].Event)
	}
	c.cues = c.cues[n:]
	c.index(events)
	return events
}

// endScript returns all that has not been played and that the history does not hold.
func (c *checkpoint) endScript() (events []history.Event) {
	for _, cue := range c.cues {
		events = append(events, cue.Event)
	}
	if c.catchingUp {
		events = slices.Concat(events, c.unused(), c.behind)
	}
	c.playback = playback{}
	return events
}

// digest is the same for steps that ask for the same thing. Its first part, the
// shape, is the same whatever their input. The step's payload must be text.
func digest(e history.Event) string {
	if e.Unnamed {
		e.Target.InstanceID = ""
	}
	input := []string{strconv.Itoa(e.Attempt), e.Payload.Text(), e.Target.InstanceID}
	// The length of the pause before a retry is spread, and says nothing of which pause it is.
	if e.Kind == history.TimerCreated && e.Attempt <= 1 {
		input = append(input, e.FireAt.UTC().Format(time.RFC3339Nano))
	}
	return ids.Derive(string(e.Kind), e.Name, strconv.FormatBool(e.Detached))[:shapeLength] + ids.Derive(append(input, e.Entities...)...)
}

const shapeLength = 8

// recall gives a new step the identity that a rewind has kept for it, if any, and
// reports whether its outcome stands too. It then cues that.
func (c *checkpoint) recall(e *history.Event) (stands bool) {
	if !e.Kind.IsStep() {
		return false
	}
	candidates := c.kept[digest(*e)]
	if len(candidates) == 0 {
		return false
	}
	kept := candidates[0]
	e.Digest, e.Key, e.Target, e.Unnamed = kept.Digest, kept.Key, cmp.Or(kept.Target, e.Target), kept.Unnamed
	if kept.Status != "" && getsReply(*e) {
		i, _ := slices.BinarySearchFunc(c.cues, kept.Step, func(c cue, place int) int { return c.place - place })
		c.cues = slices.Insert(c.cues, i, cue{kept.Step, answerFrom(kept, *e)})
		noteLapsed(&c.notes.Locks, *e)
	}
	return kept.Status != ""
}

// answerFrom returns the reply that a kept outcome gives a step.
func answerFrom(kept, step history.Event) history.Event {
	reply := history.Event{Time: kept.Time, Step: step.Step, Payload: kept.Payload, Typed: kept.Typed, Failure: kept.Failure, Retried: kept.Retried}
	failed := kept.Failure != nil
	switch step.Kind {
	case history.TimerCreated:
		reply.Kind, reply.FireAt = history.TimerFired, step.FireAt
	case history.LockRequested:
		reply.Kind, reply.Section = history.LockGranted, step.Section
	case history.TaskScheduled:
		reply.Kind = either(failed, history.TaskFailed, history.TaskCompleted)
	case history.ChildCreated:
		reply.Kind = either(failed, history.ChildFailed, history.ChildCompleted)
	default:
		reply.Kind = either(failed, history.EntityFailed, history.EntityCompleted)
	}
	return reply
}

func either(first bool, a, b history.Kind) history.Kind {
	if first {
		return a
	}
	return b
}
