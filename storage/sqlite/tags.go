package sqlite

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/taskhub-go/durable/tracking"
)

// digests holds eight bytes for each of a set of tags, in order. A tag may be long, and
// two that share a digest cost a query only a head that it decodes in vain.
type digests []byte

func digestsOfInstance(in tracking.Instance) digests { return digestsOf(in.Tags, in.Parent.Lineage()) }

// digestsOf treats an ancestor as a tag with an empty key, which no user's tag has.
func digestsOf(tags map[string]string, ancestors []string) (d digests) {
	for _, incarnation := range ancestors {
		sum := sha256.Sum256([]byte("\x00" + incarnation))
		d = append(d, sum[:8]...)
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		sum := sha256.Sum256([]byte(key + "\x00" + tags[key]))
		d = append(d, sum[:8]...)
	}
	return d
}

func (d digests) numbers() (all []int64) {
	for ; len(d) >= 8; d = d[8:] {
		all = append(all, int64(binary.BigEndian.Uint64(d)))
	}
	return all
}

func (d digests) hasAll(wanted digests) bool {
	for one := range slices.Chunk(wanted, 8) {
		if !bytes.Contains(d, one) {
			return false
		}
	}
	return true
}

const (
	addTag    = "INSERT OR IGNORE INTO tags (hub, tag, created, key) VALUES (?, ?, ?, ?)"
	removeTag = "DELETE FROM tags WHERE hub = ? AND tag = ? AND created = ? AND key = ?"
)

func (d *db) indexTags(c *conn, sql string, tags digests, created, key int64) error {
	for _, tag := range tags.numbers() {
		if err := c.query(sql).int(d.hub, tag, created, key).run(); err != nil {
			return err
		}
	}
	return nil
}

// dropTags takes an instance out of the index of tags. It fails with tracking.ErrConflict unless that has the version.
func (d *db) dropTags(c *conn, id string, version pair) error {
	var tags digests
	var created int64
	found := false
	err := c.query("SELECT tags, created FROM instances WHERE key = ? AND version = ? AND hub = ? AND id = ?").
		int(version.key, version.nonce, d.hub).text(id).each(func(r row) error {
		tags, created, found = bytes.Clone(r.view(0)), r.int(1), true
		return nil
	})
	if err := orConflict(found, err); err != nil {
		return err
	}
	return d.indexTags(c, removeTag, tags, created, version.key)
}
