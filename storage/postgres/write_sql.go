package postgres

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Any number of writes make one statement. Each part of it takes the rows of all the writes as arrays, with a column
// that names the write. The first three parts are the checks, and list the writes that they refuse. Every later part
// skips those writes. So a refusal is no SQL error, and does not disturb the other writes or a caller's transaction.
//
// A statement has only the parts that it needs. Each part numbers its parameters from $1.

// part is some of the statement's WITH clause.
type part struct {
	sql string
	// absent stands in for the part if it has no rows and a later part refers to it.
	absent string
}

const (
	noRefusal   = ` AS (SELECT 0::bigint AS write, 0::bigint AS key WHERE false)`
	noneGone    = `new.write <> ALL (ARRAY(SELECT write FROM gone))`
	isAccepted  = `new.write <> ALL (ARRAY(SELECT write FROM refused))`
	headColumns = `unnest($1::bigint[], $2::bigint[], $3::bytea[], $4::int[], $5::bool[], $6::bytea[], $7::text[],
			$8::bool[], $9::bigint[], $10::text[], $11::bytea[], $12::bigint[])
		AS new (write, old_revision, id, length, entity, name, status, stalled, created, tags, head, finished)`
)

// These are the checks.
var (
	lockConsumed = &part{absent: "gone" + noRefusal, sql: `gone AS MATERIALIZED (
		SELECT write, key FROM unnest($1::bigint[], $2::bigint[], $3::bool[], $4::bigint[], $5::int[])
			AS wanted (write, key, only_if_held, reader, deliveries)
		WHERE NOT EXISTS (
			SELECT FROM $hub.messages m
			WHERE m.key = wanted.key
				AND (NOT only_if_held OR (m.reader = wanted.reader AND m.deliveries = wanted.deliveries))
			FOR UPDATE))`}

	insertHeads = &part{absent: "taken" + noRefusal, sql: `inserted AS (
		INSERT INTO $hub.instances (revision, id, length, entity, name, status, stalled, created, tags, head, finished)
		SELECT write, id, length, entity, name, status, stalled, created, tags::bigint[], head, finished
		FROM ` + headColumns + ` WHERE ` + noneGone + `
		ON CONFLICT DO NOTHING RETURNING revision),
	taken AS (SELECT write FROM unnest($1::bigint[]) write
		WHERE write <> ALL (ARRAY(SELECT revision FROM inserted)))`}

	updateHeads = &part{absent: "stale" + noRefusal, sql: `updated AS (
		UPDATE $hub.instances i SET revision = new.write, length = new.length, name = new.name, status = new.status,
			stalled = new.stalled, created = new.created, tags = new.tags::bigint[], head = new.head,
			finished = new.finished, position = CASE WHEN i.finished = new.finished THEN i.position ELSE 0 END
		FROM ` + headColumns + `
		WHERE i.id = ANY (ARRAY[new.id]) AND i.revision = new.old_revision AND ` + noneGone + `
		RETURNING i.revision),
	stale AS (SELECT write FROM unnest($1::bigint[]) write
		WHERE write <> ALL (ARRAY(SELECT revision FROM updated)))`}

	// A row of refused has the key of a message that is gone, or else stands for a conflict.
	listRefused = &part{absent: `refused AS MATERIALIZED (SELECT write, key FROM gone
		UNION ALL SELECT write, NULL FROM taken UNION ALL SELECT write, NULL FROM stale)`}
)

// These remove rows.
var (
	deleteMessages = &part{sql: `deleted AS (
		DELETE FROM $hub.messages WHERE key = ANY (ARRAY(
			SELECT key FROM unnest($1::bigint[], $2::bigint[]) AS new (write, key) WHERE ` + isAccepted + `)))`}

	// The chunk before the cut may reach past it. The escape format turns any bytes into text, and keeps their lines.
	cutHistories = &part{absent: "cut" + noRefusal, sql: `cuts AS (
		SELECT instance, keep FROM unnest($1::bigint[], $2::bytea[], $3::int[]) AS new (write, instance, keep)
		WHERE ` + isAccepted + `),
	shortened AS (
		UPDATE $hub.history h SET events = decode(array_to_string(
			(string_to_array(encode(events, 'escape'), chr(10)))[1:keep - position], chr(10)) || chr(10), 'escape')
		FROM cuts WHERE h.instance = ANY (ARRAY[cuts.instance]) AND keep > 0
			AND h.position = (SELECT max(position) FROM $hub.history
				WHERE instance = cuts.instance AND position < cuts.keep)
			AND cardinality(string_to_array(encode(events, 'escape'), chr(10))) - 1 > keep - position),
	cut AS (
		DELETE FROM $hub.history h USING cuts WHERE h.instance = ANY (ARRAY[cuts.instance]) AND h.position >= cuts.keep
		RETURNING 1)`}

	forgetSeen = &part{absent: "forgotten" + noRefusal, sql: `forgotten AS (
		DELETE FROM $hub.seen s USING unnest($1::bigint[], $2::bytea[], $3::bigint[]) AS new (write, instance, stamp)
		WHERE s.instance = ANY (ARRAY[new.instance]) AND s.stamp <= new.stamp AND ` + isAccepted + `
		RETURNING 1)`}

	forgetResults = &part{sql: `forgotten_results AS (
		DELETE FROM $hub.results r USING unnest($1::bigint[], $2::bytea[]) AS new (write, instance)
		WHERE r.instance = ANY (ARRAY[new.instance]) AND ` + isAccepted + `
			AND NOT EXISTS (SELECT FROM $hub.messages m WHERE m.key = ANY (ARRAY[r.item])))`}

	deleteBlobs = &part{absent: "garbage" + noRefusal, sql: `garbage AS (
		DELETE FROM $hub.blobs b USING unnest($1::bigint[], $2::bytea[], $3::bytea[]) AS new (write, first, last)
		WHERE b.name BETWEEN new.first AND new.last AND ` + isAccepted + `
		RETURNING 1)`}
)

