package sqlite

import "github.com/ncruces/go-sqlite3/vfs"

// SQLite writes each page of a commit to the log with two calls of the system, and then syncs the log. The writer joins
// those calls into one. That is safe because no other connection reads these pages before the sync.

// maxJoinedBytes bounds one call of the system.
const maxJoinedBytes = 256 << 10

// joinedWrites holds consecutive writes to the log of one connection.
type joinedWrites struct {
	// isOn is true from the beginning of a commit until its first sync.
	isOn   bool
	offset int64
	data   []byte
}

// commitJoined is [conn.commit] for a connection that has synchronous=FULL. On any other, no sync might come to make
// the writes before other connections are told of them.
func (c *conn) commitJoined() error {
	c.logWrites.isOn = true
	err := c.commit()
	c.logWrites.isOn = false
	c.logWrites.data = c.logWrites.data[:0] // Only a commit that has failed leaves any.
	return err
}

// joiningFile is a log that makes its joined writes before it does anything else with its contents.
type joiningFile struct {
	vfs.File
	writes *joinedWrites
}

func (f joiningFile) WriteAt(data []byte, offset int64) (int, error) {
	w := f.writes
	if !w.isOn {
		return f.File.WriteAt(data, offset)
	}
	follows := offset == w.offset+int64(len(w.data))
	if !follows || len(w.data) >= maxJoinedBytes {
		if err := f.flush(); err != nil {
			return 0, err
		}
		w.offset = offset
	}
	w.data = append(w.data, data...)
	return len(data), nil
}

func (f joiningFile) flush() error {
	w := f.writes
	if len(w.data) == 0 {
		return nil
	}
	_, err := f.File.WriteAt(w.data, w.offset)
	w.offset += int64(len(w.data))
	w.data = w.data[:0]
	return err
}

func (f joiningFile) Sync(flags vfs.SyncFlag) error {
	f.writes.isOn = false
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.Sync(flags)
}

func (f joiningFile) ReadAt(data []byte, offset int64) (int, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.ReadAt(data, offset)
}

func (f joiningFile) Size() (int64, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.Size()
}

func (f joiningFile) Truncate(size int64) error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.Truncate(size)
}
