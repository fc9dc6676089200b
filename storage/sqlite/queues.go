package sqlite

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

type queues struct{ *db }

// pair is a row's key with a random number that tells its occupants apart. It
// serves as a message's key and as a record's version.
type pair struct{ key, nonce int64 }

func (p pair) String() string {
	return strconv.FormatInt(p.key, 36) + "." + strconv.FormatInt(p.nonce, 36)
}

// parsePair returns one that matches no row if text is not ours.
func parsePair(text string) (p pair) {
	key, nonce, _ := strings.Cut(text, ".")
	p.key, _ = strconv.ParseInt(key, 36, 64)
	p.nonce, _ = strconv.ParseInt(nonce, 36, 64)
	return p
}

func (d queues) Send(ctx context.Context, out []storage.Outgoing) (items []storage.Item, err error) {
	err = d.write(ctx, func(c *conn) (err error) {
		items, err = d.exchange(c, nil, out)
		return err
	})
	return items, err
}

// unlocked stands for no reader and no lock. It is as wide as those, or locking a row would split its page.
const unlocked = math.MinInt64

// The parameters are those of put.
const (
	insertMessage = `INSERT INTO messages (nonce, hub, queue, due, sent, reader, locked_until, deliveries, instance, body, returned)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)`
	replaceMessage = `UPDATE messages SET nonce = ?1, sent = ?5, reader = ?6, locked_until = ?7, deliveries = ?8, instance = ?9, body = ?10
		WHERE key = ?11 AND nonce = ?12 AND queue = ?3 AND due = ?4`
)

