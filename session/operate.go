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
func (m *Manager) decideForEntity(ctx context.Context, c *checkpoint, running, left []*mail.Delivery) (retry *mail.Delivery, err error) {
	if i := slices.IndexFunc(running, func(d *mail.Delivery) bool { return d.Event.Kind == history.Wake }); i >= 0 {
		retry = running[i]
	}
	var behind, missing bool
	if d := c.notes.Desk; d != nil {
		behind, missing = len(d.next()) > 0 && !c.notes.Blocked, len(d.Early) > 0
	}
	if c.file(messagesOf(running), messagesOf(left)...); len(running) == 0 && !c.changed {
		return nil, nil
	}
	d := c.notes.Desk
	defer c.rest()

	var stalled string
	var due time.Time
	switch {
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
	case len(d.next()) > 0:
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

// operate runs one batch of operations. If the code cannot run, it returns the
// reason and leaves the checkpoint alone.
func (m *Manager) operate(ctx context.Context, c *checkpoint, running []*mail.Delivery) (stalled string, err error) {
	l := m.cfg.Ledger
	code, ok := m.cfg.Executor.Entity(c.inst.Name)
	if !ok {
		return fmt.Sprintf("entity %s is not registered on worker %s; deploy code that has it", c.inst.Name, m.cfg.WorkerID), nil
	}
	state, operations := c.inst.Input, c.notes.Desk.next()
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
