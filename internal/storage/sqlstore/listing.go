package sqlstore

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/opaque"
	"github.com/taskhub-go/durable/tracking"
)

// PageBytes is the size of its heads at which a page ends, so that no query takes much memory.
const PageBytes = 4 << 20

// Cursor is the last row that a page has looked at.
//
//json:label token/sqlite
type Cursor struct {
	ID      string `json:"i,omitzero"`
	Created int64  `json:"c,omitzero"`
	// Key is that of the row, where rows have one.
	Key int64 `json:"k"`
	// Newest says that a listing by prefix goes from the newest to the oldest, as all others do, and not by ID.
	Newest bool `json:"n,omitzero"`
	// Start says that no row has been looked at, but the order is chosen.
	Start bool `json:"s,omitzero"`
}

// ParseCursor fails with tracking.ErrBadToken. The empty token gives a cursor that is before every row.
func ParseCursor(token string) (Cursor, error) {
	if token == "" {
		return Cursor{Created: math.MaxInt64}, nil
	}
	c, ok := opaque.Parse[Cursor]("", token)
	if !ok || !c.HasOrder() {
		return Cursor{}, tracking.ErrBadToken
	}
	return c, nil
}

// HasOrder reports whether the listing's order is chosen, as it is in every token.
func (c Cursor) HasOrder() bool { return c.ID != "" || c.Key != 0 || c.Start }

// Token is the inverse of [ParseCursor].
func (c Cursor) Token() string { return opaque.Token("", c) }

// Listed is a head with the columns that repeat parts of it. Those name an instance whose head cannot be decoded.
type Listed struct {
	Head
	ID, Name, Status string
	// Created is in microseconds since 1970.
	Created int64
}

// decodeRow returns a stub if the head cannot be decoded.
func (l *Listed) decodeRow() tracking.Row {
	head, err := l.Decode()
	if err != nil {
		known := tracking.Instance{
			ID:        l.ID,
			Name:      l.Name,
			Status:    history.Status(l.Status),
			CreatedAt: time.UnixMicro(l.Created).UTC(),
		}
		return tracking.Row{Revision: head.Revision, Instance: known, Stub: true}
	}
	return tracking.Row{Revision: head.Revision, Instance: head.Instance}
}

// MatchingRows decodes a page. The columns hold only digests of tags, and whole microseconds, so the query has the last
// word. A long page is spread over the processors, since decoding takes longer than reading.
func MatchingRows(q tracking.Query, heads []Listed) []tracking.Row {
	const perGoroutine = 250
	rows := make([]tracking.Row, len(heads))
	var decoding sync.WaitGroup
	for from := 0; from < len(heads); from += perGoroutine {
		to := min(from+perGoroutine, len(heads))
		decoding.Go(func() {
			for i := from; i < to; i++ {
				rows[i] = heads[i].decodeRow()
			}
		})
	}
	decoding.Wait()
	return slices.DeleteFunc(rows, func(r tracking.Row) bool { return !q.Matches(r.Instance) })
}
