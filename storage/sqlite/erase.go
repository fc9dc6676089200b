package sqlite

import (
	"context"
	"time"
)

// Deleted data stays on disk in three places unless something is done about it:
//
//  1. In the pages that held it. The pragma secure_delete overwrites it there, in every write.
//  2. In the pages that it was moved out of earlier. clearingFile overwrites it there.
//  3. In the log, which keeps earlier versions of those pages. So a write that a user has asked for in order to be rid
//     of data goes through erase, and the writer then empties the log.

// eraseInterval is the least time between two tries to empty the log. Each costs about as much as a few commits.
const eraseInterval = time.Second

// erase is write for a deletion that must leave no copy in the log. The log is emptied before erase returns, unless it
// was emptied within the last second or a reader still needs it. The writer then tries every second, and on closing.
func (d *db) erase(ctx context.Context, fn func(*conn) error) error {
	return d.write(ctx, func(c *conn) error {
		d.writer.eraser.holdsErased = true
		return fn(c)
	})
}

// logEraser empties the log after a call of erase. Only the writer's goroutine uses it.
type logEraser struct {
	// holdsErased says that the log may hold erased data.
	holdsErased bool
	// nextTry is nil, or fires when eraseInterval has passed since the last try.
	nextTry <-chan time.Time
}

// emptyIfDue must be called outside any transaction.
func (l *logEraser) emptyIfDue(c *conn) {
	if l.holdsErased && l.nextTry == nil {
		emptied := emptyLog(c)
		l.holdsErased = !emptied
		l.nextTry = time.After(eraseInterval)
	}
}

// emptyLog folds the log into the file and cuts it to nothing, and reports whether it could. It gives readers and
// other writers only a moment to get out of the way, since this process's writes are waiting.
func emptyLog(c *conn) bool {
	const (
		tries = 10
		pause = time.Millisecond
	)
	for range tries {
		blocked, err := c.query("PRAGMA wal_checkpoint(TRUNCATE)").number()
		if err == nil && blocked == 0 {
			// The cached pages have not been through clearingFile, and must not bring their copies back to the log.
			_ = c.exec("PRAGMA shrink_memory")
			return true
		}
		time.Sleep(pause)
	}
	return false
}
