package session

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// An instance whose record or messages cannot be decoded is postponed, so its messages keep their order until a worker
// has the key. Below the codec the worker can still have the status say why, carry out a terminate, and drop the
// messages that will never take effect.
//
// An instance whose commit cannot be encoded is only tried again, as after any fault. It must keep its messages in
// hand, since the results of activities among them could not be stored either.

// codecPause is how long an instance is postponed after its codec has failed.
const codecPause = 10 * time.Second

// firstUndecoded returns why a message of the batch could not be decoded, or nil.
func firstUndecoded(batch []*queue.Delivery) error {
	for _, d := range batch {
		if d.Undecoded != nil {
			return d.Undecoded
		}
	}
	return nil
}

// postponeForKey leaves an instance alone whose data cannot be decoded.
func (m *Manager) postponeForKey(ctx context.Context, s *session, batch []*queue.Delivery, cause *codec.Error) {
	m.abandonAcks(ctx, s)
	s.drop()
	batch = m.handleWithoutKey(ctx, s.id, batch)
	if len(batch) == 0 {
		return
	}
	m.stallForKey(ctx, s, cause)
	pause := codecPause
	if cause.IsKeyMissing() {
		pause = failingPause
	}
	m.postponeInstance(ctx, s, batch, postponement{until: time.Now().Add(pause), forKey: true})
}

// handleWithoutKey finishes the messages that need no key, and returns the others. After a fault it returns them all.
func (m *Manager) handleWithoutKey(ctx context.Context, id string, batch []*queue.Delivery) (left []*queue.Delivery) {
	for _, d := range batch {
		if err := control.TerminateWithoutKey(ctx, m.store, d); err != nil {
			m.cfg.Log.Warn("cannot terminate an instance; retrying", zap.String("instance", id), zap.Error(err))
		}
	}
	batch = slices.DeleteFunc(batch, (*queue.Delivery).Done)
	if len(batch) > 0 {
		_ = m.discardWithoutKey(ctx, id, batch) // What is not discarded now is judged again later.
	}
	return slices.DeleteFunc(batch, (*queue.Delivery).Done)
}

// discardWithoutKey drops the messages of an instance that has been terminated or purged, unless they have an effect.
func (m *Manager) discardWithoutKey(ctx context.Context, id string, batch []*queue.Delivery) error {
	stored := m.store.AsStored()
	head, err := stored.StoredStatus(ctx, id)
	if err != nil || head.Status.Live() {
		return err
	}
	r, err := stored.Load(ctx, id)
	if err != nil {
		return err
	}
	if err := stored.Settle(ctx, r); err != nil {
		return err
	}
	b := triage(r.Record, stored.Conditions(), batch)
	return controlqueue.Dispose(ctx, m.store.Queues, &controlqueue.Disposal{Discard: b.disposal.Discard})
}

// stallForKey has the status say what the codec cannot do. If that fails, the next try of the instance says it.
func (m *Manager) stallForKey(ctx context.Context, s *session, cause *codec.Error) {
	stored := m.store.AsStored()
	r, err := stored.LoadHead(ctx, s.id)
	if err != nil {
		return
	}
	text := instance.KeyStall(m.cfg.WorkerID, cause)
	if r.Instance().Stalled == text {
		return
	}
	m.cfg.Log.Error("instance stalled", zap.String("instance", s.id), zap.String("reason", text))
	if !r.CanStallForKey() {
		return
	}
	isOutboxSent := s.sent == r.Revision()
	err = stored.AmendWithoutSending(ctx, r, func(c *instance.Checkpoint) { c.StallForKey(text) })
	if err == nil && isOutboxSent {
		s.sent = r.Revision()
	}
}
