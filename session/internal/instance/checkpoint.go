package instance

import (
	"cmp"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/tracking"
)

// Checkpoint is one commit in the making. Its methods bring the record to its state after the commit, and collect what
// the commit must write and send.
type Checkpoint struct {
	*Record
	Conditions

	// changed says that there is something to commit.
	changed bool
	// events are to be written at the end of the history. If they are all of it, rewritten says that they replace
	// events that are stored.
	events    []history.Event
	rewritten bool
	newSeen   []tracking.Seen

	documents []Document
	outgoing  []history.Message
	// stillUnsent are activities of earlier commits that stay in the outbox, because they are in no queue.
	stillUnsent []history.Message
	// undeliverable are the signals that have failed, the starts that are refused, and the items for too many streams.
	// Each has the reason as its Failure.
	undeliverable []history.Message

	// stub is what the head is to hold as its Stub.
	stub tracking.Revision

	// replaced is the incarnation whose blobs are no longer needed, and extraGarbage names further such blobs.
	replaced     history.Address
	extraGarbage []string

	// trace is the span under which new steps are taken.
	trace *history.Trace
	// endedExecution is the ID of the first execution that the commit ends, if any.
	endedExecution string
	// forgetsSteps says that no step of the history so far will be taken again. A rewind does not set it.
	forgetsSteps bool
	summary      Summary
	catchUp      catchUp
}

// Summary is what a commit has done that deserves a metric or a warning.
type Summary struct {
	// Finished says that the commit ends the orchestration.
	Finished bool
	// LeftOpen counts the calls that an ending execution has neither awaited nor canceled.
	LeftOpen int
	// NeverRead counts, by name, the events that no code will now read.
	NeverRead map[string]int
	// PassedOver counts the events that the code could not read, and has gone on without.
	PassedOver int
	// Requests lists the requests that have got their outcomes.
	Requests []RequestEnd
	// Items and Resets count what has been added to streams.
	Items, Resets int
	// TimedOut says that the orchestration ends because of its time limit.
	TimedOut bool
	// RunsStarted and TimesSkipped are those of a schedule.
	RunsStarted  []schedule.Run
	TimesSkipped []schedule.Skip
}

// ConcernsReaders reports whether the commit has something new for a client that awaits a reply or reads a stream.
func (c *Checkpoint) ConcernsReaders() bool {
	s := &c.summary
	endsStreams := s.Finished && len(c.state.Streams) > 0
	return len(s.Requests)+s.Items+s.Resets > 0 || endsStreams
}

// NewCheckpoint begins a commit on a record.
func NewCheckpoint(r *Record, conditions Conditions) *Checkpoint {
	c := &Checkpoint{Record: r, Conditions: conditions}
	c.catchUp.checkpoint = c
	return c
}

// HasChanged reports whether there is something to commit.
func (c *Checkpoint) HasChanged() bool { return c.changed }

// Outgoing returns the messages that the commit sends.
func (c *Checkpoint) Outgoing() []history.Message { return c.outgoing }

// Undeliverable returns the messages that must become dead letters before the commit. The Failure of each event is the
// reason.
func (c *Checkpoint) Undeliverable() []history.Message { return c.undeliverable }

// Summary returns what the commit does that deserves a metric or a warning.
func (c *Checkpoint) Summary() Summary { return c.summary }

// KeepInOutbox keeps the activities of earlier commits in the outbox.
func (c *Checkpoint) KeepInOutbox(activities []history.Message) { c.stillUnsent = activities }

// TraceSteps has the steps that are taken from now on belong to a span.
func (c *Checkpoint) TraceSteps(span *history.Trace) { c.trace = span }

// DefaultTrace makes a span the root of the instance's trace, unless its client had a span.
func (c *Checkpoint) DefaultTrace(span *history.Trace) { c.state.Trace = cmp.Or(c.state.Trace, span) }

// touch marks the status as changed. UpdatedAt always rises, so it tells one status of an incarnation from another.
func (c *Checkpoint) touch() {
	c.changed = true
	c.instance.UpdatedAt = ids.Later(c.Now, c.instance.UpdatedAt.Add(time.Microsecond))
}

// appendEvents adds events to the history.
func (c *Checkpoint) appendEvents(events ...history.Event) {
	c.events = append(c.events, events...)
	c.length += len(events)
}

// countBytes adds the payloads of events to the size of the history.
func (c *Checkpoint) countBytes(events ...history.Event) {
	for i := range events {
		c.state.Bytes += limit.EventSize(events[i])
	}
}

// clearHistory empties the history, for the next execution. The orchestration's clock stays.
func (c *Checkpoint) clearHistory() {
	c.changed = true
	c.rewritten = true
	c.events = nil
	c.length = 0
	c.held = nil
	c.past = nil
	c.instance.Unread = nil
	c.state.Held = 0
	c.state.Bytes = 0
	c.state.CalledOff = nil
	c.state.EarlierChildren = c.state.EarlierChildren || c.hasChildren
	c.historyIndex = historyIndex{clock: c.clock}
}

// removeIncarnation leaves only what guards the ID against the late messages of its incarnations.
func (c *Checkpoint) removeIncarnation() {
	c.clearHistory()
	c.forgetsSteps = true
	c.replaced = c.Address()
	c.instance = tracking.Instance{}
	c.state = c.state.lasting()
	c.clock = time.Time{}
}

// ForgetsSteps reports whether the commit begins an execution that takes none of the earlier steps again.
func (c *Checkpoint) ForgetsSteps() bool { return c.forgetsSteps }

// NewMessage returns a message from the current execution. The commit does not send it.
func (c *Checkpoint) NewMessage(to history.Address, e history.Event) history.Message {
	e.Time = c.Now
	return history.Message{ID: ids.New(), To: to, From: c.Address(), Event: e}
}

// NewWake returns a message that has the current execution run at once. The commit does not send it.
func (c *Checkpoint) NewWake() history.Message {
	return c.NewMessage(c.Address(), history.Event{Kind: history.Wake})
}

func (c *Checkpoint) sendMessage(m history.Message) {
	c.changed = true
	c.outgoing = append(c.outgoing, m)
}

func (c *Checkpoint) send(to history.Address, e history.Event) { c.sendMessage(c.NewMessage(to, e)) }

// SendWake has the current execution run again. The zero time stands for at once.
func (c *Checkpoint) SendWake(due time.Time) {
	m := c.NewWake()
	m.Due = due
	c.sendMessage(m)
}

// anyExecution widens an address to its incarnation, which may have continued as new or been rewound.
func anyExecution(a history.Address) history.Address {
	a.ExecutionID = ""
	return a
}

// beginHubRecord gives the record of a limit's key or of a schedule its ID and an incarnation.
func (c *Checkpoint) beginHubRecord() {
	address := newIncarnation(c.id)
	c.instance.ID = c.id
	c.instance.Incarnation = address.Incarnation
	c.instance.ExecutionID = address.ExecutionID
}

// newIncarnation returns the address of the first execution of a new incarnation.
func newIncarnation(id string) history.Address {
	incarnation := ids.New()
	return history.Address{InstanceID: id, Incarnation: incarnation, ExecutionID: incarnation}
}
