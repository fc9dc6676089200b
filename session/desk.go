package session

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// An entity is a record without a history. Its state is the Input of its status,
// and what it has not got to yet is on its desk. With nothing in either it has
// finished, and can be purged like any instance; its next message begins a new incarnation.

const (
	// Past these, messages wait in the overflow; see overflow.go.
	deskMessages = 10_000
	deskBytes    = 16 << 20
	// batchOperations bounds the operations of one turn.
	batchOperations = 1000
	// earlyLimit is how long a message waits for the one before it, which may be a dead letter.
	earlyLimit = time.Hour
)

// desk is an entity's book-keeping. Its JSON form is stored.
//
//json:label stored/entity-inbox
type desk struct {
	// Queue holds operations and lock messages, in the order in which they count.
	Queue []history.Message `json:"queue,omitzero"`
	// Early holds those that have overtaken the one before them, each stamped with its arrival.
	Early []history.Message `json:"early,omitzero"`
	// Overflow holds those that come after a full Queue.
	Overflow *overflow `json:"overflow,omitzero"`
	// Missing holds the IDs of messages that an earlier release has put back into the control
	// queue for want of room. Those that follow them wait until they have come.
	Missing map[string]bool `json:"missing,omitempty"`
	Holder  *holder         `json:"holder,omitzero"`

	// queueBytes is the size of the payloads in Queue. It is kept only while messages are added.
	queueBytes int
}

// holder is the section that has an entity's lock.
//
//json:label stored/lock-holder
type holder struct {
	history.Address
	Section string `json:"section"`
}

func holderOf(m history.Message) holder { return holder{m.From, m.Event.Section} }

// isEntity is false for a live one of the Durable Task Framework's, which is an orchestration underneath.
func (r *record) isEntity() bool {
	return ids.IsEntity(r.id) && (r.notes.Desk != nil || !r.inst.Status.Live())
}

func isOperation(m history.Message) bool {
	return m.Event.Kind == history.EntitySignaled || m.Event.Kind == history.EntityCalled
}

func isForDesk(m history.Message) bool {
	return isOperation(m) || m.Event.Kind == history.LockRequested || m.Event.Kind == history.LockReleased
}

// entity judges a batch for an entity.
func (j *judge) entity(batch []arrival, verdicts []verdict) {
	d := j.notes.Desk
	if d == nil {
		d = new(desk)
	}
	for i, a := range batch {
		repeat, isRepeat := j.repeat(a)
		switch kind, own := a.Event.Kind, j.inst.Status.Live() && j.isOwn(a.Message); {
		case j.terminated:
			verdicts[i].fate = deferred
		case kind == history.Wake:
			verdicts[i] = runIf((own && (d.hasWork() || len(d.Early) > 0)) || (isPrompt(a.Message) && len(d.Queue) > 0))
		case kind == history.ExecutionTerminated && !own:
			verdicts[i] = verdict{discard, finished}
		case kind != history.ExecutionTerminated && !isForDesk(a.Message):
			verdicts[i] = verdict{bury, unknown}
		case a.Due.After(j.now):
			verdicts[i].fate = hide
		case isRepeat:
			verdicts[i] = repeat
		default:
			j.terminated = kind == history.ExecutionTerminated
			verdicts[i] = j.take(a, run)
		}
	}
}

// clear reports whether the entity has neither a lock nor work waiting.
func (d *desk) clear() bool {
	return len(d.Queue)+len(d.Early)+len(d.Missing) == 0 && d.Holder == nil && d.Overflow == nil
}

// hasWork reports whether a turn could do something with no new message.
func (d *desk) hasWork() bool { return len(d.next()) > 0 || (d.Overflow != nil && len(d.Queue) == 0) }

// isPrompt reports whether a message is a caller's request to look at a call that it has called off.
func isPrompt(m history.Message) bool {
	return m.Event.Kind == history.Wake && m.From.InstanceID != m.To.InstanceID
}

func bytesOf(messages []history.Message) (n int) {
	for _, m := range messages {
		n += size(m.Event)
	}
	return n
}

