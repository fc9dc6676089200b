package sqlite

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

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
type cursor struct {
	ID      string `json:"i,omitzero"`
	Created int64  `json:"c,omitzero"`
	Key     int64  `json:"k"`
	// Newest says that a listing by prefix goes from the newest to the oldest, as all others do, and not by ID.
	Newest bool `json:"n,omitzero"`
}

func parseCursor(token string) (c cursor, _ error) {
	if token == "" {
		return cursor{Created: math.MaxInt64}, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(text, &c) != nil || c.Key == 0 {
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
	s := search{Query: q, hub: d.hub, since: math.MinInt64, until: math.MaxInt64, tags: digestsOf(q.Tags)}
	if s.from, err = parseCursor(token); err != nil {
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
	rows, err := decodeRows(found.heads)
	return tracking.Page{Rows: slices.DeleteFunc(rows, func(r tracking.Row) bool { return !q.Matches(r.Instance) }), Next: found.next}, err
}

// decodeRows spreads a long page over the processors, since this takes longer than reading it.
func decodeRows(heads []storedHead) ([]tracking.Row, error) {
	const share = 250
	rows := make([]tracking.Row, len(heads))
	var group errgroup.Group
	for from := 0; from < len(heads); from += share {
		group.Go(func() error {
			for i := from; i < min(from+share, len(heads)); i++ {
				head, err := heads[i].decode()
				if err != nil {
					return err
				}
				rows[i] = tracking.Row{Version: head.Version, Instance: head.Instance}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return rows, nil
}

func (s search) byID() bool { return s.IDPrefix != "" && !s.from.Newest }

type storedPage struct {
	heads []storedHead
	next  string
}

// trialRows is how far each order is tried, where IDs may well follow time and so put all the matches at one end.
const trialRows = 2000

func (s search) page(c *conn, limit int) (storedPage, error) {
	ways := s.ways()
	w, short, err := s.choose(c, ways)
	if err != nil {
		return storedPage{}, err
	}
	if s.from.Key != 0 || !s.byID() || ids.IsEntity(s.IDPrefix) || short || len(ways) == 1 {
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
	err = s.bind(c.query(s.rows(w)), w).each(func(r row) error {
		if s.admits(r) {
			// The head is read apart, so that it is neither sorted nor copied for a row that does not match.
			err := c.query("SELECT key, version, length, head FROM instances WHERE key = ?").int(r.int(0)).each(func(r row) error {
				head := scanHead(r)
				p.heads, size = append(p.heads, head), size+len(head.json)
				return nil
			})
			if err != nil {
				return err
			}
		}
		if looked++; len(p.heads) < limit && looked < most && size < pageBytes {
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
