package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// Orchestrations and entities share the worker's buffer. So an entity that cannot keep up moves its messages from the
// buffer to its inbox, and runs them in a later turn.
const (
	// slotWait is how long an entity waits for room to run its code. SlotRetry is when it tries again after that.
	slotWait  = 100 * time.Millisecond
	slotRetry = 250 * time.Millisecond
	// floodBatch is the size of a batch from which an entity that is behind only stores it.
	floodBatch = controlqueue.BufferMessages / 8
)

// entityRun is the part of a turn that is particular to an entity.
//
// Whenever the inbox has work that no message will bring up, the turn leaves one Wake on its way.
type entityRun struct {
	*turn
	entity     instance.EntityTurn
	deliveries []*queue.Delivery
	// ownWake is the entity's own Wake among the deliveries, or nil.
	ownWake *queue.Delivery
	// wasBehind says that the entity had work before the turn that could have run, and hadEarly that it had early
	// messages. In both cases a Wake was on its way.
	wasBehind, hadEarly bool
	// noSlot says that the entity has waited in vain for room to run its code.
	noSlot bool
}

func (t *turn) decideForEntity(ctx context.Context, deliveries []*queue.Delivery) error {
	c := t.checkpoint
	e := &entityRun{
		turn:       t,
		entity:     c.Entity(),
		deliveries: deliveries,
		ownWake:    findOwnWake(deliveries),
		wasBehind:  c.EntityHasWork() && !c.IsCodeStalled(),
		hadEarly:   c.HasEarlyMessages(),
	}
	newlyQueued := e.entity.Receive(messagesOf(deliveries))
	stall, err := e.run(ctx, newlyQueued)
	if err != nil {
		return err
	}
	if stall.Cause == instance.KillsWorkers {
		err = t.stallAsPoison(ctx)
	} else {
		e.arrangeNextTurn(stall)
	}
	e.entity.MakePages()
	e.entity.UpdateStatus()
	return err
}

func findOwnWake(deliveries []*queue.Delivery) *queue.Delivery {
	for _, d := range deliveries {
		if d.Event.Kind == history.Wake && !instance.IsCallOffNotice(d.Message) {
			return d
		}
	}
	return nil
}

func stallForUnreadableEntity(damage error) instance.Stall {
	return instance.StallFor("the entity cannot be read: " + damage.Error())
}

// run runs the next operations, if it can. NewlyQueued holds the messages that this turn has queued.
func (e *entityRun) run(ctx context.Context, newlyQueued []history.Message) (instance.Stall, error) {
	callers, err := e.callersToRecheck(ctx, newlyQueued)
	if err != nil {
		return instance.Stall{}, err
	}
	mustRecheck := len(callers) > 0
	overflowStall, err := e.refill(ctx, mustRecheck) // The calls that are off may be in the overflow.
	if err != nil {
		return instance.Stall{}, err
	}
	if mustRecheck {
		if _, err := e.refuseCalls(ctx, e.entity.QueuedFrom(callers)); err != nil {
			return instance.Stall{}, err
		}
	}

	isFlooded := e.wasBehind && len(e.deliveries) >= floodBatch
	switch {
	case len(e.entity.NextOperations()) == 0:
		return overflowStall, nil // A damaged page stalls the entity only once all before it has run.
	case isFlooded:
		return instance.Stall{}, nil
	case slices.ContainsFunc(e.deliveries, (*queue.Delivery).IsPoison):
		return instance.StallForKillingWorkers(), nil
	}
	select {
	case e.manager.runningEntities <- struct{}{}:
		defer func() { <-e.manager.runningEntities }()
		return e.runBatch(ctx)
	case <-time.After(slotWait):
		e.noSlot = true
		return instance.Stall{}, nil
	}
}

// arrangeNextTurn keeps the entity's Wake or sends one, unless a Wake is still on its way or none is needed.
func (e *entityRun) arrangeNextTurn(stall instance.Stall) {
	c := e.checkpoint
	switch {
	case stall.Cause != instance.NotStalled:
		isNews := e.manager.stallCode(c, stall)
		wakeIsOnItsWay := !isNews
		e.retryLater(wakeIsOnItsWay)
	case c.EntityHasWork():
		if e.wasBehind && e.ownWake == nil {
			return
		}
		var due time.Time
		if e.noSlot {
			due = c.Now.Add(slotWait + slotRetry)
		}
		c.SendWake(due)
	case c.HasEarlyMessages():
		// The Wake of an entity that was behind has no back-off, and is used up when its work is done.
		wakeIsOnItsWay := e.hadEarly && !e.wasBehind
		e.retryLater(wakeIsOnItsWay)
	}
}

// retryLater has the entity take a turn after a back-off.
func (e *entityRun) retryLater(wakeIsOnItsWay bool) {
	e.keptWake = e.ownWake
	if e.ownWake == nil && !wakeIsOnItsWay {
		e.checkpoint.SendWake(e.checkpoint.Now.Add(firstRetry))
	}
}

