package sqlite

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

// A listing goes from the newest instance to the oldest. One with an ID prefix goes by ID instead, unless its first
// page finds matches sooner among the newest: see search.tryBothOrders.

// pageRows also ends a page, so that no query holds a snapshot for long. It counts the rows looked at, whether they
// match or not.
const pageRows = 50_000

// search is the rest of a query, from a cursor on.
type search struct {
	tracking.Query
	hub int64
	// since and until bound the time of creation, in microseconds.
	since, until int64
	// tags has the digests of the query's tags and of its ancestor.
	tags sqlstore.Digests
	from sqlstore.Cursor
}

func newSearch(hub int64, q tracking.Query, from sqlstore.Cursor) search {
	s := search{Query: q, hub: hub, since: math.MinInt64, until: math.MaxInt64, from: from}
	s.tags = sqlstore.DigestsOfQuery(q)
	if !q.Since.IsZero() {
		s.since = q.Since.UnixMicro()
	}
	if !q.Until.IsZero() {
		s.until = q.Until.UnixMicro()
	}
	return s
}

func (s search) isOrderedByID() bool { return s.IDPrefix != "" && !s.from.Newest }

// hasTwoOrders reports whether a search that is ordered by ID could also begin with the newest instance.
func (s search) hasTwoOrders() bool {
	return s.isOrderedByID() && !ids.IsEntity(s.IDPrefix) && len(s.usableIndexes()) > 1
}

func (d instances) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	if q.Ancestor != "" {
		if err := d.indexEarlierChildren(ctx); err != nil {
			return tracking.Page{}, err
		}
	}
	from, err := sqlstore.ParseCursor(token)
	if err != nil {
		return tracking.Page{}, err
	}
	s := newSearch(d.hub, q, from)
	found, err := scan(ctx, d.db, func(c *conn) (storedPage, error) { return s.readPage(c, limit) })
	if err != nil {
		return tracking.Page{}, err
	}

	page := tracking.Page{Rows: sqlstore.MatchingRows(q, found.heads), Next: found.next}
	if token == "" && s.hasTwoOrders() {
		page.Again = sqlstore.Cursor{Created: math.MaxInt64, Newest: found.newest, Start: true}.Token()
	}
	return page, nil
}

// storedPage is a page whose heads have not been decoded yet.
type storedPage struct {
	heads []sqlstore.Listed
	next  string
	// newest is as sqlstore.Cursor.Newest.
	newest bool
}

func (s search) readPage(c *conn, limit int) (storedPage, error) {
	index, short, err := s.chooseIndex(c)
	if err != nil {
		return storedPage{}, err
	}
	if !short && !s.from.HasOrder() && s.hasTwoOrders() {
		return s.tryBothOrders(c, index, limit)
	}
	return s.walk(c, index, limit, pageRows)
}

// tryBothOrders reads the first page of a listing by prefix that has no short index. IDs often follow time, which can
// put all the matches at one end. So if the first IDs give few matches, it tries the newest instances too, and the
// listing keeps the order that has found more.
func (s search) tryBothOrders(c *conn, index indexScan, limit int) (storedPage, error) {
	const (
		trialRows     = 2000
		enoughMatches = trialRows / 20
	)
	pageByID, err := s.walk(c, index, limit, trialRows)
	if err != nil {
		return storedPage{}, err
	}
	if pageByID.next == "" || len(pageByID.heads) >= min(limit, enoughMatches) {
		return pageByID, nil
	}

	s.from.Newest = true
	pageByAge, err := s.walk(c, s.usableIndexes()[0], limit, trialRows)
	if err != nil {
		return storedPage{}, err
	}
	if len(pageByAge.heads) > len(pageByID.heads) {
		return pageByAge, nil
	}
	return pageByID, nil
}

// listedColumns are the columns that walk reads of every row. The constants after it are their positions.
const listedColumns = "key, created, id, name, status, stalled, tags"

const (
	keyColumn = iota
	createdColumn
	idColumn
	nameColumn
	statusColumn
	stalledColumn
	tagsColumn
)

// errPageFull ends a walk early.
var errPageFull = errors.New("the page is full")

// walk reads a page of up to limit heads from an index, and looks at no more than maxRows rows.
func (s search) walk(c *conn, index indexScan, limit, maxRows int) (storedPage, error) {
	page := storedPage{newest: s.from.Newest}
	var looked, size int
	err := s.bind(c.query(s.listingSQL(index)), index).each(func(r row) error {
		looked++
		if s.columnsMatch(r) {
			head, err := readListedHead(c, r)
			if err != nil {
				return err
			}
			page.heads = append(page.heads, head)
			size += len(head.JSON)
		}
		if len(page.heads) < limit && looked < maxRows && size < sqlstore.PageBytes {
			return nil
		}
		last := sqlstore.Cursor{Key: r.int(keyColumn), Created: r.int(createdColumn), ID: r.text(idColumn)}
		last.Newest = page.newest
		page.next = last.Token()
		return errPageFull
	})
	if errors.Is(err, errPageFull) {
		return page, nil
	}
	return page, err
}

// readListedHead reads the head with a statement of its own, so that heads are neither sorted, nor copied for rows that
// do not match. The walk is still running, so both statements see one snapshot.
func readListedHead(c *conn, r row) (sqlstore.Listed, error) {
	query := c.query("SELECT key, version, length, head FROM instances WHERE key = ?").int(r.int(keyColumn))
	head, err := only(query, storedHeadOf)
	return sqlstore.Listed{
		Head:    head.Head,
		ID:      r.text(idColumn),
		Name:    r.text(nameColumn),
		Status:  r.text(statusColumn),
		Created: r.int(createdColumn),
	}, err
}

// columnsMatch is Query.Matches as far as the columns go.
func (s search) columnsMatch(r row) bool {
	id := r.view(idColumn)
	if !bytes.HasPrefix(id, []byte(s.IDPrefix)) {
		return false
	}
	selectsEntities := s.IDPrefix != "" || s.Stalled
	if !selectsEntities && bytes.HasPrefix(id, []byte("@")) {
		return false
	}
	if created := r.int(createdColumn); created < s.since || created > s.until {
		return false
	}
	if s.Name != "" && string(r.view(nameColumn)) != s.Name {
		return false
	}
	if len(s.tags) > 0 && !sqlstore.Digests(r.view(tagsColumn)).HasAll(s.tags) {
		return false
	}
	if len(s.Statuses) > 0 && !slices.Contains(s.Statuses, history.Status(r.view(statusColumn))) {
		return false
	}
	return !s.Stalled || r.int(stalledColumn) != 0
}
