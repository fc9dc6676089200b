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

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// onFile runs a test on SQLite, and gives it the path of the file.
func onFile(t *testing.T, test func(w *world.World, path string)) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		path := filepath.Join(w.TempDir(), "hub.db")
		w.Store = sqlite.File(path)
		test(w, path)
	})
}

// copiesOnDisk counts a text in a file and in those beside it.
func copiesOnDisk(w *world.World, path, text string) (n int) {
	w.Helper()
	names, err := filepath.Glob(path + "*")
	w.OK(err)
	for _, name := range names {
		data, err := os.ReadFile(name)
		w.OK(err)
		n += bytes.Count(data, []byte(text))
	}
	return n
}

func echoOnce(ctx *task.Context, s string) (string, error) { return world.Echo.Call(ctx, s).Await() }

func TestPurgedPayloadsLeaveTheDisk(t *testing.T) {
	onFile(t, func(w *world.World, path string) {
		w.RegisterBasics()
		world.Text.Register(w.Registry, echoOnce)
		p := w.Serve()
		world.Result(w, world.Start(p, world.Text, "first", "first-secret"))
		world.Result(w, world.Start(p, world.Text, "second", strings.Repeat("second-secret", 1000)))
		world.Result(w, world.Start(p, world.Text, "third", "third-secret"))
		world.Result(w, world.Start(p, world.Text, "kept", "kept-secret"))

		w.OK(p.Purge(w.Ctx(), "first", nil))
		world.Same(w, "copies right after a purge", copiesOnDisk(w, path, "first-secret"), 0)
		w.OK(p.Purge(w.Ctx(), "second", nil))
		time.Sleep(1500 * time.Millisecond)
		world.Same(w, "copies after the next purge", copiesOnDisk(w, path, "second-secret"), 0)

		// A second open hub keeps SQLite from deleting its log.
		other := w.Client()
		w.OK(p.Purge(w.Ctx(), "third", nil))
		w.OK(p.Close())
		world.Same(w, "copies after closing", copiesOnDisk(w, path, "third-secret"), 0)

		backup := filepath.Join(w.TempDir(), "backup.db")
		w.OK(other.Backup(w.Ctx(), backup, nil))
		world.Same(w, "secrets in a backup", copiesOnDisk(w, backup, "-secret"), copiesOnDisk(w, backup, "kept-secret"))
		w.Client()
		w.OK(other.Delete(w.Ctx(), nil))
		world.Same(w, "copies after deleting the hub", copiesOnDisk(w, path, "kept-secret"), 0)
	})
}

// Rows that grow make SQLite move their neighbours between pages, which must leave no copy either.
func TestPurgedPayloadsLeaveABusyFile(t *testing.T) {
	onFile(t, func(w *world.World, path string) {
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			_, err := world.Number.Wait(ctx).Await()
			return s + s, err
		})
		p := w.Serve()
		random := rand.New(rand.NewPCG(1, 2))
		runs := make([]*taskhub.Run[string], 400)
		for i := range runs {
			kind := []string{"gone", "kept"}[i%2]
			runs[i] = world.Start(p, world.Text, fmt.Sprint(kind, i), strings.Repeat(kind+"-secret", 1+random.IntN(30)))
		}
		for _, i := range random.Perm(len(runs)) {
			world.Raise(p, runs[i].ID(), world.Number, 1)
			world.Result(w, runs[i])
		}
		_, err := p.PurgeAll(w.Ctx(), tracking.Query{IDPrefix: "gone"}, nil)
		w.OK(err)
		w.OK(p.Close())
		world.Same(w, "copies", copiesOnDisk(w, path, "gone-secret"), 0)
		world.Same(w, "instances left", len(w.Client().Statuses(tracking.Query{})), len(runs)/2)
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
			onFile(t, func(w *world.World, path string) {
				world.Main.Register(w.Registry, world.WaitOnce)
				p := w.Serve()
				world.Start(p, world.Main, "early", 0)
				backup := filepath.Join(w.TempDir(), "backup.db")
				w.OK(p.Backup(w.Ctx(), backup, nil))
				world.Start(p, world.Main, "late", 0)

				w.OK(lose(path, backup))
				_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, nil)
				w.ErrorIs(err, taskhub.ErrNoHub, "deleted, moved or replaced")
				w.ErrorIs(p.Worker.Wait(), taskhub.ErrNoHub, "hub.db")
				w.OK(p.Close())

				// If the file still exists, it holds all that was acknowledged. A restored file holds what it held
				// before.
				want := map[string]int{"log deleted": 2, "replaced": 1}[name]
				if want > 0 {
					world.Same(w, "instances", len(w.Client().Statuses(tracking.Query{})), want)
				}
			})
		})
	}
}
