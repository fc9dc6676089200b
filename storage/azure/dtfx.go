package azure

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// loadForeign makes a record of what the framework has written, given the sentinel,
// if any. The framework keeps no head, and nothing but a status row for a pending
// instance. It writes that row in parts and after the history, so the history counts for more.
func (h trackingStore) loadForeign(ctx context.Context, id string, sentinel tableRow) (r tracking.Record, err error) {
	key := storage.EscapeID(id)
	row, err := h.instances.get(ctx, key, "")
	if err != nil {
		return r, err
	}
	if row != nil && isOurRow(row) {
		row = nil // a copy of ours proves nothing
	}
	if row == nil && sentinel == nil {
		return r, nil
	}
	rows, err := h.history.all(ctx, query{filter: partitionFilter(key)})
	if err != nil {
		return r, err
	}
	if sentinelIn(rows).etag() != sentinel.etag() {
		return r, errChanged
	}
	r, err = foreignRecord(id, row, rows, h.largeURL, h.fetcher(ctx))
	r.Head.Length = len(r.History)
	r.Head.Revision = state{ETag: sentinel.etag(), Events: r.Head.Length, DTFxRow: new(row.etag())}.version()
	return r, err
}

func foreignRecord(id string, row tableRow, rows []tableRow, base string, read fetch) (r tracking.Record, err error) {
	var listed tracking.Row
	if row != nil {
		listed, err = rowOf(row, base, read)
		if err != nil {
			return r, err
		}
	}
	// The framework's purge of one ID can delete the blobs of another, which must still be readable.
	execution, events, err := foreignHistory(rows, func(name string) ([]byte, error) {
		if text, err := read(name); !errors.Is(err, storage.ErrNoBlob) {
			return text, err
		}
		return nil, nil
	})
	if err != nil {
		return r, err
	}
	told := replay(id, execution, events)
	switch in := listed.Instance; {
	case told.Status == "" || (in.ExecutionID != execution && in.CreatedAt.After(told.CreatedAt)):
		// It has not run yet, or its ID has been reused since.
		r.Head.Instance = in
		return r, unwrapInput(&r.Head.Instance, read)
	case in.ExecutionID == execution:
		told.CustomStatus = in.CustomStatus
		if in.Status == told.Status {
			told.UpdatedAt, told.FinishedAt = in.UpdatedAt, in.FinishedAt
		}
	}
	r.Head.Instance, r.History = told, events
	return r, nil
}

// foreignHistory stops at the first row of another execution: the framework writes
// each over the last one's rows, and leaves the surplus.
func foreignHistory(rows []tableRow, read fetch) (execution string, events []history.Event, err error) {
	if sentinel := sentinelIn(rows); sentinel != nil {
		execution = sentinel.text("ExecutionId")
	} else if len(rows) > 0 {
		execution = rows[0].text("ExecutionId")
	}
	for i, row := range rows {
		if position, ok := positionOf(row); !ok || position != i || row.text("ExecutionId") != execution {
			break
		}
		e, err := eventOf(row, read)
		if err != nil {
			return "", nil, err
		}
		events = append(events, e)
	}
	return execution, events, nil
}

// replay returns the status that a history leads to, or none if it has no start.
func replay(id, execution string, events []history.Event) (in tracking.Instance) {
	for _, e := range events {
		switch {
		case e.Kind == history.ExecutionStarted:
			in = tracking.Instance{
				ID: id, Name: e.Name, Version: e.Version, Status: history.Running, ExecutionID: execution,
				Input: e.Payload, Tags: e.Tags, Parent: e.Parent, CreatedAt: e.Time, StartAt: e.FireAt,
			}
		case in.Status == "":
			continue
		case e.Kind == history.ExecutionSuspended && in.Status.Live():
			in.Status, in.Output = history.Suspended, e.Payload
		case e.Kind == history.ExecutionResumed && in.Status.Live():
			in.Status, in.Output = history.Running, history.Payload{}
		case e.Kind == history.ExecutionCompleted && e.Status.Finished():
			in.Status, in.Output, in.Failure, in.FinishedAt = e.Status, e.Payload, e.Failure, e.Time
			explainEnd(&in, e.Payload.Text())
		}
		in.UpdatedAt = e.Time
	}
	return in
}

// unwrapInput takes an input out of the blob of its start message. Nothing of ours
// may point at that, since it goes with the message.
func unwrapInput(in *tracking.Instance, read fetch) error {
	name := in.Input.Blob()
	if !messageBlob.MatchString(name) {
		return nil
	}
	body, err := read(name)
	if errors.Is(err, storage.ErrNoBlob) {
		if in.Status != history.Pending { // which keeps the reference, and so stalls rather than run without its input
			in.Input = history.Payload{}
		}
		return nil
	} else if err != nil {
		return err
	}
	start, err := envelopeFormat{}.Decode(body)
	if err != nil {
		return fmt.Errorf("blob %q: %w: %w", name, tracking.ErrCorrupt, err)
	}
	in.Input = start.Event.Payload
	return nil
}