// exchange deletes messages, which must be there, and sends others.
func (d *db) exchange(c *conn, consume []storage.Item, out []storage.Outgoing) ([]storage.Item, error) {
	items, now := make([]storage.Item, len(out)), time.Now()
	put := func(sql string, i int, old ...int64) (done bool, _ error) {
		m, id := out[i], pair{nonce: rand.Int64()}
		due, reader, lockedUntil, deliveries := int64(0), int64(unlocked), int64(unlocked), flag(m.Lock.Reader != 0)
		if m.Delay > 0 {
			due = after(now, m.Delay)
		} else if m.Lock.Reader != 0 {
			reader, lockedUntil = m.Lock.Reader, after(now, m.Lock.For)
		}
		done, err := c.query(sql).int(id.nonce, d.hub, int64(m.Queue), due, now.UnixMicro(), reader, lockedUntil, deliveries).
			text(m.Instance).bytes(m.Body).int(old...).changed()
		id.key = c.raw.LastInsertRowID()
		if len(old) > 0 {
			id.key = old[0]
		}
		items[i] = storage.Item{Queue: m.Queue, Key: id.String(), Receipt: receipt(m.Lock), Body: m.Body, Deliveries: int(deliveries)}
		return done, err
	}

	// An activity that runs at once waits in no line, so it can take the row of the one before it. That spares the index.
	if len(consume) == 1 && len(out) == 1 && consume[0].Queue == storage.WorkItems && out[0].Queue == storage.WorkItems && out[0].Lock.Reader != 0 {
		old := parsePair(consume[0].Key)
		if done, err := put(replaceMessage, 0, old.key, old.nonce); done || err != nil {
			return items, err
		}
	}
	if gone, err := deleteMessages(c, consume); err != nil {
		return nil, err
	} else if len(gone) > 0 {
		return nil, &storage.GoneError{Keys: gone}
	}
	for i := range out {
		if _, err := put(insertMessage, i); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// after rounds up, so that nothing comes due early.
func after(now time.Time, d time.Duration) int64 {
	return now.Add(d + time.Microsecond - 1).UnixMicro()
}

func receipt(lock storage.Lock) string { return strconv.FormatInt(lock.Reader, 36) }

// The parameters are the hub, the queue, the time, the reader and the limit.
const (
	available = ` FROM messages WHERE hub = ?1 AND queue = ?2 AND (locked_until <= ?3 OR (?2 >= 0 AND reader <> ?4)) AND `
	undelayed = available + `due = 0`
	overdue   = available + `due BETWEEN 1 AND ?3`
	columns   = `SELECT key, nonce, max(due, sent), deliveries, body`

	anyAvailable  = `SELECT EXISTS (SELECT 1` + available + `due <= ?3)`
	takeUndelayed = columns + undelayed + ` ORDER BY key LIMIT ?5`
	takeOverdue   = columns + overdue + ` ORDER BY due, key LIMIT ?5`
)

// candidate is a message that can be received, with the time that it came due.
type candidate struct {
	storage.Item
	key, at int64
}

func (d queues) Receive(ctx context.Context, q storage.Queue, lock storage.Lock, limit int) (items []storage.Item, err error) {
	// Look before taking the write lock, so that an idle hub never does.
	if _, backlog := d.backlogs.LoadAndDelete(q); !backlog {
		found, err := read(ctx, d.db, func(c *conn) (int64, error) {
			return c.query(anyAvailable).int(d.hub, int64(q), time.Now().UnixMicro(), lock.Reader).number()
		})
		if err != nil || found == 0 {
			return nil, err
		}
	}
	err = d.write(ctx, func(c *conn) error {
		now := time.Now()
		var lists [2][]candidate
		for i, sql := range []string{takeUndelayed, takeOverdue} {
			err := c.query(sql).int(d.hub, int64(q), now.UnixMicro(), lock.Reader, int64(limit)).each(func(r row) error {
				lists[i] = append(lists[i], candidate{key: r.int(0), at: r.int(2), Item: storage.Item{
					Queue: q, Key: pair{r.int(0), r.int(1)}.String(), Receipt: receipt(lock),
					Deliveries: int(r.int(3)) + 1, Body: bytes.Clone(r.view(4)),
				}})
				return nil
			})
			if err != nil {
				return err
			}
		}
		items = nil
		for _, m := range merge(lists[0], lists[1], limit) {
			err := c.query("UPDATE messages SET reader = ?, locked_until = ?, deliveries = deliveries + 1 WHERE key = ?").
				int(lock.Reader, after(now, lock.For), m.key).run()
			if err != nil {
				return err
			}
			items = append(items, m.Item)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(items) == limit {
		d.backlogs.Store(q, true)
	}
	return items, nil
}

// merge interleaves two lists by time and keeps the order within each. So after
// an outage, an event that beat a deadline is still delivered before its timer.
func merge(a, b []candidate, limit int) []candidate {
	var merged []candidate
	for len(merged) < limit && len(a)+len(b) > 0 {
		if len(b) == 0 || (len(a) > 0 && a[0].at <= b[0].at) {
			merged, a = append(merged, a[0]), a[1:]
		} else {
			merged, b = append(merged, b[0]), b[1:]
		}
	}
	return merged
}

func (d queues) Update(ctx context.Context, updates []storage.Update) []storage.Updated {
	results := make([]storage.Updated, len(updates))
	err := d.write(ctx, func(c *conn) error {
		now := time.Now()
		for i, u := range updates {
			var s *statement
			switch {
			case !u.Release:
				s = c.query("UPDATE messages SET locked_until = ?, body = ? WHERE key = ? AND nonce = ? AND reader = ?").int(after(now, u.Hide))
			case u.Hide > 0:
				s = c.query(`UPDATE messages SET reader = ?, locked_until = ?1, returned = 1, due = ?, body = ?
					WHERE key = ? AND nonce = ? AND reader = ?`).int(unlocked, after(now, u.Hide))
			default:
				s = c.query("UPDATE messages SET reader = ?, locked_until = ?1, body = ? WHERE key = ? AND nonce = ? AND reader = ?").int(unlocked)
			}
			id := parsePair(u.Item.Key)
			reader, _ := strconv.ParseInt(u.Item.Receipt, 36, 64)
			held, err := s.bytes(u.Item.Body).int(id.key, id.nonce, reader).changed()
			if err != nil {
				return err
			}
			results[i] = (storage.Updated{Receipt: u.Item.Receipt})
			if !held {
				results[i] = storage.Updated{Err: storage.ErrLockLost}
			}
		}
		return nil
	})
	if err != nil {
		for i := range results {
			results[i] = storage.Updated{Err: err}
		}
	}
	return results
}

func (d queues) Delete(ctx context.Context, items []storage.Item) error {
	return d.write(ctx, func(c *conn) error {
		_, err := deleteMessages(c, items)
		return err
	})
}

// deleteMessages returns the keys of those that were not there.
func deleteMessages(c *conn, items []storage.Item) (gone []string, err error) {
	for _, item := range items {
		found, err := deleteMessage(c, item)
		if err != nil {
			return nil, err
		}
		if !found {
			gone = append(gone, item.Key)
		}
	}
	return gone, nil
}

func deleteMessage(c *conn, item storage.Item) (found bool, _ error) {
	const byKey = "DELETE FROM messages WHERE key = ? AND nonce = ?"
	id := parsePair(item.Key)
	if !item.OnlyIfHeld {
		return c.query(byKey).int(id.key, id.nonce).changed()
	}
	reader, _ := strconv.ParseInt(item.Receipt, 36, 64)
	return c.query(byKey+" AND reader = ?").int(id.key, id.nonce, reader).changed()
}

func (d queues) Reveal(ctx context.Context, q storage.Queue) error {
	const hidden = " WHERE hub = ?1 AND queue = ?2 AND due > ?3 AND returned"
	found, err := read(ctx, d.db, func(c *conn) (int64, error) {
		return c.query("SELECT EXISTS (SELECT 1 FROM messages"+hidden+")").int(d.hub, int64(q), time.Now().UnixMicro()).number()
	})
	if err != nil || found == 0 {
		return err
	}
	return d.write(ctx, func(c *conn) error {
		return c.query("UPDATE messages SET due = ?3"+hidden).int(d.hub, int64(q), time.Now().UnixMicro()).run()
	})
}
