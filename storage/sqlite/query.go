package sqlite

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// A page ends at these too, so that no query holds a snapshot for long or takes much memory.
const (
	pageRows  = 50_000 // looked at, whether they match or not
	pageBytes = 4 << 20
)

// cursor is the last row that a page has looked at.
//
//json:label token/sqlite
type cursor struct {
	ID      string `json:"i,omitzero"`
	Created int64  `json:"c,omitzero"`
	Key     int64  `json:"k"`
	// Newest says that a listing by prefix goes from the newest to the oldest, as all others do, and not by ID.
	Newest bool `json:"n,omitzero"`
	// Start says that no row has been looked at, but the order is chosen.
	Start bool `json:"s,omitzero"`
}

func parseCursor(token string) (c cursor, _ error) {
	if token == "" {
		return cursor{Created: math.MaxInt64}, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(text, &c) != nil || (c.Key == 0 && !c.Start) {
		return c, tracking.ErrBadToken
	}
	return c, nil
}

func (c cursor) token() string {
	text, _ := json.Marshal(c) // text and numbers always encode
	return base64.RawURLEncoding.EncodeToString(text)
}

// search is the rest of a query, from a cursor on.
type search struct {
	tracking.Query
	hub, since, until int64
	tags              digests
	from              cursor
}

func (d instances) Rows(ctx context.Context, q tracking.Query, token string, limit int) (page tracking.Page, err error) {
	s := search{Query: q, hub: d.hub, since: math.MinInt64, until: math.MaxInt64}
	var ancestors []string
	if q.Ancestor != "" {
		if err := d.indexEarlierChildren(ctx); err != nil {
			return page, err
		}
		ancestors = []string{q.Ancestor}
	}
	s.tags = digestsOf(q.Tags, ancestors)
	s.from, err = parseCursor(token)
	if err != nil {
		return page, err
	}
	if !q.Since.IsZero() {
		s.since = q.Since.UnixMicro()
	}
	if !q.Until.IsZero() {
		s.until = q.Until.UnixMicro()
	}
	found, err := scan(ctx, d.db, func(c *conn) (storedPage, error) { return s.page(c, limit) })
	if err != nil {
		return tracking.Page{}, err
	}
	page = tracking.Page{Rows: slices.DeleteFunc(decodeRows(found.heads), func(r tracking.Row) bool { return !q.Matches(r.Instance) }), Next: found.next}
	if token == "" && s.hasTwoOrders() {
		page.Again = cursor{Created: math.MaxInt64, Newest: found.newest, Start: true}.token()
	}
	return page, nil
}

// listedHead has the columns too, which name an instance whose head cannot be decoded.
type listedHead struct {
	storedHead
	id, name, status string
	created          int64
}

// decodeRows spreads a long page over the processors, since this takes longer than reading it.
func decodeRows(heads []listedHead) []tracking.Row {
	const share = 250
	rows := make([]tracking.Row, len(heads))
	var decoding sync.WaitGroup
	for from := 0; from < len(heads); from += share {
		decoding.Go(func() {
			for i := from; i < min(from+share, len(heads)); i++ {
				h := &heads[i]
				head, err := h.decode()
				if err != nil {
					head.Instance = tracking.Instance{ID: h.id, Name: h.name, Status: history.Status(h.status), CreatedAt: time.UnixMicro(h.created).UTC()}
				}
				rows[i] = tracking.Row{Revision: head.Revision, Instance: head.Instance, Stub: err != nil}
			}
		})
	}
	decoding.Wait()
	return rows
}

func (s search) byID() bool { return s.IDPrefix != "" && !s.from.Newest }

type storedPage struct {
	heads  []listedHead
	next   string
	newest bool
}

func (s search) hasTwoOrders() bool {
	return s.byID() && !ids.IsEntity(s.IDPrefix) && len(s.ways()) > 1
}

// trialRows is how far each order is tried, where IDs may well follow time and so put all the matches at one end.
const trialRows = 2000

func (s search) page(c *conn, limit int) (storedPage, error) {
	w, short, err := s.choose(c, s.ways())
	if err != nil {
		return storedPage{}, err
	}
	if s.from.Key != 0 || s.from.Start || short || !s.hasTwoOrders() {
		return s.walk(c, w, limit, pageRows)
	}
	first, err := s.walk(c, w, limit, trialRows)
	if err != nil || first.next == "" || len(first.heads) >= min(limit, trialRows/20) {
		return first, err
	}
	s.from.Newest = true
	second, err := s.walk(c, s.ways()[0], limit, trialRows)
	if err == nil && len(second.heads) <= len(first.heads) {
		return first, nil
	}
	return second, err
}

var errPageFull = errors.New("the page is full")

// walk looks at no more than so many rows.
func (s search) walk(c *conn, w way, limit, most int) (p storedPage, err error) {
	looked, size := 0, 0
	p.newest = s.from.Newest
	err = s.bind(c.query(s.rows(w)), w).each(func(r row) error {
		if s.admits(r) {
			head := listedHead{id: r.text(2), name: r.text(3), status: r.text(4), created: r.int(1)}
			// The head is read apart, so that it is neither sorted nor copied for a row that does not match.
			err := c.query("SELECT key, version, length, head FROM instances WHERE key = ?").int(r.int(0)).each(func(r row) error {
				head.storedHead = scanHead(r)
				p.heads, size = append(p.heads, head), size+len(head.json)
				return nil
			})
			if err != nil {
				return err
			}
		}
		looked++
		if len(p.heads) < limit && looked < most && size < pageBytes {
			return nil
		}
		p.next = cursor{Key: r.int(0), Created: r.int(1), ID: r.text(2), Newest: s.from.Newest}.token()
		return errPageFull
	})
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return p, err
}

// rowColumns are those that admits reads.
const rowColumns = "key, created, id, name, status, stalled, tags"

// admits is Query.Matches as far as the columns go.
func (s search) admits(r row) bool {
	id := r.view(2)
	return bytes.HasPrefix(id, []byte(s.IDPrefix)) && (s.IDPrefix != "" || s.Stalled || !bytes.HasPrefix(id, []byte("@"))) &&
		r.int(1) >= s.since && r.int(1) <= s.until &&
		(s.Name == "" || string(r.view(3)) == s.Name) &&
		(len(s.tags) == 0 || digests(r.view(6)).hasAll(s.tags)) &&
		(len(s.Statuses) == 0 || slices.Contains(s.Statuses, history.Status(r.view(4)))) &&
		(!s.Stalled || r.int(5) != 0)
}
