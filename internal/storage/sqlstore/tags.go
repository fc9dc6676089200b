package sqlstore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/taskhub-go/durable/tracking"
)

const digestBytes = 8

// Digests holds a digest for each of a set of tags, one after the other. A tag may be long, and two tags that share a
// digest cost a query only a head that it decodes in vain.
type Digests []byte

// DigestsOfInstance returns the digests of an instance's tags and ancestors.
func DigestsOfInstance(in tracking.Instance) Digests { return digestsOf(in.Tags, in.Parent.Lineage()) }

// DigestsOfQuery returns the digests that every match of a query has.
func DigestsOfQuery(q tracking.Query) Digests {
	if q.Ancestor == "" {
		return digestsOf(q.Tags, nil)
	}
	return digestsOf(q.Tags, []string{q.Ancestor})
}

// digestsOf treats an ancestor as a tag with an empty key, which no user's tag has.
func digestsOf(tags map[string]string, ancestors []string) Digests {
	var d Digests
	for _, incarnation := range ancestors {
		d = d.with("", incarnation)
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		d = d.with(key, tags[key])
	}
	return d
}

func (d Digests) with(key, value string) Digests {
	sum := sha256.Sum256([]byte(key + "\x00" + value))
	return append(d, sum[:digestBytes]...)
}

// Numbers returns the digests as an index holds them.
func (d Digests) Numbers() []int64 {
	var all []int64
	for i := 0; i+digestBytes <= len(d); i += digestBytes {
		all = append(all, int64(binary.BigEndian.Uint64(d[i:])))
	}
	return all
}

// HasAll reports whether d holds each of the wanted digests.
func (d Digests) HasAll(wanted Digests) bool {
	for one := range slices.Chunk(wanted, digestBytes) {
		if !bytes.Contains(d, one) {
			return false
		}
	}
	return true
}
