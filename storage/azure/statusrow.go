package azure

import (
	"errors"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// sealColumn marks a status row as ours. The framework's workers merge into a row and would leave a plain mark
// standing, so the seal is a digest of the columns that they change.
const sealColumn = "Seal"

func sealOf(row tableRow) string {
	updatedAt := formatTime(row.time("LastUpdatedTime"))
	return ids.Derive(row.text("ExecutionId"), row.text("RuntimeStatus"), updatedAt)[:16]
}

func isOurRow(row tableRow) bool { return row.text(sealColumn) == sealOf(row) }

// statusRowMembers lists the columns of the instances table that hold a part of a status as it is.
func statusRowMembers(in *tracking.Instance) []member {
	return []member{
		textMember("Name", &in.Name),
		textMember("Version", &in.Version),
		textMember("ExecutionId", &in.ExecutionID),
		textMember("RuntimeStatus", (*string)(&in.Status)),
		timeMember("CreatedTime", &in.CreatedAt),
		timeMember("LastUpdatedTime", &in.UpdatedAt),
		timeMember("ScheduledStartTime", &in.StartAt),
		timeMember("CompletedTime", &in.FinishedAt),
	}
}

// statusRow returns the row of the instances table for r. Like a [member], it takes each part that it has stored out of
// its copy of r, and keeps the remainder in Extra.
func statusRow(r tracking.Row, hubName, containerURL string, spilled *spill) (tableRow, error) {
	in := &r.Instance
	row := newRow(storage.EscapeID(in.ID), "")
	in.ID = ""
	r.WrittenAt = time.Time{} // The service notes that time itself, in the column Timestamp.
	row.setText("TaskHubName", hubName)
	if in.Parent == nil {
		row["Generation"] = encode(0)
	}
	if in.Stalled != "" {
		row["IsStalled"] = encode(true) // This column serves only filters.
	}
	takePayloads(row, in, containerURL)
	takeTags(row, in)
	for _, m := range statusRowMembers(in) {
		m.takeInto(row)
	}
	row.setText(sealColumn, sealOf(row))
	err := setExtra(row, r, chunksBesidePayloads, spilled)
	return row, err
}

// takePayloads takes each payload that its column can hold as it is. The others stay in the status, and their columns
// get what the framework's readers expect.
func takePayloads(row tableRow, in *tracking.Instance, containerURL string) {
	take := func(name string, p *history.Payload) {
		switch {
		case p.Blob() != "":
			row.setText(name, blobURL(containerURL, p.Blob()))
		case !p.IsZero() && fitsInColumn(p.Text()):
			row.setText(name, p.Text())
			*p = history.Payload{}
		}
	}
	take("Input", &in.Input)

	if in.Status != history.Failed {
		take("Output", &in.Output)
	} else if in.Failure != nil {
		row.setText("Output", clip(in.Failure.Type+": "+in.Failure.Message))
	}

	// The framework writes null for no custom status, so a real null must stay in Extra.
	if in.Status != history.Pending {
		row.setText("CustomStatus", "null")
	}
	if name := in.CustomStatus.Blob(); name != "" {
		// The framework follows no URL in this column, and reads it as JSON.
		row.setText("CustomStatus", string(encode(blobURL(containerURL, name))))
	} else if in.CustomStatus.Text() != "null" {
		take("CustomStatus", &in.CustomStatus)
	}
}

// takeTags leaves tags that are too long for their column in the status.
func takeTags(row tableRow, in *tracking.Instance) {
	row.setText("Tags", "null")
	if len(in.Tags) == 0 {
		return
	}
	raw, whole := tagsJSON(in.Tags, inRow)
	if !fitsInColumn(string(raw)) {
		return
	}
	row.setText("Tags", string(raw))
	if whole {
		in.Tags = nil
	}
}

// rowOf is the inverse of statusRow. It also reads the framework's rows.
func rowOf(row tableRow, containerURL string, read blobReader) (r tracking.Row, err error) {
	ours := isOurRow(row)
	if ours {
		r, err = getExtra[tracking.Row](row, read)
		if errors.Is(err, storage.ErrNoBlob) {
			// A purge deletes blobs before rows. The record will say what became of the instance.
			r.Stub = true
		} else if err != nil {
			return r, err
		}
	}
	id, valid := storage.UnescapeID(row.partitionKey())
	if !valid {
		return r, corrupt(row, "PartitionKey")
	}
	r.Revision = tracking.Revision(row.etag())
	in := &r.Instance
	in.ID = id
	for _, m := range append(statusRowMembers(in), tagsMember(&in.Tags)) {
		err := m.fillFrom(row, read)
		// The framework leaves the name of a blob standing after it has deleted the blob.
		if err != nil && !errors.Is(err, storage.ErrNoBlob) {
			return r, err
		}
	}
	fillPayloads(row, in)
	if !ours {
		translateDTFxRow(&r, row, containerURL)
	}
	return r, nil
}

// fillPayloads is the inverse of takePayloads.
func fillPayloads(row tableRow, in *tracking.Instance) {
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
}

// stubOf returns what can still be read of a row that cannot be decoded.
func stubOf(row tableRow) tracking.Row {
	in := tracking.Instance{
		ID:     row.partitionKey(),
		Name:   row.text("Name"),
		Status: history.Status(row.text("RuntimeStatus")),
	}
	if id, valid := storage.UnescapeID(in.ID); valid {
		in.ID = id
	}
	in.CreatedAt, _ = time.Parse(time.RFC3339, row.text("CreatedTime")) // This may be the column at fault.
	return tracking.Row{Revision: tracking.Revision(row.etag()), Instance: in, Stub: true}
}
