package test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// onFile runs a test on SQLite, and gives it the path of the file.
func onFile(t *testing.T, test func(w *world, path string)) {
	on(t, backEnds[:1], func(w *world) {
		path := filepath.Join(w.TempDir(), "hub.db")
		w.store = sqlite.File(path)
		test(w, path)
	})
}

// copiesOnDisk counts a text in a file and in those beside it.
func (w *world) copiesOnDisk(path, text string) (n int) {
	w.Helper()
	names, err := filepath.Glob(path + "*")
	w.ok(err)
	for _, name := range names {
		data, err := os.ReadFile(name)
		w.ok(err)
		n += bytes.Count(data, []byte(text))
	}
	return n
}

func echoOnce(ctx *task.Context, s string) (string, error) { return Echo.Call(ctx, s).Await() }

func TestPurgedPayloadsLeaveTheDisk(t *testing.T) {
	onFile(t, func(w *world, path string) {
		w.basics()
		Text.Register(w.reg, echoOnce)
		p := w.serve()
		result(w, start(p, Text, "first", "first-secret"))
		result(w, start(p, Text, "second", strings.Repeat("second-secret", 1000)))
		result(w, start(p, Text, "third", "third-secret"))
		result(w, start(p, Text, "kept", "kept-secret"))

		w.ok(p.Purge(w.ctx(), "first", nil))
		same(w, "copies right after a purge", w.copiesOnDisk(path, "first-secret"), 0)
		w.ok(p.Purge(w.ctx(), "second", nil))
		time.Sleep(1500 * time.Millisecond)
		same(w, "copies after the next purge", w.copiesOnDisk(path, "second-secret"), 0)

		other := w.client() // It keeps the log from being deleted.
		w.ok(p.Purge(w.ctx(), "third", nil))
		w.ok(p.Close())
		same(w, "copies after closing", w.copiesOnDisk(path, "third-secret"), 0)

		backup := filepath.Join(w.TempDir(), "backup.db")
		w.ok(other.Backup(w.ctx(), backup, nil))
		same(w, "secrets in a backup", w.copiesOnDisk(backup, "-secret"), w.copiesOnDisk(backup, "kept-secret"))
		w.client()
		w.ok(other.Delete(w.ctx(), nil))
		same(w, "copies after deleting the hub", w.copiesOnDisk(path, "kept-secret"), 0)
	})
}

// Rows that grow make SQLite move their neighbours between pages, which must leave no copy either.
func TestPurgedPayloadsLeaveABusyFile(t *testing.T) {
	onFile(t, func(w *world, path string) {
		Text.Register(w.reg, func(ctx *task.Context, s string) (string, error) {
			_, err := Number.Wait(ctx).Await()
			return s + s, err
		})
		p := w.serve()
		random := rand.New(rand.NewPCG(1, 2))
		runs := make([]*taskhub.Run[string], 400)
		for i := range runs {
			kind := []string{"gone", "kept"}[i%2]
			runs[i] = start(p, Text, fmt.Sprint(kind, i), strings.Repeat(kind+"-secret", 1+random.IntN(30)))
		}
		for _, i := range random.Perm(len(runs)) {
			raise(p, runs[i].ID(), Number, 1)
			result(w, runs[i])
		}
		_, err := p.PurgeAll(w.ctx(), tracking.Query{IDPrefix: "gone"}, nil)
		w.ok(err)
		w.ok(p.Close())
		same(w, "copies", w.copiesOnDisk(path, "gone-secret"), 0)
		same(w, "instances left", len(w.client().list(tracking.Query{})), len(runs)/2)
	})
}

func TestNothingIsAcknowledgedOnceTheFileHasGone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a file that is open cannot be deleted")
	}
	for name, lose := range map[string]func(path, backup string) error{
		"deleted":        func(path, _ string) error { return os.Remove(path) },
		"folder deleted": func(path, _ string) error { return os.RemoveAll(filepath.Dir(path)) },
		"log deleted":    func(path, _ string) error { return os.Remove(path + "-wal") },
		"replaced":       func(path, backup string) error { return os.Rename(backup, path) },
	} {
		t.Run(name, func(t *testing.T) {
			onFile(t, func(w *world, path string) {
				Main.Register(w.reg, waitOnce)
				p := w.serve()
				start(p, Main, "early", 0)
				backup := filepath.Join(w.TempDir(), "backup.db")
				w.ok(p.Backup(w.ctx(), backup, nil))
				start(p, Main, "late", 0)

				w.ok(lose(path, backup))
				_, err := taskhub.Start(w.ctx(), p.Hub, Main, 0, nil)
				w.is(err, taskhub.ErrNoHub, "deleted, moved or replaced")
				w.is(p.worker.Wait(), taskhub.ErrNoHub, "hub.db")
				w.ok(p.Close())

				// What was acknowledged is in the file if that is still there, and a restored file is as it was.
				want := map[string]int{"log deleted": 2, "replaced": 1}[name]
				if want > 0 {
					same(w, "instances", len(w.client().list(tracking.Query{})), want)
				}
			})
		})
	}
}