// These add rows. The parts of a statement run in no set order. A condition that counts the rows of a removal is always
// true, and only forces that removal to run first.
var (
	insertChunks = &part{sql: `new_chunks AS (
		INSERT INTO $hub.history (instance, position, events)
		SELECT instance, position, events
		FROM unnest($1::bigint[], $2::bytea[], $3::int[], $4::bytea[]) AS new (write, instance, position, events)
		WHERE ` + isAccepted + ` AND (SELECT count(*) FROM cut) >= 0)`}

	insertSeen = &part{sql: `new_seen AS (
		INSERT INTO $hub.seen (instance, message, stamp)
		SELECT instance, message, max(stamp)
		FROM unnest($1::bigint[], $2::bytea[], $3::bytea[], $4::bigint[]) AS new (write, instance, message, stamp)
		WHERE ` + isAccepted + ` AND (SELECT count(*) FROM forgotten) >= 0 GROUP BY instance, message
		ON CONFLICT (instance, message) DO UPDATE SET stamp = excluded.stamp)`}

	insertBlobs = &part{sql: `new_blobs AS (
		INSERT INTO $hub.blobs (name, data, written)
		SELECT name, coalesce(data, ''), clock_timestamp()
		FROM unnest($1::bigint[], $2::bytea[], $3::bytea[]) AS new (write, name, data)
		WHERE ` + isAccepted + ` AND (SELECT count(*) FROM garbage) >= 0
		ON CONFLICT (name) DO UPDATE SET data = excluded.data, written = excluded.written)`}

	insertMessages = &part{sql: `new_messages AS (
		INSERT INTO $hub.messages (` + messageColumns + `, reader, locked_until, deliveries, waited)
		SELECT ` + messageValues + `,
			nullif(reader, 0),
			CASE WHEN reader <> 0 THEN lock_for` + fromNow + ` ELSE 'epoch' END,
			(reader <> 0)::int,
			false
		FROM unnest(` + messageArrays + `, $11::bigint[], $12::bigint[]) AS new (` + messageNames + `, reader, lock_for)
		WHERE ` + isAccepted + `)`}

	// This part adds the work items that are not sent under a lock. It is storage.Turns in SQL. Place counts those of
	// one group from 1, and only the first of them looks up the last turn. Max passes that on to the rest, where
	// first_value would look it up again for each.
	insertWaiting = &part{sql: `new_waiting AS (
		INSERT INTO $hub.messages (` + messageColumns + `, turn, locked_until, deliveries, waited)
		SELECT ` + messageValues + `,
			place + max(CASE WHEN place = 1 THEN ` + lastTurnSQL + ` END) OVER same_group,
			'epoch', 0, true
		FROM (
			SELECT *, row_number() OVER same_group AS place
			FROM unnest(` + messageArrays + `) WITH ORDINALITY AS new (` + messageNames + `, number)
			WHERE ` + isAccepted + ` ` + sameGroup + `) new
		` + sameGroup + ` ORDER BY number)`}
)

// The two parts that add messages share these.
const (
	messageArrays = `$1::bigint[], $2::bigint[], $3::bigint[], $4::text[], $5::bytea[], $6::int[], $7::bytea[],
			$8::bytea[], $9::bytea[], $10::bigint[]`
	messageNames   = `write, key, queue, queue_name, activity, priority, group_name, instance, body, delay`
	messageColumns = `key, queue, queue_name, activity, priority, group_name, instance, body, sent, due`
	messageValues  = `key, queue, queue_name, activity, priority, group_name, instance, coalesce(body, ''),
			clock_timestamp(), CASE WHEN delay > 0 THEN delay` + fromNow + ` ELSE 'epoch' END`
	sameGroup = `WINDOW same_group AS (PARTITION BY queue, activity, priority, group_name ORDER BY number)`
)

// parts lists them all, each after those that it refers to.
var parts = []*part{
	lockConsumed, insertHeads, updateHeads, listRefused,
	deleteMessages, cutHistories, forgetSeen, forgetResults, deleteBlobs,
	insertChunks, insertSeen, insertBlobs, insertMessages, insertWaiting,
}

// partSet has a bit for each position in parts.
type partSet uint32

// composedSQL holds the text of the statement for each partSet that has been needed.
var composedSQL sync.Map

var parameter = regexp.MustCompile(`\$\d+`)

// sql returns the statement that has these parts.
func (set partSet) sql() string {
	if known, ok := composedSQL.Load(set); ok {
		return known.(string)
	}
	var clauses []string
	earlierParameters := 0
	for i, p := range parts {
		if set&(1<<i) != 0 {
			clause, parameters := renumber(p.sql, earlierParameters)
			clauses = append(clauses, clause)
			earlierParameters += parameters
		} else if p.absent != "" {
			clauses = append(clauses, p.absent)
		}
	}
	sql := "WITH " + strings.Join(clauses, ",\n") + "\nSELECT write, key FROM refused"
	composedSQL.Store(set, sql)
	return sql
}

// renumber raises the number of each parameter, and returns how many parameters there are.
func renumber(sql string, by int) (renumbered string, parameters int) {
	renumbered = parameter.ReplaceAllStringFunc(sql, func(match string) string {
		n, _ := strconv.Atoi(match[1:]) // The pattern matches only digits.
		parameters = max(parameters, n)
		return "$" + strconv.Itoa(n+by)
	})
	return renumbered, parameters
}
