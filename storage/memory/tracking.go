package memory

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// tracker keeps values as JSON, so that what comes out is what a real store would give.
type tracker struct{ *handle }

type record struct {
	revision tracking.Revision
	head     []byte
	events   [][]byte
	// seen holds the stamp of each message ID.
	seen map[string]time.Time
}

func (r *record) decodeHead() (tracking.Head, error) {
	head := tracking.Head{Revision: r.revision}
	err := json.Unmarshal(r.head, &head)
	return head, err
}

func decodeRow(stored document) (tracking.Row, error) {
	row := tracking.Row{Revision: stored.revision}
	err := json.Unmarshal(stored.json, &row)
	return row, err
}

func (h tracker) Head(ctx context.Context, id string) (head tracking.Head, err error) {
	err = h.do(ctx, func() (err error) {
		if r := h.records[id]; r != nil {
			head, err = r.decodeHead()
		}
		return err
	})
	return head, err
}

func (h tracker) Load(ctx context.Context, id string) (loaded tracking.Record, err error) {
	var events [][]byte
	err = h.do(ctx, func() (err error) {
		r := h.records[id]
		if r == nil {
			return nil
		}
		events = slices.Clone(r.events)
		for messageID, stamp := range r.seen {
			loaded.Seen = append(loaded.Seen, tracking.Seen{MessageID: messageID, Stamp: stamp})
		}
		loaded.Head, err = r.decodeHead()
		return err
	})
	if err != nil || len(events) == 0 {
		return loaded, err
	}
	loaded.History = make([]history.Event, len(events))
	for i, text := range events {
		if err := json.Unmarshal(text, &loaded.History[i]); err != nil {
			return loaded, err
		}
	}
	return loaded, nil
}

func (h tracker) Commit(ctx context.Context, id string, c tracking.Change) (revision tracking.Revision, _ error) {
	head, err := json.Marshal(c.Head)
	if err != nil {
		return "", err
	}
	events := make([][]byte, len(c.Events))
	for i, event := range c.Events {
		events[i], err = json.Marshal(event)
		if err != nil {
			return "", err
		}
	}
	err = h.do(ctx, func() error {
		r := h.records[id]
		if r == nil {
			r = &record{seen: map[string]time.Time{}}
		}
		if r.revision != c.Head.Revision {
			return tracking.ErrConflict
		}
		revision = h.nextRevision()
		r.revision = revision
		r.head = head
		r.events = slices.Replace(r.events, c.Keep(), len(r.events), events...)
		h.records[id] = r
		if !c.Forget.IsZero() {
			maps.DeleteFunc(r.seen, func(_ string, stamp time.Time) bool { return !stamp.After(c.Forget) })
		}
		for _, s := range c.Seen {
			r.seen[s.MessageID] = s.Stamp
		}
		return nil
	})
	return revision, err
}

func (h tracker) Delete(ctx context.Context, id string, v tracking.Revision) error {
	return h.do(ctx, func() error {
		if r := h.records[id]; r == nil || r.revision != v {
			return tracking.ErrConflict
		}
		delete(h.records, id)
		return nil
	})
}

func (h tracker) Vacant(ctx context.Context, token string, limit int) (vacant []string, next string, err error) {
	err = h.do(ctx, func() error {
		var ids []string
		ids, next = pageOfKeys(h.records, "", token, limit)
		for _, id := range ids {
			if head, err := h.records[id].decodeHead(); err == nil && head.Instance.Status == "" {
				vacant = append(vacant, id)
			}
		}
		return nil
	})
	return vacant, next, err
}

func (h tracker) Row(ctx context.Context, id string) (found tracking.Row, err error) {
	err = h.do(ctx, func() (err error) {
		if r, ok := h.rows[id]; ok {
			found, err = decodeRow(r)
		}
		return err
	})
	return found, err
}

func (h tracker) PutRow(ctx context.Context, r tracking.Row) (revision tracking.Revision, err error) {
	text, err := json.Marshal(r)
	if err != nil {
		return "", err
	}
	err = h.do(ctx, func() error {
		if h.rows[r.Instance.ID].revision != r.Revision {
			return tracking.ErrConflict
		}
		revision = h.nextRevision()
		h.rows[r.Instance.ID] = document{revision, text}
		return nil
	})
	return revision, err
}

func (h tracker) DeleteRow(ctx context.Context, id string, v tracking.Revision) error {
	return h.do(ctx, func() error {
		if r, ok := h.rows[id]; !ok || r.revision != v {
			return tracking.ErrConflict
		}
		delete(h.rows, id)
		return nil
	})
}

const tokenPrefix = "after:"

// Rows looks at limit rows in order of ID, so a page of a selective query is short.
func (h tracker) Rows(ctx context.Context, q tracking.Query, token string, limit int) (page tracking.Page, err error) {
	after, ours := strings.CutPrefix(token, tokenPrefix)
	if token != "" && !ours {
		return page, tracking.ErrBadToken
	}
	err = h.do(ctx, func() error {
		ids, last := pageOfKeys(h.rows, q.IDPrefix, after, limit)
		if last != "" {
			page.Next = tokenPrefix + last
		}
		for _, id := range ids {
			r, err := decodeRow(h.rows[id])
			if err != nil {
				return err
			}
			if q.Matches(r.Instance) {
				page.Rows = append(page.Rows, r)
			}
		}
		return nil
	})
	return page, err
}
