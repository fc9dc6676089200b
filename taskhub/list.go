package taskhub

import (
	"context"
	"iter"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/lazy"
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
	// Damage says, by ID, why some of Instances could not be read in full. Those have no payloads.
	Damage map[string]error
}

// List yields the instances that match q, a page at a time. On Azure the order is by ID. Elsewhere
// it is newest first, or by ID under a prefix, unless on SQLite further conditions make that slow.
//
// It stops after an error, which is an [*Interrupted] if it can be resumed. An instance whose
// payloads cannot be read is left out, and named after all the others by an error that wraps
// [tracking.ErrCorrupt].
func (h *Hub) List(ctx context.Context, q tracking.Query, options *ListOptions) iter.Seq2[tracking.Instance, error] {
	return func(yield func(tracking.Instance, error) bool) {
		o := orZero(options)
		export := ExportOptions{OmitPayloads: o.OmitPayloads, Token: o.Token}
		for e, err := range h.export(ctx, q, export, o.PageSize) {
			if e.Damage != nil && !o.OmitPayloads {
				continue
			}
			if !yield(e.Instance, err) {
				return
			}
		}
	}
}

// ListPage returns one page of a listing. It holds up to about 3 MiB, or one instance.
func (h *Hub) ListPage(ctx context.Context, q tracking.Query, options *ListOptions) (Page, error) {
	o := orZero(options)
	for {
		page, fits, err := h.tryListPage(ctx, q, o)
		if err != nil {
			return Page{}, err
		}
		if fits {
			h.logDamage(page)
			return page, nil
		}
		o.PageSize = len(page.Instances) - 1 // Only the store can make the token of a shorter page.
	}
}

// tryListPage stops after the instance that makes the page too large, and then reports false.
func (h *Hub) tryListPage(ctx context.Context, q tracking.Query, o ListOptions) (page Page, fits bool, _ error) {
	rows := h.readPage(ctx, q, parsePosition(o.Token), o.PageSize)
	page.Next = rows.next
	bytes := 0
	add := func(e Exported) (fits bool) {
		page.add(e)
		bytes += limit.StatusSize(e.Instance)
		return bytes <= limit.ReplyBytes || len(page.Instances) == 1
	}
	fits, err := h.exportPage(ctx, q, ExportOptions{OmitPayloads: o.OmitPayloads}, &rows, add)
	return page, fits, err
}

func (p *Page) add(e Exported) {
	p.Instances = append(p.Instances, e.Instance)
	if e.Damage != nil {
		lazy.Put(&p.Damage, e.Instance.ID, e.Damage)
	}
}

func (h *Hub) logDamage(page Page) {
	for id, damage := range page.Damage {
		h.log.Warn("listing an instance without its payloads", zap.String("instance", id), zap.Error(damage))
	}
}
