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
	// Damage says, by ID, why some of Instances could not be read in full. Those have no payloads.
	Damage map[string]error
}

// List yields the instances that match q, a page at a time. On Azure the order is by ID. On SQLite
// it is newest first, or by ID under a prefix, unless further conditions make that slow.
//
// It stops after an error, which is an [*Interrupted] if it can be resumed. An instance whose
// payloads cannot be read is left out, and named after all the others by an error that wraps
// [tracking.ErrCorrupt].
func (h *Hub) List(ctx context.Context, q tracking.Query, options *ListOptions) iter.Seq2[tracking.Instance, error] {
	return func(yield func(tracking.Instance, error) bool) {
		o := orZero(options)
		for e, err := range h.export(ctx, q, ExportOptions{OmitPayloads: o.OmitPayloads, Token: o.Token}, o.PageSize) {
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
	for o := orZero(options); ; {
		var page Page
		bytes := 0
		full := func() bool { return bytes > limit.ReplyBytes && len(page.Instances) > 1 }
		l := h.read(ctx, q, placeOf(o.Token), o.PageSize)
		_, err := h.visit(ctx, q, ExportOptions{OmitPayloads: o.OmitPayloads}, &l, func(e Exported) bool {
			page.add(e)
			bytes += limit.Weight(e.Instance)
			return !full()
		})
		if err != nil {
			return Page{}, err
		}
		if !full() {
			page.Next = l.next
			h.logDamage(page)
			return page, nil
		}
		o.PageSize = len(page.Instances) - 1 // Only the store can make the token of a shorter page.
	}
}

func (p *Page) add(e Exported) {
	p.Instances = append(p.Instances, e.Instance)
	if e.Damage == nil {
		return
	}
	if p.Damage == nil {
		p.Damage = map[string]error{}
	}
	p.Damage[e.Instance.ID] = e.Damage
}

func (h *Hub) logDamage(page Page) {
	for id, damage := range page.Damage {
		h.log.Warn("listing an instance without its payloads", zap.String("instance", id), zap.Error(damage))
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
