package azure

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

func (h trackingStore) Head(ctx context.Context, id string) (tracking.Head, error) {
	record, err := settled(ctx, func() (r tracking.Record, _ error) {
		sentinel, err := h.history.get(ctx, storage.EscapeID(id), sentinelKey)
		if err != nil {
			return r, err
		}
		s, ours, err := stateOf(sentinel)
		switch {
		case err != nil:
			// Any rows may be there, as in a record of the framework's, so a commit on this version clears them.
			r.Head.Revision = state{ETag: sentinel.etag(), DTFxRow: new("")}.version()
		case ours:
			r.Head, err = s.head(sentinel, h.fetcher(ctx))
		default:
			r, err = h.loadForeign(ctx, id, sentinel)
		}
		return r, err
	})
	return record.Head, err
}

func (h trackingStore) Load(ctx context.Context, id string) (tracking.Record, error) {
	return settled(ctx, func() (tracking.Record, error) { return h.load(ctx, id) })
}

// errChanged says that a record changed while it was being read.
var errChanged = errors.New("the record has changed")

// settled repeats a read until it has seen one state. A blob that is missing from
// the same version twice was not just deleted by a later commit. A corrupt record keeps its version.
func settled(ctx context.Context, read func() (tracking.Record, error)) (tracking.Record, error) {
	for lacking := tracking.Revision(""); ctx.Err() == nil; {
		switch r, err := read(); {
		case err == nil:
			return r, nil
		case errors.Is(err, storage.ErrNoBlob) && r.Head.Revision == lacking:
			return versionOnly(r), fmt.Errorf("%w: %v", tracking.ErrCorrupt, err) //nolint:errorlint // it must not pass for a record that has moved on
		case errors.Is(err, storage.ErrNoBlob):
			lacking = r.Head.Revision
		case !errors.Is(err, errChanged) && !errors.Is(err, tracking.ErrConflict):
			return versionOnly(r), err
		}
	}
	return tracking.Record{}, ctx.Err()
}

func versionOnly(r tracking.Record) tracking.Record {
	return tracking.Record{Head: tracking.Head{Revision: r.Head.Revision}}
}

// load takes one request if the record fits in a page. Pages share no snapshot, so
// otherwise the sentinel is read first, and bounds the rows. The one that comes
// with the last page then shows whether any of those has changed meanwhile.
func (h trackingStore) load(ctx context.Context, id string) (r tracking.Record, err error) {
	key := storage.EscapeID(id)
	everything := query{filter: partitionFilter(key)}
	rows, next, err := h.history.page(ctx, everything)
	sentinel, paged := sentinelIn(rows), next != cursor{}
	if err == nil && paged {
		sentinel, err = h.history.get(ctx, key, sentinelKey)
	}
	if err != nil {
		return r, err
	}
	s, ours, err := stateOf(sentinel)
	switch {
	case err != nil:
		return r, err
	case !ours:
		return h.loadForeign(ctx, id, sentinel)
	case !s.finished():
		if _, err = h.finish(ctx, key, s, nil); err == nil {
			err = errChanged
		}
		return r, err
	case paged:
		rows, err = h.history.all(ctx, everything)
		if err != nil {
			return r, err
		}
		if last, ours, _ := stateOf(sentinelIn(rows)); !ours || last.Base != s.Base {
			return r, errChanged
		}
	}
	return s.record(sentinel, rows, h.fetcher(ctx))
}

func sentinelIn(rows []tableRow) tableRow {
	for _, row := range rows {
		if row.rowKey() == sentinelKey {
			return row
		}
	}
	return nil
}

// record decodes the rows that s counts. With an error it still gives the version.
func (s state) record(sentinel tableRow, rows []tableRow, read fetch) (r tracking.Record, err error) {
	r.Head, err = s.head(sentinel, read)
	if err != nil {
		return r, err
	}
	for _, row := range rows {
		if position, ok := positionOf(row); ok && position < s.Events {
			e, err := eventOf(row, read)
			if err != nil {
				return r, err
			}
			r.History = append(r.History, e)
		} else if s.counts(row) {
			entries, err := getExtra[[]tracking.Seen](row, read)
			if err != nil {
				return r, err
			}
			r.Seen = append(r.Seen, entries...)
		}
	}
	if len(r.History) != s.Events {
		return r, fmt.Errorf("%w: the history has %d rows where its sentinel counts %d", tracking.ErrCorrupt, len(r.History), s.Events)
	}
	return r, nil
}
