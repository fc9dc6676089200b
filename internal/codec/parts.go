package codec

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Each wrapper embeds its part, and replaces the methods that carry users' data.

// encodeForWrite calls encode, and then makes sure that the hub may be given the result.
func (w *wrapper) encodeForWrite(ctx context.Context, encode func(*conversion)) error {
	c := w.encoder()
	encode(c)
	if c.err != nil {
		return c.err
	}
	return w.AdmitWrite(ctx)
}

type envelopeFormat struct {
	inner storage.EnvelopeFormat
	coder coder
}

func (w envelopeFormat) Encode(e storage.Envelope) ([]byte, error) {
	c := w.coder.encoder()
	c.message(&e.Message)
	if c.err != nil {
		return nil, c.err
	}
	return w.inner.Encode(e)
}

func (w envelopeFormat) Decode(body []byte) (storage.Envelope, error) {
	e, err := w.inner.Decode(body)
	if err != nil {
		return e, err
	}
	c := conversion{coder: w.coder, direction: decoding}
	c.message(&e.Message)
	if c.err != nil {
		return storage.Envelope{}, c.err
	}
	return e, nil
}

// queues has nothing to encode, since its bodies come from the envelope format.
type queues struct {
	storage.Queues
	*wrapper
}

func (w queues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	if err := w.AdmitWrite(ctx); err != nil {
		return nil, err
	}
	return w.Queues.Send(ctx, out)
}

// board carries along the digests whose key is missing, so that the rest of the board serves without any key.
type board struct {
	inner storage.Board
	*wrapper
}

func (w board) Read(ctx context.Context) ([]byte, tracking.Revision, error) {
	data, revision, err := w.inner.Read(ctx)
	if err != nil || data == nil {
		return data, revision, err
	}
	c := conversion{coder: w.coder, direction: carrying}
	text := c.document(string(data), boardShape)
	if c.err != nil {
		return nil, "", c.err
	}
	return []byte(text), revision, nil
}

func (w board) Write(ctx context.Context, data []byte, v tracking.Revision) error {
	if w.codec == nil {
		return w.inner.Write(ctx, data, v) // Only a worker adds a digest, and none runs without a codec.
	}
	text := string(data)
	err := w.encodeForWrite(ctx, func(c *conversion) {
		c.direction = recarrying
		text = c.document(text, boardShape)
	})
	if err != nil {
		return err
	}
	return w.inner.Write(ctx, []byte(text), v)
}

func (w *wrapper) readHead(ctx context.Context, from storage.Instances, id string) (tracking.Head, error) {
	head, err := from.Head(ctx, id)
	if err != nil {
		return tracking.Head{Revision: head.Revision}, err
	}
	c := w.decoder(ctx)
	c.head(&head)
	if c.err != nil {
		return tracking.Head{}, c.err
	}
	return head, nil
}

func (w *wrapper) load(ctx context.Context, from storage.Instances, id string) (tracking.Record, error) {
	record, err := from.Load(ctx, id)
	if err != nil {
		return tracking.Record{Head: tracking.Head{Revision: record.Head.Revision}}, err
	}
	c := w.decoder(ctx)
	c.head(&record.Head)
	record.History = c.events(record.History)
	if c.err != nil {
		return tracking.Record{}, c.err
	}
	return record, nil
}

func (w *wrapper) readRows(
	ctx context.Context, from storage.Instances, q tracking.Query, token string, limit int,
) (tracking.Page, error) {
	page, err := from.Rows(ctx, q, token, limit)
	if err != nil {
		return tracking.Page{}, err
	}
	c := w.decoder(ctx)
	page.Rows = slices.Clone(page.Rows)
	for i := range page.Rows {
		c.instance(&page.Rows[i].Instance)
	}
	if c.err != nil {
		return tracking.Page{}, c.err
	}
	return page, nil
}

type atomicStore struct {
	storage.Atomic
	*wrapper
}

func (w atomicStore) Head(ctx context.Context, id string) (tracking.Head, error) {
	return w.readHead(ctx, w.Atomic, id)
}

func (w atomicStore) Load(ctx context.Context, id string) (tracking.Record, error) {
	return w.load(ctx, w.Atomic, id)
}

func (w atomicStore) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	return w.readRows(ctx, w.Atomic, q, token, limit)
}

func (w atomicStore) Apply(ctx context.Context, tx storage.Transaction) (storage.Applied, error) {
	err := w.encodeForWrite(ctx, func(c *conversion) {
		if tx.Change != nil {
			tx.Change = new(*tx.Change)
			c.change(tx.Change)
		}
		tx.PutBlobs = c.blobs(tx.PutBlobs)
	})
	if err != nil {
		return storage.Applied{}, err
	}
	return w.Atomic.Apply(ctx, tx)
}

type trackingStore struct {
	tracking.Store
	*wrapper
}

func (w trackingStore) Head(ctx context.Context, id string) (tracking.Head, error) {
	return w.readHead(ctx, w.Store, id)
}

func (w trackingStore) Load(ctx context.Context, id string) (tracking.Record, error) {
	return w.load(ctx, w.Store, id)
}

func (w trackingStore) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	return w.readRows(ctx, w.Store, q, token, limit)
}

func (w trackingStore) Commit(ctx context.Context, id string, change tracking.Change) (tracking.Revision, error) {
	if err := w.encodeForWrite(ctx, func(c *conversion) { c.change(&change) }); err != nil {
		return "", err
	}
	return w.Store.Commit(ctx, id, change)
}

func (w trackingStore) Row(ctx context.Context, id string) (tracking.Row, error) {
	row, err := w.Store.Row(ctx, id)
	if err != nil {
		return tracking.Row{Revision: row.Revision}, err
	}
	c := w.decoder(ctx)
	c.instance(&row.Instance)
	if c.err != nil {
		return tracking.Row{}, c.err
	}
	return row, nil
}

func (w trackingStore) PutRow(ctx context.Context, row tracking.Row) (tracking.Revision, error) {
	if err := w.encodeForWrite(ctx, func(c *conversion) { c.instance(&row.Instance) }); err != nil {
		return "", err
	}
	return w.Store.PutRow(ctx, row)
}
