package azure

import (
	"context"
	"errors"
	"strings"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

func (h trackingStore) Row(ctx context.Context, id string) (tracking.Row, error) {
	row, err := h.instances.get(ctx, storage.EscapeID(id), "")
	if err != nil || row == nil {
		return tracking.Row{}, err
	}
	return h.decodeRow(ctx, row)
}

// decodeRow takes a damaged status row for a stub. The row is only a copy, which the engine writes afresh from the
// record.
func (h trackingStore) decodeRow(ctx context.Context, row tableRow) (tracking.Row, error) {
	r, err := rowOf(row, h.largeURL, h.blobReader(ctx))
	if errors.Is(err, tracking.ErrCorrupt) {
		return stubOf(row), nil
	}
	return r, err
}

func (h trackingStore) PutRow(ctx context.Context, r tracking.Row) (tracking.Revision, error) {
	spilled := spill{folder: blobFolder(r.Instance.ID, r.Instance)}
	row, err := statusRow(r, h.info.Name, h.largeURL, &spilled)
	if err != nil {
		return "", err
	}
	if err := h.putBlobs(ctx, spilled.blobs); err != nil {
		return "", err
	}
	etag, err := h.instances.put(ctx, row, string(r.Revision))
	return tracking.Revision(etag), err
}

func (h trackingStore) DeleteRow(ctx context.Context, id string, v tracking.Revision) error {
	return h.instances.delete(ctx, storage.EscapeID(id), "", string(v))
}

// The IDs of entities start with @, so their rows sort together, just before A. A listing that has no use for entities
// skips the rest of them once a page ends in one. From then on its tokens start with pastEntitiesMark, and its filter
// with pastEntitiesFilter.
const (
	pastEntitiesMark   = "A."
	pastEntitiesFilter = "(PartitionKey ge 'A')"
)

func (h trackingStore) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	token, isPastEntities := strings.CutPrefix(token, pastEntitiesMark)
	filter := filterFor(q)
	if isPastEntities {
		filter = skipEntities(filter)
	}
	rows, next, err := h.instances.pageAt(ctx, query{filter: filter}, token, limit)
	if err != nil {
		return tracking.Page{}, err
	}

	var page tracking.Page
	mayWantEntities := q.IDPrefix != "" || q.Stalled
	endsInEntity := len(rows) > 0 && ids.IsEntity(rows[len(rows)-1].partitionKey())
	switch {
	case next == "":
		// This is the last page.
	case isPastEntities:
		page.Next = pastEntitiesMark + next
	case endsInEntity && !mayWantEntities:
		page.Next = pastEntitiesMark
	default:
		page.Next = next
	}

	for _, row := range rows {
		r, err := h.decodeRow(ctx, row)
		if err != nil {
			return tracking.Page{}, err
		}
		if q.Matches(r.Instance) {
			page.Rows = append(page.Rows, r)
		}
	}
	return page, nil
}

func skipEntities(filter string) string {
	if filter == "" {
		return pastEntitiesFilter
	}
	return pastEntitiesFilter + " and (" + filter + ")"
}

// Vacant has the service read the whole history table, which has no index for this query.
func (h trackingStore) Vacant(ctx context.Context, token string, limit int) ([]string, string, error) {
	q := query{filter: "RowKey eq " + literal(sentinelKey) + " and ExecutionId eq ''", columns: keyColumns}
	rows, next, err := h.history.pageAt(ctx, q, token, limit)
	if err != nil {
		return nil, "", err
	}
	var vacant []string
	for _, row := range rows {
		if id, ok := storage.UnescapeID(row.partitionKey()); ok {
			vacant = append(vacant, id)
		}
	}
	return vacant, next, nil
}
