package controlqueue

import (
	"context"
	"hash/fnv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
)

// For returns the control queue of an instance.
func For(hub *storage.Hub, instanceID string) storage.Queue {
	return storage.Control(partition(instanceID, hub.Partitions))
}

// partition is the Durable Task Framework's rule: FNV-1a over the ID's bytes.
func partition(instanceID string, partitions int) int {
	h := fnv.New32a()
	_, _ = h.Write([]byte(instanceID)) // A hash never fails.
	return int(h.Sum32() % uint32(partitions))
}

// Route routes a message to its instance.
func Route(hub *storage.Hub, m history.Message) queue.Routed {
	route := queue.Route{Queue: For(hub, m.To.InstanceID), Priority: flow.PriorityOf(&m.Event)}
	// A message with a due time keeps its place behind those that arrived before it was due.
	if m.Due.IsZero() {
		route.Overtakes = kinds.Of(m.Event.Kind).Overtakes
	} else {
		route.Delay = min(max(hub.Until(m.Due), 0), hub.Traits.MaxDelay)
	}
	return queue.Routed{Message: m, Route: route}
}

// Send sends a message to its instance.
func Send(ctx context.Context, c *queue.Client, m history.Message) error {
	return c.Send(ctx, Route(c.Hub, m))
}

// CanHandOver reports whether a message to an instance can go to a worker in this process in memory, without passing
// one that was sent before this call. That takes a read, and saves a commit. It is false if the read fails.
func CanHandOver(ctx context.Context, c *queue.Client, instanceID string) bool {
	if !c.Hub.KeepsOrder() || !IsReadHere(c, instanceID) {
		return false
	}
	hasEarlier, err := c.Hub.Atomic.HasDue(ctx, For(c.Hub, instanceID), instanceID)
	return err == nil && !hasEarlier
}

// IsReadHere reports whether a worker in this process holds the partition of an instance.
func IsReadHere(c *queue.Client, instanceID string) bool { return c.Reads(For(c.Hub, instanceID)) }

// WithdrawTimers deletes the unwanted timers of an instance, if the store can find them. It spares a timer that is
// about due. A commit may have consumed that timer, and after a crash may need it to wake the instance.
func WithdrawTimers(
	ctx context.Context, c *queue.Client, instanceID string, unwanted func(history.Message) bool,
) error {
	const clockMargin = time.Minute
	soon := c.Hub.Now().Add(clockMargin)
	return c.DeleteWaiting(ctx, queue.Search{
		Queue:    For(c.Hub, instanceID),
		Instance: instanceID,
		Matches: func(w queue.Waiting) bool {
			m := w.Message()
			isTimer := m.Event.Kind == history.TimerFired || m.Event.Kind == history.TimeLimitReached
			return isTimer && m.Due.After(soon) && unwanted(m)
		},
	})
}
