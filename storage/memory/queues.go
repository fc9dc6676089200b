package memory

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

type queues struct{ *handle }

// lock gives a message to a reader, under a new receipt. The zero lock unlocks the message.
func (h *handle) lock(m *message, lock storage.Lock) storage.Item {
	m.reader = lock.Reader
	m.lockedUntil = time.Now().Add(lock.For)
	m.Receipt = string(h.nextRevision())
	return m.copyOfItem()
}

// queue returns a queue, which is made on its first use.
func (h *handle) queue(q storage.Queue) *queue {
	if h.queues[q] == nil {
		h.queues[q] = new(queue)
	}
	return h.queues[q]
}

func (h queues) Send(ctx context.Context, out []storage.Outgoing) (items []storage.Item, err error) {
	err = h.do(ctx, func() error {
		now := time.Now()
		turns, err := storage.Turns(out, func(o storage.Outgoing) (int64, error) {
			return h.queue(o.Queue).lastTurn(o, now), nil
		})
		for i, o := range out {
			m := &message{
				instance: o.Instance,
				activity: o.Activity,
				group:    o.Group,
				priority: o.Priority,
				turn:     turns[i],
				serial:   h.nextSerial(),
				sent:     now,
				due:      now.Add(o.Delay),
			}
			m.Item = storage.Item{Queue: o.Queue, Key: strconv.FormatInt(m.serial, 10), Body: bytes.Clone(o.Body)}
			if o.Lock.Reader != 0 {
				m.Deliveries = 1
			}
			h.queue(o.Queue).add(m)
			items = append(items, h.lock(m, o.Lock))
		}
		return err
	})
	return items, err
}

// held returns the message of an item, if the item's receipt is still good.
func (h *handle) held(item storage.Item) *message {
	if m := h.queue(item.Queue).byKey[item.Key]; m != nil && m.Receipt == item.Receipt {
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
				h.queue(m.Queue).rename(m, cmp.Or(u.Activity, m.activity))
				if u.Hide > 0 {
					m.returned = true
					h.queue(m.Queue).reschedule(m, time.Now().Add(u.Hide))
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
				h.queue(m.Queue).remove(m)
			}
		}
		return nil
	})
}

func (h queues) Reveal(ctx context.Context, q storage.Queue) error {
	return h.do(ctx, func() error {
		now := time.Now()
		for _, m := range slices.Clone(h.queue(q).ordered) {
			if m.returned && m.isDelayed(now) {
				h.queue(q).reschedule(m, now)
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
		own := h.queue(q).byInstance[instance]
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

func (h queues) List(ctx context.Context) (named []storage.Queue, err error) {
	err = h.do(ctx, func() error {
		for q, messages := range h.queues {
			if q.Name != "" && len(messages.ordered) > 0 {
				named = append(named, q)
			}
		}
		return nil
	})
	return storage.SortedByName(named), err
}

func (h queues) Count(ctx context.Context, q storage.Queue) (n int, err error) {
	err = h.do(ctx, func() error {
		n = len(h.queue(q).ordered)
		return nil
	})
	return n, err
}

func (h queues) Gauge(ctx context.Context, q storage.Queue) (g storage.Gauge, err error) {
	err = h.do(ctx, func() error {
		now := time.Now()
		for _, m := range h.queue(q).ordered {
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

// Peek gives the due time and the serial of a page's last message as the token of the next page.
func (h queues) Peek(
	ctx context.Context, q storage.Queue, token string, limit int,
) (found []storage.Peeked, next string, err error) {
	var seconds, nanoseconds, serial int64
	_, _ = fmt.Sscan(token, &seconds, &nanoseconds, &serial) // The first page has no token.
	first := &message{due: time.Unix(seconds, nanoseconds), serial: serial + 1}
	err = h.do(ctx, func() error {
		ordered := h.queue(q).ordered
		start, _ := slices.BinarySearchFunc(ordered, first, byDue)
		end := min(start+limit, len(ordered))
		for _, m := range ordered[start:end] {
			found = append(found, storage.Peeked{
				Body:       bytes.Clone(m.Body),
				Delayed:    m.isDelayed(time.Now()),
				Deliveries: m.Deliveries,
				SentAt:     m.sent,
				DueAt:      m.due,
			})
		}
		if end < len(ordered) {
			last := ordered[end-1]
			next = fmt.Sprint(last.due.Unix(), last.due.Nanosecond(), last.serial)
		}
		return nil
	})
	return found, next, err
}
