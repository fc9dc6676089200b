package pinned

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// pinned is a folder of testdata.
type pinned struct {
	// checksum covers its files. If it fails, restore them: they stand for what users have stored.
	checksum string
	code     *task.Registry
	// firstLife fills a hub, and returns a client of it. It is nil where only an earlier release could do that.
	firstLife  func(*testing.T, func(azurite.Hook) taskhub.Storage) life
	secondLife func(*testing.T, taskhub.Storage)

	// keys has a letter for each key that the hubs are encrypted with.
	keys string
	// isOnlyForPostgres says that no other store has the feature.
	isOnlyForPostgres bool
	// isMovedAlready says that the hub cannot be moved again, since it is the source of a move.
	isMovedAlready bool
}

var releases = map[string]pinned{
	"format1": {
		checksum:   "2527df8f455e0695329e41974e59bbb94ea80ca71343652c1d7189cdccaae747",
		code:       code(false, nil),
		secondLife: secondLife,
	},
	"format1-edges": {
		checksum:   "127bc337ceaab8a6278363657d06e3b0916d1f769f1ee3841e65d08600b77e0b",
		code:       edges(false, nil),
		secondLife: secondLifeOfEdges,
	},
	"format2": {
		checksum:   "25f36aaef030cf9de048282adcf5442fbc2c607c444ff4048351f5b10645660e",
		code:       code(false, nil),
		firstLife:  firstLife,
		secondLife: secondLife,
	},
	"format2-calls":        calling,
	"format2-encrypted":    encrypted,
	"format2-limits":       limited,
	"format2-moved":        moved,
	"format2-resets":       resetting,
	"format2-schedules":    scheduled,
	"format2-talk":         talking,
	"format2-transactions": transacting,
}

func TestHubsOfEveryReleaseGoOn(t *testing.T) {
	for name, p := range releases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := filepath.Join("testdata", name)
			if got := checksumOf(t, folder); got != p.checksum {
				t.Fatalf("the files have changed: their checksum is %s", got)
			}
			p.carryOn(t, folder)
			if !p.isOnlyForPostgres && !p.isMovedAlready {
				t.Run("moved", func(t *testing.T) { p.moveAndCarryOn(t, folder) })
			}
		})
	}
}

