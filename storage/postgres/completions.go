package postgres

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// completions gives positions only while it has the row of the horizon locked. So the horizon cannot pass a position
// that has not been committed yet. The writes of instances never take that lock.
type completions struct{ *db }

// positionBatch is how many instances one transaction gives a position.
const positionBatch = 500

const (
	greatestPosition = `(SELECT max(position) FROM $hub.instances WHERE position <> 0)`
	withoutPosition  = `FROM $hub.instances WHERE finished <> 0 AND position = 0`

	readHorizonSQL = `SELECT series, last_position,
		EXISTS (SELECT ` + withoutPosition + `) OR coalesce(` + greatestPosition + ` > last_position, false)
		FROM $hub.horizon`

	// An instance that another transaction has locked gets its position from a later call.
	givePositionsSQL = `WITH horizon AS MATERIALIZED (SELECT last_position FROM $hub.horizon FOR UPDATE),
	given AS (
		UPDATE $hub.instances SET position = greatest(finished, horizon.last_position + 1) FROM horizon
		WHERE id = ANY (ARRAY(SELECT id ` + withoutPosition + ` ORDER BY finished LIMIT $1::int FOR UPDATE SKIP LOCKED))
		RETURNING 1)
	SELECT count(*) FROM given`

	moveHorizonSQL = `UPDATE $hub.horizon SET last_position = greatest(last_position, ` + greatestPosition + `)
		RETURNING series, last_position, false`

	listCompletionsSQL = `SELECT position, id FROM $hub.instances
		WHERE position <> 0 AND (position, id) > ($1::bigint, $2::bytea) AND position <= $3::bigint
			AND finished BETWEEN $4::bigint AND $5::bigint AND status = ANY ($6::text[])
		ORDER BY position, id LIMIT $7::int`
)

// horizonRow is a row of readHorizonSQL or moveHorizonSQL.
type horizonRow struct {
	storage.Horizon
	// isBehind says that an instance lacks a position, or has one that is past the horizon.
	isBehind bool
}

func (d completions) Update(ctx context.Context) (storage.Horizon, error) {
	horizon, err := d.queryHorizon(ctx, reading, readHorizonSQL)
	if err != nil || !horizon.isBehind {
		return horizon.Horizon, err
	}
	// The horizon moves only after the last batch, so the instances of all batches are in the order of their times.
	for more := true; more; {
		given, err := collect[int](ctx, d, writing, query(givePositionsSQL, positionBatch), oneColumn)
		if err != nil {
			return storage.Horizon{}, err
		}
		more = given[0] == positionBatch
	}
	horizon, err = d.queryHorizon(ctx, writing, moveHorizonSQL)
	return horizon.Horizon, err
}

func (d completions) queryHorizon(ctx context.Context, m mode, sql string) (horizonRow, error) {
	all, err := collect(ctx, d, m, query(sql), func(r *horizonRow) []any {
		return []any{&r.Series, &r.Last, &r.isBehind}
	})
	if err != nil {
		return horizonRow{}, err
	}
	if len(all) == 0 {
		return horizonRow{}, fmt.Errorf("%w: the table %s.horizon has lost its row", tracking.ErrCorrupt, d.schema)
	}
	return all[0], nil
}

func (d completions) List(
	ctx context.Context, q storage.CompletionQuery, last int64, limit int,
) ([]storage.Completion, error) {
	var statuses []string
	for _, status := range q.Statuses {
		statuses = append(statuses, string(status))
	}
	start := q.Start()
	type row struct {
		position int64
		id       []byte
	}
	list := query(listCompletionsSQL, start.Position, []byte(start.ID), last, q.From, q.To, statuses, limit)
	rows, err := scan(ctx, d.db, list, func(r *row) []any { return []any{&r.position, &r.id} })
	var found []storage.Completion
	for _, r := range rows {
		found = append(found, storage.Completion{Position: r.position, ID: string(r.id)})
	}
	return found, err
}
