package storage

import "context"

// A new hub has FirstFormat, so that the release before this one can share it. It moves to LatestFormat when it first
// uses something that a release which knows only FirstFormat would mishandle.
const (
	FirstFormat  = 1
	LatestFormat = 2
)

// Format keeps the format version of a hub.
type Format interface {
	// Version fails with a *FormatError if the stored version is later than LatestFormat.
	Version(ctx context.Context) (int, error)
	// Raise stores LatestFormat.
	Raise(ctx context.Context) error
}

// FormatError says that a hub is stored in a format that this release does not know. Retrying is useless, and a worker
// that went on could harm the hub.
type FormatError struct {
	// Cause says what was found, in the back end's terms.
	Cause string
}

func (e *FormatError) Error() string { return e.Cause + "; upgrade taskhub" }
