package sqlite

import (
	"fmt"
	"path/filepath"
	"sync/atomic"

	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"
)

// driverVFS is the driver's own access to files.
var driverVFS = vfs.Find("os")

// vfsCount counts the calls of registerVFS.
var vfsCount atomic.Int64

// registerVFS returns the name of a new connectionVFS for the database at path. The caller unregisters it. Each
// connection has its own, because SQLite asks for a temporary file without saying which database it is for.
func registerVFS(path string, logWrites *joinedWrites) (name string) {
	name = fmt.Sprint("taskhub-", vfsCount.Add(1))
	vfs.Register(name, connectionVFS{VFS: driverVFS, path: path, logWrites: logWrites})
	return name
}

// connectionVFS is the driver's access to files, with the changes that clearing.go, joining.go, owner.go and
// temporary.go explain.
type connectionVFS struct {
	vfs.VFS
	path      string
	logWrites *joinedWrites
}

func (v connectionVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	mayCreate := flags&vfs.OPEN_CREATE != 0
	switch {
	case name.String() == "":
		f, err := v.createTemporaryFile()
		return f, flags, err
	case mayCreate && flags&vfs.OPEN_WAL != 0:
		// The connection has a lock on the database by now, so no other can delete the two files before it opens them.
		createBeside(name.Database(), "-wal")
		createBeside(name.Database(), "-shm")
	case mayCreate && flags&vfs.OPEN_MAIN_JOURNAL != 0:
		createBeside(name.Database(), "-journal")
	}
	f, opened, err := vfsutil.WrapOpenFilename(v.VFS, name, flags)
	switch {
	case err != nil:
		return nil, opened, err
	case flags&vfs.OPEN_MAIN_DB != 0:
		return &clearingFile{File: f}, opened, nil
	case flags&vfs.OPEN_WAL != 0:
		return joiningFile{File: f, writes: v.logWrites}, opened, nil
	default:
		return f, opened, nil
	}
}

// createTemporaryFile follows a link, since only the folder of the link's target is sure to be writable.
func (v connectionVFS) createTemporaryFile() (vfs.File, error) {
	target, err := filepath.EvalSymlinks(v.path)
	if err != nil {
		return nil, err
	}
	return createTemporaryFileBeside(target)
}
