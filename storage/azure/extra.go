package azure

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// What the framework has no column for is one JSON document in each row. It lies
// in column Extra if it fits, else gzipped in Extra0, Extra1 and so on, else in the
// blob that ExtraBlobName names.
const (
	extraColumn = "Extra"
	blobSuffix  = "BlobName"
	// chunkBytes is under the 64 KiB of a column, which the service has refused.
	chunkBytes = 64_000
)

// How many chunks a row has room for within its 1 MiB.
const (
	chunksAlone  = 11
	chunksBeside = 3 // the framework's columns may hold four payloads
)

// spill collects the blobs that some rows point at, to be stored before them.
type spill struct {
	folder string
	blobs  []storage.Blob
}

// add names a blob after its text, so that writing a row again adds no blob.
func (s *spill) add(what string, text []byte) (name string) {
	name = s.folder + "history-" + ids.Derive(string(text)) + "-" + what + ".json.gz"
	s.blobs = append(s.blobs, storage.Blob{Name: name, Data: storage.Compress(text)})
	return name
}

func setExtra[T any](e tableRow, v T, chunks int, s *spill) error {
	doc, err := json.Marshal(v)
	switch {
	case err != nil || string(doc) == "{}":
		return err
	case storage.Units(string(doc)) <= columnUnits:
		e.setText(extraColumn, string(doc))
		return nil
	}
	packed := storage.Compress(doc)
	if len(packed) > chunks*chunkBytes {
		e.setText(extraColumn+blobSuffix, s.add(extraColumn, doc))
		return nil
	}
	for i, chunk := range slices.Collect(slices.Chunk(packed, chunkBytes)) {
		e.setBytes(extraColumn+strconv.Itoa(i), chunk)
	}
	return nil
}

// getExtra returns the zero value if the row has no document.
func getExtra[T any](e tableRow, read fetch) (v T, err error) {
	var doc, packed []byte
	for i := 0; e.has(extraColumn + strconv.Itoa(i)); i++ {
		packed = append(packed, column[[]byte](e, extraColumn+strconv.Itoa(i))...)
	}
	switch {
	case e.has(extraColumn):
		doc = []byte(e.text(extraColumn))
	case e.has(extraColumn + blobSuffix):
		doc, err = read(e.text(extraColumn + blobSuffix))
		if err != nil {
			return v, err
		}
	case packed != nil:
		doc, _ = storage.Expand(packed, maxColumn) // a fault shows below
	default:
		return v, nil
	}
	if json.Unmarshal(doc, &v) != nil {
		return v, corrupt(e, extraColumn)
	}
	return v, nil
}

// corrupt leaves out the decoder's error, which could quote a payload.
func corrupt(e tableRow, name string) error {
	return fmt.Errorf("%w: column %s of row %.60q, %q is invalid", tracking.ErrCorrupt, name, e.partitionKey(), e.rowKey())
}
