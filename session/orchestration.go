package session

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// received is what has reached a live orchestration for one turn.
type received struct {
	deliveries []*queue.Delivery
	// events are those that the history is to hold.
	events []history.Event
	// wake is the last Wake among the deliveries, or nil.
	wake *queue.Delivery
	// woken says that the code is to run even if there are no events.
	woken bool
}

func (t *turn) decideForOrchestration(ctx context.Context, b *triagedBatch) error {
	c := t.checkpoint
	firstEvents, err := t.decideStarts(ctx, b)
	if err != nil {
		return err
	}
	if c.Status().Finished() {
		c.KeepLate(messagesOf(b.run))
		return nil
	}
	in := t.receive(b.run)
	if len(b.begin) > 0 {
		in.deliveries = slices.Concat(b.begin, b.run)
		in.events = append(firstEvents, in.events...)
		in.woken = true
	}
	return t.decideOn(ctx, in)
}

// decideOn fills in the checkpoint of a live orchestration.
func (t *turn) decideOn(ctx context.Context, in received) error {
	in.events = t.checkpoint.ApplyTimeLimit(in.events)
	decided, err := t.decideWithoutCode(ctx, in)
	if decided || err != nil {
		return err
	}
	return t.runOrchestration(ctx, in)
}

// decideStarts lets the start that has won begin, and refuses the others. It returns the events that the new run
// begins with.
func (t *turn) decideStarts(ctx context.Context, b *triagedBatch) (firstEvents []history.Event, err error) {
	for _, d := range b.begin {
		firstEvents, err = t.begin(ctx, d.Message)
		if err != nil {
			return nil, err
		}
	}
	for _, d := range b.refuse {
		reported := t.checkpoint.Refuse(d.Message)
		if !reported {
			t.store.Queues.Discarded(d.Message, instance.ReasonOccupied)
		}
	}
	return firstEvents, nil
}

func (t *turn) begin(ctx context.Context, m history.Message) (firstEvents []history.Event, _ error) {
	c := t.checkpoint
	t.session.closeCode()
	if m.Event.Kind == history.ExecutionStarted {
		return c.Begin(m), nil
	}
	// The input may lie in a blob of the finished run, which goes with that run.
	if input := c.NextInput(); input != nil {
		if err := t.store.Resolve(ctx, c.Record, input); err != nil {
			return nil, err
		}
	}
	return c.BeginNextRun(m), nil
}

func (t *turn) receive(deliveries []*queue.Delivery) received {
	in := received{deliveries: deliveries, events: t.checkpoint.Accept(messagesOf(deliveries))}
	for _, d := range deliveries {
		if d.Event.Kind == history.Wake {
			in.wake = d
		}
		if slices.Contains([]history.Kind{history.Wake, history.ExecutionStarted, history.PlaceGranted}, d.Event.Kind) {
			in.woken = true
		}
	}
	// An instance has used up its Wake while it was suspended, so a resume stands for that.
	isResume := func(e history.Event) bool { return e.Kind == history.ExecutionResumed }
	if slices.ContainsFunc(in.events, isResume) {
		in.woken = true
	}
	return in
}

// decideWithoutCode deals with a turn in which no code is to run, and reports whether this is such a turn.
func (t *turn) decideWithoutCode(ctx context.Context, in received) (decided bool, _ error) {
	c := t.checkpoint
	if len(in.events) == 0 && !in.woken {
		return true, nil
	}
	handled := c.HandleWithoutCode(in.events)
	if handled {
		if c.Status().Finished() {
			t.session.closeCode()
		}
		return true, nil
	}
	if startAt := c.Instance().StartAt; !c.HasStarted() && startAt.After(c.Now) {
		c.Hold(in.events)
		if in.woken {
			c.SendWake(startAt)
		}
		return true, nil
	}
	if slices.ContainsFunc(in.deliveries, (*queue.Delivery).IsPoison) {
		c.Hold(in.events)
		return true, t.stallAsPoison(ctx)
	}
	ended, err := t.endChildIfCalledOff(ctx, in.events)
	if ended || err != nil {
		return ended, err
	}
	if c.NeedsPlace() {
		c.AskForPlaceIfDue()
		c.Hold(in.events)
		return true, nil
	}
	if t.manager.hasTooManyBlocked(c.Instance().Name) {
		t.runLater(in)
		return true, nil
	}
	return false, nil
}

// runLater holds the events, and has the instance take another turn after a back-off.
func (t *turn) runLater(in received) {
	c := t.checkpoint
	wakeIsOnItsWay := c.HasCodeToRun() && !in.woken
	c.Hold(in.events)
	t.keptWake = in.wake
	if in.wake == nil && !wakeIsOnItsWay {
		c.SendWake(c.Now.Add(firstRetry))
	}
}

// endChildIfCalledOff ends a child that is not to begin, and reports whether it did.
func (t *turn) endChildIfCalledOff(ctx context.Context, arrived []history.Event) (ended bool, _ error) {
	c := t.checkpoint
	parent := c.Instance().Parent
	if parent == nil || parent.Incarnation == "" || !c.IsUntouched() {
		return false, nil
	}
	caller, err := t.store.Caller(ctx, parent.InstanceID)
	if err != nil {
		return false, err
	}
	refusal := caller.Refusal(instance.CallOfChild(parent), c.Now)
	if refusal == nil {
		return false, nil
	}
	c.CancelBeforeBegin(arrived, refusal)
	return true, nil
}

func (t *turn) runOrchestration(ctx context.Context, in received) error {
	c := t.checkpoint
	done, err := t.manager.cfg.Keeper.Isolate(ctx, in.deliveries...)
	if err != nil {
		return err
	}
	defer done()
	span := t.store.Hub.Telemetry.Turn(c.Trace(), "orchestration", c.Instance().Name, c.ID(), in.events)
	c.TraceSteps(span.Stored)
	stall, err := t.play(ctx, in.events)
	if err != nil {
		return err
	}
	if stall.Cause != instance.NotStalled {
		return t.stallOrchestration(ctx, in, stall)
	}
	if c.Status() == history.Failed {
		span.Fail(c.Instance().Failure.Type)
	}
	c.DefaultTrace(span.Stored)
	t.spans = append(t.spans, span)
	return nil
}

// stallOrchestration holds the events that the code could not take, and sees to it that the instance is tried again.
func (t *turn) stallOrchestration(ctx context.Context, in received, stall instance.Stall) error {
	c := t.checkpoint
	c.Hold(in.events)
	if stall.Cause == instance.KillsWorkers {
		return t.stallAsPoison(ctx)
	}
	isNews := t.manager.stallCode(c, stall)
	t.keptWake = in.wake
	// If the stall is no news, its Wake is still on its way, unless a start or a resume has taken that Wake's place.
	if in.wake == nil && (isNews || in.woken) {
		c.SendWake(c.Now.Add(firstRetry))
	}
	return nil
}
