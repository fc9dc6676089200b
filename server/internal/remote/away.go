package remote

import (
	"slices"
	"time"

	"go.uber.org/zap"
)

// A worker that refuses a message loses only its stream. It goes on with the activities that it has received, sends
// their results, and opens another stream on the same connection. Until then the worker is away, and those activities
// are kept open, since another delivery would run beside the first. A kept activity that gets no answer is released:
//
//   - when the worker has not returned within returnTime, which is also how a broken connection shows without a stream;
//   - when the worker's next stream ends, unless that too may be a refusal;
//   - after keptActivityLife at the latest.
const (
	// returnTime is how long a worker that has refused a message is expected back. Its other work waits meanwhile.
	returnTime = 10 * time.Second
	// keptActivityLife bounds the wait for an activity that the worker does not have after all. No worker confirms
	// that an activity has arrived, and behind a proxy the next stream on a connection may be another worker's.
	keptActivityLife = time.Hour
)

// keepOrRelease decides on an item whose worker may have refused a message. It needs p.mu.
func (p *Pool) keepOrRelease(it *item) {
	switch {
	case it.isKept():
		// The activity has arrived on an earlier stream.
	case it.kind == activity && it.hasLikelyArrived():
		p.keep(it)
	default:
		p.releaseAfterRefusal(it)
	}
}

// hasLikelyArrived reports whether the item was sent before any message that its worker may have refused.
// It needs Pool.mu.
func (it *item) hasLikelyArrived() bool {
	wasSent := it.provenBytes > 0
	return wasSent && it.provenBytes <= it.worker.sizes.largestLikelyArrived()
}

// keep leaves an activity open for up to keptActivityLife. It needs p.mu.
func (p *Pool) keep(it *item) {
	it.keptExpiry = time.AfterFunc(keptActivityLife, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.releaseAfterRefusal(it)
	})
}

// releaseAfterRefusal needs p.mu.
func (p *Pool) releaseAfterRefusal(it *item) {
	p.release(it, errWorkerStopped)
	// The item may never have arrived, so its job must not wait for an answer on this connection.
	it.peer = ""
}

// expectBack keeps a worker in the pool for a while without a stream. So a message that is too large stalls no other
// instance, and its own instance is not said to lack a worker. It needs p.mu.
func (p *Pool) expectBack(w *worker) {
	p.log.Warn("an SDK worker has closed its stream, perhaps on a message that is too large for it",
		zap.String("peer", w.origin.Peer), zap.Int("bytes", w.sizes.largestSent))
	w.away = true

	// The worker's next stream can open before the pool has seen the end of this one.
	next := slices.IndexFunc(p.workers, func(other *worker) bool {
		return !other.away && other.origin == w.origin && other.joinedAt.After(w.sizes.largestSentAt)
	})
	if next >= 0 {
		p.noteReturn(w, p.workers[next])
		return
	}

	p.wakeWaitingJobs()
	time.AfterFunc(returnTime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, it := range p.openItemsOf(w) {
			p.releaseAfterRefusal(it)
		}
		p.remove(w)
	})
}

// noteReturn moves the kept activities of a worker that was away to its next stream, where they take slots.
// It needs p.mu.
func (p *Pool) noteReturn(away, returned *worker) {
	for _, it := range p.openItemsOf(away) {
		away.busy[it.kind]--
		returned.busy[it.kind]++
		it.worker = returned
	}
	p.remove(away)
}
