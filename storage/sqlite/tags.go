package sqlite

import (
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

const insertTag = "INSERT OR IGNORE INTO tags (hub, tag, created, key) VALUES (?, ?, ?, ?)"

// addTags puts the instance with this key into the index of tags.
func (d *db) addTags(c *conn, tags sqlstore.Digests, created, key int64) error {
	for _, tag := range tags.Numbers() {
		if err := c.query(insertTag).int(d.hub, tag, created, key).run(); err != nil {
			return err
		}
	}
	return nil
}

// dropTags takes an instance out of the index of tags. It fails with tracking.ErrConflict unless the instance has the
// revision, so its callers also use it as their revision check.
func (d *db) dropTags(c *conn, id string, revision rowRef) error {
	const (
		selectTags = "SELECT tags, created FROM instances WHERE key = ? AND version = ? AND hub = ? AND id = ?"
		deleteTag  = "DELETE FROM tags WHERE hub = ? AND tag = ? AND created = ? AND key = ?"
	)
	var tags []int64
	var created int64
	found := false
	err := c.query(selectTags).int(revision.key, revision.nonce, d.hub).text(id).each(func(r row) error {
		found = true
		tags = sqlstore.Digests(r.view(0)).Numbers()
		created = r.int(1)
		return nil
	})
	if err != nil {
		return err
	}
	if !found {
		return tracking.ErrConflict
	}
	for _, tag := range tags {
		if err := c.query(deleteTag).int(d.hub, tag, created, revision.key).run(); err != nil {
			return err
		}
	}
	return nil
}
