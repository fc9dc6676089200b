package storagetest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

func oneEvent(v tracking.Revision) tracking.Change {
	return tracking.Change{
		Head:   tracking.Head{Revision: v, Instance: tracking.Instance{ID: "a", Status: history.Running}, Length: 1},
		Events: []history.Event{{Kind: history.EventRaised}},
	}
}

func (s suite) transactions() {
	hub := s.open("hub")
	ctx := s.Context()
	if hub.Atomic == nil {
		same(s, "whether a back end without transactions has a tracking store", hub.Tracking != nil, true)
		return
	}
	s.sendAll(hub, storage.Control(0), "one two")
	items := s.expect(hub, storage.Control(0), reader(1), 9, "one two")
	s.is(hub.Queues.Delete(ctx, items[1:]), nil)
	for _, name := range []string{"old", "a/1", "a/2", "a0"} {
		s.is(hub.Blobs.Put(ctx, storage.Blob{Name: name}), nil)
	}
	tx := storage.Transaction{
		Instance: "a", Change: new(oneEvent("")), Consume: items,
		PutBlobs: []storage.Blob{{Name: "new"}}, DeleteBlobs: []string{"old", "a/"},
		Send: []storage.Outgoing{
			{Queue: storage.Control(1), Instance: "a", Delay: time.Hour},
			{Queue: storage.Control(1), Instance: "ab", Delay: time.Hour},
		},
	}

	// A refusal undoes all of its own transaction, and nothing of those beside it.
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			_, err := hub.Atomic.Apply(ctx, tx)
			gone, ok := errors.AsType[*storage.GoneError](err)
			if !ok || !slices.Equal(gone.Keys, []string{items[1].Key}) {
				s.Errorf("consuming a deleted message: error = %v", err)
			}
		})
		wg.Go(func() {
			if _, err := hub.Queues.Send(ctx, []storage.Outgoing{{Queue: work}}); err != nil {
				s.Error(err)
			}
		})
	}
	wg.Wait()
	lengths := []int{s.count(hub, storage.Control(0)), s.count(hub, storage.Control(1)), s.count(hub, work)}
	same(s, "queue lengths", lengths, []int{1, 0, 20})
	same(s, "blobs", s.names(hub, ""), []string{"a/1", "a/2", "a0", "old"})

	s.expect(hub, storage.Control(0), reader(2), 9, "one")
	formerlyHeld := items[0]
	formerlyHeld.OnlyIfHeld = true
	_, err := hub.Atomic.Apply(ctx, storage.Transaction{Consume: []storage.Item{formerlyHeld}})
	_, gone := errors.AsType[*storage.GoneError](err)
	same(s, "whether a message counts as gone for a reader that has lost it", gone, true)

	s.expect(hub, storage.Control(0), reader(1), 9, "one")
	_, err = hub.Atomic.Apply(ctx, storage.Transaction{Consume: []storage.Item{formerlyHeld}})
	_, gone = errors.AsType[*storage.GoneError](err)
	same(s, "whether it still does once that reader has it again", gone, true)

	// Otherwise it can be consumed whoever has locked it.
	tx.Consume = items[:1]
	applied, err := hub.Atomic.Apply(ctx, tx)
	s.is(err, nil)
	tx.Consume = nil
	_, err = hub.Atomic.Apply(ctx, tx)
	s.is(err, tracking.ErrConflict)
	same(s, "queue lengths", []int{s.count(hub, storage.Control(0)), s.count(hub, storage.Control(1))}, []int{0, 2})
	same(s, "blobs", s.names(hub, ""), []string{"a0", "new"})
	revisions, err := hub.Atomic.Revisions(ctx, []string{"missing", "a", `"é`, "a"})
	s.is(err, nil)
	same(s, "revisions", revisions, []tracking.Revision{"", applied.Revision, "", applied.Revision})

	hasDue := func(group string) bool {
		found, err := hub.Atomic.HasDue(ctx, storage.Control(0), group)
		s.is(err, nil)
		return found
	}
	_, err = hub.Queues.Send(ctx, []storage.Outgoing{
		{Queue: storage.Control(0), Group: "now"},
		{Queue: storage.Control(0), Group: "later", Delay: time.Hour},
	})
	s.is(err, nil)
	_, err = hub.Queues.Receive(ctx, storage.Control(0), reader(1), 9, storage.Filter{})
	s.is(err, nil)
	same(s, "what is due", []bool{hasDue("now"), hasDue("later"), hasDue("none")}, []bool{true, false, false})

	// One activity follows another, whether or not a back end gives it the same place.
	next := storage.Transaction{Send: []storage.Outgoing{{Queue: work, Body: []byte("next"), Lock: reader(1)}}}
	next.Consume, err = hub.Queues.Send(ctx, next.Send)
	s.is(err, nil)
	_, err = hub.Atomic.Apply(ctx, next)
	s.is(err, nil)
	_, err = hub.Atomic.Apply(ctx, next)
	_, gone = errors.AsType[*storage.GoneError](err)
	same(s, "whether its predecessor is gone", gone, true)
	same(s, "work items", s.count(hub, work), 21)

	a := storage.Removal{Instance: "a", Revision: applied.Revision, Blobs: []string{"new"}}
	missing := storage.Removal{Instance: "b", Revision: a.Revision, Blobs: []string{"a0"}}
	removed, err := hub.Atomic.Purge(ctx, []storage.Removal{missing, a, a})
	s.is(err, nil)
	same(s, "removed", removed, []bool{false, true, false})
	same(s, "blobs after a purge", s.names(hub, ""), []string{"a0"})
	same(s, "delayed messages after a purge", s.count(hub, storage.Control(1)), 1)
}

