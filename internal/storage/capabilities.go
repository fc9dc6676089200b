package storage

// To choose how it commits and reads, the engine asks these questions, and not which parts a hub has. The answers
// change when a custom tracking store is attached: a SQLite hub then keeps its queues in one place and its instances in
// another.

// CommitsAtomically reports whether one transaction can change an instance and the queues together.
func (h *Hub) CommitsAtomically() bool { return h.Tracking == nil }

// HasStatusRows reports whether each status is copied to a row in h.Tracking, which may lag behind its record.
// Otherwise queries read the heads themselves.
func (h *Hub) HasStatusRows() bool { return h.Tracking != nil }

// Redelivers reports whether a message can be delivered again after it has taken effect. Otherwise a message can be a
// repeat only if its sender has given it a key.
func (h *Hub) Redelivers() bool { return !h.CommitsAtomically() }

// KeepsOrder reports whether the messages of one sender reach their receiver in the order of their sending.
func (h *Hub) KeepsOrder() bool { return h.CommitsAtomically() }

// CountsLockedSend reports whether the queues count a message that is sent under a lock as delivered once.
// Azure does not.
func (h *Hub) CountsLockedSend() bool { return h.Atomic != nil }

// HidesMessages reports whether the queues show no message while it is delayed or locked.
func (h *Hub) HidesMessages() bool { return h.Traits.PeekLimit > 0 }

// NoticesDeaths reports whether a worker can learn of another's death before that one's leases and locks run out.
func (h *Hub) NoticesDeaths() bool { return h.Signs != nil }
