package azure

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
)

func eventKey(position int) string { return fmt.Sprintf("%016X", position) }

// positionOf reports false for a row that is no event.
func positionOf(row tableRow) (position int, ok bool) {
	n, err := strconv.ParseUint(row.rowKey(), 16, 31)
	return int(n), err == nil && len(row.rowKey()) == 16
}

// columnName avoids the one name that belongs to the service.
func columnName(m member) string {
	if m.name == "Timestamp" {
		return "_Timestamp"
	}
	return m.name
}

// eventRow returns the row of the history table for an event.
func eventRow(key string, position int, executionID string, e history.Event, s *spill) (tableRow, error) {
	row, kind := newRow(key, eventKey(position)), takeKind(&e)
	row.setText("EventType", string(kind))
	row.setText("ExecutionId", executionID)
	row["IsPlayed"] = isPlayed(kind)
	for _, m := range members(kind, &e) {
		name := columnName(m)
		if ref := orZero(m.payload).Blob(); ref != "" {
			*m.payload = history.Payload{}
			row.setBlob(name, ref)
			continue
		}
		row.setMember(name, m.form, m.take(false))
		if len(row[name]) > columnUnits && storage.Units(row.text(name)) > columnUnits {
			row.setBlob(name, s.add(name, []byte(row.text(name))))
		}
	}
	return row, setExtra(row, e, chunksBeside, s)
}

func (e tableRow) setBlob(column, blob string) {
	e.setText(column, "")
	e.setText(column+blobSuffix, blob)
}

// setMember turns a field of a message into a column.
func (e tableRow) setMember(name string, f form, value json.RawMessage) {
	switch {
	case f == object:
		e.setText(name, string(value)) // even null
	case isNull(value):
	case f == datetime:
		e[name] = value
		e.setTime(name, e.time(name))
	case f == enum:
		code, _ := strconv.Atoi(string(value))
		e.setText(name, string(statuses[code]))
	default:
		e[name] = value
	}
}

// member is the inverse of setMember, for a column whose text may be in a blob.
func (e tableRow) member(name string, f form, read fetch) (json.RawMessage, error) {
	value := e[name]
	if blob := e.text(name + blobSuffix); blob != "" {
		text, err := read(blob)
		if err != nil {
			return nil, err
		}
		value = encode(string(text))
	}
	switch text := (tableRow{name: value}).text(name); {
	case f == object:
		return json.RawMessage(text), nil
	case f == enum && text != "":
		return encode(slices.Index(statuses, history.Status(text))), nil
	default:
		return value, nil
	}
}

// eventOf is the inverse of eventRow. A payload in a blob stays a reference.
func eventOf(row tableRow, read fetch) (history.Event, error) {
	e, err := getExtra[history.Event](row, read)
	if err != nil {
		return e, err
	}
	kind := history.Kind(row.text("EventType"))
	if kind == "" {
		return e, corrupt(row, "EventType")
	}
	e.Kind = cmp.Or(e.Kind, kind)
	for _, m := range members(kind, &e) {
		name := columnName(m)
		if blob := row.text(name + blobSuffix); blob != "" && m.payload != nil {
			*m.payload = history.BlobPayload(blob)
			continue
		}
		value, err := row.member(name, m.form, read)
		if err != nil {
			return e, err
		}
		if !isNull(value) && m.fill(value) != nil {
			return e, corrupt(row, name)
		}
	}
	if kind == generic {
		e.Name = cmp.Or(e.Name, row.text("Reason")) // the framework's rewind says here what the row was
	}
	return e, nil
}
