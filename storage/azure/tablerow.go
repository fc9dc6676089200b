package azure

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// columnUnits is the framework's bound on a column of text, in UTF-16 code units.
const columnUnits = 30 << 10

// blobSuffix follows a column's name in that of the column which names its blob.
const blobSuffix = "BlobName"

// tableRow is a row in the service's JSON, by column. A missing row is nil, and reads as having no columns.
//
// The SDK's own type for a row alters keys that hold a quote, and times that are not in UTC.
type tableRow map[string]json.RawMessage

func newRow(partitionKey, rowKey string) tableRow {
	return tableRow{"PartitionKey": encode(partitionKey), "RowKey": encode(rowKey)}
}

func (r tableRow) partitionKey() string { return r.text("PartitionKey") }
func (r tableRow) rowKey() string       { return r.text("RowKey") }
func (r tableRow) etag() string         { return r.text("odata.etag") }

// column returns a column's value, or the zero value if the column is missing or of another type.
func column[T string | bool | int | []byte](r tableRow, name string) T {
	return decodeOrZero[T](r[name])
}

func (r tableRow) has(name string) bool    { return !isNull(r[name]) }
func (r tableRow) text(name string) string { return column[string](r, name) }

// time returns the zero time if the column holds no valid one.
func (r tableRow) time(name string) time.Time {
	t, _ := parseTime(r.text(name))
	return t
}

// blobOf returns the name of the blob that holds a column's text, or "" if there is none.
func (r tableRow) blobOf(name string) string { return r.text(name + blobSuffix) }

func (r tableRow) setText(name, text string) { r[name] = encode(text) }

// setBlob says that a column's text is in a blob.
func (r tableRow) setBlob(name, blobName string) {
	r.setText(name, "")
	r.setText(name+blobSuffix, blobName)
}

func (r tableRow) setBytes(name string, data []byte) {
	r[name] = encode(data)
	r.setText(name+"@odata.type", "Edm.Binary")
}

// setTime leaves out a time that the service cannot hold, such as the zero time.
func (r tableRow) setTime(name string, t time.Time) {
	if isInTimeRange(t) {
		r.setText(name, formatTime(t))
		r.setText(name+"@odata.type", "Edm.DateTime")
	}
}

// corrupt reports an invalid column. It takes no cause, since a decoder's error could quote a payload.
func corrupt(r tableRow, name string) error {
	return fmt.Errorf("%w: column %s of row %.60q, %q is invalid",
		tracking.ErrCorrupt, name, r.partitionKey(), r.rowKey())
}

func fitsInColumn(text string) bool { return storage.Units(text) <= columnUnits }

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

// tick is the precision of the service's times, and of the framework's.
const tick = 100 * time.Nanosecond

// isInTimeRange reports whether a time is within the years that the service can hold.
func isInTimeRange(t time.Time) bool { return t.UTC().Year() >= 1601 && t.UTC().Year() <= 9999 }

// isStorable reports whether a time would come back from a column as it is.
func isStorable(t time.Time) bool { return isInTimeRange(t) && t.Equal(t.Truncate(tick)) }

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.0000000Z") }

// parseTime takes a time without a zone, which the framework sometimes writes, for UTC.
func parseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		t, err = time.Parse(time.RFC3339Nano, text+"Z")
	}
	return t.UTC(), err
}