func trackingOf(hub *storage.Hub) tracking.Store {
	if hub.Atomic == nil {
		return hub.Tracking
	}
	return &asStore{records: hub.Atomic}
}

// asStore lets the tracking suite test a back end whose heads double as status
// rows: it keeps the rows as the heads of a second hub.
type asStore struct {
	records, rows storage.Atomic
	// vacated holds the IDs that were last committed without an instance. A hub commits no such record to this kind of
	// back end.
	vacated sync.Map
}

var stubMark = history.TextPayload("stub")

func (a *asStore) Head(ctx context.Context, id string) (tracking.Head, error) {
	return a.records.Head(ctx, id)
}

func (a *asStore) Load(ctx context.Context, id string) (tracking.Record, error) {
	return a.records.Load(ctx, id)
}

func (a *asStore) Commit(ctx context.Context, id string, c tracking.Change) (tracking.Revision, error) {
	applied, err := a.records.Apply(ctx, storage.Transaction{Instance: id, Change: &c})
	a.vacated.Delete(id)
	if c.Head.Instance.Status == "" {
		a.vacated.Store(id, true)
	}
	return applied.Revision, err
}

func (a *asStore) Vacant(context.Context, string, int) (ids []string, _ string, _ error) {
	for id := range a.vacated.Range {
		ids = append(ids, id.(string))
	}
	return ids, "", nil
}

func (a *asStore) Delete(ctx context.Context, id string, v tracking.Revision) error {
	return purgeOne(ctx, a.records, id, v)
}

func purgeOne(ctx context.Context, from storage.Atomic, id string, v tracking.Revision) error {
	removed, err := from.Purge(ctx, []storage.Removal{{Instance: id, Revision: v}})
	if err == nil && !removed[0] {
		return tracking.ErrConflict
	}
	return err
}

func (a *asStore) Row(ctx context.Context, id string) (tracking.Row, error) {
	head, err := a.rows.Head(ctx, id)
	return tracking.Row{Revision: head.Revision, Instance: head.Instance, Stub: head.State.Equal(stubMark)}, err
}

func (a *asStore) PutRow(ctx context.Context, r tracking.Row) (tracking.Revision, error) {
	head := tracking.Head{Revision: r.Revision, Instance: r.Instance}
	if r.Stub {
		head.State = stubMark
	}
	change := &tracking.Change{Head: head}
	applied, err := a.rows.Apply(ctx, storage.Transaction{Instance: r.Instance.ID, Change: change})
	return applied.Revision, err
}

func (a *asStore) DeleteRow(ctx context.Context, id string, v tracking.Revision) error {
	return purgeOne(ctx, a.rows, id, v)
}

func (a *asStore) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	page, err := a.rows.Rows(ctx, q, token, limit)
	if err != nil {
		return page, err
	}
	for i, listed := range page.Rows {
		row, err := a.Row(ctx, listed.Instance.ID)
		if err != nil {
			return page, err
		}
		page.Rows[i].Stub = row.Stub
	}
	return page, nil
}
