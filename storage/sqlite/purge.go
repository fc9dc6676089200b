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
		return removed, d.removeAll(ctx, all, removed)
	}
	for from := 0; from < len(all); from += purgeBatch {
		to := min(from+purgeBatch, len(all))
		if err := d.paced(ctx, func() error { return d.removeAll(ctx, all[from:to], removed[from:to]) }); err != nil {
			return removed, err
		}
	}
	return removed, nil
}

// paced makes a long write. If others want to write too, it then leaves the writer to them for about as long.
func (d *db) paced(ctx context.Context, write func() error) error {
	select {
	case d.purging <- struct{}{}:
		defer func() { <-d.purging }()
	case <-ctx.Done():
		return ctx.Err()
	}
	began, before := time.Now(), d.writer.asked.Load()
	if err := write(); err != nil {
		return err
	}
	if d.writer.asked.Load() > before+1 {
		_ = poll.Sleep(ctx, time.Since(began)) // the write is done all the same
	}
	return nil
}

func (d *db) removeAll(ctx context.Context, all []storage.Removal, removed []bool) error {
	err := d.erase(ctx, func(c *conn) error {
		for i, r := range all {
			err := d.remove(c, r)
			removed[i] = err == nil
			if err != nil && !errors.Is(err, tracking.ErrConflict) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		clear(removed)
	}
	return err
}

func (d *db) remove(c *conn, r storage.Removal) error {
	version := parsePair(string(r.Revision))
	err := d.dropTags(c, r.Instance, version)
	if err == nil {
		err = c.query("DELETE FROM instances WHERE key = ?").int(version.key).run()
	}
	if err == nil {
		err = truncate(c, version.key, 0)
	}
	if err == nil {
		err = c.query("DELETE FROM seen WHERE instance = ?").int(version.key).run()
	}
	if err == nil {
		err = c.query("DELETE FROM messages INDEXED BY delayed_by_instance WHERE hub = ? AND instance = ? AND due > 0").int(d.hub).text(r.Instance).run()
	}
	for i := 0; i < len(r.Blobs) && err == nil; i++ {
		err = d.deleteGarbage(c, r.Blobs[i])
	}
	return err
}
