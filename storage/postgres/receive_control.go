package postgres

import (
	"context"
	"strings"

	"github.com/taskhub-go/durable/internal/storage"
)

// The reader of a control queue, which is the second parameter, takes what another reader has locked.
const isAvailable = `(` + lockHasEnded + ` OR reader <> $2::bigint)`

// firstDueSQL returns a query for the first of the messages that meet a condition. The fourth parameter is the limit.
//
// It merges the messages that were never delayed, in the order of their sending, with the delayed ones that have come
// due. So after an outage, an event that beat a deadline is still delivered before the deadline's timer. The running
// maximum keeps the order of sending even if the server's clock has been set back.
//
// It finds nothing by a position that it has seen before, since a message can be committed after a later one. It waits
// for a row that another transaction has locked, since to skip that would break the order.
func firstDueSQL(condition string) string {
	return `WITH undelayed AS MATERIALIZED (
		SELECT key, position, sent FROM $hub.messages
		WHERE ` + condition + ` AND due = 'epoch' AND ` + isAvailable + `
		ORDER BY position LIMIT $4::int FOR UPDATE),
	overdue AS MATERIALIZED (
		SELECT key, position, due FROM $hub.messages
		WHERE ` + condition + ` AND due > 'epoch' AND due <= statement_timestamp() AND ` + isAvailable + `
		ORDER BY due, position LIMIT $4::int FOR UPDATE)
	SELECT key, row_number() OVER (ORDER BY due_at, delayed, position) AS number FROM (
		SELECT key, position, max(sent) OVER (ORDER BY position) AS due_at, false AS delayed FROM undelayed
		UNION ALL SELECT key, position, due, true FROM overdue) merged
	ORDER BY number LIMIT $4::int`
}

var (
	receiveControlSQL = `WITH next AS MATERIALIZED (` + firstDueSQL(`queue = $1::bigint`) + `)` + lockNextSQL

	receiveGroupsSQL = `WITH next AS MATERIALIZED (
		SELECT first.key, ARRAY[wanted.number, first.number] AS number
		FROM unnest($5::bytea[]) WITH ORDINALITY AS wanted (name, number), LATERAL (` +
		firstDueSQL(`group_name = wanted.name AND group_name <> '' AND turn = 0 AND queue + 1 = $1::bigint + 1`) +
		`) first)` + lockNextSQL
)

func (d queues) ReceiveGroups(
	ctx context.Context, q storage.Queue, lock storage.Lock, groups []string, limitEach int,
) ([]storage.Item, error) {
	names := make([][]byte, len(groups))
	for i, group := range groups {
		names[i] = []byte(group)
	}
	return d.receive(ctx, q, lock, query(receiveGroupsSQL, limitEach, names))
}

func (d instances) HasDue(ctx context.Context, q storage.Queue, group string) (bool, error) {
	const sql = `SELECT key FROM $hub.messages
		WHERE group_name = $1 AND group_name <> '' AND turn = 0 AND queue + 1 = $2::bigint + 1
			AND due <= statement_timestamp() LIMIT 1`
	columns := func(key *int64) []any { return []any{key} }
	found, err := collect(ctx, d, reading, query(sql, []byte(group), q.Number), columns)
	return len(found) > 0, err
}

// newcomersIn returns the query for one place in which Newcomers looks. The parameters are the queue, the reader, the
// window and the limit.
func newcomersIn(place string) string {
	return `(SELECT group_name FROM (
			SELECT *, row_number() OVER () AS number FROM (
				SELECT group_name, locked_until, reader, due FROM $hub.messages WHERE ` + place + ` LIMIT $3::int) seen
			) numbered
		WHERE group_name <> '' AND due <= statement_timestamp() AND ` + isAvailable + `
		GROUP BY group_name ORDER BY min(number) LIMIT $4::int)`
}

var newcomersSQL = strings.Join([]string{
	newcomersIn(`queue + 0 = $1::bigint AND queue + 0 >= 0 AND priority > 0 ORDER BY priority DESC, position`),
	newcomersIn(`queue = $1::bigint AND due = 'epoch' ORDER BY position DESC`),
	newcomersIn(`queue = $1::bigint AND due > 'epoch' AND due <= statement_timestamp()
		ORDER BY due DESC, position DESC`),
}, " UNION ALL ")

func (d queues) Newcomers(ctx context.Context, q storage.Queue, lock storage.Lock, limit int) ([]string, error) {
	look := query(newcomersSQL, q.Number, lock.Reader, storage.NewcomerWindow, limit)
	names, err := collect[[]byte](ctx, d, reading, look, oneColumn)
	groups := make([]string, len(names))
	for i, name := range names {
		groups[i] = string(name)
	}
	return groups, err
}
