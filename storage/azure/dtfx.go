package azure

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// This file reads the instances that the Durable Task Framework has written.
//
// The framework keeps no head, and for a pending instance nothing but a status row. It writes that row in parts and
// after the history, so where the two disagree the history counts.

// loadDTFx makes a record of an instance of the framework's. The sentinel is nil if there is none.
func (h trackingStore) loadDTFx(ctx context.Context, id string, sentinel tableRow) (tracking.Record, error) {
	key := storage.EscapeID(id)
	row, err := h.instances.get(ctx, key, "")
	if err != nil {
		return tracking.Record{}, err
	}
	if row != nil && isOurRow(row) {
		row = nil // Our status rows are only copies, and do not prove that an instance exists.
	}
	if row == nil && sentinel == nil {
		return tracking.Record{}, nil
	}
	historyRows, err := h.history.all(ctx, query{filter: partitionFilter(key)})
	if err != nil {
		return tracking.Record{}, err
	}
	if sentinelIn(historyRows).etag() != sentinel.etag() {
		return tracking.Record{}, errChanged
	}

	r, err := dtfxRecord(id, row, historyRows, h.largeURL, h.blobReader(ctx))
	r.Head.Length = len(r.History)
	r.Head.Revision = state{ETag: sentinel.etag(), Events: r.Head.Length, DTFxRow: new(row.etag())}.revision()
	return r, err
}

// dtfxRecord combines a status row, which may be nil, with the rows of the history.
func dtfxRecord(
	id string, row tableRow, historyRows []tableRow, containerURL string, read blobReader,
) (tracking.Record, error) {
	var listed tracking.Instance
	if row != nil {
		decoded, err := rowOf(row, containerURL, read)
		if err != nil {
			return tracking.Record{}, err
		}
		listed = decoded.Instance
	}
	execution := dtfxExecution(historyRows)
	events, err := dtfxHistory(historyRows, execution, read)
	if err != nil {
		return tracking.Record{}, err
	}
	in := statusAfter(id, execution, events)

	hasNotRun := in.Status == ""
	isIDReused := listed.ExecutionID != execution && listed.CreatedAt.After(in.CreatedAt)
	if hasNotRun || isIDReused {
		err := unwrapInput(&listed, read)
		return tracking.Record{Head: tracking.Head{Instance: listed}}, err
	}
	if listed.ExecutionID == execution {
		in.CustomStatus = listed.CustomStatus
		if listed.Status == in.Status {
			in.UpdatedAt = listed.UpdatedAt
			in.FinishedAt = listed.FinishedAt
		}
	}
	return tracking.Record{Head: tracking.Head{Instance: in}, History: events}, nil
}

// dtfxExecution returns the ID of the current execution.
func dtfxExecution(rows []tableRow) string {
	if sentinel := sentinelIn(rows); sentinel != nil {
		return sentinel.text("ExecutionId")
	}
	if len(rows) > 0 {
		return rows[0].text("ExecutionId")
	}
	return ""
}

