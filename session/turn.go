package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// firstRetry is when an instance that has just stalled is first tried again.
const firstRetry = 500 * time.Millisecond

// turn makes the checkpoint for the messages of one batch that take effect.
type turn struct {
	manager    *Manager
	store      *commit.Store
	session    *session
	checkpoint *instance.Checkpoint

	// keptWake, unless nil, is a Wake that the commit does not consume. It goes back to the queue with a back-off, and
	// so has a stalled instance tried again.
	keptWake *queue.Delivery
	// spans are reported only after the commit, so that a turn which is taken again shows once.
	spans []telemetry.Span
}

// takeTurn takes one batch of a session as far as it can. It leaves the deliveries unfinished that need another turn.
func (m *Manager) takeTurn(ctx context.Context, s *session, batch []*queue.Delivery, released bool) error {
	if err := firstUndecoded(batch); err != nil && !released {
		return err
	}
	if !released && m.putOffForSpread(ctx, batch) {
		return nil
	}
	b, err := m.loadAndTriage(ctx, s, batch, released)
	if instance.IsCorrupt(err) {
		m.abandonAcks(ctx, s)
		return m.setAside(ctx, s.id, batch, "the instance cannot be loaded: "+err.Error())
	}
	if err != nil {
		return err
	}
	if consumed := b.consumed(); len(consumed) > 0 {
		c := instance.NewCheckpoint(s.record.Record, b.conditions)
		c.EndKeyStall()
		t := &turn{manager: m, store: m.store, session: s, checkpoint: c}
		if err := t.take(ctx, &b, consumed); err != nil {
			return err
		}
	} else if !released && s.record.IsStalledForKey() {
		if err := m.store.Amend(ctx, s.record, (*instance.Checkpoint).EndKeyStall); err != nil {
			s.drop()
			return err
		}
	}
	return m.dispose(ctx, s, &b.disposal)
}

// take decides, commits and settles.
func (t *turn) take(ctx context.Context, b *triagedBatch, consumed []*queue.Delivery) error {
	s, c := t.session, t.checkpoint
	err := t.decide(ctx, b)
	if err == nil {
		consumed = slices.DeleteFunc(consumed, func(d *queue.Delivery) bool { return d == t.keptWake })
		err = t.commit(ctx, consumed)
	}
	if err != nil {
		s.drop()
		return err
	}

	err = t.manager.acknowledge(ctx, s, consumed)
	t.announce()
	if err != nil {
		return err
	}
	t.store.WithdrawUnwanted(ctx, c)
	if t.keptWake != nil {
		b.disposal.RetryLater = append(b.disposal.RetryLater, t.keptWake)
	}
	return nil
}

// announce tells the clients in this process of the commit, and logs an end that is a failure.
func (t *turn) announce() {
	c := t.checkpoint
	t.store.NotifyOf(c)
	in := c.Instance()
	if c.Summary().Finished && in.Status == history.Failed {
		// The failure's text is not logged, since it may quote a payload.
		t.manager.cfg.Log.Warn("instance failed",
			zap.String("instance", in.ID), zap.String("orchestration", in.Name), zap.String("type", in.Failure.Type))
	}
}

// decide fills in the checkpoint.
func (t *turn) decide(ctx context.Context, b *triagedBatch) error {
	switch {
	case t.checkpoint.IsLimit():
		return t.decideForLimit(ctx, b.run)
	case t.checkpoint.IsSchedule():
		return t.decideForSchedule(ctx, b.run)
	case t.checkpoint.IsEntity():
		return t.decideForEntity(ctx, b.run)
	case len(b.rewind) > 0:
		return control.RewindInTurn(ctx, t.store, t.checkpoint, b.rewind[0].Message)
	default:
		return t.decideForOrchestration(ctx, b)
	}
}

// requireFormatFor moves the hub to the latest format if the steps need that.
func (t *turn) requireFormatFor(ctx context.Context, steps []history.Event) error {
	for i := range steps {
		if instance.NeedsLatestFormat(&steps[i]) {
			return t.requireLatestFormat(ctx)
		}
	}
	return nil
}

// requireLatestFormat fails with an executor.UnavailableError while the move to that format is refused.
func (t *turn) requireLatestFormat(ctx context.Context) error {
	err := t.store.RequireLatestFormat(ctx)
	if errors.Is(err, limit.ErrInvalid) {
		return executor.UnavailableError(err.Error())
	}
	return err
}

func (t *turn) commit(ctx context.Context, consumed []*queue.Delivery) error {
	s, c := t.session, t.checkpoint
	if !c.HasChanged() {
		return nil
	}
	c.KeepInOutbox(s.acks.stillUnsentAfter(consumed))
	if err := t.store.Commit(ctx, s.record, c, consumed); err != nil {
		return err
	}
	for _, span := range t.spans {
		span.End()
	}
	return nil
}

// dispose deals with the messages that do not take effect.
func (m *Manager) dispose(ctx context.Context, s *session, disposal *controlqueue.Disposal) error {
	for _, rejected := range disposal.DeadLetter {
		if s.record.IsAnnouncedStart(rejected.Message) {
			s.record.DismissAnnouncedStart()
		}
	}
	// No message of an instance is deleted before its record is settled.
	if disposal.Deletes() {
		if err := m.flushAcks(ctx, s); err != nil {
			return err
		}
	}
	return controlqueue.Dispose(ctx, m.store.Queues, disposal)
}
