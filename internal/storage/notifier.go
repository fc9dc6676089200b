package storage

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
)

// Notifier lets the processes of a hub wake each other. A notice is only a hint: it may come late, twice or never, so
// whoever listens also polls.
type Notifier interface {
	// NotifyQueue tells the other processes of a message. It does not wait.
	NotifyQueue(n QueueNotice)
	// NotifyInstance tells the other processes that an instance has finished, has replied to a request, or has added to
	// a stream. It does not wait.
	NotifyInstance(instance Digest)
	// Listen passes on the notices of the other processes until ctx ends. It reconnects by itself.
	Listen(ctx context.Context, to Listener)
}

// Listener gets notices, one call at a time. Its methods must not block.
type Listener interface {
	// SetConnected says whether notices arrive from now on. Those that were sent while they did not are lost.
	SetConnected(connected bool)
	OnQueue(n QueueNotice)
	OnInstance(instance Digest)
}

// QueueNotice says that a queue has a message.
type QueueNotice struct {
	// Queue is the number of the queue.
	Queue int64
	// Uncommitted says that the message is in a caller's transaction, so it will show only later, if at all.
	Uncommitted bool
}

// Digest stands for an instance's ID in a notice. It is short, and does not show the ID to others who listen.
type Digest uint64

// DigestOf returns the digest of an ID, which is the same in every process.
func DigestOf(instanceID string) Digest {
	sum := sha256.Sum256([]byte(instanceID))
	return Digest(binary.BigEndian.Uint64(sum[:]))
}
