package sqlite

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ncruces/go-sqlite3"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "hub.db") }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// outsider opens the file as another program would.
func outsider(t *testing.T, path, sql string) *sqlite3.Conn {
	t.Helper()
	c, err := sqlite3.Open(path)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	must(t, c.Exec(sql))
	return c
}

func TestConformance(t *testing.T) {
	storagetest.Run(t, storagetest.Lacks{}, func(t *testing.T) storage.Store { return File(tempPath(t)) })
}

func TestOtherFilesAreRefusedUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		make func(t *testing.T, path string)
		want string
	}{
		"text": {func(t *testing.T, path string) {
			must(t, os.WriteFile(path, []byte("a,b\n"), 0o644))
		}, "not a taskhub database"},
		"zeros": {func(t *testing.T, path string) {
			must(t, os.WriteFile(path, make([]byte, 8192), 0o644))
		}, "not a taskhub database"},
		"another program's, killed in a write": {func(t *testing.T, path string) {
			must(t, outsider(t, path, "CREATE TABLE t (x)").Close())
			leaveJournal(t, path, 2)
		}, "not a taskhub database"},
		"text, beside the journal of a killed creator": {func(t *testing.T, path string) {
			must(t, os.WriteFile(path, bytes.Repeat([]byte("a,b\n"), 2048), 0o644))
			leaveJournal(t, path, 0)
		}, "not a taskhub database"},
		"another program's": {func(t *testing.T, path string) {
			must(t, outsider(t, path, "CREATE TABLE t (x); INSERT INTO t VALUES (1)").Close())
		}, "not a taskhub database"},
		"another program's, with a log": {func(t *testing.T, path string) {
			outsider(t, path, "PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
		}, "not a taskhub database"},
		"a later release's": {func(t *testing.T, path string) {
			must(t, storagetest.Open(t, File(path), "hub").Close())
			must(t, outsider(t, path, "PRAGMA user_version = 3").Close())
		}, "format version 3 and this release reads up to version 2"},
		"a later release's, so far in the log only": {func(t *testing.T, path string) {
			must(t, storagetest.Open(t, File(path), "hub").Close())
			outsider(t, path, "PRAGMA user_version = 3")
		}, "format version 3"},
	} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			c.make(t, path)
			before, _ := os.ReadFile(path)
			filesBefore, _ := filepath.Glob(path + "*")
			_, err := storage.Open(t.Context(), File(path), storagetest.Spec("hub"))
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("error = %v, want one with %q", err, c.want)
			}
			after, _ := os.ReadFile(path)
			if files, _ := filepath.Glob(path + "*"); !bytes.Equal(before, after) || len(files) != len(filesBefore) {
				t.Errorf("the file was changed, or %v became %v", filesBefore, files)
			}
		})
	}
}

// leaveJournal leaves what a kill does, once a write to a file of so many pages is about to change it.
func leaveJournal(t *testing.T, path string, pages uint32) {
	t.Helper()
	header := []byte(journalMagic)
	for _, field := range []uint32{0, 1, pages, 512, 4096} { // records, nonce, pages, sector size, page size
		header = binary.BigEndian.AppendUint32(header, field)
	}
	must(t, os.WriteFile(path+"-journal", append(header, make([]byte, 512-len(header))...), 0o600))
}

func TestFileWhoseCreatorWasKilledCountsAsNew(t *testing.T) {
	path := tempPath(t)
	must(t, os.WriteFile(path, make([]byte, 20*4096), 0o600))
	leaveJournal(t, path, 0)
	must(t, storagetest.Open(t, File(path), "hub").Blobs.Put(t.Context(), storage.Blob{Name: "b"}))
}

func TestNothingIsCreatedUnlessAsked(t *testing.T) {
	path := tempPath(t)
	spec := storagetest.Spec("hub")
	spec.Create = false
	if _, err := storage.Open(t.Context(), File(path), spec); !errors.Is(err, storage.ErrNoHub) {
		t.Errorf("error = %v, want ErrNoHub", err)
	}
	if files, _ := filepath.Glob(path + "*"); len(files) > 0 {
		t.Errorf("created %v", files)
	}
	_, err := storage.Open(t.Context(), File(filepath.Join(path, "x.db")), storagetest.Spec("hub"))
	if err == nil || !strings.Contains(err.Error(), "create it first") {
		t.Errorf("in a missing folder: error = %v", err)
	}
}

func TestFilesArePrivateWhateverTheirName(t *testing.T) {
	name := "a b+c%20#é&mode=ro.db"
	if runtime.GOOS != "windows" {
		name = "?" + name
	}
	dir := t.TempDir()
	hub := storagetest.Open(t, File(filepath.Join(dir, name)), "hub")
	must(t, hub.Blobs.Put(t.Context(), storage.Blob{Name: "b"}))
	for _, suffix := range []string{"", "-wal", "-shm"} {
		info, err := os.Stat(filepath.Join(dir, name+suffix))
		must(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", info.Name(), info.Mode())
		}
	}
}

func TestURIFitsThePathsOfEverySystem(t *testing.T) {
	for path, want := range map[string]string{
		"/a b/h.db": "file:///a%20b/h.db", "C:/a#b/h.db": "file:C:/a%23b/h.db", "//?/C:/h.db": "file:////%3F/C:/h.db",
	} {
		if got, _, _ := strings.Cut(uriOf(path, "os"), "?"); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestEveryCommitIsSynced(t *testing.T) {
	d := storagetest.Open(t, File(tempPath(t)), "hub").Blobs.(blobs).db
	must(t, d.write(t.Context(), func(c *conn) error {
		level, err := c.query("PRAGMA synchronous").number()
		if level != 2 {
			t.Errorf("synchronous = %d, want 2 (FULL)", level)
		}
		return err
	}))
}

func TestWritesWaitOutALockAndShareOneCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		spec := storagetest.Spec("hub")
		core, logs := observer.New(zap.WarnLevel)
		spec.Log = zap.New(core)
		hub, err := storage.Open(t.Context(), File(path), spec)
		must(t, err)
		defer hub.Close()
		commits := 0
		hub.Blobs.(blobs).writer.conn.raw.CommitHook(func() bool {
			commits++
			return true
		})

		other := outsider(t, path, "BEGIN IMMEDIATE")
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				if _, err := hub.Queues.Send(t.Context(), []storage.Outgoing{{}}); err != nil {
					t.Error(err)
				}
			})
		}
		impatient, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if _, err := hub.Queues.Send(impatient, []storage.Outgoing{{}}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a caller that gave up: error = %v", err)
		}
		must(t, other.Exec("COMMIT"))
		wg.Wait()
		if n, err := hub.Queues.Count(t.Context(), storage.Control(0)); n != 50 || commits != 1 || err != nil {
			t.Errorf("%d messages in %d commits, %v; want 50 in 1", n, commits, err)
		}
		if logs.FilterMessageSnippet("write lock").Len() != 1 {
			t.Errorf("logs = %v, want one line about the wait", logs.All())
		}
	})
}

func TestAnEmptyPollTakesNoWriteLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		hub := storagetest.Open(t, File(path), "hub")
		_, err := hub.Queues.Send(t.Context(), []storage.Outgoing{{Delay: time.Hour}})
		must(t, err)
		outsider(t, path, "BEGIN IMMEDIATE")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = hub.Queues.Receive(ctx, storage.Control(0), storage.Lock{Reader: 1}, 1, storage.Filter{})
		must(t, err)
	})
}
