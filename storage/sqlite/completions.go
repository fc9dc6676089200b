package sqlite

import (
	"context"
	_ "embed"
	"encoding/json"
	"math/rand/v2"

	"github.com/taskhub-go/durable/internal/storage"
)

// completions needs a table that every end of an instance must keep up. So a file gets that table only when it is
// first needed. The table is then filled in short writes, since a long one would let locks and leases lapse.
type completions struct{ *db }

//go:embed completions.sql
var completionsSchema string

// completionBatch is how many rows one write copies, or gives a position. Other writes wait for that long.
const completionBatch = 1000

func (d completions) Update(ctx context.Context) (storage.Horizon, error) {
	isBehind, err := read(ctx, d.db, d.isBehind)
	if err != nil {
		return storage.Horizon{}, err
	}
	writeBatch := func(c *conn) (err error) {
		isBehind, err = d.catchUp(c)
		return err
	}
	for isBehind {
		if err := d.paced(ctx, func() error { return d.write(ctx, writeBatch) }); err != nil {
			return storage.Horizon{}, err
		}
	}
	return read(ctx, d.db, d.readHorizon)
}

func hasCompletions(c *conn) (bool, error) {
	found, err := c.query("SELECT count(*) FROM sqlite_schema WHERE name = 'completions'").number()
	return found > 0, err
}

// isBehind reports whether Update has anything to write.
func (d completions) isBehind(c *conn) (bool, error) {
	const sql = `SELECT (SELECT last_key > 0 FROM completions_to_copy)
		OR EXISTS (SELECT 1 FROM completions WHERE hub = ?1 AND position = 0)
		OR EXISTS (SELECT 1 FROM completions WHERE hub = ?1
			AND position > (SELECT last_position FROM hubs WHERE key = ?1))`
	exists, err := hasCompletions(c)
	if err != nil || !exists {
		return true, err
	}
	isBehind, err := c.query(sql).int(d.hub).number()
	return isBehind != 0, err
}

// catchUp does the next piece of an Update, and reports whether more is left. The horizon moves only in the last piece,
// so that the instances of all the batches are in the order of their times.
func (d completions) catchUp(c *conn) (more bool, _ error) {
	exists, err := hasCompletions(c)
	if err != nil {
		return false, err
	}
	if !exists {
		return true, c.exec(completionsSchema)
	}
	copied, err := copyCompletions(c)
	if err != nil || copied {
		return true, err
	}
	more, err = d.givePositions(c)
	if err != nil || more {
		return true, err
	}
	return false, d.moveHorizon(c)
}

// copyCompletions copies a batch of the instances that the file had before its triggers, and reports whether any were
// left to copy.
func copyCompletions(c *conn) (copied bool, _ error) {
	const (
		findNextLast = `SELECT (SELECT key FROM instances WHERE key <= ?1 ORDER BY key DESC LIMIT 1 OFFSET ?2)`
		copyBatch    = `INSERT INTO completions SELECT *, 0 FROM finished_orchestrations WHERE key > ? AND key <= ?
			ON CONFLICT DO NOTHING`
	)
	last, err := c.query("SELECT last_key FROM completions_to_copy").number()
	if err != nil || last == 0 {
		return false, err
	}
	nextLast, err := c.query(findNextLast).int(last, completionBatch).number()
	if err != nil {
		return false, err
	}
	if err := c.query(copyBatch).int(nextLast, last).run(); err != nil {
		return false, err
	}
	return true, c.query("UPDATE completions_to_copy SET last_key = ?").int(nextLast).run()
}

// givePositions handles one batch, and reports whether more are left.
func (d completions) givePositions(c *conn) (more bool, _ error) {
	const (
		withoutPosition = "SELECT key FROM completions WHERE hub = ?1 AND position = 0"
		give            = `UPDATE completions
			SET position = max(finished, (SELECT last_position + 1 FROM hubs WHERE key = ?1))
			WHERE key IN (` + withoutPosition + ` LIMIT ?2)`
	)
	if err := c.query(give).int(d.hub, completionBatch).run(); err != nil {
		return false, err
	}
	left, err := c.query("SELECT EXISTS (" + withoutPosition + ")").int(d.hub).number()
	return left != 0, err
}

func (d completions) moveHorizon(c *conn) error {
	const sql = `UPDATE hubs SET series = iif(series = 0, ?2, series),
		last_position = max(last_position, coalesce((SELECT max(position) FROM completions WHERE hub = ?1), 0))
		WHERE key = ?1`
	series := rand.Int64() | 1 // A series is never zero.
	return c.query(sql).int(d.hub, series).run()
}

func (d completions) readHorizon(c *conn) (storage.Horizon, error) {
	query := c.query("SELECT series, last_position FROM hubs WHERE key = ?").int(d.hub)
	return only(query, func(r row) storage.Horizon { return storage.Horizon{Series: r.int(0), Last: r.int(1)} })
}

func (d completions) List(
	ctx context.Context, q storage.CompletionQuery, last int64, limit int,
) ([]storage.Completion, error) {
	const sql = `SELECT position, id FROM completions WHERE hub = ?1 AND (position, id) > (?2, ?7) AND position <= ?3
		AND finished BETWEEN ?4 AND ?5 AND status IN (SELECT value FROM json_each(?8)) ORDER BY position, id LIMIT ?6`
	statuses, err := json.Marshal(q.Statuses)
	if err != nil {
		return nil, err
	}
	start := q.Start()
	return scan(ctx, d.db, func(c *conn) ([]storage.Completion, error) {
		query := c.query(sql).int(d.hub, start.Position, last, q.From, q.To, int64(limit))
		return collect(query.text(start.ID, string(statuses)), func(r row) storage.Completion {
			return storage.Completion{Position: r.int(0), ID: r.text(1)}
		})
	})
}
