package azure

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/tracking"
)

// table is one table, with errors in the engine's terms.
type table struct{ client *aztables.Client }

// get returns a row, or nil if there is none.
func (t table) get(ctx context.Context, partitionKey, rowKey string) (tableRow, error) {
	resp, err := t.client.GetEntity(ctx, partitionKey, rowKey, nil)
	if err = explain(err); hasCode(err, "ResourceNotFound", "EntityNotFound") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var e tableRow
	return e, json.Unmarshal(resp.Value, &e)
}

// put replaces a row under its ETag, or with none inserts it.
func (t table) put(ctx context.Context, e tableRow, etag string) (string, error) {
	if etag == "" {
		resp, err := t.client.AddEntity(ctx, encode(e), nil)
		return string(resp.ETag), asConflict(explain(err))
	}
	resp, err := t.client.UpdateEntity(ctx, encode(e), &aztables.UpdateEntityOptions{IfMatch: new(azcore.ETag(etag)), UpdateMode: aztables.UpdateModeReplace})
	return string(resp.ETag), asConflict(explain(err))
}

func (t table) delete(ctx context.Context, partitionKey, rowKey, etag string) error {
	if etag == "" {
		return tracking.ErrConflict
	}
	_, err := t.client.DeleteEntity(ctx, partitionKey, rowKey, &aztables.DeleteEntityOptions{IfMatch: new(azcore.ETag(etag))})
	return asConflict(explain(err))
}

// asConflict marks the ways in which the service says that a row is not as a write expects.
// After a reply was lost and the write repeated, the other writer may be this one.
func asConflict(err error) error {
	if hasCode(err, "EntityAlreadyExists", "UpdateConditionNotSatisfied", "ConditionNotMet", "ResourceNotFound", "EntityNotFound") {
		return fmt.Errorf("%w: %w", tracking.ErrConflict, err)
	}
	return err
}

type query struct {
	filter   string
	keysOnly bool
	top      int // the size of a page, if not zero
	from     cursor
}

// cursor is the service's continuation token. The zero cursor is the start, and the end.
//
//json:label azure/cursor
type cursor struct {
	PartitionKey string `json:"p,omitzero"`
	RowKey       string `json:"r,omitzero"`
}

// page returns the rows of one request, as they stood at one moment if they are
// of one partition. It may be short, or empty, before the end.
func (t table) page(ctx context.Context, q query) ([]tableRow, cursor, error) {
	o := aztables.ListEntitiesOptions{
		Filter: unlessZero(q.filter), Top: unlessZero(int32(q.top)),
		NextPartitionKey: unlessZero(q.from.PartitionKey), NextRowKey: unlessZero(q.from.RowKey),
	}
	if q.keysOnly {
		o.Select = new("PartitionKey,RowKey")
	}
	resp, err := t.client.NewListEntitiesPager(&o).NextPage(ctx)
	if err != nil {
		return nil, cursor{}, explain(err)
	}
	rows := make([]tableRow, len(resp.Entities))
	for i, raw := range resp.Entities {
		if err := json.Unmarshal(raw, &rows[i]); err != nil {
			return nil, cursor{}, err
		}
	}
	return rows, cursor{orZero(resp.NextPartitionKey), orZero(resp.NextRowKey)}, nil
}

// scan yields the rows of every page, and stops after an error.
func (t table) scan(ctx context.Context, q query) iter.Seq2[tableRow, error] {
	return func(yield func(tableRow, error) bool) {
		for {
			rows, next, err := t.page(ctx, q)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
			q.from = next
			if next == (cursor{}) {
				return
			}
		}
	}
}

func (t table) all(ctx context.Context, q query) (rows []tableRow, _ error) {
	for row, err := range t.scan(ctx, q) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// literal returns text as a filter quotes it.
func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func unlessZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

func orZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
