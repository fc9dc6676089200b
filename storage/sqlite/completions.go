package sqlite

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// completions needs an index, which every end of an instance must keep up. So a file gets that index only when it is
// first needed. An earlier release works beside it, since no write of an instance names its columns.
type completions struct{ *db }

const (
	// isFinishedOrchestration must be spelt the same in the index and in each statement that uses the index.
	isFinishedOrchestration = `status IN ('Completed', 'Failed', 'Terminated', 'Canceled') AND unicode(id) <> 64`
	fromFinished            = ` FROM instances INDEXED BY instances_by_completion
		WHERE ` + isFinishedOrchestration + ` AND hub = ?1`

	countCompletionIndex = "SELECT count(*) FROM sqlite_schema WHERE name = 'instances_by_completion'"
	// The position of an instance is 0 until it is given one. The column finished is set together with the position.
	addCompletionIndex = `
		ALTER TABLE hubs ADD COLUMN series        INTEGER NOT NULL DEFAULT 0;
		ALTER TABLE hubs ADD COLUMN last_position INTEGER NOT NULL DEFAULT 0;
		ALTER TABLE instances ADD COLUMN position INTEGER NOT NULL DEFAULT 0;
		ALTER TABLE instances ADD COLUMN finished INTEGER NOT NULL DEFAULT 0;
		CREATE INDEX instances_by_completion ON instances (hub, position, id, finished, status)
			WHERE ` + isFinishedOrchestration + `;
		CREATE TRIGGER drop_position AFTER UPDATE OF head ON instances
			WHEN OLD.position <> 0 AND iif(json_valid(OLD.head) AND json_valid(NEW.head),
				OLD.head ->> '$.instance.finishedAt' IS NOT NEW.head ->> '$.instance.finishedAt', true)
			BEGIN UPDATE instances SET position = 0 WHERE key = NEW.key; END`

	// positionBatch is how many instances one write gives a position. Other writes wait for that long.
	positionBatch = 500
)

func (d completions) Update(ctx context.Context) (storage.Horizon, error) {
	if err := d.addIndexIfMissing(ctx); err != nil {
		return storage.Horizon{}, err
	}
	isBehind, err := read(ctx, d.db, d.isBehind)
	if err != nil {
		return storage.Horizon{}, err
	}
	for isBehind {
		err = d.paced(ctx, func() error {
			return d.write(ctx, func(c *conn) (err error) {
				isBehind, err = d.givePositions(c)
				return err
			})
		})
		if err != nil {
			return storage.Horizon{}, err
		}
	}
	return read(ctx, d.db, d.readHorizon)
}

func (d completions) addIndexIfMissing(ctx context.Context) error {
	count := func(c *conn) (int64, error) { return c.query(countCompletionIndex).number() }
	added, err := read(ctx, d.db, count)
	if err != nil || added > 0 {
		return err
	}
	return d.write(ctx, func(c *conn) error {
		// Another process may have added the index meanwhile.
		added, err := count(c)
		if err != nil || added > 0 {
			return err
		}
		return c.exec(addCompletionIndex)
	})
}

func (d completions) readHorizon(c *conn) (storage.Horizon, error) {
	query := c.query("SELECT series, last_position FROM hubs WHERE key = ?").int(d.hub)
	return only(query, func(r row) storage.Horizon { return storage.Horizon{Series: r.int(0), Last: r.int(1)} })
}

// isBehind reports whether an instance lacks a position, or has one that is past the horizon.
func (d completions) isBehind(c *conn) (bool, error) {
	const sql = `SELECT EXISTS (SELECT 1` + fromFinished + ` AND position = 0)
		OR EXISTS (SELECT 1` + fromFinished + ` AND position > (SELECT last_position FROM hubs WHERE key = ?1))`
	found, err := c.query(sql).int(d.hub).number()
	return found != 0, err
}

// givePositions handles one batch, and reports whether more may be left. The horizon moves only after the last batch,
// so that the instances of all the batches are in the order of their times.
func (d completions) givePositions(c *conn) (more bool, _ error) {
	const (
		find = `SELECT key, created, iif(json_valid(head), head ->> '$.instance.finishedAt', '')` +
			fromFinished + ` AND position = 0 LIMIT ?2`
		give = `UPDATE instances SET finished = ?2,
			position = max(?2, (SELECT last_position + 1 FROM hubs WHERE hubs.key = hub)) WHERE key = ?1`
		moveHorizon = `UPDATE hubs SET series = iif(series = 0, ?2, series),
			last_position = max(last_position, coalesce((SELECT max(position)` + fromFinished + `), 0)) WHERE key = ?1`
	)
	type found struct{ key, finished int64 }
	batch, err := collect(c.query(find).int(d.hub, positionBatch), func(r row) found {
		in := tracking.Instance{CreatedAt: time.UnixMicro(r.int(1))}
		in.FinishedAt, _ = time.Parse(time.RFC3339Nano, r.text(2)) // A damaged head gives the zero time.
		return found{r.int(0), storage.FinishTime(in)}
	})
	if err != nil {
		return false, err
	}
	for _, f := range batch {
		if err := c.query(give).int(f.key, f.finished).run(); err != nil {
			return false, err
		}
	}
	if len(batch) == positionBatch {
		return true, nil
	}
	return false, c.query(moveHorizon).int(d.hub, rand.Int64()|1).run()
}

func (d completions) List(
	ctx context.Context, q storage.CompletionQuery, last int64, limit int,
) ([]storage.Completion, error) {
	const sql = `SELECT position, id` + fromFinished + ` AND (position, id) > (?2, ?7) AND position <= ?3
		AND finished BETWEEN ?4 AND ?5 AND +status IN (SELECT value FROM json_each(?8)) ORDER BY position, id LIMIT ?6`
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
