package poll

import (
	"context"
	"sync"
)

// Budget bounds the messages that a worker holds, by number and by size.
// The size of a message is known only once it is read, so each reader may
// overshoot that bound by one message.
type Budget struct {
	mu sync.Mutex
	// slots and bytes are the room that is left. Bytes is negative after an overshoot.
	slots int
	bytes int
	// waiting counts the readers that wait for room.
	waiting int
	// changed is closed and replaced when room is freed while a reader waits.
	changed chan struct{}
}

// NewBudget returns a budget with room for so many messages and bytes.
func NewBudget(slots, bytes int) *Budget {
	return &Budget{slots: slots, bytes: bytes, changed: make(chan struct{})}
}

// Take waits for room and takes between one and limit slots.
func (b *Budget) Take(ctx context.Context, limit int) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.await(ctx, func() bool { return b.slots > 0 && b.bytes > 0 }); err != nil {
		return 0, err
	}
	n := min(limit, b.slots)
	b.slots -= n
	return n, nil
}

// TakeFree is like Take, but does not wait, and so may take no slot.
func (b *Budget) TakeFree(limit int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes <= 0 {
		return 0
	}
	n := max(min(limit, b.slots), 0)
	b.slots -= n
	return n
}

// FreeSlots returns how many slots are free just now.
func (b *Budget) FreeSlots() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.slots
}

// IsAwaited reports whether a reader is waiting for room.
func (b *Budget) IsAwaited() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiting > 0
}

// TryTake takes one slot and size bytes if that needs no wait. It yields to
// waiting readers, so that new work cannot starve a backlog.
func (b *Budget) TryTake(size int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting > 0 || b.slots <= 0 || b.bytes < size {
		return false
	}
	b.slots--
	b.bytes -= size
	return true
}

// HasBytes reports whether the bound on size allows one more message.
func (b *Budget) HasBytes() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes > 0
}

// AwaitBytes waits until the bound on size allows one more message.
func (b *Budget) AwaitBytes(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.await(ctx, func() bool { return b.bytes > 0 })
}

// Charge counts size bytes against the budget.
func (b *Budget) Charge(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bytes -= size
}

// Free gives room back.
func (b *Budget) Free(slots, size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.slots += slots
	b.bytes += size
	if b.waiting > 0 {
		close(b.changed)
		b.changed = make(chan struct{})
	}
}

// await waits until enough reports true, or ctx ends. The caller holds b.mu, which is released during the wait.
func (b *Budget) await(ctx context.Context, enough func() bool) error {
	for ctx.Err() == nil && !enough() {
		changed := b.changed
		b.waiting++
		b.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		b.mu.Lock()
		b.waiting--
	}
	return ctx.Err()
}
