package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/taskhub-go/durable/history"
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

	at place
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

func (h *Hub) export(ctx context.Context, q tracking.Query, o ExportOptions, pageSize int) iter.Seq2[Exported, error] {
	return func(yield func(Exported, error) bool) {
		var damaged damagedInstances
		for l := range h.leaves(ctx, q, o.Token, pageSize) {
			more, err := h.visit(ctx, q, o, &l, func(e Exported) bool {
				damaged.note(e)
				return yield(e, nil)
			})
			if err != nil {
				yield(Exported{}, l.at.stop(err))
			}
			if !more {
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

// visit passes on the instances of a page, and moves its place along. It reports whether it got to the end.
func (h *Hub) visit(ctx context.Context, q tracking.Query, o ExportOptions, l *leaf, yield func(Exported) bool) (bool, error) {
	for _, row := range l.rows {
		e, err := h.fromRow(ctx, row, o)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return false, fmt.Errorf("read %q: %w", row.Instance.ID, err)
		}
		l.at.After = row.Instance.ID
		e.at = l.at
		if e.Instance.Status != "" && q.Matches(e.Instance) && !yield(e) {
			return false, nil
		}
	}
	return l.err == nil, l.err
}

// fromRow returns the instance of a status row. If the row cannot be relied on,
// it asks the record, and then the instance may turn out to be gone. One that is
// damaged does not hide the others.
func (h *Hub) fromRow(ctx context.Context, row tracking.Row, o ExportOptions) (e Exported, err error) {
	e.Instance = row.Instance
	in, payloads := &e.Instance, !o.OmitPayloads
	if offloaded := in.Input.Blob()+in.Output.Blob()+in.CustomStatus.Blob() != ""; o.History || row.Stub || (payloads && offloaded) {
		if err := h.takeTurn(ctx); err != nil {
			return e, err
		}
		defer h.endTurn()
		if o.History {
			e.Instance, e.History, err = h.instances.StatusAndHistory(ctx, in.ID, payloads)
		} else if !row.Stub {
			err = h.large.Resolve(ctx, &in.Input, &in.Output, &in.CustomStatus)
		}
		if !o.History && (row.Stub || errors.Is(err, storage.ErrNoBlob)) {
			e.Instance, err = h.readStatus(ctx, in.ID, payloads)
		}
	}
	if errors.Is(err, tracking.ErrCorrupt) {
		if row.Stub && row.Instance.Status.Live() {
			row.Instance.Stalled = err.Error()
		}
		return Exported{Instance: withoutPayloads(row.Instance), Damage: err}, nil
	}
	if !payloads {
		e.Instance = withoutPayloads(e.Instance)
	}
	return e, err
}
