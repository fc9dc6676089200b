package sqlite

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"math"

	"github.com/taskhub-go/durable/tracking"
)

// cursor is the last row of a page. A listing by prefix goes by ID, and any
// other from the newest to the oldest, so each can follow an index.
type cursor struct {
	ID      string `json:"i,omitzero"`
	Created int64  `json:"c,omitzero"`
	Key     int64  `json:"k"`
}

// The parameters are the hub, the limit, the range of creation times, and then
// the name, statuses and tags, the last two as JSON.
const (
	selectRows = `SELECT key, version, length, head, id, created FROM instances `
	matching   = ` WHERE hub = ?1 AND created BETWEEN ?3 AND ?4 AND status <> ''
		AND (?5 = '' OR name = ?5)
		AND (?6 = '' OR status IN (SELECT value FROM json_each(?6)))
		AND (?7 = '' OR NOT EXISTS (SELECT key, value FROM json_each(?7) EXCEPT SELECT key, value FROM json_each(head, '$.instance.tags')))`

	rowsByAge = selectRows + `INDEXED BY instances_by_age` + matching + ` AND (created < ?8 OR key < ?9) ORDER BY created DESC, key DESC LIMIT ?2`
	rowsByID  = selectRows + `INDEXED BY instances_by_id` + matching + ` AND id >= ?8 AND id < ?9 AND id <> ?10 ORDER BY id LIMIT ?2`
)

func (d instances) Rows(ctx context.Context, q tracking.Query, token string, limit int) (page tracking.Page, err error) {
	from := cursor{Created: math.MaxInt64}
	if token != "" {
		from = cursor{}
		text, err := base64.RawURLEncoding.DecodeString(token)
		if err != nil || json.Unmarshal(text, &from) != nil || from.Key == 0 {
			return page, tracking.ErrBadToken
		}
	}
	since, until := int64(math.MinInt64), int64(math.MaxInt64)
	if !q.Since.IsZero() {
		since = q.Since.UnixMicro()
	}
	if !q.Until.IsZero() {
		until = q.Until.UnixMicro()
	}
	statuses, tags := jsonIf(len(q.Statuses) > 0, q.Statuses), jsonIf(len(q.Tags) > 0, q.Tags)

	var last cursor
	heads, err := read(ctx, d.db, func(c *conn) (heads []storedHead, err error) {
		var s *statement
		if q.IDPrefix == "" {
			s = c.query(rowsByAge).int(d.hub, int64(limit), since, min(until, from.Created)).text(q.Name, statuses, tags).int(from.Created, from.Key)
		} else {
			s = c.query(rowsByID).int(d.hub, int64(limit), since, until).text(q.Name, statuses, tags, max(q.IDPrefix, from.ID), afterPrefix(q.IDPrefix), from.ID)
		}
		err = s.each(func(r row) error {
			heads, last = append(heads, scanHead(r)), cursor{ID: r.text(4), Created: r.int(5), Key: r.int(0)}
			return nil
		})
		return heads, err
	})
	if err != nil {
		return page, err
	}
	for _, s := range heads {
		head, err := s.decode()
		if err != nil {
			return tracking.Page{}, err
		}
		if q.Matches(head.Instance) {
			page.Rows = append(page.Rows, tracking.Row{Version: head.Version, Instance: head.Instance})
		}
	}
	if len(heads) == limit {
		page.Next = base64.RawURLEncoding.EncodeToString([]byte(jsonIf(true, last)))
	}
	return page, nil
}

// jsonIf encodes values that hold only strings and numbers, which cannot fail.
func jsonIf[T any](wanted bool, v T) string {
	if !wanted {
		return ""
	}
	text, _ := json.Marshal(v)
	return string(text)
}
