package azure

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/internal/opaque"
	"github.com/taskhub-go/durable/tracking"
)

// table is one table, with errors in the engine's terms.
type table struct{ client *aztables.Client }

// create also succeeds if the table exists.
func (t table) create(ctx context.Context) error {
	_, err := t.client.CreateTable(ctx, nil)
	return ignoreCodes(err, "TableAlreadyExists")
}

// drop also succeeds if the table is missing.
func (t table) drop(ctx context.Context) error {
	_, err := t.client.Delete(ctx, nil)
	return ignoreCodes(err, "TableNotFound", "ResourceNotFound", "TableBeingDeleted")
}

// get returns a row, or nil if there is none.
func (t table) get(ctx context.Context, partitionKey, rowKey string) (tableRow, error) {
	resp, err := t.client.GetEntity(ctx, partitionKey, rowKey, nil)
	if err != nil {
		return nil, ignoreCodes(err, noRowCodes...)
	}
	var row tableRow
	err = json.Unmarshal(resp.Value, &row)
	return row, err
}

// put replaces a row under its ETag, or inserts the row if the ETag is empty. It returns the new ETag.
func (t table) put(ctx context.Context, row tableRow, etag string) (string, error) {
	if etag == "" {
		resp, err := t.client.AddEntity(ctx, encode(row), nil)
		return string(resp.ETag), asConflict(safeError(err))
	}
	resp, err := t.client.UpdateEntity(ctx, encode(row), &aztables.UpdateEntityOptions{
		IfMatch:    new(azcore.ETag(etag)),
		UpdateMode: aztables.UpdateModeReplace,
	})
	return string(resp.ETag), asConflict(safeError(err))
}

// delete removes a row under its ETag.
func (t table) delete(ctx context.Context, partitionKey, rowKey, etag string) error {
	if etag == "" {
		return tracking.ErrConflict
	}
	options := &aztables.DeleteEntityOptions{IfMatch: new(azcore.ETag(etag))}
	_, err := t.client.DeleteEntity(ctx, partitionKey, rowKey, options)
	return asConflict(safeError(err))
}

type query struct {
	filter string
	// columns lists the columns to return, with commas between them. It is empty for all.
	columns string
	// top is the size of a page, or zero for the largest.
	top  int
	from cursor
}

const keyColumns = "PartitionKey,RowKey"

// largestPage is the most rows that the service returns at once.
const largestPage = 1000

// cursor is the service's continuation token. The zero cursor stands for both the start and the end.
//
//json:label azure/cursor
type cursor struct {
	PartitionKey string `json:"p,omitzero"`
	RowKey       string `json:"r,omitzero"`
}

// page returns the rows of one request, and where the next page starts. Any page may be short or empty. Its rows are
// a snapshot if they are of one partition.
func (t table) page(ctx context.Context, q query) ([]tableRow, cursor, error) {
	options := aztables.ListEntitiesOptions{
		Filter:           unlessZero(q.filter),
		Select:           unlessZero(q.columns),
		Top:              unlessZero(int32(q.top)),
		NextPartitionKey: unlessZero(q.from.PartitionKey),
		NextRowKey:       unlessZero(q.from.RowKey),
	}
	resp, err := t.client.NewListEntitiesPager(&options).NextPage(ctx)
	if err != nil {
		return nil, cursor{}, safeError(err)
	}
	rows := make([]tableRow, len(resp.Entities))
	for i, raw := range resp.Entities {
		if err := json.Unmarshal(raw, &rows[i]); err != nil {
			return nil, cursor{}, err
		}
	}
	return rows, cursor{orZero(resp.NextPartitionKey), orZero(resp.NextRowKey)}, nil
}

// pageAt is page with the tokens that users hold in place of cursors. The empty token stands for the zero cursor.
func (t table) pageAt(ctx context.Context, q query, token string, limit int) ([]tableRow, string, error) {
	q.top = min(limit, largestPage)
	if token != "" {
		q.from, _ = opaque.Parse[cursor]("", token)
		if q.from == (cursor{}) {
			return nil, "", tracking.ErrBadToken
		}
	}
	rows, next, err := t.page(ctx, q)
	if token != "" && hasCode(err, "InvalidInput") {
		return nil, "", fmt.Errorf("%w: %w", tracking.ErrBadToken, err)
	}
	if err != nil || next == (cursor{}) {
		return rows, "", err
	}
	return rows, opaque.Token("", next), nil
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
			if next == (cursor{}) {
				return
			}
			q.from = next
		}
	}
}

func (t table) all(ctx context.Context, q query) ([]tableRow, error) {
	var rows []tableRow
	for row, err := range t.scan(ctx, q) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}
