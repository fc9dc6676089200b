// Package controlqueue carries messages to instances. All the messages of
// an instance go to one of the hub's control queues, chosen by a hash of its ID,
// and only the worker that leases that partition reads it.
//
// A timer is a message that stays hidden until it is due. One that is longer
// than the store can hide a message for comes up early, and is hidden again.
//
// It is part of the engine. Programs do not use it directly.
package controlqueue

import (
	"context"
	"hash/fnv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// The back-off of a message that cannot be handled yet.
const (
	firstDelay   = 500 * time.Millisecond
	longestDelay = time.Minute
)

// For returns the control queue of an instance.
func For(hub *storage.Hub, instanceID string) storage.Queue {
	return storage.Queue(partition(instanceID, hub.Partitions))
}

// partition is the Durable Task Framework's rule: FNV-1a over the ID's bytes.
func partition(instanceID string, partitions int) int {
	h := fnv.New32a()
	_, _ = h.Write([]byte(instanceID)) // never fails
	return int(h.Sum32() % uint32(partitions))
}

// Address routes a message to its instance.
func Address(hub *storage.Hub, m history.Message) mail.Letter {
	kind := m.Event.Kind
	route := mail.Route{
		Queue: For(hub, m.To.InstanceID),
		// What a sender raises or asks for must keep its place in the queue, and a
		// timer its place behind what arrived before it was due.
		Overtakes: m.Due.IsZero() && (kind.Answers() != "" || kind == history.ExecutionStarted || kind == history.Wake || kind == history.TaskStalled),
	}
	if !m.Due.IsZero() {
		route.Delay = min(max(m.Due.Sub(hub.Now()), 0), hub.Traits.MaxDelay)
	}
	return mail.Letter{Message: m, Route: route}
}

// PutBack returns messages that cannot be handled yet, for longer each time.
func PutBack(ctx context.Context, o *mail.Office, ds []*mail.Delivery) {
	o.PutBack(ctx, func(d *mail.Delivery) time.Duration { return poll.Doubled(firstDelay, d.Tries, longestDelay) }, ds...)
}

// Hide returns messages that came up early, until they are due or for as long as the store allows.
func Hide(ctx context.Context, o *mail.Office, ds []*mail.Delivery) {
	o.Delay(ctx, func(d *mail.Delivery) time.Duration { return d.Due.Sub(o.Hub.Now()) }, ds...)
}
