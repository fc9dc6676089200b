package instance

import (
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// lateBegin is the wait from which a child notes when its code first ran. Its parent's retry policy counts from then.
const lateBegin = time.Second

// startEvent rebuilds the first event of the current execution, which is kept in the status until its episode.
func (r *Record) startEvent(now time.Time) history.Event {
	in := &r.instance
	e := history.Event{
		Kind:    history.ExecutionStarted,
		Time:    now,
		Name:    in.Name,
		Version: in.Version,
		Payload: in.Input,
		Typed:   r.state.TypedInput,
		Target:  r.Address(),
		Parent:  in.Parent,
		Tags:    in.Tags,
		Key:     r.state.RewoundFrom,
		Trace:   r.state.Trace,
		Queue:   in.Queue,
		Limit:   in.Limit,

		Scheduled: in.Scheduled,
		Origin:    in.Origin,
	}
	if in.Priority != 0 {
		e.Priority = new(in.Priority)
	}
	if in.TimeLimit != nil {
		e.Timeout = in.TimeLimit.Timeout
		e.Grace = in.TimeLimit.Grace
	}
	if in.ExecutionID == in.Incarnation {
		e.Time = in.CreatedAt
		e.FireAt = in.StartAt
	}
	return e
}

// episodeEvents returns the events that an episode at now would play: its opening, the start if this is the first
// episode, the held events, and those that have arrived.
func (r *Record) episodeEvents(arrived []history.Event, now time.Time) []history.Event {
	events := make([]history.Event, 1, 1+max(len(r.held)+len(arrived), 1))
	if !r.HasStarted() {
		events = append(events, r.startEvent(now))
	}
	events = append(events, r.held...)
	events = append(events, arrived...)

	// Whole milliseconds survive every SDK. Rounding must not put the clock before the last episode, or before a timer
	// that this episode delivers.
	clock := ids.Later(now.Truncate(time.Millisecond), r.clock)
	for i := range events {
		if events[i].Kind == history.TimerFired {
			clock = ids.Later(clock, events[i].FireAt)
		}
	}
	events[0] = history.Event{Kind: history.OrchestratorStarted, Time: clock, Strict: true}
	return events
}

// NeedsVersion reports whether the execution is to run the default version of its code, whichever that is.
func (r *Record) NeedsVersion() bool {
	return r.instance.Version == "" && !r.HasStarted() && r.state.RewoundFrom == ""
}

// FirstEpisode returns the events with which a turn begins. Version is that of the code which will play them.
func (c *Checkpoint) FirstEpisode(arrived []history.Event, version string) []history.Event {
	var events []history.Event
	if c.state.CatchUp == nil {
		events = c.episodeEvents(arrived, c.Now)
	} else {
		events = c.catchUp.begin(arrived)
	}
	if !c.HasStarted() {
		events[1].Version = version
	}
	return events
}

// NextEpisode returns the events of a further episode of the turn, or nil. Only a rewound execution has those.
func (c *Checkpoint) NextEpisode() []history.Event { return c.catchUp.nextEpisode() }

// PinVersion records the version of the code that has played an episode.
func (c *Checkpoint) PinVersion(version string) { c.instance.Version = version }

// endingOutcome returns the outcome of an episode that the engine ends on its own.
func (c *Checkpoint) endingOutcome(
	status history.Status, output history.Payload, failure *history.Failure,
) executor.Outcome {
	end := &history.Event{
		Kind:    history.ExecutionCompleted,
		Step:    len(c.steps),
		Status:  status,
		Payload: output,
		Failure: failure,
	}
	return executor.Outcome{CustomStatus: c.instance.CustomStatus, Unread: c.instance.Unread, End: end}
}

// WithinLimits returns the outcome of an episode, or a failure in its place if the history would outgrow its limits.
func (c *Checkpoint) WithinLimits(events []history.Event, out executor.Outcome) executor.Outcome {
	length := c.PlayedLength() + len(events) + len(out.Steps)
	bytes := c.state.Bytes
	for i := range out.Steps {
		bytes += limit.EventSize(out.Steps[i])
	}
	fits := length <= limit.HistoryEvents && bytes <= limit.HistoryBytes
	onlyEnds := out.End != nil && len(out.Steps) == 0
	if fits || onlyEnds {
		return out
	}
	failure := executor.Failure(executor.HistoryLimit, fmt.Sprintf(
		"the history would have %d events and %d MiB of payloads, and the limits are %d and %d MiB; "+
			"use ContinueAsNew, or divide the work among children",
		length, bytes>>20, limit.HistoryEvents, limit.HistoryBytes>>20))
	failure.NonRetriable = true
	ending := c.endingOutcome(history.Failed, history.Payload{}, failure)
	ending.Taken = out.Taken
	return ending
}

// RecordEpisode records that the events were played, with this outcome.
func (c *Checkpoint) RecordEpisode(events []history.Event, out executor.Outcome) {
	hasCaughtUp := !c.IsCatchUpDue() && !c.catchUp.active
	if hasCaughtUp || (out.End != nil && endsWell(out.End.Status)) {
		c.callOffFailedExecutions()
	}
	c.noteRunning(events[0].Time, out)
	// The held events are among those that were played, and are written again below.
	c.length -= c.state.Held
	c.state.Held = 0
	c.held = nil
	c.summary.PassedOver += len(out.PassedOver)
	closing := history.Event{
		Kind:       history.OrchestratorCompleted,
		Time:       c.Now,
		Payload:    out.Note,
		CalledOff:  c.callOff(out),
		PassedOver: out.PassedOver,
	}
	if out.End == nil && !c.catchUp.active {
		c.sendWaitingSteps()
		c.restoreTimers(out.Awaits)
	}

	const closingEvents = 2
	c.events = slices.Grow(c.events, len(events)+len(out.Steps)+closingEvents)
	c.outgoing = slices.Grow(c.outgoing, len(out.Steps))
	c.appendEvents(events...)
	c.noteRequests(out)
	c.appendItems("", out.Items)
	c.recordSteps(out)
	if cancel, found := findCancel(events); found {
		c.passOnToChildren(cancel)
	}
	if out.End == nil {
		c.appendEvents(closing)
	} else {
		c.endExecution(out, closing, hasCaughtUp)
	}
}

// noteRunning brings the status up to date with an episode that has run at this time of the orchestration's clock.
func (c *Checkpoint) noteRunning(clock time.Time, out executor.Outcome) {
	c.touch()
	c.clock = clock
	c.state.CodeStalled = false
	c.state.Awaits = out.Awaits
	c.state.CatchUp = nil
	c.showStalledStep()
	if c.IsUntouched() && c.instance.Parent != nil && c.Now.Sub(c.instance.CreatedAt) > lateBegin {
		c.state.Began = c.Now
	}
	c.instance.Status = history.Running
	c.instance.CustomStatus = out.CustomStatus
	c.instance.Unread = out.Unread
}

func (c *Checkpoint) recordSteps(out executor.Outcome) {
	var ending history.Status
	if out.End != nil {
		ending = out.End.Status
	}
	for _, e := range out.Steps {
		// A call that the code makes just before it returns is meant to run, though nothing waits for it.
		e.AtEnd = isCall(e) && endsWell(ending) && e.Step >= out.StepsAtLastWait && !c.offCalls[e.Step]
		c.appendEvents(c.takeStep(e, ending))
		added := c.events[len(c.events)-1:]
		c.index(added)
		c.countBytes(added...)
	}
}
