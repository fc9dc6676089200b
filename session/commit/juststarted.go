package commit

import (
	"sync"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/lazy"
)

// These bound the records that justStarted holds, and the size of each.
const (
	maxJustStarted      = 1024
	maxJustStartedBytes = 8 << 10
)

// justStarted holds the records that this process has just created, so that its worker need not read them. The worker
// trusts those no more than it trusts its cache.
type justStarted struct {
	mu      sync.Mutex
	records map[string]*Loaded
}

// leaveForWorker leaves a record for the worker in this process that holds its partition, and reports whether it did.
// It must come before the start's message is handed over. If it reports true, the caller must leave the record alone.
func (s *Store) leaveForWorker(r *Loaded) bool {
	isSmall := r.Weight() <= maxJustStartedBytes
	// An instance that waits for a place may wait for long, and the worker would not settle what the start has left.
	isSimple := !r.IsWaitingForPlace() && len(r.Outbox()) == 0 && len(r.Documents()) == 0
	if !r.IsWhole() || !isSmall || !isSimple || !controlqueue.IsReadHere(s.Queues, r.ID()) {
		return false
	}
	j := &s.justStarted
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.records) >= maxJustStarted {
		clear(j.records) // The worker is far behind, or has lost the partitions of these.
	}
	lazy.Put(&j.records, r.ID(), r)
	return true
}

// TakeJustStarted returns the record of an instance that this process has just created, once. Otherwise it returns nil.
func (s *Store) TakeJustStarted(id string) *Loaded {
	j := &s.justStarted
	j.mu.Lock()
	defer j.mu.Unlock()
	r := j.records[id]
	delete(j.records, id)
	return r
}

// ForgetJustStarted has the worker read an instance even if this process has just created it.
func (s *Store) ForgetJustStarted(id string) { _ = s.TakeJustStarted(id) }
