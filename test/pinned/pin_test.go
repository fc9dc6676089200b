package pinned

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

var isPinning = flag.Bool("pin", false, "keep this build's hubs in the folders that testdata lacks")

// TestPin stores hubs with this build, and carries them on as those of earlier builds are.
func TestPin(t *testing.T) {
	for name, p := range releases {
		if p.firstLife == nil || (*isPinning && has("testdata", name)) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := filepath.Join(t.TempDir(), name)
			if *isPinning {
				folder = filepath.Join("testdata", name)
			}
			if err := os.Mkdir(folder, 0o755); err != nil {
				t.Fatal(err)
			}
			p.pin(t, folder)
			p.carryOn(t, folder)
			t.Log("the checksum is", checksumOf(t, folder))
		})
	}
}

// pin fills a folder. An ordinary run takes only one store, since the others are slow, and have their hubs in testdata.
func (p pinned) pin(t *testing.T, folder string) {
	takesEveryStore := *isPinning || world.Soak
	switch {
	case p.isOnlyForPostgres:
		p.pinPostgres(t, folder)
	case takesEveryStore:
		p.pinSQLite(t, folder)
		p.pinAzure(t, folder)
		p.pinPostgres(t, folder)
	default:
		p.pinSQLite(t, folder)
	}
}

func (p pinned) pinSQLite(t *testing.T, folder string) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "hub.db")
		l := p.firstLife(t, func(azurite.Hook) taskhub.Storage { return sqlite.File(path) })
		l.write(folder, exportFile, storage.Compress(l.export()))
		l.ok(l.hub.Close())
		file, err := os.ReadFile(path)
		l.ok(err)
		l.write(folder, sqliteFile, storage.Compress(file))
	})
}

func (p pinned) pinAzure(t *testing.T, folder string) {
	synctest.Test(t, func(t *testing.T) {
		account := azurite.New(t).SetFaults(azurite.Faults{})
		l := p.firstLife(t, func(hook azurite.Hook) taskhub.Storage { return onAzure(account, hook) })
		l.ok(l.hub.Close())
		l.write(folder, azureFile, account.Dump())
	})
}

func (p pinned) pinPostgres(t *testing.T, folder string) {
	synctest.Test(t, func(t *testing.T) {
		db := pgtest.New(t)
		l := p.firstLife(t, func(azurite.Hook) taskhub.Storage { return onPostgres(db) })
		l.write(folder, exportFile, storage.Compress(l.export()))
		l.ok(l.hub.Close())
		l.write(folder, postgresFile, db.Dump())
	})
}

func (l life) write(folder, file string, data []byte) {
	l.ok(os.WriteFile(filepath.Join(folder, file), data, 0o644))
}

