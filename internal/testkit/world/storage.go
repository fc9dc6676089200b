package world

import (
	"time"

	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/tracking"
)

// RawHub opens the hub's storage, below the engine.
func (w *World) RawHub() *storage.Hub {
	hub := storagetest.Open(w.T, w.Store, "taskhub")
	if w.Tracking != nil {
		hub.Tracking = w.Tracking
	}
	return hub
}

// LoseMessages empties the queues, as an operator's mistake would.
func (w *World) LoseMessages() {
	hub := w.RawHub()
	lock := storage.Lock{Reader: 1, For: time.Minute}
	queues, err := hub.AllQueues(w.Ctx())
	w.OK(err)
	for _, q := range queues {
		w.Until(q.String()+" is empty", func() bool {
			items, err := hub.Queues.Receive(w.Ctx(), q, lock, hub.Traits.ReceiveBatch, storage.Filter{})
			w.OK(err)
			w.OK(hub.Queues.Delete(w.Ctx(), items))
			left, err := hub.Queues.Count(w.Ctx(), q)
			w.OK(err)
			return left == 0
		})
	}
}

// BlobNames returns the names of the hub's blobs, without those in which workers say that they are live.
func (w *World) BlobNames() (names []string) {
	hub := w.RawHub()
	for b, err := range storage.ListBlobs(w.Ctx(), hub.Blobs, "") {
		w.OK(err)
		if !presence.IsBlobName(b.Name) {
			names = append(names, b.Name)
		}
	}
	w.OK(hub.Close())
	return names
}

// CheckEmpty checks that the hub holds no row, blob or message, and nothing but tombstones for these IDs.
func (p *Process) CheckEmpty(ids ...string) {
	w := p.World
	w.Helper()
	p.UntilQuiet()
	Same(w, "blobs", w.BlobNames(), nil)
	instances := w.RawHub().Instances()
	page, err := instances.Rows(w.Ctx(), tracking.Query{}, "", 100)
	w.OK(err)
	Same(w, "status rows", page.Rows, nil)
	for _, id := range ids {
		record, err := instances.Load(w.Ctx(), id)
		w.OK(err)
		Same(w, "instance "+id, record.Head.Instance, tracking.Instance{})
		Same(w, "history of "+id, record.History, nil)
	}
}
