package sqlite

import (
	"context"
	"errors"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// purgeBatch is how many instances one write removes. Other writes wait for that long.
const purgeBatch = 500

func (d instances) Purge(ctx context.Context, all []storage.Removal) ([]bool, error) {
	removed := make([]bool, len(all))
	if len(all) == 1 {
		// One removal is a short write, and need not wait behind a purge of many.
		err := d.removeBatch(ctx, all, removed)
		return removed, err
	}
	for from := 0; from < len(all); from += purgeBatch {
		to := min(from+purgeBatch, len(all))
		if err := d.paced(ctx, func() error { return d.removeBatch(ctx, all[from:to], removed[from:to]) }); err != nil {
			return removed, err
		}
	}
	return removed, nil
}

// paced makes one long write at a time. If others have asked to write meanwhile, it then leaves the writer to them for
// about as long as it took.
func (d *db) paced(ctx context.Context, write func() error) error {
	select {
	case d.longWrite <- struct{}{}:
		defer func() { <-d.longWrite }()
	case <-ctx.Done():
		return ctx.Err()
	}
	began := time.Now()
	jobsBefore := d.writer.jobCount.Load()
	if err := write(); err != nil {
		return err
	}
	otherJobs := d.writer.jobCount.Load() - jobsBefore - 1
	if otherJobs > 0 {
		_ = poll.Sleep(ctx, time.Since(began)) // The write is done even if ctx ends.
	}
	return nil
}

// removeBatch removes instances in one write, and notes in removed which of them had their revisions.
func (d *db) removeBatch(ctx context.Context, batch []storage.Removal, removed []bool) error {
	err := d.erase(ctx, func(c *conn) error {
		for i, r := range batch {
			err := d.remove(c, r)
			if err != nil && !errors.Is(err, tracking.ErrConflict) {
				return err
			}
			removed[i] = err == nil
		}
		return nil
	})
	if err != nil {
		clear(removed)
	}
	return err
}

// remove fails with tracking.ErrConflict, and changes nothing, unless the instance has the revision.
func (d *db) remove(c *conn, r storage.Removal) error {
	revision := parseRowRef(string(r.Revision))
	if err := d.dropTags(c, r.Instance, revision); err != nil {
		return err
	}
	if err := c.query("DELETE FROM instances WHERE key = ?").int(revision.key).run(); err != nil {
		return err
	}
	if err := truncateHistory(c, revision.key, 0); err != nil {
		return err
	}
	if err := c.query("DELETE FROM seen WHERE instance = ?").int(revision.key).run(); err != nil {
		return err
	}
	const deleteDelayed = `DELETE FROM messages INDEXED BY delayed_by_instance
		WHERE hub = ? AND instance = ? AND due > 0`
	if err := c.query(deleteDelayed).int(d.hub).text(r.Instance).run(); err != nil {
		return err
	}
	return d.deleteGarbage(c, r.Blobs)
}