// file takes in an entity's messages, and does all for them that needs no code.
func (c *checkpoint) file(messages []history.Message) {
	if c.notes.Desk == nil {
		sent, run := c.notes.Sent, newRun(c.id)
		name, _ := ids.SplitEntity(c.id)
		c.vacate()
		c.inst = tracking.Instance{
			ID: c.id, Name: name, Status: history.Running, Incarnation: run.Incarnation, ExecutionID: run.ExecutionID, CreatedAt: c.now,
		}
		c.notes.Desk, c.notes.Sent = new(desk), sent
	}
	d, terminate := c.notes.Desk, history.Event{}
	for _, m := range messages {
		if m.Event.Kind == history.Wake {
			continue
		}
		c.remember(m)
		delete(d.Missing, m.ID)
		if c.changed = true; m.Event.Kind == history.ExecutionTerminated {
			terminate = m.Event
		} else if m.Event.Failure != nil {
			c.lost = append(c.lost, m)
		} else {
			m.Event.Time = c.now
			d.Early = append(d.Early, m)
		}
	}
	c.sortEarly(terminate.Kind != "")
	if terminate.Kind != "" {
		c.clearDesk(terminate.Payload.Text())
	}
	c.advance()
}

// sortEarly moves each message to the queue once the one before it is there, or all of them.
func (c *checkpoint) sortEarly(all bool) {
	d := c.notes.Desk
	waiting, queued, successor := map[string]bool{}, map[string]bool{}, map[string]history.Message{}
	d.queueBytes = bytesOf(d.Queue)
	for _, m := range d.Early {
		waiting[m.ID] = true
	}
	for _, m := range d.Early {
		if queued[m.After] || m.After == "" || (!waiting[m.After] && (all || c.hasHad(m.After) || c.now.Sub(m.Event.Time) >= earlyLimit)) {
			for ok := true; ok; m, ok = successor[m.ID] {
				queued[m.ID], c.changed = true, true
				c.enqueue(m)
			}
		} else {
			successor[m.After] = m
		}
	}
	d.Early = slices.DeleteFunc(d.Early, func(m history.Message) bool { return queued[m.ID] })
}

func (c *checkpoint) hasHad(messageID string) bool {
	return c.seen.has(messageID) || (!c.copies && !c.notes.Desk.Missing[messageID])
}

// enqueue adds a message to the queue. A release withdraws its request, if that is
// still there. An operation that counts on a lock fails without it.
func (c *checkpoint) enqueue(m history.Message) {
	d := c.notes.Desk
	if isOperation(m) && m.Event.Section != "" && (d.Holder == nil || *d.Holder != holderOf(m)) {
		c.answer(m, executor.Result{Failure: executor.Failure(executor.LockBroken, "its lock was broken, when the entity was terminated")})
		return
	}
	if m.Event.Kind == history.LockReleased {
		isRequest := func(q history.Message) bool {
			return q.Event.Kind == history.LockRequested && holderOf(q) == holderOf(m)
		}
		if i := slices.IndexFunc(d.Queue, isRequest); i >= 0 {
			d.Queue = slices.Delete(d.Queue, i, i+1)
			return
		}
	}
	if d.overflows(m) {
		d.spill(m)
		return
	}
	d.Queue, d.queueBytes = append(d.Queue, m), d.queueBytes+size(m.Event)
}

// clearDesk is what terminating does to an entity: it fails the operations that
// are waiting and frees the lock. The state stays.
func (c *checkpoint) clearDesk(reason string) {
	d := c.notes.Desk
	for _, m := range d.Queue {
		if isOperation(m) {
			c.answer(m, executor.Result{Failure: executor.Termination(reason)})
		}
	}
	d.Queue, d.Holder, d.Missing = slices.DeleteFunc(d.Queue, isOperation), nil, nil
	d.Overflow.terminate(reason)
	c.touch()
}

// counts reports whether a message of the queue is one that the lock lets through.
func (d *desk) counts(m history.Message) bool { return d.Holder == nil || *d.Holder == holderOf(m) }

// advance carries out the lock messages whose turn has come.
func (c *checkpoint) advance() {
	for d := c.notes.Desk; ; {
		i := slices.IndexFunc(d.Queue, d.counts)
		if i < 0 || isOperation(d.Queue[i]) {
			return
		}
		m := d.Queue[i]
		if d.Queue, d.Holder, c.changed = slices.Delete(d.Queue, i, i+1), nil, true; m.Event.Kind == history.LockRequested {
			d.Holder = new(holderOf(m))
			c.reply(m, history.Event{Kind: history.LockGranted, Section: m.Event.Section})
		}
	}
}

