package sim

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/tracking"
)

// These wrappers lie below all faults, and show the auditor each write that lands.

func (a *auditor) watch(hub *storage.Hub, who string) {
	hub.Queues = tracedQueues{hub.Queues, a.s, who}
	if hub.Atomic != nil {
		hub.Atomic = watchedAtomic{hub.Atomic, a, who}
	} else {
		hub.Tracking = a.tracking(hub.Tracking, who)
	}
}

func (a *auditor) tracking(store tracking.Store, who string) tracking.Store {
	return watchedTracking{store, a, who}
}

// inTurn makes a write, and audits it before the next write to the same ID can begin.
func (a *auditor) inTurn(id string, write func() error, audit func()) error {
	var turn chan struct{}
	a.locked(func() { turn = a.record(id).turn })
	turn <- struct{}{}
	defer func() { <-turn }()
	err := write()
	if err == nil {
		a.locked(audit)
	}
	return err
}

// commit also reads back the payloads that the auditor needs, which must be there by now.
func (a *auditor) commit(
	ctx context.Context, who, id string, c tracking.Change, write func() (tracking.Revision, error),
) (v tracking.Revision, err error) {
	err = a.inTurn(id, func() (err error) {
		v, err = write()
		if err != nil {
			return err
		}
		c.Events = slices.Clone(c.Events)
		payloads := []*history.Payload{&c.Head.Instance.Input, &c.Head.Instance.Output}
		if flow.IsRecord(id) {
			payloads = append(payloads, &c.Head.State)
		}
		for i := range c.Events {
			switch c.Events[i].Kind {
			case history.EventRaised, history.EntityCalled, history.TaskScheduled:
				payloads = append(payloads, &c.Events[i].Payload)
			default:
				if isOfReset(id) {
					payloads = append(payloads, &c.Events[i].Payload)
				}
			}
		}
		if err := largemessage.New(a.s.raw).Resolve(ctx, payloads...); err != nil {
			a.s.failf(id, "a commit points at a blob that cannot be read: %v", err)
		}
		return nil
	}, func() { a.committed(who, id, c, v) })
	return v, err
}

type watchedTracking struct {
	tracking.Store
	a   *auditor
	who string
}

func (w watchedTracking) Commit(ctx context.Context, id string, c tracking.Change) (tracking.Revision, error) {
	return w.a.commit(ctx, w.who, id, c, func() (tracking.Revision, error) { return w.Store.Commit(ctx, id, c) })
}

func (w watchedTracking) Delete(ctx context.Context, id string, v tracking.Revision) error {
	return w.a.inTurn(id, func() error { return w.Store.Delete(ctx, id, v) },
		func() { w.a.committed(w.who, id, tracking.Change{Head: tracking.Head{Revision: v}}, "") })
}

func (w watchedTracking) PutRow(ctx context.Context, r tracking.Row) (v tracking.Revision, err error) {
	err = w.a.inTurn(r.Instance.ID, func() (err error) {
		v, err = w.Store.PutRow(ctx, r)
		return err
	}, func() { w.a.listed(w.who, r.Instance.ID, r) })
	return v, err
}

func (w watchedTracking) DeleteRow(ctx context.Context, id string, v tracking.Revision) error {
	write := func() error { return w.Store.DeleteRow(ctx, id, v) }
	audit := func() { w.a.listed(w.who, id, tracking.Row{}) }
	return w.a.inTurn(id, write, audit)
}

type watchedAtomic struct {
	storage.Atomic
	a   *auditor
	who string
}

func (w watchedAtomic) Apply(ctx context.Context, tx storage.Transaction) (applied storage.Applied, err error) {
	write := func() (_ tracking.Revision, err error) {
		applied, err = w.Atomic.Apply(ctx, tx)
		return applied.Revision, err
	}
	if tx.Change == nil {
		_, err = write()
	} else {
		_, err = w.a.commit(ctx, w.who, tx.Instance, *tx.Change, write)
	}
	if err == nil {
		w.a.s.trace.messages(w.who, "consumes", tx.Consume)
		w.a.s.trace.messages(w.who, "sends", applied.Sent)
		w.a.sent(ctx, w.who, tx.Send)
	}
	return applied, err
}

func (w watchedAtomic) Purge(ctx context.Context, all []storage.Removal) (removed []bool, _ error) {
	removed = make([]bool, len(all))
	for i, r := range all {
		err := w.a.inTurn(r.Instance, func() error {
			one, err := w.Atomic.Purge(ctx, all[i:i+1])
			copy(removed[i:], one)
			return err
		}, func() {
			if removed[i] {
				w.a.committed(w.who, r.Instance, tracking.Change{Head: tracking.Head{Revision: r.Revision}}, "")
			}
		})
		if err != nil {
			return removed, err
		}
	}
	return removed, nil
}

type tracedQueues struct {
	storage.Queues
	s   *sim
	who string
}

func (q tracedQueues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	items, err := q.Queues.Send(ctx, out)
	if err == nil {
		q.s.trace.messages(q.who, "sends", items)
		q.s.keep(items)
		q.s.audit.sent(ctx, q.who, out)
	}
	return items, err
}

func (q tracedQueues) Receive(
	ctx context.Context, from storage.Queue, lock storage.Lock, limit int, filter storage.Filter,
) ([]storage.Item, error) {
	items, err := q.Queues.Receive(ctx, from, lock, limit, filter)
	q.s.trace.messages(q.who, "receives", items)
	q.s.audit.received(ctx, q.who, items)
	return items, err
}

func (q tracedQueues) ReceiveGroups(
	ctx context.Context, from storage.Queue, lock storage.Lock, groups []string, limitEach int,
) ([]storage.Item, error) {
	items, err := q.Queues.ReceiveGroups(ctx, from, lock, groups, limitEach)
	q.s.trace.messages(q.who, "receives ahead", items)
	q.s.audit.received(ctx, q.who, items)
	return items, err
}

func (q tracedQueues) Take(ctx context.Context, items []storage.Item, lock storage.Lock) ([]storage.Item, error) {
	taken, err := q.Queues.Take(ctx, items, lock)
	q.s.trace.messages(q.who, "withdraws", taken)
	for _, item := range taken {
		q.s.audit.withCall(ctx, item.Body, func(c *sentCall, _ storage.Envelope) { c.pickUps++ })
		q.s.count("withdrawn activity")
	}
	return taken, err
}

func (q tracedQueues) Delete(ctx context.Context, items []storage.Item) error {
	q.s.trace.messages(q.who, "deletes", items)
	return q.Queues.Delete(ctx, items)
}

func (q tracedQueues) Update(ctx context.Context, updates []storage.Update) []storage.Updated {
	for _, u := range updates {
		if u.Release {
			q.s.trace.messages(q.who, "releases", []storage.Item{u.Item})
		}
	}
	return q.Queues.Update(ctx, updates)
}
