package storage

import (
	"context"

	"github.com/taskhub-go/durable/tracking"
)

// Board keeps one small document that all the processes of a hub share.
type Board interface {
	// Read returns the document, or nothing and the empty revision if none was written.
	Read(ctx context.Context) ([]byte, tracking.Revision, error)
	// Write fails with tracking.ErrConflict unless v is the stored revision.
	Write(ctx context.Context, data []byte, v tracking.Revision) error
}

// File is a back end that keeps hubs in one file. Its methods act on the whole file.
type File interface {
	// Compact gives unused space back in short writes, and returns how many bytes.
	Compact(ctx context.Context, progress func(done, total int)) (int64, error)
	// Backup writes the state of one moment to a new file, or leaves none.
	Backup(ctx context.Context, path string) error
}
