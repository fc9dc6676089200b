package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// recheckInterval is how long reads go on without a look at the folder.
const recheckInterval = time.Second

// identity remembers which files a handle has open. Unix lets a process go on writing to a file that was deleted or
// replaced, and nobody else would ever see those writes.
type identity struct {
	// target is the database's path with every link resolved. The other files stand beside it.
	target string
	files  []openedFile
	// lost is the error of the first check that failed. Every later check fails with it.
	lost atomic.Pointer[error]
	// checked is the time of the latest check, in nanoseconds since 1970.
	checked atomic.Int64
}

type openedFile struct {
	path string
	info fs.FileInfo
}

// identityOf takes the path of a database that has just been opened.
func identityOf(path string) (*identity, error) {
	target, err := filepath.EvalSymlinks(path) // The log stands beside the target of a link.
	if err != nil {
		return nil, err
	}
	id := &identity{target: target}
	for _, name := range []string{path, target + "-wal", target + "-shm"} {
		info, err := os.Stat(name)
		if errors.Is(err, fs.ErrNotExist) && name != path {
			continue // Some systems keep the log's index in memory.
		}
		if err != nil {
			return nil, err
		}
		id.files = append(id.files, openedFile{name, info})
	}
	return id, nil
}

// check fails with storage.ErrNoHub if one of the files is no longer at its path.
func (id *identity) check() error {
	if lost := id.lost.Load(); lost != nil {
		return *lost
	}
	for _, f := range id.files {
		info, err := os.Stat(f.path)
		gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
		replaced := err == nil && !os.SameFile(info, f.info)
		// Any other error, such as a folder that may no longer be searched, does not show that the file has gone.
		if gone || replaced {
			lost := fmt.Errorf("%s was deleted, moved or replaced while in use, so the %w for this process any more; "+
				"stop every process that uses it before you start one again", f.path, storage.ErrNoHub)
			id.lost.Store(&lost)
			return lost
		}
	}
	id.checked.Store(time.Now().UnixNano())
	return nil
}

// checkNowAndThen is check for reads, which are too many and too quick to pay for it each time.
func (id *identity) checkNowAndThen() error {
	age := time.Since(time.Unix(0, id.checked.Load()))
	if id.lost.Load() == nil && age.Abs() < recheckInterval {
		return nil
	}
	return id.check()
}
