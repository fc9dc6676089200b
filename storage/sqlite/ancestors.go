package sqlite

import (
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

// A child's ancestors are in the index of tags, so an instance without a parent costs nothing. An earlier release
// writes children without those entries, also while it runs beside this one. So before a query by ancestor, the
// instances that were created since the last such check are read, and the missing entries are added.

const (
	// indexedUntil is the tag of a row that names no instance. All children created before that row's time are indexed.
	indexedUntil = 0
	// checkBatch is how many instances one read checks. A check of fewer is not recorded, which spares a write.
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
	id       string
	revision rowRef
	created  int64
	tags     sqlstore.Digests
}

// indexEarlierChildren makes the check, unless one has just been made.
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
	until, checked, err := d.indexChildrenSince(ctx, since)
	if err != nil {
		return err
	}
	if checked >= checkBatch && until > since {
		if err := d.write(ctx, func(c *conn) error { return d.markIndexedUntil(c, until) }); err != nil {
			return err
		}
	}
	d.ancestorCheck.last = time.Now()
	return nil
}

// indexChildrenSince returns when the last instance that it has checked was created, and how many it has checked.
func (d *db) indexChildrenSince(ctx context.Context, since int64) (until int64, checked int, _ error) {
	from := sqlstore.Cursor{Created: since, Key: math.MinInt64}
	for {
		batch, err := scan(ctx, d, func(c *conn) (checkedBatch, error) { return d.findUnindexed(c, from) })
		if err != nil {
			return 0, 0, err
		}
		if len(batch.children) > 0 {
			if err := d.write(ctx, func(c *conn) error { return d.indexChildren(c, batch.children) }); err != nil {
				return 0, 0, err
			}
		}
		checked += batch.rows
		if batch.rows < checkBatch {
			return batch.last.Created, checked, nil
		}
		from = batch.last
	}
}

type checkedBatch struct {
	children []unindexed
	rows     int
	last     sqlstore.Cursor
}

// findUnindexed checks the next instances in the order of their creation. It decodes only the heads of children.
func (d *db) findUnindexed(c *conn, after sqlstore.Cursor) (checkedBatch, error) {
	const sql = `SELECT key, version, length, iif(instr(head, '"parent":{'), head, ''), created, tags, id
		FROM instances INDEXED BY instances_by_age
		WHERE hub = ?1 AND created >= ?2 AND (created > ?2 OR key > ?3) ORDER BY created, key LIMIT ?4`
	batch := checkedBatch{last: after}
	err := c.query(sql).int(d.hub, after.Created, after.Key, checkBatch).each(func(r row) error {
		created := r.int(4)
		batch.rows++
		batch.last = sqlstore.Cursor{Key: r.int(0), Created: created}
		isChild := len(r.view(3)) > 0
		if !isChild {
			return nil
		}
		stored := storedHeadOf(r)
		head, unreadable := stored.Decode()
		tags := sqlstore.DigestsOfInstance(head.Instance)
		if unreadable == nil && !sqlstore.Digests(r.view(5)).HasAll(tags) {
			child := unindexed{id: r.text(6), revision: stored.ref, created: created, tags: tags}
			batch.children = append(batch.children, child)
		}
		return nil
	})
	return batch, err
}

// indexChildren leaves the revisions as they are, since no record changes.
func (d *db) indexChildren(c *conn, children []unindexed) error {
	for _, child := range children {
		err := d.dropTags(c, child.id, child.revision)
		if errors.Is(err, tracking.ErrConflict) {
			continue // The child has been written since it was read.
		}
		if err != nil {
			return err
		}
		key := child.revision.key
		if err := c.query("UPDATE instances SET tags = ? WHERE key = ?").bytes(child.tags).int(key).run(); err != nil {
			return err
		}
		if err := d.addTags(c, child.tags, child.created, key); err != nil {
			return err
		}
	}
	return nil
}

func (d *db) markIndexedUntil(c *conn, created int64) error {
	if err := c.query("DELETE FROM tags WHERE hub = ? AND tag = ?").int(d.hub, indexedUntil).run(); err != nil {
		return err
	}
	return c.query(insertTag).int(d.hub, indexedUntil, created, 0).run()
}