func checksumOf(t *testing.T, folder string) string {
	sum := sha256.New()
	for _, file := range []string{sqliteFile, azureFile, exportFile, postgresFile} {
		if has(folder, file) {
			sum.Write(read(t, folder, file))
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func has(folder, file string) bool {
	_, err := os.Stat(filepath.Join(folder, file))
	return err == nil
}

func read(t *testing.T, folder, file string) []byte {
	data, err := os.ReadFile(filepath.Join(folder, file))
	if err == nil && strings.HasSuffix(file, ".gz") {
		var r io.Reader
		r, err = gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = io.ReadAll(r)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// unpack returns the path of a copy of a file.
func unpack(t *testing.T, folder, file string) string {
	path := filepath.Join(t.TempDir(), "copy")
	if err := os.WriteFile(path, read(t, folder, file), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// restore returns a store that holds a copy of what a file has pinned.
func restore(t *testing.T, folder, file string) taskhub.Storage {
	switch file {
	case sqliteFile:
		return sqlite.File(unpack(t, folder, file))
	case postgresFile:
		db := pgtest.New(t)
		db.Exec(string(read(t, folder, file)))
		return onPostgres(db)
	default:
		account := azurite.New(t).SetFaults(azurite.Faults{})
		account.Restore(read(t, folder, file))
		return onAzure(account, nil)
	}
}

func (p pinned) carryOn(t *testing.T, folder string) {
	t.Run("export", func(t *testing.T) { tasktest.Replay(t, p.code, unpack(t, folder, exportFile)) })
	for _, file := range []string{sqliteFile, azureFile, postgresFile} {
		if !has(folder, file) {
			continue
		}
		store, _, _ := strings.Cut(file, ".")
		t.Run(store, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { p.secondLife(t, restore(t, folder, file)) })
		})
	}
}

// secondLife opens a hub an hour after its first life began, and finishes everything in it.
func secondLife(t *testing.T, store taskhub.Storage) {
	time.Sleep(time.Hour)
	l := open(t, store, taskhub.Options{Name: "Pinned", MustExist: true})
	l.checkAsStored()

	reg := code(false, func(_ context.Context, key string) (string, error) { return key, nil })
	w, err := l.hub.StartWorker(l.ctx(), reg, nil)
	l.ok(err)
	for in, err := range l.hub.List(l.ctx(), tracking.Query{Name: string(Waiter)}, nil) {
		l.ok(err)
		if in.Parent != nil {
			l.raise(in.ID, "1", "2")
		}
	}
	// The instance has already had the first event, under the same key.
	l.raise("event", "1", "2")
	for _, id := range []string{"large", "holder", "next holder", "loop", "varied"} {
		l.raise(id, "2")
	}
	l.ok(errors.Join(l.hub.Resume(l.ctx(), "suspended", "", nil), l.hub.Rewind(l.ctx(), "failed", "", nil)))
	for d, err := range l.hub.DeadLetters(l.ctx(), nil) {
		l.ok(err)
		if d.Name == string(Stamp) {
			l.ok(l.hub.RetryDeadLetter(l.ctx(), d.ID, nil))
		}
	}
	l.signalOnce()
	l.checkResults(map[string]string{
		"event":       "w12",
		"suspended":   "w12",
		"parent":      "p12",
		"large":       large + large + "2",
		"holder":      "h2",
		"next holder": "h2sn2",
		"loop":        "oo!22",
		"failed":      "attempt 1",
		"activity":    l.note("key"),
		"stalled":     "l",
		"pending":     "p",
		"wide":        strings.Repeat("x", width),
		"varied":      "sent2", "detached": "v", "rewound": "first is true",
	})
	settle()
	same(l, "the state after a repeated key", l.note("once"), "o")
	same(l, "the state after the dead letter", l.note("dead"), "d")
	same(l, "the state before the scheduled signal", l.note("large"), large)
	for _, id := range []string{"timer", "retry", "scheduled"} {
		same(l, id+" is live", l.status(id).Status.Live(), true)
	}

	l.ok(w.Stop(l.ctx()))
	time.Sleep(30 * day)
	_, err = l.hub.StartWorker(l.ctx(), reg, nil)
	l.ok(err)
	l.checkResults(map[string]string{"timer": "rested", "retry": "attempt 2", "scheduled": "s"})
	settle()
	same(l, "the state after the scheduled signal", l.note("large"), large+"!")
	report, err := l.hub.Doctor(l.ctx(), &taskhub.DoctorOptions{OnProblem: func(p taskhub.Problem) { t.Error(p) }})
	l.ok(err)
	same(l, "the doctor has checked them all", report.Checked > instances, true)
	purged, err := l.hub.PurgeAll(l.ctx(), tracking.Query{Tags: map[string]string{"région": "nord"}}, nil)
	l.ok(err)
	same(l, "the number purged", purged, instances)
	info, err := l.hub.Info(l.ctx(), nil)
	l.ok(err)
	same(l, "the dead letters after the purge", info.DeadLetters, 0)
}

// instances counts the orchestrations of a hub.
const instances = 24

// checkAsStored reads what needs no worker.
func (l life) checkAsStored() {
	counts := map[history.Status]int{}
	for in, err := range l.hub.List(l.ctx(), tracking.Query{Tags: map[string]string{"région": "nord"}}, nil) {
		l.ok(err)
		counts[l.status(in.ID).Status]++
	}
	same(l, "the count by status",
		fmt.Sprint(counts),
		"map[Canceled:1 Completed:4 Failed:1 Pending:3 Running:13 Suspended:1 Terminated:1]")
	l.checkResults(map[string]string{"done/#1 é": large})
	_, err := taskhub.Find(l.hub, Fragile, "failed").Result(l.ctx())
	same(l, "the failure has its code", errors.Is(err, Down), true)
	same(l, "the large tag", len(l.status("done/#1 é").Tags["note"]), len(large)*7/10)
	same(l, "the reason", l.status("terminated").Output.Text(), "no need")
	same(l, "the custom status", l.status("large").CustomStatus.Text(), `"`+large+`"`)
	same(l, "the lock's holder", l.status("@note@a").LockedBy, "holder")
	same(l, "the stall is known", strings.Contains(l.status("stalled").Stalled, "Late"), true)

	var kinds []history.Kind
	for e, err := range l.hub.History(l.ctx(), "done/#1 é", nil) {
		l.ok(err)
		if e.Payload.Text() == `"`+large+`"` {
			kinds = append(kinds, e.Kind)
		}
	}
	same(l, "the events with the payload",
		fmt.Sprint(kinds),
		"[ExecutionStarted TaskScheduled TaskCompleted ExecutionCompleted]")
	info, infoErr := l.hub.Info(l.ctx(), nil)
	jobs, jobsErr := l.hub.Jobs(l.ctx(), nil)
	l.ok(errors.Join(infoErr, jobsErr))
	same(l, "the partitions, dead letters and retention",
		fmt.Sprint(len(info.Partitions), info.DeadLetters, jobs[0].Retention),
		fmt.Sprint(3, 2, 365*day))
}

func (l life) checkResults(results map[string]string) {
	l.Helper()
	for id, want := range results {
		got, err := taskhub.Find(l.hub, orchestration(l.status(id).Name), id).Result(l.ctx())
		if err != nil {
			l.Fatalf("%s: %v; it is %s %s", id, err, l.status(id).Status, l.status(id).Stalled)
		}
		same(l, "the result of "+id, got, want)
	}
}
