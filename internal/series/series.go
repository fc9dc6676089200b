// Package series names the blobs of an instance ID that outlast a run: replies, and the pages of streams. It does no
// I/O.
//
// Those of one ID form a series. A series outlasts a continue-as-new and the replacement of a finished run, and ends
// with a purge. It is named after the first incarnation that has needed it.
package series

import (
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
)

// folder stands in the names where other blobs have an incarnation.
const folder = "series"

// Prefix returns what the names of the blobs of every series of an instance ID start with.
func Prefix(instanceID string) string {
	return storage.BlobPrefix(history.Address{InstanceID: instanceID, Incarnation: folder})
}

// Blob identifies a blob. Without a File it stands for the whole series.
type Blob struct {
	InstanceID, Series, File string
}

// Name returns the name of the blob, or the prefix of the series.
func (b Blob) Name() string { return Prefix(b.InstanceID) + b.Series + "/" + b.File }

// Parse is the inverse of [Blob.Name]. It reports false for the name of any other blob.
func Parse(name string) (_ Blob, isOfSeries bool) {
	parts := strings.Split(name, "/")
	if len(parts) != 4 {
		return Blob{}, false
	}
	// A folder that ends in mid-escape stands for an ID that ends in a dot.
	instanceID, _ := storage.UnescapeID(parts[0])
	b := Blob{InstanceID: instanceID, Series: parts[2], File: parts[3]}
	return b, b.Name() == name
}
