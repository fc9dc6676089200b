package storage

import "context"

// Database is a back end on a server that users' own data can share.
type Database interface {
	// Join returns parts that read and write inside a caller's transaction. They serve one start, raise or signal.
	// They never end the transaction, and a refusal leaves it usable.
	Join(ctx context.Context, tx Tx) (Joined, error)
	// Warnings says for a person what about the server puts the hub's data or speed at risk.
	Warnings(ctx context.Context) ([]string, error)
}

// Joined is the parts of a hub that a caller's transaction replaces.
type Joined struct {
	Queues Queues
	Blobs  Blobs
	Atomic Atomic
}

// Tx is a caller's transaction. Only the back end that has wrapped it can use it.
type Tx interface{ isTx() }

// TxMarker makes the type that embeds it a [Tx].
type TxMarker struct{}

func (TxMarker) isTx() {}

// Attempt is one run of an activity, for a [Database] that commits the activity's own writes.
type Attempt struct {
	Hub *Hub
	// Held ends when the worker stops or loses the work item. Unlike the activity's context, it outlasts a cancel and
	// a timeout.
	Held context.Context
	// Item returns the work item, with the receipt that it has now.
	Item func() Item
	// MayHaveBegun says that the activity's code may have run on an earlier delivery.
	MayHaveBegun bool
	// SetAbandonable says whether the worker may fail the attempt without waiting for it, as it does after a timeout.
	// From the first call on, any failure of the attempt is stored only if nobody else has received the work item,
	// since that worker may commit the activity.
	SetAbandonable func(abandonable bool)
}

type attemptKey struct{}

// WithAttempt returns the context of an activity, in which [AttemptOf] finds a.
func WithAttempt(ctx context.Context, a *Attempt) context.Context {
	return context.WithValue(ctx, attemptKey{}, a)
}

// AttemptOf returns nil unless ctx is that of an activity on a hub that has a [Database].
func AttemptOf(ctx context.Context) *Attempt {
	a, _ := ctx.Value(attemptKey{}).(*Attempt)
	return a
}
