package sqlite

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/taskhub-go/durable/tracking"
)

const digestBytes = 8

// digests holds a digest for each of a set of tags, one after the other. A tag may be long, and two tags that share a
// digest cost a query only a head that it decodes in vain.
type digests []byte

func digestsOfInstance(in tracking.Instance) digests { return digestsOf(in.Tags, in.Parent.Lineage()) }

// digestsOf treats an ancestor as a tag with an empty key, which no user's tag has.
func digestsOf(tags map[string]string, ancestors []string) digests {
	var d digests
	for _, incarnation := range ancestors {
		d = d.with("", incarnation)
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		d = d.with(key, tags[key])
	}
	return d
}

func (d digests) with(key, value string) digests {
	sum := sha256.Sum256([]byte(key + "\x00" + value))
	return append(d, sum[:digestBytes]...)
}

// numbers returns the digests as the table of tags holds them.
func (d digests) numbers() []int64 {
	var all []int64
	for i := 0; i+digestBytes <= len(d); i += digestBytes {
		all = append(all, int64(binary.BigEndian.Uint64(d[i:])))
	}
	return all
}

func (d digests) hasAll(wanted digests) bool {
	for one := range slices.Chunk(wanted, digestBytes) {
		if !bytes.Contains(d, one) {
			return false
		}
	}
	return true
}

const insertTag = "INSERT OR IGNORE INTO tags (hub, tag, created, key) VALUES (?, ?, ?, ?)"

// addTags puts the instance with this key into the index of tags.
func (d *db) addTags(c *conn, tags digests, created, key int64) error {
	for _, tag := range tags.numbers() {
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
		tags = digests(r.view(0)).numbers()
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
