package azure

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// sealColumn marks a status row as ours. The framework's workers merge into a row
// and would leave our columns standing, so it is a digest of those that they change.
const sealColumn = "Seal"

func sealOf(row tableRow) string {
	return ids.Derive(row.text("ExecutionId"), row.text("RuntimeStatus"), formatTime(row.time("LastUpdatedTime")))[:16]
}

func isOurRow(row tableRow) bool { return row.text(sealColumn) == sealOf(row) }

// rowMembers lists the columns of the instances table that hold a part of in as it is.
func rowMembers(in *tracking.Instance) []member {
	return []member{
		text("Name", &in.Name), text("Version", &in.Version), text("ExecutionId", &in.ExecutionID),
		text("RuntimeStatus", (*string)(&in.Status)),
		moment("CreatedTime", &in.CreatedAt), moment("LastUpdatedTime", &in.UpdatedAt),
		moment("ScheduledStartTime", &in.StartAt), moment("CompletedTime", &in.FinishedAt),
	}
}

// statusRow returns the row of the instances table for r, in a hub whose blobs are at base.
func statusRow(r tracking.Row, hubName, base string, s *spill) (tableRow, error) {
	in := &r.Instance
	row := newRow(storage.EscapeID(in.ID), "")
	row.setText("TaskHubName", hubName)
	if in.Parent == nil {
		row["Generation"] = encode(0)
	}
	if in.Stalled != "" {
		row["IsStalled"] = encode(true) // for filters
	}
	setPayloads(row, in, base)

	row.setText("Tags", "null")
	if raw, whole := tagsJSON(in.Tags, false); len(in.Tags) > 0 && storage.Units(string(raw)) <= columnUnits {
		row.setText("Tags", string(raw))
		if whole {
			in.Tags = nil
		}
	}
	for _, m := range rowMembers(in) {
		row.setMember(m.name, m.form, m.take(false))
	}
	row.setText(sealColumn, sealOf(row))
	in.ID = ""
	return row, setExtra(row, r, chunksBeside, s)
}

// setPayloads moves each payload that its column can hold as it is. For the
// others the column gets what the framework's readers expect, and in keeps them.
func setPayloads(row tableRow, in *tracking.Instance, base string) {
	move := func(name string, p *history.Payload) {
		switch {
		case p.Blob() != "":
			row.setText(name, blobURL(base, p.Blob()))
		case !p.IsZero() && storage.Units(p.Text()) <= columnUnits:
			row.setText(name, p.Text())
			*p = history.Payload{}
		}
	}
	move("Input", &in.Input)
	if in.Status != history.Failed {
		move("Output", &in.Output)
	} else if f := in.Failure; f != nil {
		row.setText("Output", clip(f.Type+": "+f.Message))
	}
	if in.Status != history.Pending {
		row.setText("CustomStatus", "null")
	}
	// The framework follows no URL in this column, and writes null for none.
	if name := in.CustomStatus.Blob(); name != "" {
		row.setText("CustomStatus", string(encode(blobURL(base, name))))
	} else if in.CustomStatus.Text() != "null" {
		move("CustomStatus", &in.CustomStatus)
	}
}

// rowOf is the inverse of statusRow. It also reads the framework's rows.
func rowOf(row tableRow, base string, read fetch) (r tracking.Row, err error) {
	ours := isOurRow(row)
	if ours {
		// A purge deletes blobs before rows. The record will say what became of the instance.
		r, err = getExtra[tracking.Row](row, read)
		if errors.Is(err, storage.ErrNoBlob) {
			r.Stub = true
		} else if err != nil {
			return r, err
		}
	}
	in := &r.Instance
	id, valid := storage.UnescapeID(row.partitionKey())
	if !valid {
		return r, corrupt(row, "PartitionKey")
	}
	in.ID, r.Revision = id, tracking.Revision(row.etag())
	for _, m := range append(rowMembers(in), tags(&in.Tags)) {
		value, err := row.member(m.name, m.form, read)
		if errors.Is(err, storage.ErrNoBlob) {
			continue // the framework leaves the name of a blob standing after it has deleted it
		} else if err != nil {
			return r, err
		}
		if !isNull(value) && m.fill(value) != nil {
			return r, corrupt(row, m.name)
		}
	}

	fill := func(name string, p *history.Payload) {
		if p.IsZero() && row.has(name) {
			*p = history.TextPayload(row.text(name))
		}
	}
	fill("Input", &in.Input)
	if in.Status != history.Failed {
		fill("Output", &in.Output)
	}
	if row.text("CustomStatus") != "null" {
		fill("CustomStatus", &in.CustomStatus)
	}
	if !ours {
		interpret(&r, row, base)
	}
	return r, nil
}

// stubOf returns what is plain of a row that cannot be decoded.
func stubOf(row tableRow) tracking.Row {
	in := tracking.Instance{ID: row.partitionKey(), Name: row.text("Name"), Status: history.Status(row.text("RuntimeStatus"))}
	if id, valid := storage.UnescapeID(in.ID); valid {
		in.ID = id
	}
	in.CreatedAt, _ = time.Parse(time.RFC3339, row.text("CreatedTime")) // this may be the column at fault
	return tracking.Row{Revision: tracking.Revision(row.etag()), Instance: in, Stub: true}
}

// interpret brings what was read from a row of the framework's into our terms.
func interpret(r *tracking.Row, row tableRow, base string) {
	in := &r.Instance
	for _, p := range []*history.Payload{&in.Input, &in.Output} {
		if name, ok := blobAt(base, p.Text()); ok {
			*p = history.BlobPayload(name)
		}
	}
	if name := row.text("Input" + blobSuffix); name != "" && in.Input.Equal(history.TextPayload("")) {
		in.Input = history.BlobPayload(name)
	}
	// Such a blob is an envelope, not a payload. Only the record has the input then.
	r.Stub = messageBlob.MatchString(in.Input.Blob())

	if in.Status == history.ContinuedAsNew || in.Status == "" {
		in.Status = history.Running
	}
	// A merge never clears a column, so these may be from an earlier state.
	if in.Status.Live() {
		in.FinishedAt = time.Time{}
	}
	if in.Status == history.Pending || in.Status == history.Running {
		in.Output = history.Payload{}
	}
	explainEnd(in, row.text("Output"))
}

// explainEnd gives a failure to an instance that the framework has ended without
// completing it, as every such instance of ours has one.
func explainEnd(in *tracking.Instance, output string) {
	switch {
	case in.Status == history.Failed:
		kind, message, typed := strings.Cut(output, ": ")
		if !typed || strings.ContainsAny(kind, " \n") {
			kind, message = unnamedFailure, output
		}
		in.Failure, in.Output = cmp.Or(in.Failure, &history.Failure{Type: kind, Message: message}), history.Payload{}
	case in.Status == history.Terminated && in.Failure == nil:
		in.Failure = executor.Termination(in.Output.Text())
	case in.Status == history.Canceled && in.Failure == nil:
		in.Failure = executor.Cancellation("")
	}
}
