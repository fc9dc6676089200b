package sqlite

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// queues keeps all of a hub's queues in the table of messages. A message's receipt is the reader that has locked it.
type queues struct{ *db }

// unlocked stands for no reader and no lock. It takes as many bytes as those, or locking a row would split its page.
const unlocked = math.MinInt64

// microsAfter returns the time d after now, as a column holds it. It rounds up, so that nothing comes due early.
func microsAfter(now time.Time, d time.Duration) int64 {
	return now.Add(d + time.Microsecond - 1).UnixMicro()
}

func (d queues) Send(ctx context.Context, out []storage.Outgoing) (items []storage.Item, err error) {
	err = d.write(ctx, func(c *conn) (err error) {
		items, err = d.exchange(c, nil, out)
		return err
	})
	return items, err
}

// Parameters 1 to 15 are those of bindMessage. Parameters 16 and 17 name the message to replace.
const (
	insertMessage = `INSERT INTO messages (nonce, hub, queue, due, sent, reader, locked_until, deliveries,
			priority, turn, instance, activity, group_name, queue_name, body, returned)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11,
			coalesce(?12, ''), coalesce(?13, ''), coalesce(?14, ''), ?15, 0)`
	replaceMessage = `UPDATE messages SET nonce = ?1, sent = ?5, reader = ?6, locked_until = ?7, deliveries = ?8,
			instance = ?11, body = ?15
		WHERE key = ?16 AND nonce = ?17 AND queue = ?3 AND due = ?4 AND priority = ?9 AND turn = 0 AND activity = ''`
)

// bindMessage leaves out the name of an activity that is sent under a lock, so that the next can reuse its row with no
// write to an index. If its worker dies, the work item passes every filter until a release names it.
func (d *db) bindMessage(s *statement, m storage.Outgoing, nonce, turn int64, now time.Time) *statement {
	var due int64
	var reader, lockedUntil int64 = unlocked, unlocked
	if m.Delay > 0 {
		due = microsAfter(now, m.Delay)
	} else if m.Lock.Reader != 0 {
		reader = m.Lock.Reader
		lockedUntil = microsAfter(now, m.Lock.For)
		m.Activity = ""
	}
	deliveries := int64(sqlstore.DeliveriesOf(m))
	return s.int(nonce, d.hub, m.Queue.Number, due, now.UnixMicro(), reader, lockedUntil, deliveries).
		int(int64(m.Priority), turn).
		text(m.Instance).
		textOrNull(m.Activity, m.Group, m.Queue.Name).
		bytes(m.Body)
}

// exchange deletes messages, which must be there, and sends others.
func (d *db) exchange(c *conn, consume []storage.Item, out []storage.Outgoing) ([]storage.Item, error) {
	now := time.Now()
	if canReuseRow(consume, out) {
		old := parseRowRef(consume[0].Key)
		ref := rowRef{old.key, rand.Int64()}
		query := d.bindMessage(c.query(replaceMessage), out[0], ref.nonce, 0, now).int(old.key, old.nonce)
		replaced, err := query.changed()
		if err != nil {
			return nil, err
		}
		if replaced {
			return []storage.Item{sqlstore.SentItem(out[0], ref.String())}, nil
		}
	}

	gone, err := deleteMessages(c, consume)
	if err != nil {
		return nil, err
	}
	if len(gone) > 0 {
		return nil, &storage.GoneError{Keys: gone}
	}
	turns, err := storage.Turns(out, func(m storage.Outgoing) (int64, error) { return d.lastTurn(c, m, now) })
	if err != nil {
		return nil, err
	}
	items := make([]storage.Item, len(out))
	for i, m := range out {
		nonce := rand.Int64()
		if err := d.bindMessage(c.query(insertMessage), m, nonce, turns[i], now).run(); err != nil {
			return nil, err
		}
		items[i] = sqlstore.SentItem(m, rowRef{c.raw.LastInsertRowID(), nonce}.String())
	}
	return items, nil
}

