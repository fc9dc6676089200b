package pinned

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/outside"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/storage/azure"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestMain(m *testing.M) { os.Exit(outside.Main{M: m}.Run()) }

// These are the files that a folder of testdata can have.
const (
	sqliteFile   = "sqlite.db.gz"
	azureFile    = "azure.jsonl"
	exportFile   = "export.jsonl.gz"
	postgresFile = "postgres.sql"
)

// life is an open hub, on the fake clock.
type life struct {
	*testing.T
	hub *taskhub.Hub
}

func open(t *testing.T, store taskhub.Storage, o taskhub.Options) life {
	l := life{T: t}
	var err error
	l.hub, err = taskhub.Open(t.Context(), store, &o)
	l.ok(err)
	t.Cleanup(func() { l.ok(l.hub.Close()) })
	return l
}

func onAzure(account *azurite.Account, hook azurite.Hook) taskhub.Storage {
	return azure.ConnectionString(account.ConnectionString(), azure.Transport(account.Transport(hook)))
}

// onPostgres has no notifications, since the fake clock would stand still while a listener waits on its socket.
func onPostgres(db *pgtest.Database) taskhub.Storage {
	return postgres.Pool(db.FakeClockPool(nil), postgres.WithoutNotifications())
}

func (l life) ok(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func same[T comparable](l life, what string, got, want T) {
	l.Helper()
	if got != want {
		l.Errorf("%s (-want +got):\n%.2000s", what, cmp.Diff(fmt.Sprint(want), fmt.Sprint(got)))
	}
}

// ctx returns a context that outlasts the leases and locks of the worker that was killed.
func (l life) ctx() context.Context {
	ctx, cancel := context.WithTimeout(l.Context(), 5*time.Minute)
	l.Cleanup(cancel)
	return ctx
}

func (l life) status(id string) tracking.Instance {
	l.Helper()
	in, err := l.hub.Status(l.ctx(), id, nil)
	l.ok(err)
	return in
}

func (l life) raise(id string, words ...string) {
	l.Helper()
	for _, word := range words {
		l.ok(taskhub.Raise(l.ctx(), l.hub, id, Word, word, &taskhub.RaiseOptions{Key: word[:1]}))
	}
}

// signalOnce sends a signal that takes effect once, even if both lives of the hub send it.
func (l life) signalOnce() {
	l.ok(taskhub.Signal(l.ctx(), l.hub, Append, Note.Key("once"), "o", &taskhub.SignalOptions{Key: "k"}))
}

func (l life) note(key string) string {
	l.Helper()
	e, err := taskhub.GetEntity(l.ctx(), l.hub, Note.Key(key), nil)
	l.ok(err)
	return e.State
}

// checkHealthy has the doctor look at the hub.
func (l life) checkHealthy() {
	l.Helper()
	_, err := l.hub.Doctor(l.ctx(), &taskhub.DoctorOptions{OnProblem: func(p taskhub.Problem) { l.Error(p) }})
	l.ok(err)
}

// settle gives a worker the time to do all that it can, at any store's pace.
func settle() { time.Sleep(45 * time.Second) }
