package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/tracking"
)

// ExportOptions configures [Hub.Export].
type ExportOptions struct {
	// History adds the events of each instance's current execution.
	History bool
	// OmitPayloads leaves out all inputs, outputs, results and custom statuses.
	OmitPayloads bool
	// Token goes on after an [Exported.Token], or an [Interrupted] export of the same query.
	Token string

	_ growing
}

// Exported is one instance of an export. Its status and history are of the same moment.
type Exported struct {
	Instance tracking.Instance
	History  []history.Event
	// Damage is why the payloads or the history could not be read, if so. The export goes on,
	// and ends with an error.
	Damage error

	at position
}

// Token returns the token with which an export goes on after this instance. It misses
// none, but up to a thousand may come again: on Azure, or after starts and purges.
func (e Exported) Token() string { return e.at.token() }

// Export yields the instances that match q, in the order of [Hub.List]. It holds two pages
// and one history at a time, and nothing of the store while the caller is busy. It
// stops after an error, which is an [*Interrupted] if it can be resumed. If payloads or a history
// were asked for and could not be read, it ends with an error that wraps [tracking.ErrCorrupt].
func (h *Hub) Export(ctx context.Context, q tracking.Query, options *ExportOptions) iter.Seq2[Exported, error] {
	return h.export(ctx, q, orZero(options), limit.PageSize)
}

func (h *Hub) export(
	ctx context.Context, q tracking.Query, o ExportOptions, pageSize int,
) iter.Seq2[Exported, error] {
	return func(yield func(Exported, error) bool) {
		var damaged damagedInstances
		for page := range h.pages(ctx, q, o.Token, pageSize) {
			completed, err := h.exportPage(ctx, q, o, &page, func(e Exported) bool {
				damaged.note(e)
				return yield(e, nil)
			})
			if err != nil {
				yield(Exported{}, page.at.interrupt(err))
			}
			if !completed {
				return
			}
		}
		if damaged.count > 0 && (o.History || !o.OmitPayloads) {
			yield(Exported{}, damaged.err())
		}
	}
}

// damagedInstances counts those that an export could not read in full.
type damagedInstances struct {
	count int
	first Exported
}

func (d *damagedInstances) note(e Exported) {
	if e.Damage == nil {
		return
	}
	if d.count == 0 {
		d.first = e
	}
	d.count++
}

func (d *damagedInstances) err() error {
	return fmt.Errorf("%s could not be read in full, and doctor names each; the first is %q: %w",
		words.Plural(d.count, "instance"), d.first.Instance.ID, d.first.Damage)
}

// exportPage passes on the instances of a page, and moves the page's position along. It reports whether it has got to
// the end of the page.
func (h *Hub) exportPage(
	ctx context.Context, q tracking.Query, o ExportOptions, page *rowPage, yield func(Exported) bool,
) (completed bool, _ error) {
	if page.err != nil {
		return false, page.err
	}
	for _, row := range page.rows {
		e, err := h.exportRow(ctx, row, o)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return false, fmt.Errorf("read %q: %w", row.Instance.ID, err)
		}
		page.at.After = row.Instance.ID
		e.at = page.at
		if e.Instance.Status == "" || !q.Matches(e.Instance) {
			continue
		}
		if !yield(e) {
			return false, nil
		}
	}
	return true, nil
}

// exportRow returns the instance of a status row. The instance has no status if it has turned out to be gone.
// A damaged instance is no error, so that it hides no other.
func (h *Hub) exportRow(ctx context.Context, row tracking.Row, o ExportOptions) (Exported, error) {
	e, err := h.completeRow(codec.WithPlaceholders(ctx), row, o)
	if errors.Is(err, tracking.ErrCorrupt) {
		e = Exported{Instance: withoutPayloads(row.Instance), Damage: err}
		if row.Stub && row.Instance.Status.Live() {
			e.Instance.Stalled = err.Error()
		}
		return e, nil
	}
	if o.OmitPayloads {
		e.Instance = withoutPayloads(e.Instance)
	}
	return e, err
}

// completeRow reads what an export needs beside a row. It asks the record if the row cannot be relied on.
func (h *Hub) completeRow(ctx context.Context, row tracking.Row, o ExportOptions) (e Exported, err error) {
	in, withText := row.Instance, !o.OmitPayloads
	if withText {
		if err := codec.CheckInstance(ctx, h.store, &in); err != nil {
			return Exported{}, err
		}
	}
	hasBlobs := in.Input.Blob() != "" || in.Output.Blob() != "" || in.CustomStatus.Blob() != ""
	needsRead := o.History || row.Stub || (withText && hasBlobs)
	if !needsRead {
		return Exported{Instance: in}, nil
	}
	if err := h.slots.take(ctx); err != nil {
		return Exported{}, err
	}
	defer h.slots.free()

	if o.History {
		e.Instance, e.History, err = h.instances.StatusAndHistory(ctx, in.ID, withText)
		return e, err
	}
	if !row.Stub {
		err = h.large.Resolve(ctx, &in.Input, &in.Output, &in.CustomStatus)
		if !errors.Is(err, storage.ErrNoBlob) { // A missing blob shows that the row is out of date.
			return Exported{Instance: in}, err
		}
	}
	e.Instance, err = h.readStatus(ctx, in.ID, withText)
	return e, err
}
