package taskhub

import (
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/storage"
)

// The errors to test for with [errors.Is].
var (
	// ErrInvalid refuses an argument or option. Its text names the cause and the remedy.
	ErrInvalid = limit.ErrInvalid
	// ErrExists refuses a start because the instance ID is taken.
	ErrExists = outcome.ErrExists
	// ErrNotFound says that there is no such instance, entity, schedule or dead letter.
	ErrNotFound = outcome.ErrNotFound
	// ErrFinished refuses a message to an instance that has ended.
	ErrFinished = outcome.ErrFinished
	// ErrBusy refuses a request to an instance that has too many without a reply.
	ErrBusy = outcome.ErrBusy
	// ErrNoReply says that a request will get no reply, although the instance may have acted on it.
	ErrNoReply = outcome.ErrNoReply
	// ErrLive refuses to purge or restart in place an instance that has not ended, or to trigger a schedule
	// beside its live run.
	ErrLive = outcome.ErrLive
	// ErrNotRewindable refuses a rewind, most often because the instance has not failed.
	ErrNotRewindable = outcome.ErrNotRewindable
	// ErrNotResettable refuses a reset that cannot be done safely. Its text names the cause and the remedy.
	ErrNotResettable = outcome.ErrNotResettable
	// ErrNoHub says that the hub was deleted, that its SQLite file was deleted or replaced while
	// it was open, or under [Options.MustExist] that it was never created.
	ErrNoHub = storage.ErrNoHub
	// ErrMoved says that the hub has been moved by [Move], or is the source or the target of a move that has not
	// finished. Its text names the other hub.
	ErrMoved = storage.ErrMoved
	// ErrClosed says that [Hub.Close] has been called.
	ErrClosed = storage.ErrClosed
)
