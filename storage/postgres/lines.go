package postgres

import (
	"context"

	"github.com/taskhub-go/durable/internal/storage"
)

// The statements here keep the lines of work items.

// isWaiting holds for a work item m that can be received.
const isWaiting = `m.queue + 0 < 0 AND m.` + lockHasEnded + ` AND m.due <= statement_timestamp()`

// receiveFromLinesSQL is storage.Choose in SQL. After the limit it takes the activities of a filter, their rooms, the
// room of any other, the least wait, and the activity that was received last.
//
// It steps from each line to the next, and so reads one work item of a line that the reader has no room for. Workers
// share the work items, so each skips those that another is just taking.
const receiveFromLinesSQL = `WITH RECURSIVE lines (activity) AS (
		(SELECT activity FROM $hub.messages WHERE queue + 0 = $1::bigint AND queue + 0 < 0 ORDER BY activity LIMIT 1)
		UNION ALL SELECT following.activity FROM lines, LATERAL (
			SELECT activity FROM $hub.messages m
			WHERE queue + 0 = $1::bigint AND queue + 0 < 0 AND m.activity > lines.activity
			ORDER BY activity LIMIT 1) following),
	candidates AS MATERIALIZED (
		SELECT first.*, activity, row_number() OVER (PARTITION BY activity, priority ORDER BY turn, position) AS place
		FROM lines, LATERAL (
			SELECT key, priority, turn, position FROM $hub.messages m
			WHERE m.queue + 0 = $1::bigint AND m.activity = lines.activity AND ` + isWaiting + `
				AND ($8::bigint = 0 OR sent <= statement_timestamp() - $8::bigint * interval '1 microsecond')
			ORDER BY priority DESC, turn, position
			LIMIT coalesce(($6::int[])[array_position($5::bytea[], lines.activity)], $7::int)
			FOR UPDATE SKIP LOCKED) first),
	next AS MATERIALIZED (
		SELECT key, row_number() OVER (ORDER BY priority DESC, place, activity <= $9::bytea, activity) AS number
		FROM candidates ORDER BY number LIMIT $4::int)` + lockNextSQL

func receiveFromLines(limit int, filter storage.Filter) statement {
	otherRoom := limit
	if filter.Room != nil {
		otherRoom = min(filter.OtherRoom, limit)
	}
	// The empty name comes first, since its work items are never left out.
	activities := [][]byte{{}}
	rooms := []int32{int32(limit)}
	for activity := range filter.Room {
		activities = append(activities, []byte(activity))
		rooms = append(rooms, int32(filter.RoomFor(activity, limit)))
	}
	return query(receiveFromLinesSQL, limit, activities, rooms, otherRoom, micros(filter.MinWait), []byte(filter.After))
}

// lastTurnSQL is the turn that the work item new must follow, as in storage.Turns.
const lastTurnSQL = `greatest(0,
	(SELECT turn FROM $hub.messages m
		WHERE m.queue + 0 = new.queue AND m.activity = new.activity AND m.priority = new.priority AND ` + isWaiting + `
		ORDER BY turn LIMIT 1),
	(SELECT turn FROM $hub.messages m
		WHERE m.group_name = new.group_name AND m.group_name <> '' AND m.queue + 1 = new.queue + 1
			AND m.` + lockHasEnded + ` AND m.due <= statement_timestamp()
		ORDER BY turn DESC LIMIT 1))`

func (d queues) CountAhead(ctx context.Context, item storage.Item) (int, error) {
	const sql = `SELECT count(*) FROM $hub.messages own, $hub.messages m
		WHERE own.key = $1::bigint AND m.queue + 0 = own.queue AND m.activity = own.activity AND ` + isWaiting + `
			AND (-m.priority, m.turn, m.position) < (-own.priority, own.turn, own.position)`
	counts, err := scan[int](ctx, d.db, query(sql, keyOf(item)), oneColumn)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}
