package azure

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// trackingStore keeps records in the history table, and status rows in the instances table.
type trackingStore struct{ *hub }

func (h trackingStore) Row(ctx context.Context, id string) (tracking.Row, error) {
	row, err := h.instances.get(ctx, storage.EscapeID(id), "")
	if row == nil || err != nil {
		return tracking.Row{}, err
	}
	return h.decode(ctx, row)
}

// decode takes a damaged row for a stub: it is only a copy, and the next to settle its record replaces it.
func (h trackingStore) decode(ctx context.Context, row tableRow) (tracking.Row, error) {
	r, err := rowOf(row, h.largeURL, h.fetcher(ctx))
	if errors.Is(err, tracking.ErrCorrupt) {
		return stubOf(row), nil
	}
	return r, err
}

func (h trackingStore) PutRow(ctx context.Context, r tracking.Row) (tracking.Revision, error) {
	s := spill{folder: blobFolder(r.Instance.ID, r.Instance)}
	row, err := statusRow(r, h.info.Name, h.largeURL, &s)
	if err == nil {
		err = h.upload(ctx, s.blobs)
	}
	if err != nil {
		return "", err
	}
	etag, err := h.instances.put(ctx, row, string(r.Revision))
	return tracking.Revision(etag), err
}

// blobFolder is where an incarnation's blobs are, all of which the engine's purge removes.
func blobFolder(id string, in tracking.Instance) string {
	return storage.BlobPrefix(history.Address{InstanceID: id, Incarnation: in.Incarnation})
}

func (h trackingStore) DeleteRow(ctx context.Context, id string, v tracking.Revision) error {
	return h.instances.delete(ctx, storage.EscapeID(id), "", string(v))
}

// largestPage is the most rows that the service returns at once.
const largestPage = 1000

// pastEntities starts the tokens of a listing that has met the entities and has no use for them. They sort together, before A.
const pastEntities = "A."

func (h trackingStore) Rows(ctx context.Context, q tracking.Query, token string, limit int) (page tracking.Page, err error) {
	filter := filterFor(q)
	token, past := strings.CutPrefix(token, pastEntities)
	if past {
		filter = strings.TrimSuffix("(PartitionKey ge 'A') and ("+filter+")", " and ()")
	}
	rows, next, err := h.instances.resume(ctx, query{filter: filter}, token, limit)
	page.Next = next
	if err != nil {
		return page, err
	}
	if next != "" && past {
		page.Next = pastEntities + next
	} else if next != "" && q.IDPrefix == "" && !q.Stalled && len(rows) > 0 && ids.IsEntity(rows[len(rows)-1].partitionKey()) {
		page.Next = pastEntities
	}
	for _, row := range rows {
		r, err := h.decode(ctx, row)
		if err != nil {
			return tracking.Page{}, err
		}
		if q.Matches(r.Instance) {
			page.Rows = append(page.Rows, r)
		}
	}
	return page, nil
}

// Vacant has the service read the whole history table, which has no index for it.
func (h trackingStore) Vacant(ctx context.Context, token string, limit int) (ids []string, _ string, _ error) {
	rows, next, err := h.history.resume(ctx, query{filter: "RowKey eq " + literal(sentinelKey) + " and ExecutionId eq ''", keysOnly: true}, token, limit)
	for _, row := range rows {
		if id, ok := storage.UnescapeID(row.text("PartitionKey")); ok {
			ids = append(ids, id)
		}
	}
	return ids, next, err
}

// resume returns the page of a query that a token names, and the token of the next.
func (t table) resume(ctx context.Context, q query, token string, limit int) ([]tableRow, string, error) {
	q.top = min(limit, largestPage)
	if token != "" {
		text, _ := base64.RawURLEncoding.DecodeString(token) // a fault shows below
		if json.Unmarshal(text, &q.from) != nil || q.from == (cursor{}) {
			return nil, "", tracking.ErrBadToken
		}
	}
	rows, next, err := t.page(ctx, q)
	if token != "" && hasCode(err, "InvalidInput") {
		return nil, "", fmt.Errorf("%w: %w", tracking.ErrBadToken, err)
	} else if next == (cursor{}) {
		return rows, "", err
	}
	return rows, base64.RawURLEncoding.EncodeToString(encode(next)), nil
}
