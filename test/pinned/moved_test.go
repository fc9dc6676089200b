package pinned

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/taskhub"
)

// The two lives of format2-moved, in which the hub Pinned has become the hub Next of the same store.

var moved = pinned{
	checksum:       "d9d6e78b4b521312c7fe6ad87498525fc6e29c0568ae10259d9eb26672a16177",
	code:           code(false, nil),
	firstLife:      firstLifeOfMoved,
	secondLife:     secondLifeOfMoved,
	isMovedAlready: true,
}

func firstLifeOfMoved(t *testing.T, store func(azurite.Hook) taskhub.Storage) life {
	// The source keeps the location of its target, which would otherwise be a path or a port of one machine.
	located := faulty.Altered(store(nil), func(hub *storage.Hub) { hub.Location = "the same store" })
	l := open(t, located, taskhub.Options{Name: "Pinned", Partitions: 3})
	w, err := l.hub.StartWorker(l.ctx(), code(false, nil), nil)
	l.ok(err)
	_, err = taskhub.Start(l.ctx(), l.hub, Waiter, "w", &taskhub.StartOptions{ID: "event"})
	l.ok(err)
	l.raise("event", "1")
	settle()
	l.ok(w.Stop(l.ctx()))
	_, err = taskhub.Start(l.ctx(), l.hub, Echo, "p", &taskhub.StartOptions{ID: "pending"})
	l.ok(err)
	l.ok(l.hub.Close())
	l.ok(move(t, located, located, taskhub.MoveOptions{TargetName: "Next", TargetPartitions: 2}))
	return open(t, located, taskhub.Options{Name: "Next", MustExist: true})
}

func secondLifeOfMoved(t *testing.T, store taskhub.Storage) {
	time.Sleep(time.Hour)
	_, err := taskhub.Open(t.Context(), store, &taskhub.Options{Name: "Pinned"})
	if !errors.Is(err, taskhub.ErrMoved) || !strings.Contains(fmt.Sprint(err), "is now hub Next at the same store") {
		t.Fatalf("the error of opening the source is %v, want a refusal that names the target", err)
	}
	l := open(t, store, taskhub.Options{Name: "Next", MustExist: true})
	l.ok(taskhub.DeleteMoved(l.ctx(), store, &taskhub.Options{Name: "Pinned"}))

	_, err = l.hub.StartWorker(l.ctx(), code(false, nil), nil)
	l.ok(err)
	// The instance has already had the first event, under the same key.
	l.raise("event", "1", "2")
	l.checkResults(map[string]string{"event": "w12", "pending": "p"})
	l.checkHealthy()
}
