package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/tracking"
)

// Orchestrations and entities share the worker's buffer, so an entity that cannot
// keep up moves its messages from there to its desk, and runs them later.
const (
	// slotWait is how long an entity waits to run before it does so, and slotRetry when it tries again.
	slotWait, slotRetry = 100 * time.Millisecond, 250 * time.Millisecond
	// flood is the batch from which an entity that is behind only stores it.
	flood = bufferMessages / 8
)

// decideForEntity is decide for an entity. Whenever its desk has work that no
// message will bring up, it leaves a Wake on its way: a prompt one if the work can run.
func (m *Manager) decideForEntity(ctx context.Context, c *checkpoint, running []*mail.Delivery) (retry *mail.Delivery, err error) {
	isOwnWake := func(d *mail.Delivery) bool { return d.Event.Kind == history.Wake && !isPrompt(d.Message) }
	if i := slices.IndexFunc(running, isOwnWake); i >= 0 {
		retry = running[i]
	}
	var behind, missing bool
	if d := c.notes.Desk; d != nil {
		behind, missing = d.hasWork() && !c.notes.Blocked, len(d.Early) > 0
	}
	c.file(messagesOf(running))
	d := c.notes.Desk
	defer c.rest()
	damage := m.cfg.Ledger.refill(ctx, c)
	if damage != nil && !errors.Is(damage, tracking.ErrCorrupt) {
		return nil, damage
	}
	if err := m.dropPrompted(ctx, c, running); err != nil {
		return nil, err
	}

	var stalled string
	var due time.Time
	switch {
	case damage != nil && len(d.next()) == 0:
		stalled = "the entity cannot be read: " + damage.Error()
	case len(d.next()) == 0, behind && len(running) >= flood:
	case slices.ContainsFunc(running, (*mail.Delivery).Convicted):
		return nil, m.convict(ctx, c)
	default:
		select {
		case m.operating <- struct{}{}:
			stalled, err = m.operate(ctx, c, running)
			<-m.operating
		case <-time.After(slotWait):
			due = c.now.Add(slotWait + slotRetry)
		}
	}

	switch {
	case err != nil:
		return nil, err
	case stalled == string(executor.Lethal):
		return nil, m.convict(ctx, c)
	case stalled != "":
		if !m.stall(c, stalled) || retry != nil {
			return retry, nil
		}
		due = c.now.Add(firstRetry)
	case d.hasWork():
		if behind && retry == nil {
			return nil, nil
		}
	case len(d.Early) > 0:
		if missing && !behind || retry != nil {
			return retry, nil
		}
		due = c.now.Add(firstRetry)
	default:
		return nil, nil
	}
	c.changed, c.send = true, append(c.send, c.wake(due))
	return nil, nil
}

// dropPrompted drops the waiting calls that are off, of the callers that have sent a prompt.
func (m *Manager) dropPrompted(ctx context.Context, c *checkpoint, running []*mail.Delivery) error {
	prompted := map[string]bool{}
	for _, d := range running {
		if isPrompt(d.Message) {
			prompted[d.From.InstanceID] = true
		}
	}
	if len(prompted) == 0 {
		return nil
	}
	theirs := slices.DeleteFunc(slices.Clone(c.notes.Desk.Queue), func(op history.Message) bool { return !prompted[op.From.InstanceID] })
	refusals, err := m.refusals(ctx, theirs)
	c.dropCalls(refusals)
	return err
}

// refusals returns, by message ID, the outcomes of those operations that are not to begin.
// A call under a lock counts as begun: the entity is the caller's own, and runs it at once.
func (m *Manager) refusals(ctx context.Context, operations []history.Message) (map[string]*history.Failure, error) {
	l := m.cfg.Ledger
	var callers map[string]Caller
	var refusals map[string]*history.Failure
	for _, op := range operations {
		if op.Event.Kind != history.EntityCalled || op.Event.Section != "" {
			continue
		}
		caller, known := callers[op.From.InstanceID]
		if !known {
			var err error
			if caller, err = l.Caller(ctx, op.From.InstanceID); err != nil {
				return nil, err
			}
			put(&callers, op.From.InstanceID, caller)
		}
		if f := caller.refusal(callOf(op.From, op.Event), l.hub.Now()); f != nil {
			put(&refusals, op.ID, f)
		}
	}
	return refusals, nil
}

// operate runs one batch of operations. If the code cannot run, it returns the
// reason, and has only dropped the calls that are off.
func (m *Manager) operate(ctx context.Context, c *checkpoint, running []*mail.Delivery) (stalled string, err error) {
	l := m.cfg.Ledger
	operations := c.notes.Desk.next()
	refusals, err := m.refusals(ctx, operations)
	if err != nil {
		return "", err
	}
	c.dropCalls(refusals)
	operations = slices.DeleteFunc(operations, func(op history.Message) bool { return refusals[op.ID] != nil })
	if len(operations) == 0 {
		c.notes.Blocked, c.inst.Stalled = false, ""
		return "", nil
	}
	code, ok := m.cfg.Executor.Entity(c.inst.Name)
	if !ok {
		return fmt.Sprintf("entity %s is not registered on worker %s; deploy code that has it", c.inst.Name, m.cfg.WorkerID), nil
	}
	state := c.inst.Input
	err = l.resolve(ctx, c.record, &state)
	for i, bytes := 0, 0; i < len(operations) && err == nil; i++ {
		err = l.resolve(ctx, c.record, &operations[i].Event.Payload)
		if bytes += size(operations[i].Event); bytes >= deskBytes {
			operations = operations[:i+1]
		}
	}
	if errors.Is(err, tracking.ErrCorrupt) {
		return "the entity cannot be read: " + err.Error(), nil
	} else if err != nil {
		return "", err
	}

	done, err := m.cfg.Holder.Watch(ctx, running...)
	if err != nil {
		return "", err
	}
	defer done()
	spans := make([]telemetry.Span, len(operations))
	for i, op := range operations {
		spans[i] = l.hub.Telemetry.Turn(op.Event.Trace, "operation", op.Event.Name, c.id, nil)
		operations[i].Event.Trace = spans[i].Stored // for the steps that it takes
	}
	batch, err := m.watchdog.operate(ctx, code, c.id, state, operations)
	switch absent, unavailable := errors.AsType[executor.UnavailableError](err); {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case unavailable:
		return string(absent), nil
	case errors.Is(err, errNotYielding):
		return m.notYielding("an operation ran or blocked for %v (on worker %s); move long work into activities", err), nil
	case err != nil:
		return fmt.Sprintf("%v (on worker %s); deploy code that can run it", err, m.cfg.WorkerID), nil
	}
	if batch.State.Equal(state) {
		batch.State = c.inst.Input // its stored form: a blob is not written again
	}
	for i, result := range batch.Results {
		if c.spans = append(c.spans, spans[i]); result.Failure != nil {
			spans[i].Fail(result.Failure.Type)
		}
	}
	c.operated(operations, batch)
	return "", nil
}
