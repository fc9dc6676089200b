package azure

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/taskhub-go/durable/history"
)

// The RowKey of an event is its position, in hex digits of upper case.
const (
	eventKeyDigits = 16
	// afterEventKeys sorts after the key of every event, and before those of the seen set and the sentinel.
	afterEventKeys = "G"
)

func eventKey(position int) string { return fmt.Sprintf("%0*X", eventKeyDigits, position) }

// positionOf is the inverse of eventKey.
func positionOf(row tableRow) (position int, isEvent bool) {
	key := row.rowKey()
	n, err := strconv.ParseUint(key, 16, 31)
	return int(n), err == nil && len(key) == eventKeyDigits
}

// eventRow returns the row of the history table for an event.
func eventRow(key string, position int, executionID string, e history.Event, spilled *spill) (tableRow, error) {
	kind := takeKind(&e)
	row := newRow(key, eventKey(position))
	row.setText("EventType", string(kind))
	row.setText("ExecutionId", executionID)
	row["IsPlayed"] = json.RawMessage(strconv.FormatBool(isPlayed(kind)))
	for _, m := range eventMembers(kind, &e) {
		name := m.columnName()
		if blobName := orZero(m.payload).Blob(); blobName != "" {
			row.setBlob(name, blobName)
			*m.payload = history.Payload{}
			continue
		}
		m.takeInto(row)
		// The length in bytes spares most columns the decoding.
		isTooLong := len(row[name]) > columnUnits && !fitsInColumn(row.text(name))
		if isTooLong {
			blobName := spilled.add(name, []byte(row.text(name)))
			row.setBlob(name, blobName)
		}
	}
	err := setExtra(row, e, chunksBesidePayloads, spilled)
	return row, err
}

// eventOf is the inverse of eventRow. A payload in a blob stays a reference.
func eventOf(row tableRow, read blobReader) (history.Event, error) {
	e, err := getExtra[history.Event](row, read)
	if err != nil {
		return e, err
	}
	kind := history.Kind(row.text("EventType"))
	if kind == "" {
		return e, corrupt(row, "EventType")
	}
	e.Kind = cmp.Or(e.Kind, kind)
	for _, m := range eventMembers(kind, &e) {
		if blobName := row.blobOf(m.columnName()); blobName != "" && m.payload != nil {
			*m.payload = history.BlobPayload(blobName)
			continue
		}
		if err := m.fillFrom(row, read); err != nil {
			return e, err
		}
	}
	if kind == genericEvent {
		// The framework's rewind turns rows into generic events, and says in Reason what they were.
		e.Name = cmp.Or(e.Name, row.text("Reason"))
	}
	return e, nil
}
