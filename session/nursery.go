package session

import (
	"sync"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/limit"
)

// nursery holds the records that this process has just created, so that its worker
// need not read them. That trusts them no more than it does its cache.
type nursery struct {
	mu      sync.Mutex
	records map[string]*record
}

// These bound the records in a nursery, and the size of each.
const nurseryRecords, nurseryBytes = 1024, 8 << 10

// handOn leaves a record for a worker in this process, if there is one for it, and reports whether it did.
// It must come before the start's message is handed over, and the caller must then leave the record alone.
func (l *Ledger) handOn(r *record) bool {
	if !r.whole || limit.Weight(r.inst) > nurseryBytes || !l.office.Reads(controlqueue.For(l.hub, r.id)) {
		return false
	}
	n := &l.nursery
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.records) >= nurseryRecords {
		clear(n.records) // the worker is far behind, or has lost their partitions
	}
	put(&n.records, r.id, r)
	return true
}

// take returns a record once, or nil.
func (n *nursery) take(id string) *record {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := n.records[id]
	delete(n.records, id)
	return r
}
