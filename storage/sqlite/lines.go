package sqlite

import (
	"context"
	"math"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// The queries here keep the lines of work items. Their first parameters are the hub, the queue, the activity and the
// time.
const (
	inLines   = ` FROM messages INDEXED BY work_items_in_line WHERE hub = ?1 AND queue = ?2 AND queue < 0`
	isWaiting = ` AND activity = ?3 AND locked_until <= ?4 AND due <= ?4`
)

func (d *db) fromLines(q storage.Queue, filter storage.Filter) chooser {
	const firstInLine = `SELECT key, priority` + inLines + isWaiting +
		` AND sent <= ?5 ORDER BY priority DESC, turn, key LIMIT ?6`
	return func(c *conn, now time.Time, limit int) ([]int64, error) {
		activities, err := d.listActivities(c, q)
		if err != nil {
			return nil, err
		}
		var sentBy int64 = math.MaxInt64 // No change of the clock may hide a work item from an ordinary reader.
		if filter.MinWait > 0 {
			sentBy = now.Add(-filter.MinWait).UnixMicro()
		}
		lines := make([][]storage.Candidate[int64], len(activities))
		for i, activity := range activities {
			room := int64(filter.RoomFor(activity, limit))
			query := c.query(firstInLine).int(d.hub, q.Number).text(activity).int(now.UnixMicro(), sentBy, room)
			lines[i], err = collect(query, func(r row) storage.Candidate[int64] {
				return storage.Candidate[int64]{Ref: r.int(0), Activity: activity, Priority: int(r.int(1))}
			})
			if err != nil {
				return nil, err
			}
		}
		return storage.Choose(lines, filter.After, limit), nil
	}
}

// listActivities steps from each line of a queue to the next, and so reads one work item of each.
func (d *db) listActivities(c *conn, q storage.Queue) (activities []string, _ error) {
	const firstFrom = `SELECT activity` + inLines + ` AND activity >= ?3 ORDER BY activity LIMIT 1`
	from := ""
	for {
		found, err := collect(c.query(firstFrom).int(d.hub, q.Number).text(from), func(r row) string {
			return r.text(0)
		})
		if err != nil || len(found) == 0 {
			return activities, err
		}
		activities = append(activities, found[0])
		from = found[0] + "\x00" // No text lies between this and the name.
	}
}

// lastTurn is as in [storage.Turns].
func (d *db) lastTurn(c *conn, m storage.Outgoing, now time.Time) (int64, error) {
	const (
		firstOfLine = `SELECT turn` + inLines + isWaiting + ` AND priority = ?5 ORDER BY turn LIMIT 1`
		lastOfGroup = `SELECT turn FROM messages INDEXED BY messages_by_group WHERE hub = ?1 AND queue = ?2` +
			isWaiting + ` AND group_name = ?6 AND group_name IS NOT '' ORDER BY turn DESC LIMIT 1`
		sql = `SELECT max(coalesce((` + firstOfLine + `), 0), coalesce((` + lastOfGroup + `), 0))`
	)
	return c.query(sql).
		int(d.hub, m.Queue.Number).text(m.Activity).
		int(now.UnixMicro(), int64(m.Priority)).text(m.Group).
		number()
}

func (d queues) CountAhead(ctx context.Context, item storage.Item) (int, error) {
	const sql = `SELECT count(*) FROM messages own CROSS JOIN messages m INDEXED BY work_items_in_line
		WHERE own.key = ?1 AND own.nonce = ?2
			AND m.hub = own.hub AND m.queue = own.queue AND m.queue < 0 AND m.activity = own.activity
			AND (-m.priority, m.turn, m.key) < (-own.priority, own.turn, own.key)
			AND m.locked_until <= ?3 AND m.due <= ?3`
	ref := parseRowRef(item.Key)
	return scan(ctx, d.db, func(c *conn) (int, error) {
		n, err := c.query(sql).int(ref.key, ref.nonce, time.Now().UnixMicro()).number()
		return int(n), err
	})
}
