package pinned

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The code and the two lives of format2-transactions.

// transactingCode has an activity that commits its result in a transaction of its own. The result is what run returns.
func transactingCode(run func() string) *task.Registry {
	reg := task.NewRegistry()
	postgres.Register(reg, Copy, func(context.Context, pgx.Tx, string) (string, error) { return run(), nil })
	Echo.Register(reg, echo)
	return reg
}

var transacting = pinned{
	checksum:          "9aa0bec9ef5d1d2a68b0930a3b58c3966059c7ced9e020a4134bbdee903dd460",
	code:              transactingCode(nil),
	firstLife:         firstLifeOfTransactions,
	secondLife:        secondLifeOfTransactions,
	isOnlyForPostgres: true,
}

func firstLifeOfTransactions(t *testing.T, store func(azurite.Hook) taskhub.Storage) life {
	l := open(t, store(nil), taskhub.Options{Name: "Pinned", Partitions: 3})
	var k killer
	doomed := open(t, faulty.Store(store(nil), k.onCall), taskhub.Options{Name: "Pinned"}).hub
	reg := transactingCode(func() string {
		k.dead.Store(true) // Only the activity's own transaction still reaches the database.
		return "committed in the first life"
	})
	w, err := doomed.StartWorker(l.ctx(), reg, &taskhub.WorkerOptions{ID: "first"})
	l.ok(err)
	_, err = taskhub.Start(l.ctx(), l.hub, Echo, "", &taskhub.StartOptions{ID: "unreported"})
	l.ok(err)
	settle()
	gone, cancel := context.WithCancel(l.ctx())
	cancel()
	// The worker is cut off from its store, so it cannot release anything.
	_ = w.Stop(gone)
	l.ok(doomed.Close())
	return l
}

func secondLifeOfTransactions(t *testing.T, store taskhub.Storage) {
	time.Sleep(time.Hour)
	l := open(t, store, taskhub.Options{Name: "Pinned", MustExist: true})
	same(l, "whether the instance is live", l.status("unreported").Status.Live(), true)
	var ranAgain atomic.Bool
	reg := transactingCode(func() string {
		ranAgain.Store(true)
		return "committed in the second life"
	})
	_, err := l.hub.StartWorker(l.ctx(), reg, nil)
	l.ok(err)
	l.checkResults(map[string]string{"unreported": "committed in the first life"})
	same(l, "whether the activity has run again", ranAgain.Load(), false)
	l.checkHealthy()
}
