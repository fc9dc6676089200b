package azure

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

// What the framework has no column for is one JSON document in each row. The document is in column Extra if it fits.
// Otherwise it is gzipped, and cut into chunks in Extra0, Extra1 and so on, or else put in the blob that ExtraBlobName
// names.
const (
	extraColumn = "Extra"
	// chunkBytes stays under a column's limit of 64 KiB, since the service has refused a column of that full size.
	chunkBytes = 64_000
)

// These say how many chunks a row has room for within its 1 MiB.
const (
	chunksAlone = 11
	// chunksBesidePayloads is for a row whose other columns may hold four payloads.
	chunksBesidePayloads = 3
)

func chunkColumn(i int) string { return extraColumn + strconv.Itoa(i) }

// spill collects the blobs that hold what is too large for some rows. The blobs must be stored before the rows.
type spill struct {
	folder string
	blobs  []storage.Blob
}

// add names a blob after its text, so that writing a row again adds no blob.
func (s *spill) add(columnName string, text []byte) (blobName string) {
	blobName = s.folder + "history-" + ids.Derive(string(text)) + "-" + columnName + ".json.gz"
	s.blobs = append(s.blobs, storage.Blob{Name: blobName, Data: storage.Compress(text)})
	return blobName
}

// setExtra makes v the row's document, unless v is empty.
func setExtra[T any](row tableRow, v T, maxChunks int, spilled *spill) error {
	doc, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if string(doc) == "{}" {
		return nil
	}
	if fitsInColumn(string(doc)) {
		row.setText(extraColumn, string(doc))
		return nil
	}
	packed := storage.Compress(doc)
	if len(packed) > maxChunks*chunkBytes {
		blobName := spilled.add(extraColumn, doc)
		row.setText(extraColumn+blobSuffix, blobName)
		return nil
	}
	for i, chunk := range slices.Collect(slices.Chunk(packed, chunkBytes)) {
		row.setBytes(chunkColumn(i), chunk)
	}
	return nil
}

// getExtra decodes the row's document, or returns the zero value if there is none.
func getExtra[T any](row tableRow, read blobReader) (v T, err error) {
	var doc []byte
	switch packed := joinChunks(row); {
	case row.has(extraColumn):
		doc = []byte(row.text(extraColumn))
	case row.has(extraColumn + blobSuffix):
		doc, err = read(row.blobOf(extraColumn))
		if err != nil {
			return v, err
		}
	case packed != nil:
		doc, _ = storage.Expand(packed, maxColumn) // After a fault, decoding fails.
	default:
		return v, nil
	}
	if err := json.Unmarshal(doc, &v); err != nil {
		return v, corrupt(row, extraColumn)
	}
	return v, nil
}

func joinChunks(row tableRow) []byte {
	var packed []byte
	for i := 0; row.has(chunkColumn(i)); i++ {
		packed = append(packed, column[[]byte](row, chunkColumn(i))...)
	}
	return packed
}
