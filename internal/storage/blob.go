package storage

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/taskhub-go/durable/tracking"
)

// Blobs keeps named byte strings.
type Blobs interface {
	// Put replaces any blob of the same name.
	Put(ctx context.Context, b Blob) error
	// Get fails with ErrNoBlob.
	Get(ctx context.Context, name string) ([]byte, error)
	// Delete succeeds if the blob is already gone.
	Delete(ctx context.Context, name string) error
	// List returns at most limit blobs whose names start with prefix, and the token of
	// the next page, or "" after the last. A page may be short.
	List(ctx context.Context, prefix, token string, limit int) (found []BlobInfo, next string, err error)
}

// Folders are what a store may keep for the slashes in the names of blobs. [Blobs] never shows them.
type Folders interface {
	// RemoveEmpty deletes the folders that hold no blob, at or under a prefix that is empty or ends in a slash. It is
	// safe beside writes, and safe to repeat.
	RemoveEmpty(ctx context.Context, prefix string) error
}

// BlobInfo describes a blob.
type BlobInfo struct {
	Name    string
	Written time.Time
}

// Blob is a named byte string.
type Blob struct {
	Name string
	Data []byte
}

// ReadBlob returns the text of a compressed blob. It fails with ErrNoBlob, or with
// tracking.ErrCorrupt if the blob does not expand within limit bytes.
func ReadBlob(ctx context.Context, blobs Blobs, name string, limit int64) ([]byte, error) {
	data, err := blobs.Get(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("read blob %q: %w", name, err)
	}
	data, err = Expand(data, limit)
	if err != nil {
		return nil, fmt.Errorf("blob %q: %w: %w", name, tracking.ErrCorrupt, err)
	}
	return data, nil
}

// ListBlobs yields every blob whose name starts with prefix, and stops after an error.
func ListBlobs(ctx context.Context, blobs Blobs, prefix string) iter.Seq2[BlobInfo, error] {
	return allPages(func(token string) ([]BlobInfo, string, error) { return blobs.List(ctx, prefix, token, 1000) })
}

// DelayedPrefix starts the names of the blobs that hold copies of delayed messages. No escaped instance ID starts like
// it, so no instance's blobs lie under it.
const DelayedPrefix = "^delayed/"

// RemoveBlobs deletes a blob by its name, or many by a prefix that ends in a slash,
// or by a pattern whose final star stands for any text without a slash.
func RemoveBlobs(ctx context.Context, blobs Blobs, garbage string) error {
	prefix, isPattern := strings.CutSuffix(garbage, "*")
	if !isPattern && !strings.HasSuffix(garbage, "/") {
		return blobs.Delete(ctx, garbage)
	}
	for b, err := range ListBlobs(ctx, blobs, prefix) {
		if err != nil {
			return err
		}
		if isPattern && strings.Contains(b.Name[len(prefix):], "/") {
			continue // The blob is of another instance, whose ID only starts like this one's.
		}
		if err := blobs.Delete(ctx, b.Name); err != nil {
			return err
		}
	}
	return nil
}