// canReuseRow reports whether one activity follows another and runs at once. Such an activity waits in no line, so it
// can take the row of the one before it, which spares writes to the indexes.
func canReuseRow(consume []storage.Item, out []storage.Outgoing) bool {
	if len(consume) != 1 || len(out) != 1 {
		return false
	}
	return !out[0].Queue.IsControl() && out[0].Queue == consume[0].Queue && out[0].Lock.Reader != 0
}

func (d queues) Update(ctx context.Context, updates []storage.Update) []storage.Updated {
	results := make([]storage.Updated, len(updates))
	err := d.write(ctx, func(c *conn) error {
		now := time.Now()
		for i, u := range updates {
			held, err := updateMessage(c, u, now)
			if err != nil {
				return err
			}
			if !held {
				results[i] = storage.Updated{Err: storage.ErrLockLost}
				continue
			}
			results[i] = storage.Updated{Receipt: u.Item.Receipt}
			if err := nameActivity(c, u); err != nil {
				return err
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

// updateMessage reports whether the reader still held the message. If not, it changes nothing.
func updateMessage(c *conn, u storage.Update, now time.Time) (held bool, _ error) {
	const (
		bodyIfHeld   = ", body = ? WHERE key = ? AND nonce = ? AND reader = ?"
		renew        = "UPDATE messages SET locked_until = ?" + bodyIfHeld
		release      = "UPDATE messages SET reader = ?1, locked_until = ?1" + bodyIfHeld
		releaseLater = "UPDATE messages SET reader = ?1, locked_until = ?1, returned = 1, due = ?" + bodyIfHeld
	)
	var s *statement
	switch {
	case !u.Release:
		s = c.query(renew).int(microsAfter(now, u.Hide))
	case u.Hide > 0:
		s = c.query(releaseLater).int(unlocked, microsAfter(now, u.Hide))
	default:
		s = c.query(release).int(unlocked)
	}
	ref := parseRowRef(u.Item.Key)
	return s.bytes(u.Item.Body).int(ref.key, ref.nonce, sqlstore.ReaderOf(u.Item)).changed()
}

// nameActivity corrects the name in the row of a work item. A row may have none, and an earlier release keeps the old
// name when it reuses a row.
func nameActivity(c *conn, u storage.Update) error {
	if u.Activity == "" {
		return nil
	}
	const sql = "UPDATE messages SET activity = ?1 WHERE key = ?2 AND activity <> ?1"
	return c.query(sql).text(u.Activity).int(parseRowRef(u.Item.Key).key).run()
}

func (d queues) Delete(ctx context.Context, items []storage.Item) error {
	return d.write(ctx, func(c *conn) error {
		_, err := deleteMessages(c, items)
		return err
	})
}

// deleteMessages returns the keys of the items that were not there.
func deleteMessages(c *conn, items []storage.Item) (gone []string, _ error) {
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
	ref := parseRowRef(item.Key)
	if item.OnlyIfHeld {
		return c.query(byKey+" AND reader = ? AND deliveries = ?").
			int(ref.key, ref.nonce, sqlstore.ReaderOf(item), int64(item.Deliveries)).
			changed()
	}
	return c.query(byKey).int(ref.key, ref.nonce).changed()
}

// Reveal takes the write lock only if it has seen a message to reveal.
func (d queues) Reveal(ctx context.Context, q storage.Queue) error {
	const (
		hidden    = " WHERE hub = ?1 AND queue = ?2 AND due > ?3 AND returned"
		anyHidden = "SELECT EXISTS (SELECT 1 FROM messages" + hidden + ")"
		reveal    = "UPDATE messages SET due = ?3" + hidden
	)
	found, err := read(ctx, d.db, func(c *conn) (int64, error) {
		return c.query(anyHidden).int(d.hub, q.Number, time.Now().UnixMicro()).number()
	})
	if err != nil || found == 0 {
		return err
	}
	return d.write(ctx, func(c *conn) error {
		return c.query(reveal).int(d.hub, q.Number, time.Now().UnixMicro()).run()
	})
}
