package session

import (
	"context"
	"errors"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// atomic is the protocol of a back end with transactions: every change is one.
type atomic struct{ *Ledger }

func (p atomic) commit(ctx context.Context, c *checkpoint, consumed []*mail.Delivery) error {
	handOver, err := p.apply(ctx, c, consumed)
	if err == nil {
		handOver()
	}
	return err
}

func (p atomic) apply(ctx context.Context, c *checkpoint, consumed []*mail.Delivery) (handOver func(), _ error) {
	// A message never points at a blob of the record.
	if err := p.resolve(ctx, c.record, payloadsOf(c.send)...); err != nil {
		return nil, err
	}
	s, err := c.seal(p.large, false)
	if err != nil {
		return nil, err
	}
	tx := storage.Transaction{Instance: c.id, Change: &s.change, PutBlobs: s.blobs, DeleteBlobs: s.garbage}
	c.version, handOver, err = p.office.Apply(ctx, tx, p.letters(c.send), consumed)
	return handOver, err
}

func (atomic) settle(context.Context, *record) error { return nil }

func (p atomic) create(ctx context.Context, start history.Message, admit func(*record) error) error {
	r := &record{id: start.To.InstanceID, whole: true} // most IDs are new, so try before looking
	for {
		c := p.checkpoint(r)
		c.begin(start)
		c.send = append(c.send, c.wake(r.inst.StartAt))
		handOver, err := p.apply(ctx, c, nil)
		if err == nil {
			p.handOn(r)
			handOver()
		}
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
		if r, err = p.head(ctx, r.id); err != nil {
			return err
		}
		if err := admit(r); err != nil {
			return err
		}
	}
}

func (p atomic) purge(ctx context.Context, r *record) error {
	if r.inst.Status == "" {
		return outcome.ErrNotFound
	}
	removed, err := p.hub.Atomic.Purge(ctx, []storage.Removal{removal(r.inst, r.version)})
	if err == nil && !removed[0] {
		return tracking.ErrConflict
	}
	return err
}

func removal(in tracking.Instance, v tracking.Revision) storage.Removal {
	return storage.Removal{Instance: in.ID, Revision: v, Blobs: belongings(addressOf(in))}
}

// PurgeRows purges together those finished instances that are still as they were listed,
// where rows are heads. It returns the rows that are left for [Ledger.Purge] to judge.
func (l *Ledger) PurgeRows(ctx context.Context, rows []tracking.Row, purged func(id string)) (left []tracking.Row, _ error) {
	// A stub stands for a head that cannot be read, and so does not tell which blobs are the instance's.
	needsJudging := func(r tracking.Row) bool { return r.Stub || !r.Instance.Status.Finished() }
	if l.hub.Tracking != nil || len(rows) == 0 || slices.ContainsFunc(rows, needsJudging) {
		return rows, nil
	}
	all := make([]storage.Removal, len(rows))
	for i, row := range rows {
		all[i] = removal(row.Instance, row.Revision)
	}
	removed, err := l.hub.Atomic.Purge(ctx, all)
	for i, gone := range removed {
		if gone {
			purged(all[i].Instance)
		} else {
			left = append(left, rows[i])
		}
	}
	return left, err
}
