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
	version tracking.Revision
	head    []byte
	events  [][]byte
	seen    map[string]time.Time
}

type row struct {
	version tracking.Revision
	json    []byte
}

func (r *record) decodeHead() (tracking.Head, error) {
	head := tracking.Head{Revision: r.version}
	return head, json.Unmarshal(r.head, &head)
}

func (r row) decode() (tracking.Row, error) {
	decoded := tracking.Row{Revision: r.version}
	return decoded, json.Unmarshal(r.json, &decoded)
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
		if r := h.records[id]; r != nil {
			events = slices.Clone(r.events)
			for id, stamp := range r.seen {
				loaded.Seen = append(loaded.Seen, tracking.Seen{MessageID: id, Stamp: stamp})
			}
			loaded.Head, err = r.decodeHead()
		}
		return err
	})
	if len(events) > 0 {
		loaded.History = make([]history.Event, len(events))
	}
	for i := 0; i < len(events) && err == nil; i++ {
		err = json.Unmarshal(events[i], &loaded.History[i])
	}
	return loaded, err
}

func (h tracker) Commit(ctx context.Context, id string, c tracking.Change) (version tracking.Revision, err error) {
	head, err := json.Marshal(c.Head)
	events := make([][]byte, len(c.Events))
	for i := 0; i < len(events) && err == nil; i++ {
		events[i], err = json.Marshal(c.Events[i])
	}
	if err != nil {
		return "", err
	}
	err = h.do(ctx, func() error {
		r := h.records[id]
		if r == nil {
			r = &record{seen: map[string]time.Time{}}
		}
		if r.version != c.Head.Revision {
			return tracking.ErrConflict
		}
		version, h.records[id] = h.nextVersion(), r
		clear(r.events[c.Keep():])
		r.version, r.head, r.events = version, head, append(r.events[:c.Keep()], events...)
		if !c.Forget.IsZero() {
			maps.DeleteFunc(r.seen, func(_ string, stamp time.Time) bool { return !stamp.After(c.Forget) })
		}
		for _, s := range c.Seen {
			r.seen[s.MessageID] = s.Stamp
		}
		return nil
	})
	return version, err
}

func (h tracker) Delete(ctx context.Context, id string, v tracking.Revision) error {
	return h.do(ctx, func() error {
		if r := h.records[id]; r == nil || r.version != v {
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
			found, err = r.decode()
		}
		return err
	})
	return found, err
}

func (h tracker) PutRow(ctx context.Context, r tracking.Row) (version tracking.Revision, err error) {
	text, err := json.Marshal(r)
	if err != nil {
		return "", err
	}
	err = h.do(ctx, func() error {
		if h.rows[r.Instance.ID].version != r.Revision {
			return tracking.ErrConflict
		}
		version = h.nextVersion()
		h.rows[r.Instance.ID] = row{version, text}
		return nil
	})
	return version, err
}

func (h tracker) DeleteRow(ctx context.Context, id string, v tracking.Revision) error {
	return h.do(ctx, func() error {
		if r, ok := h.rows[id]; !ok || r.version != v {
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
			r, err := h.rows[id].decode()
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
