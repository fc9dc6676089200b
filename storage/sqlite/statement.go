package sqlite

import (
	"unsafe"

	"github.com/ncruces/go-sqlite3"

	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

// statement is a prepared query. Its methods int, text, rawText and bytes bind the parameters in order, and can be
// chained, because the first error is kept until the statement runs.
type statement struct {
	raw *sqlite3.Stmt
	// given counts the arguments so far.
	given int
	// maxArguments, unless zero, is the number of arguments past which the rest are ignored.
	maxArguments int
	err          error
}

// query returns the statement for sql, which each connection prepares only once.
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
	s.given = 0
	s.err = nil
	return s
}

// ignoringExtra lets the statement be given more arguments than it has parameters.
func (s *statement) ignoringExtra() *statement {
	if s.err == nil {
		s.maxArguments = s.raw.BindCount()
	}
	return s
}

// shouldBind reports whether the latest argument is to be bound.
func (s *statement) shouldBind() bool {
	isExtra := s.maxArguments > 0 && s.given > s.maxArguments
	return s.err == nil && !isExtra
}

func (s *statement) int(values ...int64) *statement {
	for _, v := range values {
		s.given++
		if s.shouldBind() {
			s.err = s.raw.BindInt64(s.given, v)
		}
	}
	return s
}

func (s *statement) text(values ...string) *statement {
	for _, v := range values {
		s.given++
		if s.shouldBind() {
			s.err = s.raw.BindText(s.given, v)
		}
	}
	return s
}

// textOrNull binds NULL for an empty text, which is much cheaper.
func (s *statement) textOrNull(values ...string) *statement {
	for _, v := range values {
		if v != "" {
			s.text(v)
			continue
		}
		s.given++
		if s.shouldBind() {
			s.err = s.raw.BindNull(s.given)
		}
	}
	return s
}

// rawText binds bytes as text. The driver copies them once, where its BindRawText would do so twice.
func (s *statement) rawText(v []byte) *statement {
	return s.text(unsafe.String(unsafe.SliceData(v), len(v)))
}

func (s *statement) bytes(v []byte) *statement {
	if v == nil {
		v = []byte{} // The driver would bind nil as NULL.
	}
	s.given++
	if s.shouldBind() {
		s.err = s.raw.BindBlob(s.given, v)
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

// changeOrConflict runs the statement, and fails with tracking.ErrConflict unless it changed a row.
func (s *statement) changeOrConflict() error {
	changed, err := s.changed()
	if err == nil && !changed {
		return tracking.ErrConflict
	}
	return err
}

// each runs the statement and visits its rows.
func (s *statement) each(visit func(row) error) error {
	if s.err != nil {
		return explain(s.err)
	}
	for s.raw.Step() {
		if err := visit(row{s.raw}); err != nil {
			_ = s.raw.Reset() // The visitor's error comes first.
			return err
		}
	}
	return explain(s.raw.Reset()) // Reset returns the error of a step that failed.
}

// collect runs the statement and returns a value for each of its rows.
func collect[T any](s *statement, valueOf func(row) T) ([]T, error) {
	var values []T
	err := s.each(func(r row) error {
		values = append(values, valueOf(r))
		return nil
	})
	return values, err
}

// only runs a statement that gives at most one row. It returns the value for that row, or zero if there is none.
func only[T any](s *statement, valueOf func(row) T) (T, error) {
	var value T
	err := s.each(func(r row) error {
		value = valueOf(r)
		return nil
	})
	return value, err
}

// number returns the first column of the statement's only row, or zero if there is none.
func (s *statement) number() (int64, error) {
	return only(s, func(r row) int64 { return r.int(0) })
}

// row is the current row of a statement. Its methods take the position of a column.
type row struct{ raw *sqlite3.Stmt }

func (r row) int(i int) int64   { return r.raw.ColumnInt64(i) }
func (r row) text(i int) string { return r.raw.ColumnText(i) }

// view returns bytes that are valid until the next row.
func (r row) view(i int) []byte { return r.raw.ColumnRawBlob(i) }

// flag returns a boolean as a column holds it.
func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// rowRef is a row's key with a random number, since SQLite reuses keys. As text it serves as a message's key, and as a
// record's revision, whose number is new with each write.
type rowRef struct{ key, nonce int64 }

func (r rowRef) String() string { return sqlstore.FormatPair(r.key, r.nonce) }

// parseRowRef returns a reference that matches no row if text did not come from [rowRef.String].
func parseRowRef(text string) rowRef {
	key, nonce := sqlstore.ParsePair(text)
	return rowRef{key, nonce}
}