// next returns the operations that can run now.
func (d *desk) next() (operations []history.Message) {
	for _, m := range d.Queue {
		if !d.counts(m) {
			continue
		}
		if !isOperation(m) || len(operations) == batchOperations {
			break
		}
		operations = append(operations, m)
	}
	return operations
}

// operated records a batch, which answers the first of the operations.
func (c *checkpoint) operated(operations []history.Message, b executor.Batch) {
	ran := map[string]bool{}
	for i, result := range b.Results {
		ran[operations[i].ID], c.trace = true, operations[i].Event.Trace
		for _, e := range result.Steps {
			c.take(e, "", false)
		}
		c.answer(operations[i], result)
	}
	d := c.notes.Desk
	d.Queue, c.inst.Input = slices.DeleteFunc(d.Queue, func(m history.Message) bool { return ran[m.ID] }), b.State
	c.notes.Blocked, c.inst.Stalled = false, ""
	c.touch()
	c.advance()
}

// dropCalls fails the waiting operations that have refusals, by message ID, and takes them out of the queue.
func (c *checkpoint) dropCalls(refusals map[string]*history.Failure) {
	if len(refusals) == 0 {
		return
	}
	d := c.notes.Desk
	d.Queue = slices.DeleteFunc(d.Queue, func(m history.Message) bool {
		f := refusals[m.ID]
		if f != nil {
			c.answer(m, executor.Result{Failure: f})
		}
		return f != nil
	})
	c.touch()
	c.advance()
}

func (c *checkpoint) answer(operation history.Message, result executor.Result) {
	switch {
	case operation.Event.Kind != history.EntityCalled:
		if result.Failure != nil {
			c.lose(operation, result)
		}
	case result.Failure != nil:
		c.reply(operation, history.Event{Kind: history.EntityFailed, Failure: result.Failure})
	default:
		c.reply(operation, history.Event{Kind: history.EntityCompleted, Payload: result.Value, Typed: result.Typed})
	}
}

// lose has a signal that has failed come back, marked so, to become a dead letter.
// One that was made before the commit could outlive a second try that succeeds.
func (c *checkpoint) lose(signal history.Message, result executor.Result) {
	e := history.Event{Kind: history.EntitySignaled, Name: signal.Event.Name, Payload: signal.Event.Payload}
	if e.Failure = (&history.Failure{Message: executor.SignalFailed, Cause: result.Failure}); result.Unfit {
		e.Failure.Message = "the entity cannot take the signal"
	}
	c.post(signal.To, e)
}

func (c *checkpoint) reply(request history.Message, e history.Event) {
	e.Step = request.Event.Step
	m := c.message(request.From, e)
	m.ID = replyID(request.ID)
	c.send = append(c.send, m)
}

// rest brings an entity's status up to date at the end of a turn.
func (c *checkpoint) rest() {
	d := c.notes.Desk
	if c.inst.UpdatedAt.IsZero() {
		c.touch()
	}
	if c.notes.Blocked && !d.hasWork() {
		c.notes.Blocked, c.inst.Stalled = false, ""
		c.touch()
	}
	c.notes.Bytes, c.notes.Needs = bytesOf(d.Queue)+bytesOf(d.Early)+len(c.inst.Input.Text()), 0
	lockedBy, backlog := "", len(d.Queue)+len(d.Early)
	if d.Overflow != nil {
		c.notes.Needs = reading // An earlier release would drop the overflow.
		backlog += d.Overflow.count()
	}
	if d.Holder != nil {
		lockedBy = d.Holder.InstanceID
	}
	if c.inst.LockedBy != lockedBy || c.inst.Backlog != backlog {
		c.inst.LockedBy, c.inst.Backlog = lockedBy, backlog
		c.touch()
	}
	if d.clear() && c.inst.Input.IsZero() {
		c.touch()
		c.inst.Status, c.inst.FinishedAt, c.notes.Desk = history.Completed, c.inst.UpdatedAt, nil
	}
}
