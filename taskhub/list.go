package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// ListOptions configures [Hub.List] and [Hub.ListPage].
type ListOptions struct {
	// Token resumes a listing of the same query, from a [Page.Next].
	Token string
	// PageSize is how many instances are read at a time, up to 1000. The default is 100.
	PageSize int
	// OmitPayloads leaves out inputs, outputs and custom statuses, which may be large.
	OmitPayloads bool
}

// Page is one part of a listing. It may be short, or even empty, before the end.
type Page struct {
	Instances []tracking.Instance
	// Next is the token of the next page, or "" after the last.
	Next string
}

// List yields the instances that match q, a page at a time, and stops after an
// error. The order is the store's: on SQLite newest first, or by ID if q has a
// prefix; on Azure by ID.
func (h *Hub) List(ctx context.Context, q tracking.Query, options *ListOptions) iter.Seq2[tracking.Instance, error] {
	return func(yield func(tracking.Instance, error) bool) {
		for o := orZero(options); ; {
			next, err := h.scan(ctx, q, o, func(in tracking.Instance) bool { return yield(in, nil) })
			if err != nil {
				yield(tracking.Instance{}, err)
			}
			if o.Token = next; next == "" {
				return
			}
		}
	}
}

// ListPage returns one page of what [Hub.List] yields. It holds up to about 3 MiB, or one instance.
func (h *Hub) ListPage(ctx context.Context, q tracking.Query, options *ListOptions) (Page, error) {
	for o := orZero(options); ; {
		var found []tracking.Instance
		bytes := 0
		full := func() bool { return bytes > limit.ReplyBytes && len(found) > 1 }
		next, err := h.scan(ctx, q, o, func(in tracking.Instance) bool {
			found, bytes = append(found, in), bytes+limit.Weight(in)
			return !full()
		})
		if err != nil {
			return Page{}, err
		} else if !full() {
			return Page{found, next}, nil
		}
		o.PageSize = len(found) - 1 // only the store can make the token of a shorter page
	}
}

// scan visits one page. It returns the next page's token, or "" if visit has had enough.
func (h *Hub) scan(ctx context.Context, q tracking.Query, o ListOptions, visit func(tracking.Instance) bool) (next string, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("list instances: %w", err)
		}
	}()
	if err := cmp.Or(checkListing(q, o), h.usable()); err != nil {
		return "", err
	}
	page, err := h.store.Instances().Rows(ctx, q, o.Token, cmp.Or(o.PageSize, limit.DefaultPageSize))
	if errors.Is(err, tracking.ErrBadToken) {
		return "", limit.Refuse("the page token is invalid; pass one that the same query returned, or none to start again")
	} else if err != nil {
		return "", err
	}
	for _, row := range page.Rows {
		in, err := h.fromRow(ctx, row, !o.OmitPayloads)
		if err != nil {
			return "", err
		}
		if in.Status != "" && q.Matches(in) && !visit(in) {
			return "", nil
		}
	}
	return page.Next, nil
}

// fromRow returns the instance of a status row. If the row cannot be relied on,
// it asks the record, and then the instance may turn out to be gone. One that is
// damaged does not hide the others.
func (h *Hub) fromRow(ctx context.Context, row tracking.Row, payloads bool) (in tracking.Instance, err error) {
	if in = row.Instance; payloads && !row.Stub {
		err = h.large.Resolve(ctx, &in.Input, &in.Output, &in.CustomStatus)
	}
	if row.Stub || errors.Is(err, storage.ErrNoBlob) {
		in, err = h.ledger.Status(ctx, in.ID, payloads)
	}
	if errors.Is(err, tracking.ErrCorrupt) {
		h.log.Warn("listing an instance without its payloads", zap.String("instance", row.Instance.ID), zap.Error(err))
		return withoutPayloads(row.Instance), nil
	}
	if !payloads {
		in = withoutPayloads(in)
	}
	return in, err
}

func checkListing(q tracking.Query, o ListOptions) error {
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
	p.addIf(o.PageSize < 0 || o.PageSize > limit.PageSize, fmt.Sprintf("the page size is %d; use 1 to %d", o.PageSize, limit.PageSize))
	return errors.Join(p...)
}
