package sqlite

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/taskhub-go/durable/internal/poll"
)

const (
	beginRead  = "BEGIN"
	beginWrite = "BEGIN IMMEDIATE"
)

// conn is a connection with its prepared statements. One goroutine uses it at a time.
type conn struct {
	raw      *sqlite3.Conn
	prepared map[string]*statement
	// vfsName is the name under which the connection's own access to files is registered.
	vfsName   string
	logWrites *joinedWrites
}

// syncToDisk makes macOS sync past the drive's cache. Every connection needs it, since a reader also writes the file
// when it folds the log into it, and so does a backup.
const syncToDisk = "PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON"

func connect(ctx context.Context, path string) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	logWrites := new(joinedWrites)
	vfsName := registerVFS(path, logWrites)
	raw, err := sqlite3.OpenFlags(uriOf(filepath.ToSlash(path), vfsName), sqlite3.OPEN_READWRITE|sqlite3.OPEN_URI)
	if err != nil {
		vfs.Unregister(vfsName)
		return nil, explain(err)
	}
	c := &conn{raw: raw, prepared: map[string]*statement{}, vfsName: vfsName, logWrites: logWrites}
	if err := c.exec(syncToDisk); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

// uriOf takes an absolute path with slashes. The driver opens the URI's path as it is, so a drive's letter must come
// first.
func uriOf(path, vfsName string) string {
	uri := "file:"
	if strings.HasPrefix(path, "/") {
		uri += "//"
	}
	return uri + (&url.URL{Path: path}).EscapedPath() + "?vfs=" + vfsName
}

func (c *conn) close() error {
	defer vfs.Unregister(c.vfsName)
	for _, s := range c.prepared {
		_ = s.raw.Close() // Closing a statement only repeats the error of its last run.
	}
	return explain(c.raw.Close())
}

func (c *conn) exec(sql string) error { return explain(c.raw.Exec(sql)) }

// transaction runs fn between begin and a commit, and rolls back if either fails.
func (c *conn) transaction(begin string, fn func() error) error {
	if err := c.query(begin).run(); err != nil {
		return err
	}
	if err := fn(); err != nil {
		return c.rollBack(err)
	}
	return c.commit()
}

// commit ends the open transaction, with a rollback if the commit fails.
func (c *conn) commit() error {
	if err := c.query("COMMIT").run(); err != nil {
		return c.rollBack(err)
	}
	return nil
}

// rollBack undoes the open transaction, and returns its cause joined with any error of its own.
func (c *conn) rollBack(cause error) error {
	if c.raw.GetAutocommit() {
		return cause // After some errors SQLite has rolled back already.
	}
	return errors.Join(cause, c.query("ROLLBACK").run())
}

const checkAccess = "check that this user can write the file and its folder"

// explain adds the remedy to the errors that a person can do something about.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, sqlite3.FULL):
		return fmt.Errorf("%w; free some space on the disk", err)
	case errors.Is(err, sqlite3.READONLY), errors.Is(err, sqlite3.CANTOPEN):
		return fmt.Errorf("%w; %s", err, checkAccess)
	case errors.Is(err, sqlite3.CORRUPT), errors.Is(err, sqlite3.NOTADB):
		return fmt.Errorf("%w; restore the file from a backup", err)
	default:
		return err
	}
}

// lockWarning is how long a wait for another process goes unmentioned.
const lockWarning = 2 * time.Second

// isBusy reports whether a call has failed because another connection was in its way.
func isBusy(err error) bool { return errors.Is(err, sqlite3.BUSY) || errors.Is(err, sqlite3.PROTOCOL) }

// retryWhileBusy repeats fn for as long as another connection is in its way. If that lasts for lockWarning, it calls
// warn once, unless warn is nil.
func retryWhileBusy(ctx context.Context, warn func(), fn func() error) error {
	// The first pauses are short, to catch the gap between two commits of a busy writer.
	pause := 200 * time.Microsecond
	began := time.Now()
	slow := false
	for {
		err := fn()
		if !isBusy(err) {
			return err
		}
		if !slow && time.Since(began) > lockWarning {
			slow = true
			pause = 5 * time.Millisecond
			if warn != nil {
				warn()
			}
		}
		if err := poll.Sleep(ctx, pause); err != nil {
			return fmt.Errorf("another process has the database locked: %w", err)
		}
	}
}
