package sqlite

import (
	"encoding/binary"

	"github.com/ncruces/go-sqlite3/util/vfsutil"
	"github.com/ncruces/go-sqlite3/vfs"
)

// clearingFile is a database file that clears the unused middle of each page that is written to it. When SQLite moves
// rows between pages it leaves copies of them there, even under secure_delete, and those would outlast a purge.
// One goroutine uses it at a time.
type clearingFile struct {
	vfs.File
	// page holds a copy of the page that is being written, since the original belongs to SQLite.
	page []byte
	// huge says that the file had more than clearablePages when the latest checkpoint began.
	huge bool
}

// These follow https://sqlite.org/fileformat.html#b_tree_pages.
const (
	// tableLeaf is the first byte of a page that holds rows.
	tableLeaf       = 0x0d
	leafHeaderBytes = 8
	smallestPage    = 512
	// An overflow page begins with the number of the next one, so it could begin with tableLeaf in a file of
	// tableLeaf<<24 pages. A file is cleared only while it has less than half as many, which is 416 GiB.
	clearablePages = tableLeaf << 23
)

func (f *clearingFile) WriteAt(page []byte, offset int64) (int, error) {
	from, to := unusedMiddle(page)
	clearable := from < to && offset%int64(len(page)) == 0 && !f.huge
	if !clearable {
		return f.File.WriteAt(page, offset)
	}
	f.page = append(f.page[:0], page...)
	clear(f.page[from:to])
	return f.File.WriteAt(f.page, offset)
}

// unusedMiddle returns the range between the list of a page's rows and the rows themselves. The range is empty for
// any other kind of page.
func unusedMiddle(page []byte) (from, to int) {
	if len(page) < smallestPage || page[0] != tableLeaf {
		return 0, 0
	}
	rows := int(binary.BigEndian.Uint16(page[3:]))
	firstRow := int(binary.BigEndian.Uint16(page[5:]))
	return leafHeaderBytes + 2*rows, min(firstRow, len(page))
}

// CheckpointStart is called before pages are copied from the log into the file.
func (f *clearingFile) CheckpointStart() {
	const pageBytes = 4096 // SQLite's default, with which every file of ours is created.
	size, err := f.Size()
	f.huge = err != nil || size/pageBytes > clearablePages
	vfsutil.WrapCheckpointStart(f.File)
}

// The rest pass on the optional methods of the driver's file.

func (f *clearingFile) CheckpointDone()                { vfsutil.WrapCheckpointDone(f.File) }
func (f *clearingFile) SharedMemory() vfs.SharedMemory { return vfsutil.WrapSharedMemory(f.File) }
func (f *clearingFile) LockState() vfs.LockLevel       { return vfsutil.WrapLockState(f.File) }
func (f *clearingFile) HasMoved() (bool, error)        { return vfsutil.WrapHasMoved(f.File) }
func (f *clearingFile) SizeHint(size int64) error      { return vfsutil.WrapSizeHint(f.File, size) }
func (f *clearingFile) BeginAtomicWrite() error        { return vfsutil.WrapBeginAtomicWrite(f.File) }
func (f *clearingFile) CommitAtomicWrite() error       { return vfsutil.WrapCommitAtomicWrite(f.File) }
func (f *clearingFile) RollbackAtomicWrite() error     { return vfsutil.WrapRollbackAtomicWrite(f.File) }
