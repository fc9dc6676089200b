package azure

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"
	"unicode/utf16"
)

// columnUnits is the framework's bound on a column of text, in UTF-16 code units.
const columnUnits = 30 << 10

// tableRow is a table row in the service's JSON. The SDK's own type for that alters
// keys that hold a quote, and times that are not in UTC.
type tableRow map[string]json.RawMessage

func newRow(partitionKey, rowKey string) tableRow {
	return tableRow{"PartitionKey": encode(partitionKey), "RowKey": encode(rowKey)}
}

func (e tableRow) partitionKey() string { return e.text("PartitionKey") }
func (e tableRow) rowKey() string       { return e.text("RowKey") }
func (e tableRow) etag() string         { return e.text("odata.etag") }

// column returns a column's value, or the zero value if it is missing or of another type.
func column[T string | bool | []byte](e tableRow, name string) (v T) {
	if e.has(name) {
		_ = json.Unmarshal(e[name], &v)
	}
	return v
}

func (e tableRow) has(name string) bool    { return !isNull(e[name]) }
func (e tableRow) text(name string) string { return column[string](e, name) }

func (e tableRow) time(name string) time.Time {
	t, _ := parseTime(e.text(name))
	return t
}

func (e tableRow) setText(name, text string) { e[name] = encode(text) }

func (e tableRow) setBytes(name string, data []byte) {
	e[name], e[name+"@odata.type"] = encode(data), encode("Edm.Binary")
}

// setTime leaves out a time that the service cannot hold, such as the zero time.
func (e tableRow) setTime(name string, t time.Time) {
	if inRange(t) {
		e[name], e[name+"@odata.type"] = encode(formatTime(t)), encode("Edm.DateTime")
	}
}

// tick is the precision of the service's times, and of the framework's.
const tick = 100 * time.Nanosecond

func inRange(t time.Time) bool { return t.UTC().Year() >= 1601 && t.UTC().Year() <= 9999 }

// storable reports whether a time would come back as it is.
func storable(t time.Time) bool { return inRange(t) && t.Equal(t.Truncate(tick)) }

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.0000000Z") }

// parseTime takes a time without a zone, which the framework sometimes writes, for UTC.
func parseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		t, err = time.Parse(time.RFC3339Nano, text+"Z")
	}
	return t.UTC(), err
}

// clip cuts text to the length of a column.
func clip(text string) string {
	units := 0
	for i, r := range text {
		units += utf16.RuneLen(r)
		if units > columnUnits {
			return strings.Clone(text[:i])
		}
	}
	return text
}

var null = json.RawMessage("null")

func isNull(raw json.RawMessage) bool { return len(raw) == 0 || string(raw) == "null" }

// encode returns compact JSON that leaves <, > and & alone, as the framework does.
// It is for this package's own types, which always encode.
func encode[T any](v T) json.RawMessage {
	var buf bytes.Buffer
	e := json.NewEncoder(&buf)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		panic("azure: " + err.Error())
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}
