package session

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/tracking"
)

// checkpoint is one commit in the making. Its methods bring the record to the
// state after the commit and collect what must be written and sent; they do no I/O.
type checkpoint struct {
	*record
	situation
	playback

	changed bool
	// events end the history. If they are all of it, wiped says that they
	// replace an earlier execution's.
	events []history.Event
	wiped  bool
	// replaced is the incarnation whose blobs are no longer needed.
	replaced history.Address
	// litter is further garbage.
	litter []string
	send   []history.Message
	// carried are messages of earlier commits that stay in the outbox; see loans.go.
	carried []history.Message
	newSeen []tracking.Seen
	// lost are the signals that have failed and the starts that are refused, which become dead letters.
	lost []history.Message
	// endedExecution is the execution that the commit ends, if any. LeftOpen counts the calls that
	// its code has neither awaited nor canceled, and neverRead the events that no code will now read.
	endedExecution string
	leftOpen       int
	neverRead      map[string]int
	passedOver     int

	// trace is the span under which new steps are taken. The spans end with the commit.
	trace *history.Trace
	spans []telemetry.Span
	ended bool // the orchestration
}

// pending returns the status of the instance that a start message asks for.
func pending(start history.Message) tracking.Instance {
	e := start.Event
	return tracking.Instance{
		ID: start.To.InstanceID, Name: e.Name, Version: e.Version, Status: history.Pending,
		Incarnation: incarnationOf(start), ExecutionID: start.To.ExecutionID,
		Input: e.Payload, Tags: e.Tags, Parent: e.Parent,
		CreatedAt: e.Time, StartAt: e.FireAt, UpdatedAt: e.Time,
	}
}

// touch marks the status as changed. UpdatedAt always rises, so it tells one
// status of an incarnation from another.
func (c *checkpoint) touch() {
	c.changed = true
	c.inst.UpdatedAt = ids.Later(c.now, c.inst.UpdatedAt.Add(time.Microsecond))
}

func (c *checkpoint) wipe() {
	c.events, c.wiped, c.changed = nil, true, true
	c.length, c.steps, c.kept, c.held, c.past = 0, nil, nil, nil, nil
	c.notes.Held, c.notes.Bytes, c.notes.CalledOff = 0, 0, nil
	c.openSteps, c.offCalls, c.offTimers, c.inst.Unread = 0, nil, nil, nil
	c.notes.EarlierChildren = c.notes.EarlierChildren || c.hasChildren
	c.hasChildren = false
}

// vacate removes the incarnation, and keeps what guards the ID against its late messages.
func (c *checkpoint) vacate() {
	c.wipe()
	c.replaced, c.inst, c.notes, c.clock = c.address(), tracking.Instance{}, c.notes.lasting(), time.Time{}
}

// begin makes the ID a new, pending incarnation.
func (c *checkpoint) begin(start history.Message) {
	c.vacate()
	c.inst, c.notes.Trace = pending(start), start.Event.Trace
	c.notes.StartKey, c.notes.TypedInput = start.Event.RequestID, start.Event.Typed
	if start.Event.Parent == nil {
		c.notes.Starter = start.From.InstanceID
	}
	c.notes.Foreign = c.notes.Foreign || start.To.Incarnation == ""
	if start.From.InstanceID != "" || isForeignStart(start) {
		c.remember(start)
	}
}

// remember notes that a message has taken effect.
func (c *checkpoint) remember(m history.Message) {
	if !c.remembers(m) {
		return
	}
	c.newSeen = append(c.newSeen, tracking.Seen{MessageID: m.ID, Stamp: stamp(m)})
	if m.To.Incarnation == "" || m.Event.Kind == history.ExecutionStarted {
		c.notes.Unaddressed = ids.Later(c.now, stamp(m))
	}
}

// startedBy reports whether the instance is a child of the one with this ID, or was started by it.
func (r *record) startedBy(id string) bool {
	return r.notes.Starter == id || (r.inst.Parent != nil && r.inst.Parent.InstanceID == id)
}

// refuse turns down a start whose ID is taken. A parent is told, and a start that nothing waits for
// becomes a dead letter. It reports false for a start that only repeats its sender's earlier one.
func (c *checkpoint) refuse(start history.Message) (reported bool) {
	c.changed = true
	c.remember(start) // or a copy would start the child once the ID is free
	problem := fmt.Sprintf("instance %q is already running; give the new one another ID", c.id)
	if c.inst.Status.Finished() {
		problem = fmt.Sprintf("instance %q has finished, and another caller started it; give the new one another ID, purge it, or add task.Replace", c.id)
	}
	switch parent := start.Event.Parent; {
	case parent != nil:
		c.post(parent.Address, history.Event{Kind: history.ChildFailed, Step: parent.Step, Failure: executor.Failure(executor.ChildExists, problem)})
	case c.startedBy(start.From.InstanceID):
		return false
	default:
		start.Event.Failure = &history.Failure{Message: problem}
		c.lost = append(c.lost, start)
	}
	return true
}

