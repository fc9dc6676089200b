package azure

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/history"
)

// member binds one of the framework's fields to a part of one of our values, such as "Name" to an event's Name.
//
// To write a value, each member takes its part out of a copy of the value, and what is left goes into Extra. To read
// it, Extra is decoded, and each member fills in its part. So every value comes back whole, whether or not the
// framework's fields can hold it.
type member struct {
	name string
	form form
	// take returns the field's JSON and clears the part. If the field cannot hold the part, take leaves it.
	take func(destination) json.RawMessage
	// fill sets the part from the field's JSON, which is not null.
	fill func(json.RawMessage) error
	// payload is the part if that is a payload, which may be a reference to a blob.
	payload *history.Payload
}

// destination is where a member's JSON goes. Only in a message does an object begin with the name of its class.
type destination uint8

const (
	inRow destination = iota
	inMessage
)

// class returns the "$type" of one of the framework's classes, or "" where objects have none.
func (d destination) class(name string) string {
	if d == inRow {
		return ""
	}
	return "DurableTask.Core." + name
}

// form says how a field's JSON is held in a column.
type form uint8

const (
	scalarForm form = iota // The column has the JSON's value.
	timeForm               // The column is of type Edm.DateTime.
	statusForm             // The column has the status's name in place of its number.
	objectForm             // The column has the JSON as text.
)

// columnName avoids the name Timestamp, which belongs to the service.
func (m member) columnName() string {
	if m.name == "Timestamp" {
		return "_Timestamp"
	}
	return m.name
}

// takeInto takes the part, and stores it in its column.
func (m member) takeInto(row tableRow) {
	name := m.columnName()
	value := m.take(inRow)
	switch {
	case m.form == objectForm:
		row.setText(name, string(value))
	case isNull(value):
		// The row gets no such column.
	case m.form == timeForm:
		row[name] = value
		row.setTime(name, row.time(name)) // This rewrites the time in the service's format.
	case m.form == statusForm:
		code, _ := strconv.Atoi(string(value))
		row.setText(name, string(statuses[code]))
	default:
		row[name] = value
	}
}

// fillFrom is the inverse of takeInto, for a column whose text may be in a blob.
func (m member) fillFrom(row tableRow, read blobReader) error {
	name := m.columnName()
	value := row[name]
	if blobName := row.blobOf(name); blobName != "" {
		text, err := read(blobName)
		if err != nil {
			return err
		}
		value = encode(string(text))
	}
	switch m.form {
	case objectForm:
		value = json.RawMessage(decodeOrZero[string](value))
	case statusForm:
		if status := decodeOrZero[string](value); status != "" {
			value = encode(slices.Index(statuses, history.Status(status)))
		}
	}
	if isNull(value) {
		return nil
	}
	if err := m.fill(value); err != nil {
		return corrupt(row, name)
	}
	return nil
}

// fixedMember is a field that our values have no part for, and that is always written with the same JSON.
func fixedMember(name string, f form, value string) member {
	return member{
		name: name,
		form: f,
		take: func(destination) json.RawMessage { return json.RawMessage(value) },
		fill: func(json.RawMessage) error { return nil },
	}
}

// convertedMember binds a part of type T to a field of type J. ToField reports whether the field can hold the part.
func convertedMember[T comparable, J any](
	name string, f form, part *T, toField func(T) (J, bool), toPart func(J) (T, error),
) member {
	var zero T
	take := func(destination) json.RawMessage {
		j, fits := toField(*part)
		if !fits {
			return null
		}
		*part = zero
		return encode(j)
	}
	fill := func(raw json.RawMessage) error {
		var j J
		err := json.Unmarshal(raw, &j)
		if err != nil {
			return err
		}
		// A part that came from Extra counts for more than the field.
		if *part == zero {
			*part, err = toPart(j)
		}
		return err
	}
	return member{name: name, form: f, take: take, fill: fill}
}

func unchanged[T any](v T) (T, error) { return v, nil }

func textMember(name string, part *string) member {
	toField := func(s string) (string, bool) { return s, true }
	return convertedMember(name, scalarForm, part, toField, unchanged)
}

func intMember(name string, part *int) member {
	toField := func(n int) (int, bool) { return n, n >= math.MinInt32 && n <= math.MaxInt32 }
	return convertedMember(name, scalarForm, part, toField, unchanged)
}

func timeMember(name string, part *time.Time) member {
	toField := func(t time.Time) (string, bool) { return t.UTC().Format(time.RFC3339Nano), isStorable(t) }
	return convertedMember(name, timeForm, part, toField, parseTime)
}

func payloadMember(name string, part *history.Payload) member {
	toField := func(p history.Payload) (string, bool) { return p.Text(), !p.IsZero() && p.Blob() == "" }
	toPart := func(text string) (history.Payload, error) { return history.TextPayload(text), nil }
	m := convertedMember(name, scalarForm, part, toField, toPart)
	m.payload = part
	return m
}

func statusMember(part *history.Status) member {
	toField := func(s history.Status) (int, bool) {
		code := slices.Index(statuses, s)
		return code, code >= 0
	}
	toPart := func(code int) (history.Status, error) {
		if code < 0 || code >= len(statuses) {
			return "", fmt.Errorf("%d is no status", code)
		}
		return statuses[code], nil
	}
	return convertedMember("OrchestrationStatus", statusForm, part, toField, toPart)
}
