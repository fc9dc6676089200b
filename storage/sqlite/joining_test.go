package sqlite

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
)

// logWatch watches the writes of all connections to the log.
type logWatch struct {
	writes, unsynced atomic.Int64
	isFull           atomic.Bool
}

func watchLog(t *testing.T) *logWatch {
	watch := new(logWatch)
	watchFiles(t, func(name string, f vfs.File) vfs.File {
		if strings.HasSuffix(name, "-wal") {
			return watchedLog{f, watch}
		}
		return f
	})
	return watch
}

type watchedLog struct {
	vfs.File
	watch *logWatch
}

func (f watchedLog) WriteAt(data []byte, offset int64) (int, error) {
	if f.watch.isFull.Load() {
		return 0, sqlite3.FULL
	}
	f.watch.writes.Add(1)
	f.watch.unsynced.Add(1)
	return f.File.WriteAt(data, offset)
}

func (f watchedLog) Sync(flags vfs.SyncFlag) error {
	f.watch.unsynced.Store(0)
	return f.File.Sync(flags)
}

func TestCommitWritesItsPagesTogetherAndThenSyncs(t *testing.T) {
	watch := watchLog(t)
	path := tempPath(t)
	hub := storagetest.Open(t, File(path), "hub")
	// The last size is more than the cache holds, so SQLite writes some pages before the commit.
	for _, size := range []int{1000, 10_000, 600_000} {
		watch.writes.Store(0)
		putBlobs(t, hub, 10, size)
		if writes := watch.writes.Load(); size <= 10_000 && writes != 1 {
			t.Errorf("a commit of ten blobs of %d bytes has made %d writes", size, writes)
		}
		if unsynced := watch.unsynced.Load(); unsynced > 0 {
			t.Errorf("a commit has returned with %d writes that are not synced", unsynced)
		}
		data, err := hub.Blobs.Get(t.Context(), "a/9")
		if len(data) != size || err != nil {
			t.Errorf("a reader gets %d bytes of %d: %v", len(data), size, err)
		}
	}
}

func TestCommitFailsWholeIfItsJoinedWriteDoes(t *testing.T) {
	watch := watchLog(t)
	hub := storagetest.Open(t, File(tempPath(t)), "hub")
	putBlobs(t, hub, 1, 10)

	watch.isFull.Store(true)
	err := hub.Blobs.Put(t.Context(), storage.Blob{Name: "lost", Data: []byte{1}})
	if err == nil || !strings.Contains(err.Error(), "free some space") {
		t.Errorf("a write to a full disk gives %v", err)
	}
	watch.isFull.Store(false)
	putBlobs(t, hub, 2, 10)
	if _, err := hub.Blobs.Get(t.Context(), "lost"); !errors.Is(err, storage.ErrNoBlob) {
		t.Errorf("reading what has failed to commit gives %v", err)
	}
}
