package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/tracking"
)

// sorted is a batch, divided by the fates of its messages.
type sorted struct {
	by      [bury + 1][]*mail.Delivery
	reasons map[*mail.Delivery]string
}

// turn takes one batch of a session as far as it can. The deliveries that it
// does not finish belong at the front of the next batch.
func (m *Manager) turn(ctx context.Context, s *session, batch []*mail.Delivery, released bool) error {
	l := m.cfg.Ledger
	b, sit, err := m.sort(ctx, s, batch, released)
	if errors.Is(err, tracking.ErrCorrupt) && !errors.Is(err, errLater) {
		m.writeOff(ctx, s)
		return m.setAside(ctx, s.id, batch, "the instance cannot be loaded: "+err.Error())
	} else if err != nil {
		return err
	}

	if consumed := slices.Concat(b.by[begin], b.by[run], b.by[refuse], b.by[rewind]); len(consumed) > 0 {
		c := &checkpoint{record: s.record, situation: sit}
		retry, err := m.decide(ctx, s, c, b)
		if err == nil {
			consumed = slices.DeleteFunc(consumed, func(d *mail.Delivery) bool { return d == retry })
			if c.carried = s.carried(consumed); c.changed {
				err = l.commit(ctx, c, consumed)
			}
		}
		if err != nil {
			s.drop()
			return err
		}
		in := s.record.inst
		err = m.conclude(ctx, s, consumed)
		l.observer(in)
		if in.Status == history.Failed && c.ended {
			// Not its text, which may quote a payload.
			m.cfg.Log.Warn("instance failed", zap.String("instance", in.ID), zap.String("orchestration", in.Name), zap.String("type", in.Failure.Type))
		}
		if err != nil {
			return err
		}
		l.withdraw(ctx, c)
		if retry != nil {
			b.by[putBack] = append(b.by[putBack], retry)
		}
	}
	if slices.ContainsFunc(b.by[bury], func(d *mail.Delivery) bool {
		return isForeignStart(d.Message) && d.To.ExecutionID == s.record.announced.ExecutionID
	}) {
		s.record.dismiss()
	}
	if len(b.by[bury])+len(b.by[discard]) > 0 {
		if err := m.payOff(ctx, s); err != nil {
			return err
		}
	}
	return m.dispose(ctx, b)
}

// sort triages a batch, on a record that is recent enough for each verdict.
func (m *Manager) sort(ctx context.Context, s *session, batch []*mail.Delivery, released bool) (sorted, situation, error) {
	l := m.cfg.Ledger
	arrivals := slices.Grow(make([]arrival, 0, 1), len(batch)) // the usual one stays on the stack
	for _, d := range batch {
		if arrivals = append(arrivals, arrival{d.Message, d.Tries}); isForeignStart(d.Message) {
			s.drop() // it is judged by the status row, which only a load reads
			l.nursery.take(s.id)
		}
	}
	for {
		fresh := false
		if !released {
			var err error
			if fresh, err = m.prepare(ctx, s, batch); err != nil {
				return sorted{}, situation{}, err
			}
		}
		sit := l.situation()
		sit.released = released
		var b sorted
		for i, v := range triage(s.record, sit, arrivals) {
			if b.by[v.fate] = append(b.by[v.fate], batch[i]); v.reason != "" {
				if b.reasons == nil {
					b.reasons = map[*mail.Delivery]string{}
				}
				b.reasons[batch[i]] = v.reason
			}
		}
		// What runs is checked by its commit. Nothing else may rest on a cache.
		if fresh || released || len(b.by[run])+len(b.by[hide]) == len(batch) && !s.record.dormant() {
			return b, sit, nil
		}
		if current, err := l.current(ctx, s.record); current || err != nil {
			return b, sit, err
		}
		s.drop()
	}
}

// prepare gives a session a record on which it can commit, and reports whether that was read just now.
func (m *Manager) prepare(ctx context.Context, s *session, batch []*mail.Delivery) (fresh bool, err error) {
	l := m.cfg.Ledger
	if s.record == nil && len(s.consumed)+len(s.loans) == 0 {
		s.record = l.nursery.take(s.id)
	}
	if fresh = s.record == nil; fresh {
		r, err := l.load(ctx, s.id)
		if err != nil {
			return false, err
		}
		if r.dropAnswered(batch); r.version == s.sent {
			r.owed.unsent = nil
		}
		s.record = r
	}
	if !s.record.owed.putOff {
		err = m.settle(ctx, s)
	}
	return fresh, err
}

func (m *Manager) settle(ctx context.Context, s *session) error {
	if err := m.cfg.Ledger.office.Redeem(ctx, s.loans); err != nil {
		return fmt.Errorf("send: %w", err)
	}
	s.loans = nil
	return m.noteSettling(s, m.cfg.Ledger.protocol.settle(ctx, s.record))
}

// noteSettling keeps the record after a passing fault, so that the next try does only what is left.
func (m *Manager) noteSettling(s *session, err error) error {
	if err == nil {
		s.sent = s.record.version
	} else if s.record.notes.Purging || errors.Is(err, tracking.ErrConflict) {
		s.drop()
	}
	return err
}

// dispose deals with the messages that do not take effect. If it is to delete any, the record is settled.
func (m *Manager) dispose(ctx context.Context, b sorted) error {
	o := m.cfg.Ledger.office
	o.HandBack(ctx, b.by[handBack]...)
	controlqueue.PutBack(ctx, o, b.by[putBack])
	controlqueue.Hide(ctx, o, b.by[hide])
	for _, d := range b.by[bury] {
		if err := o.Bury(ctx, d, b.reasons[d]); err != nil {
			return err
		}
	}
	if err := o.Delete(ctx, b.by[discard]...); err != nil {
		return err
	}
	for _, d := range b.by[discard] {
		o.Discarded(d.Message, b.reasons[d])
	}
	return nil
}
