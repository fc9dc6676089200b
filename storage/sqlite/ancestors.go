package sqlite

import (
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/taskhub-go/durable/tracking"
)

// A child's ancestors are in the index of tags, so an instance without a parent costs nothing. An earlier release
// writes children without those entries, also while it runs beside this one. So before a query by ancestor, the
// instances that were created since the last such look are checked, and what is missing is added.

const (
	// indexedUntil is the tag of a row that names no instance. Its time is that up to which all children are indexed.
	indexedUntil = 0
	// checkBatch is how many instances one read checks. Fewer are checked again next time, which spares a write.
	checkBatch = 500
	// checkInterval lets a burst of queries share one check.
	checkInterval = time.Second
)

// ancestorCheck is the state of the checks of one handle.
type ancestorCheck struct {
	// turn is held during a check, and guards last.
	turn *semaphore.Weighted
	last time.Time
}

// unindexed is a child with the digests that it should have.
type unindexed struct {
	id      string
	version pair
	created int64
	tags    digests
}

func (d *db) indexEarlierChildren(ctx context.Context) error {
	if err := d.ancestorCheck.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.ancestorCheck.turn.Release(1)
	if time.Since(d.ancestorCheck.last).Abs() < checkInterval {
		return nil
	}
	since, err := read(ctx, d, func(c *conn) (int64, error) {
		return c.query("SELECT max(created) FROM tags WHERE hub = ? AND tag = ?").int(d.hub, indexedUntil).number()
	})
	if err != nil {
		return err
	}
	at, checked := cursor{Created: since, Key: math.MinInt64}, 0
	for more := true; more; {
		batch, err := scan(ctx, d, func(c *conn) (checkedBatch, error) { return d.findUnindexed(c, at) })
		if err == nil && len(batch.children) > 0 {
			err = d.write(ctx, func(c *conn) error { return d.indexAgain(c, batch.children) })
		}
		if err != nil {
			return err
		}
		at, checked, more = batch.last, checked+batch.rows, batch.rows == checkBatch
	}
	if checked >= checkBatch && at.Created > since {
		if err := d.write(ctx, func(c *conn) error { return d.markIndexedUntil(c, at.Created) }); err != nil {
			return err
		}
	}
	d.ancestorCheck.last = time.Now()
	return nil
}

type checkedBatch struct {
	children []unindexed
	rows     int
	last     cursor
}

// findUnindexed checks the next instances in the order of their creation. It decodes only the heads of children.
func (d *db) findUnindexed(c *conn, after cursor) (checkedBatch, error) {
	batch := checkedBatch{last: after}
	err := c.query(`SELECT key, version, length, iif(instr(head, '"parent":{'), head, ''), created, tags, id
		FROM instances INDEXED BY instances_by_age
		WHERE hub = ?1 AND created >= ?2 AND (created > ?2 OR key > ?3) ORDER BY created, key LIMIT ?4`).
		int(d.hub, after.Created, after.Key, checkBatch).each(func(r row) error {
		batch.rows++
		batch.last = cursor{Key: r.int(0), Created: r.int(4)}
		if len(r.view(3)) == 0 {
			return nil
		}
		stored := scanHead(r)
		head, unreadable := stored.decode()
		if tags := digestsOfInstance(head.Instance); unreadable == nil && !digests(r.view(5)).hasAll(tags) {
			batch.children = append(batch.children, unindexed{r.text(6), stored.version, r.int(4), tags})
		}
		return nil
	})
	return batch, err
}

// indexAgain leaves the versions as they are, since no record changes.
func (d *db) indexAgain(c *conn, children []unindexed) error {
	for _, child := range children {
		err := d.dropTags(c, child.id, child.version)
		if errors.Is(err, tracking.ErrConflict) {
			continue // It has been written since it was read.
		}
		if err == nil {
			err = c.query("UPDATE instances SET tags = ? WHERE key = ?").bytes(child.tags).int(child.version.key).run()
		}
		if err == nil {
			err = d.indexTags(c, addTag, child.tags, child.created, child.version.key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *db) markIndexedUntil(c *conn, created int64) error {
	if err := c.query("DELETE FROM tags WHERE hub = ? AND tag = ?").int(d.hub, indexedUntil).run(); err != nil {
		return err
	}
	return c.query(addTag).int(d.hub, indexedUntil, created, 0).run()
}
