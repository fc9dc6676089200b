package azure

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

func (h trackingStore) Head(ctx context.Context, id string) (tracking.Head, error) {
	r, err := readConsistently(ctx, func() (tracking.Record, error) { return h.loadHead(ctx, id) })
	return r.Head, err
}

func (h trackingStore) Load(ctx context.Context, id string) (tracking.Record, error) {
	return readConsistently(ctx, func() (tracking.Record, error) { return h.load(ctx, id) })
}

// errChanged says that a record changed while it was being read.
var errChanged = errors.New("the record has changed")

// readConsistently repeats a read until no commit has come in its way. With an error it still returns the revision
// that the read gave, so that a corrupt record can be replaced.
func readConsistently(ctx context.Context, read func() (tracking.Record, error)) (tracking.Record, error) {
	// A missing blob may just have been deleted by a later commit, but not if the same revision lacks it twice.
	var lackedBlob tracking.Revision
	for ctx.Err() == nil {
		r, err := read()
		revisionOnly := tracking.Record{Head: tracking.Head{Revision: r.Head.Revision}}
		switch {
		case err == nil:
			return r, nil
		case errors.Is(err, storage.ErrNoBlob) && r.Head.Revision == lackedBlob:
			// The cause is not wrapped, since it must not pass for a record that has moved on.
			return revisionOnly, fmt.Errorf("%w: %s", tracking.ErrCorrupt, err.Error())
		case errors.Is(err, storage.ErrNoBlob):
			lackedBlob = r.Head.Revision
		case errors.Is(err, errChanged), errors.Is(err, tracking.ErrConflict):
			continue
		default:
			return revisionOnly, err
		}
	}
	return tracking.Record{}, ctx.Err()
}

// loadHead reads only the sentinel, unless the framework has written the record.
func (h trackingStore) loadHead(ctx context.Context, id string) (tracking.Record, error) {
	sentinel, err := h.history.get(ctx, storage.EscapeID(id), sentinelKey)
	if err != nil {
		return tracking.Record{}, err
	}
	s, ours, err := stateOf(sentinel)
	if err != nil {
		// The partition may hold any rows, like one of the framework's. A commit on this revision clears them.
		unknown := state{ETag: sentinel.etag(), DTFxRow: new("")}
		return tracking.Record{Head: tracking.Head{Revision: unknown.revision()}}, err
	}
	if !ours {
		return h.loadDTFx(ctx, id, sentinel)
	}
	head, err := s.head(sentinel, h.blobReader(ctx))
	return tracking.Record{Head: head}, err
}

// load takes one request if the record fits in a page.
//
// Pages share no snapshot. So for a longer record the sentinel is read first, and says which rows count. The sentinel
// sorts last and comes again with the last page, where it shows whether any of those rows has changed meanwhile.
func (h trackingStore) load(ctx context.Context, id string) (tracking.Record, error) {
	key := storage.EscapeID(id)
	everything := query{filter: partitionFilter(key)}
	rows, next, err := h.history.page(ctx, everything)
	if err != nil {
		return tracking.Record{}, err
	}
	sentinel := sentinelIn(rows)
	hasMorePages := next != cursor{}
	if hasMorePages {
		sentinel, err = h.history.get(ctx, key, sentinelKey)
		if err != nil {
			return tracking.Record{}, err
		}
	}

	s, ours, err := stateOf(sentinel)
	if err != nil {
		return tracking.Record{}, err
	}
	if !ours {
		return h.loadDTFx(ctx, id, sentinel)
	}
	if !s.finished() {
		if _, err := h.finish(ctx, key, s, nil); err != nil {
			return tracking.Record{}, err
		}
		return tracking.Record{}, errChanged
	}

	if hasMorePages {
		rows, err = h.history.all(ctx, everything)
		if err != nil {
			return tracking.Record{}, err
		}
		latest, stillOurs, _ := stateOf(sentinelIn(rows)) // The next read reports a corrupt sentinel.
		if !stillOurs || latest.Base != s.Base {
			return tracking.Record{}, errChanged
		}
	}
	return s.record(sentinel, rows, h.blobReader(ctx))
}

// record decodes the rows that s counts. The result has its revision even with an error.
func (s state) record(sentinel tableRow, rows []tableRow, read blobReader) (tracking.Record, error) {
	head, err := s.head(sentinel, read)
	r := tracking.Record{Head: head}
	if err != nil {
		return r, err
	}
	for _, row := range rows {
		position, isEvent := positionOf(row)
		switch {
		case isEvent && position < s.Events:
			e, err := eventOf(row, read)
			if err != nil {
				return r, err
			}
			r.History = append(r.History, e)
		case s.hasSeenRow(row):
			entries, err := getExtra[[]tracking.Seen](row, read)
			if err != nil {
				return r, err
			}
			r.Seen = append(r.Seen, entries...)
		}
	}
	if len(r.History) != s.Events {
		return r, fmt.Errorf("%w: the history has %d rows where its sentinel counts %d",
			tracking.ErrCorrupt, len(r.History), s.Events)
	}
	return r, nil
}