// dtfxHistory stops at the first row of another execution. The framework writes each execution over the rows of the
// last, and leaves the surplus.
func dtfxHistory(rows []tableRow, execution string, read blobReader) ([]history.Event, error) {
	// The framework's purge of one ID can delete the blobs of another, whose history must still be readable.
	readOrEmpty := func(name string) ([]byte, error) {
		text, err := read(name)
		if errors.Is(err, storage.ErrNoBlob) {
			return nil, nil
		}
		return text, err
	}
	var events []history.Event
	for i, row := range rows {
		position, isEvent := positionOf(row)
		if !isEvent || position != i || row.text("ExecutionId") != execution {
			break
		}
		e, err := eventOf(row, readOrEmpty)
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, nil
}

// statusAfter returns the status that a history leads to, or the zero Instance if the history has no start.
func statusAfter(id, execution string, events []history.Event) tracking.Instance {
	var in tracking.Instance
	for _, e := range events {
		switch {
		case e.Kind == history.ExecutionStarted:
			in = tracking.Instance{
				ID:          id,
				Name:        e.Name,
				Version:     e.Version,
				Status:      history.Running,
				ExecutionID: execution,
				Input:       e.Payload,
				Tags:        e.Tags,
				Parent:      e.Parent,
				CreatedAt:   e.Time,
				StartAt:     e.FireAt,
			}
		case in.Status == "":
			continue
		case e.Kind == history.ExecutionSuspended && in.Status.Live():
			in.Status = history.Suspended
			in.Output = e.Payload
		case e.Kind == history.ExecutionResumed && in.Status.Live():
			in.Status = history.Running
			in.Output = history.Payload{}
		case e.Kind == history.ExecutionCompleted && e.Status.Finished():
			in.Status = e.Status
			in.Output = e.Payload
			in.Failure = e.Failure
			in.FinishedAt = e.Time
			addFailure(&in, e.Payload.Text())
		}
		in.UpdatedAt = e.Time
	}
	return in
}

// unwrapInput takes an input out of the blob of its start message. No record may point at that blob, since it is
// deleted with the message.
func unwrapInput(in *tracking.Instance, read blobReader) error {
	name := in.Input.Blob()
	if !messageBlob.MatchString(name) {
		return nil
	}
	body, err := read(name)
	if errors.Is(err, storage.ErrNoBlob) {
		// A pending instance keeps the reference, so that it stalls rather than run without its input.
		if in.Status != history.Pending {
			in.Input = history.Payload{}
		}
		return nil
	}
	if err != nil {
		return err
	}
	start, err := envelopeFormat{}.Decode(body)
	if err != nil {
		return fmt.Errorf("blob %q: %w: %w", name, tracking.ErrCorrupt, err)
	}
	in.Input = start.Event.Payload
	return nil
}

// translateDTFxRow brings what was decoded from a status row of the framework's into the engine's terms.
func translateDTFxRow(r *tracking.Row, row tableRow, containerURL string) {
	in := &r.Instance
	for _, p := range []*history.Payload{&in.Input, &in.Output} {
		if name, ok := blobAt(containerURL, p.Text()); ok {
			*p = history.BlobPayload(name)
		}
	}
	if name := row.blobOf("Input"); name != "" && in.Input.Equal(history.TextPayload("")) {
		in.Input = history.BlobPayload(name)
	}
	// A message's blob holds an envelope, not a payload. Readers check a stub against the record, which unwraps it.
	r.Stub = messageBlob.MatchString(in.Input.Blob())

	if in.Status == history.ContinuedAsNew || in.Status == "" {
		in.Status = history.Running
	}
	// The framework merges into a row and never clears a column, so these may be from an earlier state.
	if in.Status.Live() {
		in.FinishedAt = time.Time{}
	}
	if in.Status == history.Pending || in.Status == history.Running {
		in.Output = history.Payload{}
	}
	addFailure(in, row.text("Output"))
}

// addFailure gives a failure to an instance that has ended without completing. The engine expects one, and the
// framework may have stored only an output.
func addFailure(in *tracking.Instance, output string) {
	if in.Status == history.Failed {
		in.Output = history.Payload{}
	}
	if in.Failure != nil {
		return
	}
	switch in.Status {
	case history.Failed:
		in.Failure = parseFailure(output)
	case history.Terminated:
		in.Failure = executor.Termination(in.Output.Text())
	case history.Canceled:
		in.Failure = executor.Cancellation("")
	}
}

// parseFailure reads "Type: message", or else takes the whole text for the message.
func parseFailure(text string) *history.Failure {
	kind, message, found := strings.Cut(text, ": ")
	if !found || strings.ContainsAny(kind, " \n") {
		return &history.Failure{Type: unnamedFailure, Message: text}
	}
	return &history.Failure{Type: kind, Message: message}
}
