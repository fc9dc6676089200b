package sqlstore

import (
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/stored"
	"github.com/taskhub-go/durable/tracking"
)

// Change is a change in the form that rows hold. A caller encodes its own change, so that the goroutine which commits
// for many callers spends no time on that.
type Change struct {
	*tracking.Change
	ID       string
	HeadJSON []byte
	Tags     Digests
	Chunks   []Chunk
}

// EncodeChange returns the zero value for a transaction without a change.
func EncodeChange(tx storage.Transaction) (Change, error) {
	if tx.Change == nil {
		return Change{}, nil
	}
	const usualHeadBytes = 512
	head, err := stored.AppendHead(make([]byte, 0, usualHeadBytes), &tx.Change.Head)
	if err != nil {
		return Change{}, err
	}
	chunks, err := encodeChunks(tx.Change)
	if err != nil {
		return Change{}, err
	}
	tags := DigestsOfInstance(tx.Change.Head.Instance)
	return Change{Change: tx.Change, ID: tx.Instance, HeadJSON: head, Tags: tags, Chunks: chunks}, nil
}

// Head is a head that has not been decoded yet. Its Revision is empty if there is no such row.
type Head struct {
	Revision tracking.Revision
	JSON     []byte
}

// Decode returns the revision even with an error, so that a corrupt record can be removed.
func (h Head) Decode() (tracking.Head, error) {
	if h.Revision == "" {
		return tracking.Head{}, nil
	}
	head := tracking.Head{Revision: h.Revision}
	err := stored.Decode(h.JSON, &head)
	return head, Corrupt("head", err)
}

// Record is a record that has not been decoded yet. A back end decodes it after the read, and so holds its snapshot
// only briefly.
type Record struct {
	Head Head
	// Chunks holds the lines of each chunk, in order.
	Chunks [][]byte
	Seen   []tracking.Seen
}

// Decode returns the zero Record if there is no head.
func (r Record) Decode() (record tracking.Record, err error) {
	record.Seen = r.Seen
	record.Head, err = r.Head.Decode()
	if err != nil {
		return record, err
	}
	record.History, err = decodeChunks(r.Chunks, record.Head.Length)
	return record, err
}
