// Package progress stores the latest progress of each call of an activity, as a blob of the calling instance.
//
// A blob is replaced without any condition. A worker writes only while it knows that it holds the work item, so the
// worst that a frozen worker can do is to put back an older value, until the next is stored. The worker deletes the
// blob once the call has succeeded or its instance is terminated. Any other blob goes with the purge, or is collected
// once its execution has ended.
package progress

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

const filePrefix = "progress-"

// IsBlobName reports whether a blob holds progress.
func IsBlobName(name string) bool { return strings.HasPrefix(path.Base(name), filePrefix) }

// BlobName returns the name under which the progress of a call is stored. Key is the call's idempotency key.
func BlobName(caller history.Address, key string) string {
	return Prefix(caller) + ids.Derive(key) + ".json"
}

// Prefix returns what the names of all the progress of an incarnation start with.
func Prefix(caller history.Address) string { return storage.BlobPrefix(caller) + filePrefix }

// Save replaces the progress under a name.
func Save(ctx context.Context, blobs storage.Blobs, name string, p tracking.Progress) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // People read the value as it is stored.
	if err := encoder.Encode(p); err != nil {
		return err
	}
	return blobs.Put(ctx, storage.Blob{Name: name, Data: data.Bytes()})
}

// Load returns nil if there is no progress under a name. Progress is only a help, so a damaged blob counts as none.
func Load(ctx context.Context, blobs storage.Blobs, name string) (*tracking.Progress, error) {
	data, err := blobs.Get(ctx, name)
	if errors.Is(err, storage.ErrNoBlob) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var p *tracking.Progress
	if damage := json.Unmarshal(data, &p); damage != nil {
		p = nil
	}
	return p, nil
}