// accept takes in the messages that run, and returns those of their events that belong in history.
func (c *checkpoint) accept(messages []history.Message) (arrived []history.Event) {
	for i, m := range messages {
		e := m.Event
		switch e.Kind {
		case history.ExecutionStarted, history.Wake:
			continue
		case history.TaskStalled:
			if c.isNews(e) {
				put(&c.notes.Stuck, e.Step, e.Payload.Text())
			}
			c.touch()
			continue
		case history.TimerFired:
			e.Time = c.now
		case history.EventRaised, history.ExecutionTerminated:
			c.remember(m)
		case history.ExecutionSuspended, history.ExecutionResumed, history.CancelRequested:
			if !c.control(m) {
				continue
			}
		case history.EntityCompleted, history.EntityFailed, history.LockGranted:
			if c.heardFrom(m); e.Kind == history.LockGranted && !c.granted(e.Section) {
				continue
			}
		}
		c.notes.Bytes += size(e)
		arrived = append(slices.Grow(arrived, len(messages)-i), e)
	}
	c.index(arrived)
	c.explain()
	return arrived
}

// explain has the status name the first activity that is stuck, unless the code itself is.
func (c *checkpoint) explain() {
	maps.DeleteFunc(c.notes.Stuck, func(step int, why string) bool { return why == "" || !c.steps[step].open })
	if c.notes.Blocked {
		return
	}
	if c.inst.Stalled = ""; len(c.notes.Stuck) > 0 {
		c.inst.Stalled = c.notes.Stuck[slices.Min(slices.Collect(maps.Keys(c.notes.Stuck)))]
	}
}

// hold stores events that cannot be played yet.
func (c *checkpoint) hold(events []history.Event) {
	if len(events) > 0 {
		c.extend(events...)
		c.countUnread(events)
		c.notes.Held += len(events)
		c.touch()
	}
}

// holdAndWake stores events for a turn that is to follow at once.
func (c *checkpoint) holdAndWake(events []history.Event) {
	c.hold(events)
	c.send = append(c.send, c.wake(time.Time{}))
}

// stall records why the code cannot run, and reports whether that is news.
func (c *checkpoint) stall(reason string) bool {
	if c.notes.Blocked && c.inst.Stalled == reason {
		return false
	}
	c.inst.Stalled, c.notes.Blocked = reason, true
	c.touch()
	return true
}

// wake returns a message that has the execution run, at due or at once.
func (c *checkpoint) wake(due time.Time) history.Message {
	m := c.message(c.address(), history.Event{Kind: history.Wake})
	m.Due = due
	return m
}

func (c *checkpoint) message(to history.Address, e history.Event) history.Message {
	e.Time = c.now
	return history.Message{ID: ids.New(), To: to, From: c.address(), Event: e}
}

func (c *checkpoint) post(to history.Address, e history.Event) {
	c.send = append(c.send, c.message(to, e))
}

// ending is the outcome of an episode that the engine ends on its own.
func (c *checkpoint) ending(status history.Status, output history.Payload, f *history.Failure) executor.Outcome {
	return executor.Outcome{
		CustomStatus: c.inst.CustomStatus,
		Unread:       c.inst.Unread,
		End:          &history.Event{Kind: history.ExecutionCompleted, Step: len(c.steps), Status: status, Payload: output, Failure: f},
	}
}

// bounded returns the outcome, or a failure in its place if the history would outgrow its limits.
func (c *checkpoint) bounded(events []history.Event, out executor.Outcome) executor.Outcome {
	length, bytes := c.length-c.notes.Held+len(events)+len(out.Steps), c.notes.Bytes
	for _, e := range out.Steps {
		bytes += size(e)
	}
	if (length <= limit.HistoryEvents && bytes <= limit.HistoryBytes) || (out.End != nil && len(out.Steps) == 0) {
		return out
	}
	f := executor.Failure(executor.HistoryLimit, fmt.Sprintf(
		"the history would have %d events and %d MiB of payloads, and the limits are %d and %d MiB; use ContinueAsNew, or divide the work among children",
		length, bytes>>20, limit.HistoryEvents, limit.HistoryBytes>>20))
	f.NonRetriable = true
	return c.ending(history.Failed, history.Payload{}, f)
}