// refill moves the pages of the overflow that the turn needs to the entity's queue. It returns a stall if a page is
// damaged.
func (e *entityRun) refill(ctx context.Context, fillsQueue bool) (instance.Stall, error) {
	for {
		page, due := e.entity.NextPage(fillsQueue)
		if !due {
			return instance.Stall{}, nil
		}
		isTerminated := e.entity.IsNextPageTerminated()
		err := e.store.ResolveState(ctx, e.checkpoint.Record, &page)
		if err == nil {
			err = e.entity.Refill(page)
		}
		switch {
		case instance.IsUnreadable(err) && isTerminated: // A terminate is the operator's way past such a page.
			e.entity.SkipPage()
			return instance.Stall{}, nil
		case instance.IsUnreadable(err):
			return stallForUnreadableEntity(err), nil
		case err != nil || isTerminated: // The failures of one page are enough for one commit.
			return instance.Stall{}, err
		}
	}
}

// runBatch runs one batch of operations. If it returns a stall, it has only refused the calls that are off.
func (e *entityRun) runBatch(ctx context.Context) (instance.Stall, error) {
	operations, err := e.refuseCalls(ctx, e.entity.NextOperations())
	if err != nil {
		return instance.Stall{}, err
	}
	if len(operations) == 0 {
		e.entity.EndStall()
		return instance.Stall{}, nil
	}
	in := e.checkpoint.Instance()
	code, found := e.manager.cfg.Executor.Entity(in.Name)
	if !found {
		return e.manager.stallForMissingCode("entity " + in.Name), nil
	}

	state := in.Input
	operations, err = e.readInputs(ctx, &state, operations)
	if instance.IsUnreadable(err) {
		return stallForUnreadableEntity(err), nil
	}
	if err != nil {
		return instance.Stall{}, err
	}
	done, err := e.manager.cfg.Keeper.Isolate(ctx, e.deliveries...)
	if err != nil {
		return instance.Stall{}, err
	}
	defer done()
	return e.callCode(ctx, code, state, operations)
}

// readInputs reads the text of the state, and of as many operations as fit into one batch. It returns those.
func (e *entityRun) readInputs(
	ctx context.Context, state *history.Payload, operations []history.Message,
) ([]history.Message, error) {
	r := e.checkpoint.Record
	if err := e.store.Resolve(ctx, r, state); err != nil {
		return nil, err
	}
	bytes := 0
	for i := range operations {
		if err := e.store.Resolve(ctx, r, &operations[i].Event.Payload); err != nil {
			return nil, err
		}
		bytes += limit.EventSize(operations[i].Event)
		if bytes >= instance.MaxQueuedBytes {
			return operations[:i+1], nil
		}
	}
	return operations, nil
}

func (e *entityRun) callCode(
	ctx context.Context, code executor.Entity, state history.Payload, operations []history.Message,
) (instance.Stall, error) {
	c := e.checkpoint
	spans := make([]telemetry.Span, len(operations))
	for i, m := range operations {
		spans[i] = e.store.Hub.Telemetry.Turn(m.Event.Trace, "operation", m.Event.Name, c.ID(), nil)
		operations[i].Event.Trace = spans[i].Stored // The steps of the operation belong to its span.
	}
	whileBlocked := func() { e.manager.holdApart(e.session) }
	batch, err := e.manager.watchdog.runEntity(ctx, code, c.ID(), state, operations, whileBlocked)
	if ctx.Err() != nil {
		return instance.Stall{}, ctx.Err()
	}
	if err != nil {
		return e.manager.stallForEntityError(err), nil
	}

	for _, result := range batch.Results {
		err := e.requireFormatFor(ctx, result.Steps)
		if stall, stalls := stallForExecutor(err); stalls {
			return stall, nil
		}
		if err != nil {
			return instance.Stall{}, err
		}
	}

	if batch.State.Equal(state) {
		batch.State = c.Instance().Input // This is the stored form, so a blob is not written again.
	}
	for i, result := range batch.Results {
		if result.Failure != nil {
			spans[i].Fail(result.Failure.Type)
		}
		e.spans = append(e.spans, spans[i])
	}
	e.entity.RecordBatch(operations, batch)
	return instance.Stall{}, nil
}

func (m *Manager) stallForEntityError(err error) instance.Stall {
	if stall, stalls := stallForExecutor(err); stalls {
		return stall
	}
	if errors.Is(err, errNotYielding) {
		return instance.StallFor(fmt.Sprintf("an operation ran or blocked for %v (on worker %s); "+
			"move long work into activities; %v", executor.YieldLimit, m.cfg.WorkerID, err))
	}
	return instance.StallFor(fmt.Sprintf("%v (on worker %s); deploy code that can run it", err, m.cfg.WorkerID))
}
