package sqlite

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
)

// temporaryFile holds what SQLite has no room for in its cache: a large sort, or the pages that would undo a large
// statement. That can be as much as a whole hub, so memory would not do. The file is in the database's folder, because
// a container may have no other that can be written. Only one connection ever opens it, so it needs no locks.
type temporaryFile struct {
	*os.File
	// hasName says that the file has yet to be removed from its folder.
	hasName bool
}

// createTemporaryFileBeside removes the file's name at once, so that a kill leaves nothing behind. Windows does not
// allow that while the file is open.
func createTemporaryFileBeside(database string) (vfs.File, error) {
	f, err := os.CreateTemp(filepath.Dir(database), filepath.Base(database)+".*.tmp")
	if err != nil {
		return nil, withCodeIfFull(err)
	}
	err = os.Remove(f.Name())
	return temporaryFile{File: f, hasName: err != nil}, nil
}

// withCodeIfFull lets SQLite report a full disk as such.
func withCodeIfFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return vfs.SystemError(err, sqlite3.FULL)
	}
	return err
}

func (f temporaryFile) WriteAt(data []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(data, offset)
	return n, withCodeIfFull(err)
}

func (f temporaryFile) Close() error {
	err := f.File.Close()
	if f.hasName {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return err
}

func (f temporaryFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }

func (temporaryFile) Sync(vfs.SyncFlag) error                         { return nil }
func (temporaryFile) Lock(vfs.LockLevel) error                        { return nil }
func (temporaryFile) Unlock(vfs.LockLevel) error                      { return nil }
func (temporaryFile) CheckReservedLock() (bool, error)                { return false, nil }
func (temporaryFile) SectorSize() int                                 { return 0 }
func (temporaryFile) DeviceCharacteristics() vfs.DeviceCharacteristic { return 0 }