// episode records that the events were played, with this outcome.
func (c *checkpoint) episode(events []history.Event, out executor.Outcome) {
	c.touch()
	c.notes.Blocked, c.notes.Awaits, c.notes.Script = false, out.Awaits, nil
	c.explain()
	if c.untouched() && c.inst.Parent != nil && c.now.Sub(c.inst.CreatedAt) > time.Second {
		c.notes.Began = c.now
	}
	c.inst.Status, c.inst.CustomStatus, c.inst.Unread, c.clock = history.Running, out.CustomStatus, out.Unread, events[0].Time
	c.length, c.held, c.notes.Held = c.length-c.notes.Held, nil, 0
	c.passedOver += len(out.PassedOver)
	closing := history.Event{
		Kind: history.OrchestratorCompleted, Time: c.now, Payload: out.Note, CalledOff: c.callOff(out), PassedOver: out.PassedOver,
	}

	var ending history.Status
	if out.End != nil {
		ending = out.End.Status
	} else if !c.catchingUp {
		c.resend()
		c.restoreTimers(out.Awaits)
	}
	const closers = 2
	c.events, c.send = slices.Grow(c.events, len(events)+len(out.Steps)+closers), slices.Grow(c.send, len(out.Steps))
	c.extend(events...)
	for _, e := range out.Steps {
		e = c.take(e, ending, e.Step >= out.StepsAtLastWait)
		c.extend(e)
		c.index(c.events[len(c.events)-1:])
		c.notes.Bytes += size(e)
	}
	if i := slices.IndexFunc(events, func(e history.Event) bool { return e.Kind == history.CancelRequested }); i >= 0 {
		c.tellChildren(events[i])
	}
	if out.End == nil {
		c.extend(closing)
	} else {
		c.endExecution(out, closing)
	}
}

// endExecution records the end of an episode in which the execution ends.
func (c *checkpoint) endExecution(out executor.Outcome, closing history.Event) {
	end, unplayed := *out.End, c.endScript()
	end.Time = c.now
	c.extend(end)
	c.extend(unplayed...)
	c.extend(closing)
	c.inst.Stalled, c.notes.Stuck = "", nil
	c.windUp(end.Status)
	c.callOffAtEnd(end.Status)
	if end.Status == history.ContinuedAsNew {
		c.continueAsNew(end, append(out.Carry, slices.DeleteFunc(unplayed, func(e history.Event) bool { return e.Kind != history.EventRaised })...))
	} else {
		c.countUnread(unplayed)
		c.finish(end)
	}
}

// extend adds events to the history.
func (c *checkpoint) extend(events ...history.Event) {
	c.events = append(c.events, events...)
	c.length += len(events)
}

// continueAsNew leaves the next execution stored but not started. It runs in a
// turn of its own, so that an endless loop shares the worker like anything else.
func (c *checkpoint) continueAsNew(end history.Event, carry []history.Event) {
	c.wipe()
	c.inst.ExecutionID, c.inst.Input, c.inst.Version = ids.New(), end.Payload, end.Version
	c.notes.Seed, c.notes.Forced, c.notes.Doubt, c.notes.TypedInput = "", false, "", end.Typed
	c.notes.Needs = 0
	if c.inst.CancelRequested {
		carry = append(carry, history.Event{Kind: history.CancelRequested, Time: c.now})
	}
	for _, e := range carry {
		c.notes.Bytes += size(e)
	}
	c.holdAndWake(carry)
}

func (c *checkpoint) finish(end history.Event) {
	c.inst.Status, c.inst.Output, c.inst.Failure, c.inst.FinishedAt = end.Status, end.Payload, end.Failure, c.inst.UpdatedAt
	c.ended, c.neverRead = true, c.inst.Unread
	// A failed instance may be rewound, and its new messages to entities must follow the old ones.
	if end.Status != history.Failed {
		c.notes.Sent = nil
	}
	c.report(end.Typed)
}

// report tells the parent, if there is one, how the instance has ended. Typed says that the output is known to be from a Go type.
func (c *checkpoint) report(typed bool) {
	if parent := c.inst.Parent; parent != nil {
		reply := history.Event{Kind: history.ChildCompleted, Step: parent.Step, Payload: c.inst.Output, Typed: typed}
		if c.inst.Status != history.Completed {
			reply = history.Event{Kind: history.ChildFailed, Step: parent.Step, Failure: c.inst.Failure, Began: c.notes.Began}
		}
		c.post(parent.Address, reply)
	}
}

// size is what an event counts towards the history's limit in bytes.
func size(e history.Event) int { return len(e.Payload.Text()) + limit.FailureSize(e.Failure) }
