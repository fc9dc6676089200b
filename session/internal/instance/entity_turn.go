package instance

import (
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// EntityTurn makes the changes of a checkpoint to an entity. A turn begins with Receive and ends with UpdateStatus.
type EntityTurn struct {
	checkpoint *Checkpoint
}

// Entity returns the entity's view of the checkpoint.
func (c *Checkpoint) Entity() EntityTurn { return EntityTurn{c} }

func (t EntityTurn) inbox() *entityInbox { return t.checkpoint.state.Inbox }

// Receive takes in the messages that triage has let run, and does all for them that needs no code. It returns the
// messages that it has queued, which may include early ones from before.
func (t EntityTurn) Receive(messages []history.Message) (newlyQueued []history.Message) {
	c := t.checkpoint
	if t.inbox() == nil {
		t.beginIncarnation()
	}
	inbox := t.inbox()
	var terminate *history.Event
	for _, m := range messages {
		if m.Event.Kind == history.Wake {
			continue
		}
		c.changed = true
		c.remember(m)
		delete(inbox.Missing, m.ID)
		switch {
		case m.Event.Kind == history.ExecutionTerminated:
			terminate = new(m.Event)
		case m.Event.Failure != nil: // This is a signal that has failed. See returnFailedSignal.
			c.undeliverable = append(c.undeliverable, m)
		default:
			m.Event.Time = c.Now
			inbox.Early = append(inbox.Early, m)
		}
	}
	newlyQueued = t.queueInOrder(terminate != nil)
	if terminate != nil {
		t.terminate(terminate.Payload.Text())
	}
	t.advanceLock()
	return newlyQueued
}

func (t EntityTurn) beginIncarnation() {
	c := t.checkpoint
	sent := c.state.Sent // The next signals of this entity must still follow its earlier ones.
	address := newIncarnation(c.id)
	name, _ := ids.SplitEntity(c.id)
	c.removeIncarnation()
	c.instance = tracking.Instance{
		ID:          c.id,
		Name:        name,
		Status:      history.Running,
		Incarnation: address.Incarnation,
		ExecutionID: address.ExecutionID,
		CreatedAt:   c.Now,
	}
	c.state.Inbox = new(entityInbox)
	c.state.Sent = sent
}

// queueInOrder moves each early message to the queue once the one before it is there. With stopWaiting set, no message
// waits for one that has not arrived. It returns the messages that it has moved.
func (t EntityTurn) queueInOrder(stopWaiting bool) (moved []history.Message) {
	c, inbox := t.checkpoint, t.inbox()
	inbox.queueBytes = bytesOf(inbox.Queue)
	isEarly := map[string]bool{}
	for _, m := range inbox.Early {
		isEarly[m.ID] = true
	}
	queued := map[string]bool{}
	waiters := map[string]history.Message{} // The key is the ID of the message that each waits for.
	mustWait := func(m history.Message) bool {
		if m.After == "" || queued[m.After] {
			return false
		}
		hasWaitedEnough := stopWaiting || c.Now.Sub(m.Event.Time) >= longestEarlyWait
		return isEarly[m.After] || (!hasWaitedEnough && !t.hasReceivedBefore(m))
	}

	for _, m := range inbox.Early {
		if mustWait(m) {
			waiters[m.After] = m
			continue
		}
		c.changed = true
		for _, next := range withWaiters(m, waiters) {
			queued[next.ID] = true
			t.enqueue(next)
			moved = append(moved, next)
		}
	}
	inbox.Early = slices.DeleteFunc(inbox.Early, func(m history.Message) bool { return queued[m.ID] })
	return moved
}

// withWaiters returns a message, then the one that waits for it, then the one that waits for that, and so on.
func withWaiters(first history.Message, waiters map[string]history.Message) []history.Message {
	chain := []history.Message{first}
	for {
		next, found := waiters[chain[len(chain)-1].ID]
		if !found {
			return chain
		}
		chain = append(chain, next)
	}
}

// hasReceivedBefore reports whether the message that m follows has come.
func (t EntityTurn) hasReceivedBefore(m history.Message) bool {
	c := t.checkpoint
	return c.seen.has(m.After) || (c.isInOrder(m) && !t.inbox().Missing[m.After])
}

// enqueue adds a message to the queue. An operation that counts on a lock fails without that lock. A release withdraws
// its request, if that is still in the queue.
func (t EntityTurn) enqueue(m history.Message) {
	inbox := t.inbox()
	if isOperation(m) && m.Event.Section != "" && !inbox.isFromHolder(m) {
		t.fail(m, executor.Failure(executor.LockBroken, "its lock was broken, when the entity was terminated"))
		return
	}
	if m.Event.Kind == history.LockReleased {
		withdrawn := inbox.withdrawLockRequest(senderOf(m))
		if withdrawn {
			return
		}
	}
	if inbox.mustOverflow(m) {
		inbox.addToOverflow(m)
		return
	}
	inbox.Queue = append(inbox.Queue, m)
	inbox.queueBytes += limit.EventSize(m.Event)
}

// terminate fails the operations that are waiting, and frees the lock. The entity's state stays.
func (t EntityTurn) terminate(reason string) {
	inbox := t.inbox()
	for _, m := range inbox.Queue {
		if isOperation(m) {
			t.fail(m, executor.Termination(reason))
		}
	}
	inbox.Queue = slices.DeleteFunc(inbox.Queue, isOperation)
	inbox.Holder = nil
	inbox.Missing = nil
	inbox.Overflow.terminate(reason)
	t.checkpoint.touch()
}

// advanceLock carries out the requests and releases of the lock whose turn has come.
func (t EntityTurn) advanceLock() {
	inbox := t.inbox()
	for {
		i := slices.IndexFunc(inbox.Queue, inbox.letsThrough)
		if i < 0 || isOperation(inbox.Queue[i]) {
			return
		}
		m := inbox.Queue[i]
		inbox.Queue = slices.Delete(inbox.Queue, i, i+1)
		inbox.Holder = nil
		t.checkpoint.changed = true
		if m.Event.Kind == history.LockRequested {
			inbox.Holder = new(senderOf(m))
			t.reply(m, history.Event{Kind: history.LockGranted, Section: m.Event.Section})
		}
	}
}

// NextOperations returns copies of the operations that can run now.
func (t EntityTurn) NextOperations() []history.Message { return t.inbox().nextOperations() }

// MessagesToRecheck returns those of the newly queued messages that a caller's notice may have overtaken. It returns
// none unless they may now wait for a long time, for the release of a lock or for the end of a stall.
func (t EntityTurn) MessagesToRecheck(newlyQueued []history.Message) []history.Message {
	c, inbox := t.checkpoint, t.inbox()
	isLockRequest := func(m history.Message) bool { return m.Event.Kind == history.LockRequested }
	mayWait := inbox.Holder != nil || c.state.CodeStalled || slices.ContainsFunc(inbox.Queue, isLockRequest)
	if !mayWait {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(newlyQueued), c.isInOrder)
}

// QueuedFrom returns the messages in the queue that these instances have sent.
func (t EntityTurn) QueuedFrom(senders map[string]bool) (messages []history.Message) {
	for _, m := range t.inbox().Queue {
		if senders[m.From.InstanceID] {
			messages = append(messages, m)
		}
	}
	return messages
}

// RecordBatch records what the code has made of operations. The batch may answer only the first of them.
func (t EntityTurn) RecordBatch(operations []history.Message, batch executor.Batch) {
	c, inbox := t.checkpoint, t.inbox()
	ran := map[string]bool{}
	for i, result := range batch.Results {
		operation := operations[i]
		ran[operation.ID] = true
		c.TraceSteps(operation.Event.Trace)
		for _, step := range result.Steps {
			c.takeStep(step, "")
		}
		t.answer(operation, result)
	}
	inbox.Queue = slices.DeleteFunc(inbox.Queue, func(m history.Message) bool { return ran[m.ID] })
	c.instance.Input = batch.State
	t.EndStall()
	c.touch()
	t.advanceLock()
}

// EndStall takes back a stall, once the operations that could not run are gone.
func (t EntityTurn) EndStall() {
	t.checkpoint.state.CodeStalled = false
	t.checkpoint.instance.Stalled = ""
}

// RefuseCalls fails waiting operations, and takes them out of the queue. The key of each failure is a message's ID.
func (t EntityTurn) RefuseCalls(refusals map[string]*history.Failure) {
	if len(refusals) == 0 {
		return
	}
	inbox := t.inbox()
	isRefused := func(m history.Message) bool { return refusals[m.ID] != nil }
	for _, m := range inbox.Queue {
		if isRefused(m) {
			t.fail(m, refusals[m.ID])
		}
	}
	inbox.Queue = slices.DeleteFunc(inbox.Queue, isRefused)
	t.checkpoint.touch()
	t.advanceLock()
}

func (t EntityTurn) fail(operation history.Message, failure *history.Failure) {
	t.answer(operation, executor.Result{Failure: failure})
}

func (t EntityTurn) answer(operation history.Message, result executor.Result) {
	isCalled := operation.Event.Kind == history.EntityCalled
	switch {
	case isCalled && result.Failure == nil:
		t.reply(operation, history.Event{Kind: history.EntityCompleted, Payload: result.Value, Typed: result.Typed})
	case isCalled:
		t.reply(operation, history.Event{Kind: history.EntityFailed, Failure: result.Failure})
	case result.Failure != nil:
		t.returnFailedSignal(operation, result)
	}
}

// returnFailedSignal sends a signal that has failed back to the entity, marked with its failure. The turn that receives
// it makes it a dead letter. A dead letter that was made before this commit could outlive a second try that succeeds.
func (t EntityTurn) returnFailedSignal(signal history.Message, result executor.Result) {
	failure := &history.Failure{Message: executor.SignalFailed, Cause: result.Failure}
	if result.Unfit {
		failure.Message = "the entity cannot take the signal"
	}
	t.checkpoint.send(signal.To, history.Event{
		Kind:    history.EntitySignaled,
		Name:    signal.Event.Name,
		Payload: signal.Event.Payload,
		Failure: failure,
	})
}

func (t EntityTurn) reply(request history.Message, e history.Event) {
	e.Step = request.Event.Step
	m := t.checkpoint.NewMessage(request.From, e)
	m.ID = replyID(request.ID)
	t.checkpoint.sendMessage(m)
}

// Erase removes the state of an idle entity, and so finishes it.
func (t EntityTurn) Erase() {
	t.checkpoint.instance.Input = history.Payload{}
	t.UpdateStatus()
}

// UpdateStatus brings the status up to date with the inbox. It finishes an idle entity that has no state.
func (t EntityTurn) UpdateStatus() {
	c, inbox := t.checkpoint, t.inbox()
	if c.instance.UpdatedAt.IsZero() {
		c.touch()
	}
	if c.state.CodeStalled && !c.EntityHasWork() {
		t.EndStall()
		c.touch()
	}
	c.state.Bytes = bytesOf(inbox.Queue) + bytesOf(inbox.Early) + len(c.instance.Input.Text())
	c.state.Needs = 0
	backlog := len(inbox.Queue) + len(inbox.Early)
	if inbox.Overflow != nil {
		c.state.Needs = recordLevel // An earlier release would drop the overflow.
		backlog += inbox.Overflow.count()
	}
	holder, _ := c.LockHolder()
	if c.instance.LockedBy != holder.InstanceID || c.instance.Backlog != backlog {
		c.instance.LockedBy = holder.InstanceID
		c.instance.Backlog = backlog
		c.touch()
	}
	if inbox.isIdle() && c.instance.Input.IsZero() {
		c.touch()
		c.instance.Status = history.Completed
		c.instance.FinishedAt = c.instance.UpdatedAt
		c.state.Inbox = nil
	}
}
