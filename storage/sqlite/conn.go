package sqlite

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"github.com/ncruces/go-sqlite3"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/tracking"
)

const (
	beginRead  = "BEGIN"
	beginWrite = "BEGIN IMMEDIATE"
)

// conn is a connection with its prepared statements. One goroutine uses it at a time.
type conn struct {
	raw      *sqlite3.Conn
	prepared map[string]*statement
}

func connect(ctx context.Context, path string) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	raw, err := sqlite3.OpenFlags(uriOf(filepath.ToSlash(path)), sqlite3.OPEN_READWRITE|sqlite3.OPEN_URI)
	if err != nil {
		return nil, explain(err)
	}
	return &conn{raw: raw, prepared: map[string]*statement{}}, nil
}

// uriOf takes an absolute path with slashes. The driver opens the URI's path as it is, so a drive's letter must come first.
func uriOf(path string) string {
	uri := "file:"
	if strings.HasPrefix(path, "/") {
		uri += "//"
	}
	// The log gets the mode of the file. SQLite does not read + as a space.
	modeOf := strings.ReplaceAll(url.QueryEscape(path), "+", "%20")
	return uri + (&url.URL{Path: path}).EscapedPath() + "?vfs=" + vfsName + "&modeof=" + modeOf
}

func (c *conn) close() error {
	for _, s := range c.prepared {
		_ = s.raw.Close() // it only repeats the error of its last run
	}
	return explain(c.raw.Close())
}

func (c *conn) exec(sql string) error { return explain(c.raw.Exec(sql)) }

// transaction runs fn between begin and a commit, and rolls back if either fails.
func (c *conn) transaction(begin string, fn func() error) error {
	if err := c.query(begin).run(); err != nil {
		return err
	}
	return c.finish(fn())
}

// finish commits the open transaction, or rolls it back if there is an error.
func (c *conn) finish(err error) error {
	if err == nil {
		err = c.query("COMMIT").run()
	}
	if !c.raw.GetAutocommit() {
		err = errors.Join(err, c.query("ROLLBACK").run())
	}
	return err
}

// statement is a query that takes its arguments in order. The first error is kept until it runs.
type statement struct {
	raw   *sqlite3.Stmt
	bound int
	// takes, unless zero, is the number of arguments past which the rest are ignored.
	takes int
	err   error
}

func (c *conn) query(sql string) *statement {
	s, ok := c.prepared[sql]
	if !ok {
		raw, _, err := c.raw.PrepareFlags(sql, sqlite3.PREPARE_PERSISTENT)
		if err != nil {
			return &statement{err: err}
		}
		s = &statement{raw: raw}
		c.prepared[sql] = s
	}
	s.bound, s.err = 0, nil
	return s
}

// lenient lets the statement be given more arguments than it has parameters.
func (s *statement) lenient() *statement {
	if s.err == nil {
		s.takes = s.raw.BindCount()
	}
	return s
}

// next moves on to the next parameter, and reports whether it is to be bound.
func (s *statement) next() bool {
	s.bound++
	return s.err == nil && (s.takes == 0 || s.bound <= s.takes)
}

func (s *statement) int(values ...int64) *statement {
	for _, v := range values {
		if s.next() {
			s.err = s.raw.BindInt64(s.bound, v)
		}
	}
	return s
}

func (s *statement) text(values ...string) *statement {
	for _, v := range values {
		if s.next() {
			s.err = s.raw.BindText(s.bound, v)
		}
	}
	return s
}

func (s *statement) rawText(v []byte) *statement {
	return s.text(unsafe.String(unsafe.SliceData(v), len(v))) // the driver copies it, and BindRawText would do so twice
}

func (s *statement) bytes(v []byte) *statement {
	if v == nil {
		v = []byte{} // nil would be NULL
	}
	if s.next() {
		s.err = s.raw.BindBlob(s.bound, v)
	}
	return s
}

func (s *statement) run() error {
	if s.err != nil {
		return explain(s.err)
	}
	return explain(s.raw.Exec())
}

// changed runs the statement and reports whether it changed a row.
func (s *statement) changed() (bool, error) {
	if err := s.run(); err != nil {
		return false, err
	}
	return s.raw.Conn().Changes() > 0, nil
}

// each runs the statement and visits its rows.
func (s *statement) each(visit func(row) error) (err error) {
	if s.err != nil {
		return explain(s.err)
	}
	for err == nil && s.raw.Step() {
		err = visit(row{s.raw})
	}
	if reset := s.raw.Reset(); err == nil {
		return explain(reset)
	}
	return err
}

// number returns the first column of the statement's only row, or zero if there is none.
func (s *statement) number() (n int64, err error) {
	err = s.each(func(r row) error { n = r.int(0); return nil })
	return n, err
}

type row struct{ raw *sqlite3.Stmt }

func (r row) int(i int) int64   { return r.raw.ColumnInt64(i) }
func (r row) text(i int) string { return r.raw.ColumnText(i) }

// view returns bytes that are valid until the next row.
func (r row) view(i int) []byte { return r.raw.ColumnRawBlob(i) }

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

// corrupt marks a value in an intact file that cannot be decoded.
func corrupt(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s: %w", tracking.ErrCorrupt, what, err)
}

// lockWarning is how long a wait for another process goes unmentioned.
const lockWarning = 2 * time.Second

// patiently repeats fn for as long as another connection is in its way, and
// calls slow, if it is set, once that has lasted a while.
func patiently(ctx context.Context, slow func(), fn func() error) error {
	// At first it asks often, to catch the gap between two commits of a busy writer.
	pause := 200 * time.Microsecond
	for began := time.Now(); ; {
		err := fn()
		if !errors.Is(err, sqlite3.BUSY) && !errors.Is(err, sqlite3.PROTOCOL) {
			return err
		}
		if time.Since(began) > lockWarning {
			pause = 5 * time.Millisecond
			if slow != nil {
				slow()
				slow = nil
			}
		}
		if err := poll.Sleep(ctx, pause); err != nil {
			return fmt.Errorf("another process has the database locked: %w", err)
		}
	}
}
