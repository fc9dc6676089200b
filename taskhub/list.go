package taskhub

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// ListOptions configures [Hub.List] and [Hub.ListPage].
type ListOptions struct {
	// Token resumes a listing of the same query, from a [Page.Next] or an [Interrupted] one.
	Token string
	// PageSize is how many instances are read at a time, up to 1000. The default is 100.
	PageSize int
	// OmitPayloads leaves out inputs, outputs and custom statuses, which may be large.
	OmitPayloads bool

	_ growing
}

// Page is one part of a listing. It may be short, or even empty, before the end.
type Page struct {
	Instances []tracking.Instance
	// Next is the token of the next page, or "" after the last.
	Next string
}

// List yields the instances that match q, a page at a time. It stops after an error,
// which is an [*Interrupted] unless the query was refused. On Azure the order is by ID.
// On SQLite it is newest first, or by ID under a prefix, unless further conditions make that slow.
func (h *Hub) List(ctx context.Context, q tracking.Query, options *ListOptions) iter.Seq2[tracking.Instance, error] {
	return func(yield func(tracking.Instance, error) bool) {
		o := orZero(options)
		for e, err := range h.export(ctx, q, ExportOptions{OmitPayloads: o.OmitPayloads, Token: o.Token}, o.PageSize) {
			if !yield(h.listed(e), err) {
				return
			}
		}
	}
}

func (h *Hub) listed(e Exported) tracking.Instance {
	if e.Damage != nil {
		h.log.Warn("listing an instance without its payloads", zap.String("instance", e.Instance.ID), zap.Error(e.Damage))
	}
	return e.Instance
}

// ListPage returns one page of what [Hub.List] yields. It holds up to about 3 MiB, or one instance.
func (h *Hub) ListPage(ctx context.Context, q tracking.Query, options *ListOptions) (Page, error) {
	for o := orZero(options); ; {
		var found []tracking.Instance
		bytes := 0
		full := func() bool { return bytes > limit.ReplyBytes && len(found) > 1 }
		l := h.read(ctx, q, placeOf(o.Token), o.PageSize)
		_, err := h.visit(ctx, q, ExportOptions{OmitPayloads: o.OmitPayloads}, &l, func(e Exported) bool {
			found, bytes = append(found, h.listed(e)), bytes+limit.Weight(e.Instance)
			return !full()
		})
		if err != nil {
			return Page{}, err
		} else if !full() {
			return Page{found, l.next}, nil
		}
		o.PageSize = len(found) - 1 // only the store can make the token of a shorter page
	}
}

func checkListing(q tracking.Query, pageSize int) error {
	var p problems
	for _, s := range q.Statuses {
		known, err := limit.ParseStatus(string(s))
		p = append(p, err)
		p.addIf(err == nil && known != s, fmt.Sprintf("status %q is spelt %s", s, known))
	}
	if q.IDPrefix != "" {
		p = append(p, limit.CheckName("ID prefix", q.IDPrefix))
	}
	p.addIf(!q.Since.IsZero() && !q.Until.IsZero() && q.Until.Before(q.Since), "the time range ends before it begins; swap its ends")
	p.addIf(pageSize < 0 || pageSize > limit.PageSize, fmt.Sprintf("the page size is %d; use 1 to %d", pageSize, limit.PageSize))
	return errors.Join(p...)
}
