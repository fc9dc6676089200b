package sqlite

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
)

// watchFiles passes each file that the driver opens during the test through wrap.
func watchFiles(t *testing.T, wrap func(name string, f vfs.File) vfs.File) {
	unwatched := driverVFS
	t.Cleanup(func() { driverVFS = unwatched })
	driverVFS = watchedVFS{unwatched, wrap}
}

type watchedVFS struct {
	vfs.VFS
	wrap func(name string, f vfs.File) vfs.File
}

func (v watchedVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	f, opened, err := vfsutil.WrapOpenFilename(v.VFS, name, flags)
	if err != nil {
		return nil, opened, err
	}
	return v.wrap(name.String(), f), opened, nil
}

// watchedFile reports its syncs.
type watchedFile struct {
	vfs.File
	onSync func(vfs.SyncFlag)
}

func (f watchedFile) Sync(flags vfs.SyncFlag) error {
	f.onSync(flags)
	return f.File.Sync(flags)
}

func (f watchedFile) SharedMemory() vfs.SharedMemory { return vfsutil.WrapSharedMemory(f.File) }

func putBlobs(t *testing.T, hub *storage.Hub, count, size int) {
	t.Helper()
	var tx storage.Transaction
	for i := range count {
		tx.PutBlobs = append(tx.PutBlobs, storage.Blob{Name: fmt.Sprint("a/", i), Data: bytes.Repeat([]byte{1}, size)})
	}
	_, err := hub.Atomic.Apply(t.Context(), tx)
	must(t, err)
}

// On macOS the driver syncs past the drive's cache only if SQLite passes it SYNC_FULL.
func TestEveryConnectionAsksForFullSyncs(t *testing.T) {
	var synced sync.Map
	watchFiles(t, func(name string, f vfs.File) vfs.File {
		return watchedFile{f, func(flags vfs.SyncFlag) {
			synced.Store(filepath.Base(name), true)
			if flags&vfs.SYNC_FULL != vfs.SYNC_FULL {
				t.Errorf("%s is synced with the flags %#x", name, flags)
			}
		}}
	})
	hub := storagetest.Open(t, File(tempPath(t)), "hub")
	putBlobs(t, hub, 10, 10_000)
	must(t, storage.RemoveBlobs(t.Context(), hub.Blobs, "a/"))

	synced.Clear()
	_, err := hub.File.Compact(t.Context(), func(int, int) {})
	must(t, err)
	for _, name := range []string{"hub.db", "hub.db-wal"} {
		if _, found := synced.Load(name); !found {
			t.Errorf("a compaction has not synced %s", name)
		}
	}
	must(t, hub.File.Backup(t.Context(), tempPath(t)))
	must(t, hub.Close())
}

func TestNothingNeedsATemporaryFolder(t *testing.T) {
	path := tempPath(t)
	backup := tempPath(t)
	for _, variable := range []string{"SQLITE_TMPDIR", "TMPDIR", "TMP"} {
		t.Setenv(variable, filepath.Join(path, "missing"))
	}
	hub := storagetest.Open(t, File(path), "hub")
	putBlobs(t, hub, 100, 60_000)
	d := hub.Blobs.(blobs).db

	const sort = "SELECT count(*) FROM (SELECT data FROM blobs ORDER BY data || name LIMIT -1 OFFSET 1)"
	sorted, err := read(t.Context(), d, func(c *conn) (int64, error) { return c.query(sort).number() })
	if sorted != 99 || err != nil {
		t.Errorf("a large sort gives %d rows, %v", sorted, err)
	}
	// The statement fails at the last row, and SQLite then restores the others from its temporary file.
	must(t, d.write(t.Context(), func(c *conn) error {
		if c.exec("UPDATE blobs SET data = iif(name = 'a/99', NULL, zeroblob(60000))") == nil {
			t.Error("a blob without data was accepted")
		}
		return nil
	}))
	data, err := hub.Blobs.Get(t.Context(), "a/0")
	if !bytes.Equal(data, bytes.Repeat([]byte{1}, 60_000)) {
		t.Errorf("a statement that failed has changed a blob: %v", err)
	}
	must(t, hub.File.Backup(t.Context(), backup))
	must(t, hub.Delete(t.Context()))

	entries, err := os.ReadDir(filepath.Dir(path))
	if len(entries) != 3 || err != nil {
		t.Errorf("the folder has %v, want only the database, its log and the log's index: %v", entries, err)
	}
}