// firstLife fills a hub, and returns a client of it. Its worker has been killed.
func firstLife(t *testing.T, store func(azurite.Hook) taskhub.Storage) life {
	l := open(t, store(nil), taskhub.Options{Name: "Pinned", Partitions: 3})
	var k killer
	doomed := open(t, faulty.Store(store(k.onRequest), k.onCall), taskhub.Options{Name: "Pinned"}).hub
	w, err := doomed.StartWorker(l.ctx(),
		code(true, func(ctx context.Context, key string) (string, error) {
			err := taskhub.Signal(ctx, l.hub, Append, Note.Key("key"), key, nil)
			<-ctx.Done()
			return "", errors.Join(err, ctx.Err())
		}), &taskhub.WorkerOptions{ID: "first"})
	l.ok(err)
	start := func(o orchestration, id, input string, at time.Time) {
		tags := map[string]string{"région": "nord"}
		if o == Echo && input == large {
			tags["note"] = large[:7000*len("größer 🙂 ")]
		}
		trace := &history.Trace{Parent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}
		traced := telemetry.WithStoredSpan(l.ctx(), trace)
		_, err := taskhub.Start(traced, l.hub, o, input, &taskhub.StartOptions{ID: id, At: at, Tags: tags})
		l.ok(err)
	}
	var now time.Time
	later := time.Now().Add(20 * day)

	start(Echo, "done/#1 é", large, now)
	start(Fragile, "failed", "once", now)
	start(Fragile, "retry", "retry", now)
	start(Sleeper, "timer", "", now)
	start(Echo, "scheduled", "s", later)
	start(Parent, "parent", "p", now)
	start(Locker, "holder", "h", now)
	start(Looper, "loop", "", now)
	start(Keyed, "activity", "", now)
	start(Late, "stalled", "l", now)
	start(Varied, "varied", "v", now)
	start(Redone, "rewound", "r", now)
	start(Hasty, "hasty", "h", now)
	start(Waiter, "large", large, now)
	for _, id := range []string{"event", "suspended", "terminated", "canceled"} {
		start(Waiter, id, "w", now)
	}
	l.ok(taskhub.Signal(l.ctx(), l.hub, Append, Note.Key("large"), large, nil))
	l.ok(taskhub.Signal(l.ctx(), l.hub, Append, Note.Key("large"), "!", &taskhub.SignalOptions{At: later}))
	l.ok(taskhub.Signal(l.ctx(), l.hub, Stamp, Note.Key("dead"), "d", nil))
	l.signalOnce()
	l.ok(l.hub.SetRetention(l.ctx(), 365*day, nil))
	settle()

	l.ok(taskhub.Signal(l.ctx(), l.hub, Append, Note.Key("a"), "s", nil))
	l.ok(errors.Join(l.hub.Rewind(l.ctx(), "varied", "", nil), l.hub.Suspend(l.ctx(), "event", "", nil)))
	l.ok(l.hub.Suspend(l.ctx(), "suspended", "", nil))
	l.ok(l.hub.Terminate(l.ctx(), "terminated", "no need", nil))
	l.ok(l.hub.Cancel(l.ctx(), "canceled", "", nil))
	settle()
	start(Locker, "next holder", "n", now)
	l.ok(l.hub.Resume(l.ctx(), "event", "", nil))
	l.raise("event", "1")
	l.raise("suspended", "1", "2")
	time.Sleep(8 * time.Minute) // the unknown activity is first tried 16 times, each after up to 15 s and a poll

	start(Wide, "wide", "x", now)
	settle()
	same(l, "the worker's death", k.dead.Load(), true)
	gone, cancel := context.WithCancel(l.ctx())
	cancel()
	// The worker is cut off from its store, so it cannot release anything.
	_ = w.Stop(gone)
	l.ok(doomed.Close())
	start(Echo, "pending", "p", now)
	l.raise("large", large)
	l.ok(l.hub.Rewind(l.ctx(), "rewound", "", nil))
	settle()
	return l
}

// killer cuts a worker off from its store as soon as the first episode of Wide is committed.
// On Azure its rows are then still in the journal, and none of its activities is sent.
type killer struct{ committing, dead atomic.Bool }

var errKilled = errors.New("killed")

func (k *killer) onCall(c faulty.Call, do func() error) error {
	if k.dead.Load() {
		return errKilled
	} else if c.Change == nil || len(c.Change.Events) < width {
		return do()
	}
	k.committing.Store(true)
	defer k.dead.Store(true)
	return errors.Join(do(), errKilled)
}

func (k *killer) onRequest(r azurite.Request, do func() error) error {
	if k.dead.Load() {
		return errKilled
	}
	k.dead.Store(k.committing.Load() && r.Write && strings.HasSuffix(r.Resource, "history"))
	return do()
}

// export returns what "taskhub export --history" writes.
func (l life) export() []byte {
	var out bytes.Buffer
	for e, err := range l.hub.Export(l.ctx(), tracking.Query{}, &taskhub.ExportOptions{History: true}) {
		l.ok(errors.Join(err, json.NewEncoder(&out).Encode(view.Export(e.Instance, e.History, true, e.Damage))))
	}
	return out.Bytes()
}
