package memory

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

type queues struct{ *handle }

type queue struct {
	ordered    []*message // by due time, then by serial
	byKey      map[string]*message
	byInstance map[string]map[string]*message // and then by key
}

type message struct {
	storage.Item
	instance    string
	serial      int64
	due         time.Time
	reader      int64
	lockedUntil time.Time
	returned    bool // Its delay is from a release, and Reveal may end that.
}

func (m *message) isLocked(now time.Time) bool { return m.lockedUntil.After(now) }

func (m *message) isDelayed(now time.Time) bool { return m.due.After(now) }

func (m *message) copyOfItem() storage.Item {
	item := m.Item
	item.Body = bytes.Clone(item.Body)
	return item
}

func newQueue() *queue {
	return &queue{byKey: map[string]*message{}, byInstance: map[string]map[string]*message{}}
}

func (q *queue) position(m *message) int {
	i, _ := slices.BinarySearchFunc(q.ordered, m, func(a, b *message) int {
		return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.serial, b.serial))
	})
	return i
}

func (q *queue) add(m *message) {
	q.ordered = slices.Insert(q.ordered, q.position(m), m)
	q.byKey[m.Key] = m
	if q.byInstance[m.instance] == nil {
		q.byInstance[m.instance] = map[string]*message{}
	}
	q.byInstance[m.instance][m.Key] = m
}

func (q *queue) remove(m *message) {
	i := q.position(m)
	q.ordered = slices.Delete(q.ordered, i, i+1)
	delete(q.byKey, m.Key)
	delete(q.byInstance[m.instance], m.Key)
	if len(q.byInstance[m.instance]) == 0 {
		delete(q.byInstance, m.instance)
	}
}

func (q *queue) reschedule(m *message, due time.Time) {
	q.remove(m)
	m.due = due
	q.add(m)
}

// lock gives a message to a reader, under a new receipt. The zero lock unlocks the message.
func (h *handle) lock(m *message, lock storage.Lock) storage.Item {
	m.reader = lock.Reader
	m.lockedUntil = time.Now().Add(lock.For)
	m.Receipt = string(h.nextRevision())
	return m.copyOfItem()
}

func (h queues) Send(ctx context.Context, out []storage.Outgoing) (items []storage.Item, err error) {
	err = h.do(ctx, func() error {
		now := time.Now()
		for _, o := range out {
			m := &message{instance: o.Instance, serial: h.nextSerial(), due: now.Add(o.Delay)}
			m.Item = storage.Item{Queue: o.Queue, Key: strconv.FormatInt(m.serial, 10), Body: bytes.Clone(o.Body)}
			if o.Lock.Reader != 0 {
				m.Deliveries = 1
			}
			h.queues[o.Queue].add(m)
			items = append(items, h.lock(m, o.Lock))
		}
		return nil
	})
	return items, err
}

func (h queues) Receive(
	ctx context.Context, q storage.Queue, lock storage.Lock, limit int,
) (items []storage.Item, err error) {
	err = h.do(ctx, func() error {
		now := time.Now()
		for _, m := range h.queues[q].ordered {
			if len(items) == limit || m.isDelayed(now) {
				break
			}
			// In a control queue a lock yields to any other reader.
			lockYields := q != storage.WorkItems && m.reader != lock.Reader
			if !m.isLocked(now) || lockYields {
				m.Deliveries++
				items = append(items, h.lock(m, lock))
			}
		}
		return nil
	})
	return items, err
}

// held returns the message of an item, if the item's receipt is still good.
func (h *handle) held(item storage.Item) *message {
	if m := h.queues[item.Queue].byKey[item.Key]; m != nil && m.Receipt == item.Receipt {
		return m
	}
	return nil
}

func (h queues) Update(ctx context.Context, updates []storage.Update) []storage.Updated {
	results := make([]storage.Updated, len(updates))
	for i, u := range updates {
		results[i].Err = h.do(ctx, func() error {
			m := h.held(u.Item)
			if m == nil {
				return storage.ErrLockLost
			}
			m.Body = bytes.Clone(u.Item.Body)
			lock := storage.Lock{Reader: m.reader, For: u.Hide}
			if u.Release {
				lock = storage.Lock{}
				if u.Hide > 0 {
					m.returned = true
					h.queues[m.Queue].reschedule(m, time.Now().Add(u.Hide))
				}
			}
			results[i].Receipt = h.lock(m, lock).Receipt
			return nil
		})
	}
	return results
}

func (h queues) Delete(ctx context.Context, items []storage.Item) error {
	return h.do(ctx, func() error {
		for _, item := range items {
			if m := h.held(item); m != nil {
				h.queues[m.Queue].remove(m)
			}
		}
		return nil
	})
}

func (h queues) Reveal(ctx context.Context, q storage.Queue) error {
	return h.do(ctx, func() error {
		now := time.Now()
		for _, m := range slices.Clone(h.queues[q].ordered) {
			if m.returned && m.isDelayed(now) {
				h.queues[q].reschedule(m, now)
			}
		}
		return nil
	})
}

func (h queues) Find(
	ctx context.Context, q storage.Queue, instance, token string, limit int,
) (found []storage.Item, next string, err error) {
	err = h.do(ctx, func() error {
		var keys []string
		own := h.queues[q].byInstance[instance]
		keys, next = pageOfKeys(own, "", token, limit)
		for _, key := range keys {
			if m := own[key]; !m.isLocked(time.Now()) {
				found = append(found, m.copyOfItem())
			}
		}
		return nil
	})
	return found, next, err
}

func (h queues) Take(ctx context.Context, items []storage.Item, lock storage.Lock) (taken []storage.Item, err error) {
	err = h.do(ctx, func() error {
		for _, item := range items {
			if m := h.held(item); m != nil {
				m.Deliveries++
				taken = append(taken, h.lock(m, lock))
			}
		}
		return nil
	})
	return taken, err
}

func (h queues) Count(ctx context.Context, q storage.Queue) (n int, err error) {
	err = h.do(ctx, func() error {
		n = len(h.queues[q].ordered)
		return nil
	})
	return n, err
}

func (h queues) Gauge(ctx context.Context, q storage.Queue) (g storage.Gauge, err error) {
	err = h.do(ctx, func() error {
		now := time.Now()
		for _, m := range h.queues[q].ordered {
			if m.isLocked(now) {
				g.Locked++
			} else if !m.isDelayed(now) {
				g.Due++
				g.Oldest = max(g.Oldest, now.Sub(m.due))
			}
		}
		return nil
	})
	return g, err
}

func (h queues) Peek(
	ctx context.Context, q storage.Queue, token string, limit int,
) (found []storage.Peeked, next string, err error) {
	err = h.do(ctx, func() error {
		var keys []string
		keys, next = pageOfKeys(h.queues[q].byKey, "", token, limit)
		for _, key := range keys {
			m := h.queues[q].byKey[key]
			found = append(found, storage.Peeked{Body: bytes.Clone(m.Body), Delayed: m.isDelayed(time.Now())})
		}
		return nil
	})
	return found, next, err
}
