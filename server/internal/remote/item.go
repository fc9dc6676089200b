package remote

import (
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// An answer comes in a call of its own, and must be matched with its item. Most SDKs send the item's token back.
// An answer without a token has only an address, which several items can share: two deliveries of a job, two
// attempts of a call, or two turns of an instance. Three rules keep such answers apart:
//
//  1. An answer goes to the item that was sent on the answer's connection, unless its address has only one item.
//  2. A job waits while its answer could be taken for that of another item; see [Pool.wouldConfuseAnswers].
//  3. A turn that was delivered twice may be answered twice, so the next turn waits a little for the second answer.

const (
	// orphanLife is how long a late answer is still recognised. The JavaScript SDK
	// stops by closing its stream, and then sends results for up to 30 s.
	orphanLife = time.Minute
	// secondAnswerTime is how long a turn's second answer may take, once its first has come.
	secondAnswerTime = 2 * time.Second
)

// These say why an item that was delivered has no answer.
var (
	errAbandoned     = errors.New("the worker gave it back")
	errLacksCode     = errors.New("the worker does not have the code")
	errWorkerStopped = errors.New("the worker has stopped")
	errWorkerDied    = errors.New("the worker has died")
)

// address is all that an answer without a token says of its item.
type address struct {
	kind     kind
	instance string
	step     int32
}

// item is one delivery of a job. It holds a slot of its worker until it is answered or becomes an orphan.
// An orphan is an item that nothing waits for any more, although its worker may still answer.
type item struct {
	address
	code      code
	token     string
	messageID string
	answer    chan answer
	// bytes is the size of the item's message.
	bytes int

	// Pool.mu guards the fields below.

	// worker changes only for a kept activity, when its worker returns.
	worker *worker
	// peer is the connection on which the answer is expected.
	peer string
	// provenBytes is the size of the largest message on the stream up to this item, which an answer proves.
	provenBytes int
	// toFetch is the history that the worker has been told to fetch, if any.
	toFetch []*pb.HistoryEvent
	chunks  chunks
	// expiry is set for an orphan, and forgets it.
	expiry *time.Timer
	// keptExpiry is set for an activity that has been kept open beyond its stream, and releases it.
	keptExpiry *time.Timer
}

// answer has either the field of its item's kind, or an error.
type answer struct {
	turn     *pb.OrchestratorResponse
	activity *pb.ActivityResponse
	batch    *pb.EntityBatchResult
	err      error
	// worker is the one that was asked. Only [Pool.ask] sets it.
	worker *worker
}

// isOrphan needs Pool.mu.
func (it *item) isOrphan() bool { return it.expiry != nil }

// isKept needs Pool.mu.
func (it *item) isKept() bool { return it.keptExpiry != nil }

// settle gives the item its answer. Only the first one counts.
func (it *item) settle(a answer) {
	select {
	case it.answer <- a:
	default:
	}
}

// addItem takes a slot of a worker for a job. It needs p.mu.
func (p *Pool) addItem(j *job, w *worker) *item {
	r := j.requestFor(w)
	it := &item{
		address:   j.address,
		code:      j.code,
		token:     ids.New(),
		messageID: j.messageID,
		worker:    w,
		answer:    make(chan answer, 1),
		bytes:     r.bytes,
		peer:      w.origin.Peer,
		toFetch:   r.toFetch,
	}
	p.byToken[it.token] = it
	p.byAddress[it.address] = append(p.byAddress[it.address], it)
	w.busy[it.kind]++
	beginsTrial := w.sizes.noteChosen(r.bytes, time.Now())
	if beginsTrial {
		p.wakeWaitingJobsAfter(refusalTime)
	}
	return it
}

// openItemsOf returns the items that hold a worker's slots. It needs p.mu.
func (p *Pool) openItemsOf(w *worker) []*item {
	var open []*item
	for _, it := range p.byToken {
		if it.worker == w && !it.isOrphan() {
			open = append(open, it)
		}
	}
	return open
}

// release ends the wait for an item with err, so that its job can be delivered again. It needs p.mu.
func (p *Pool) release(it *item, err error) {
	it.settle(answer{err: err})
	p.orphan(it)
}

// orphan frees an item's slot, and goes on recognising its answer for a while. It needs p.mu.
func (p *Pool) orphan(it *item) {
	if it.isOrphan() || p.byToken[it.token] == nil {
		return
	}
	it.worker.busy[it.kind]--
	it.toFetch = nil
	it.chunks = chunks{}
	it.expiry = time.AfterFunc(orphanLife, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.forget(it)
	})
	p.wakeWaitingJobs()
}

// forget removes an item from the pool, unless that has been done. It needs p.mu.
func (p *Pool) forget(it *item) {
	if p.byToken[it.token] == nil {
		return
	}
	delete(p.byToken, it.token)
	if it.isKept() {
		it.keptExpiry.Stop()
	}
	if it.isOrphan() {
		it.expiry.Stop()
	} else {
		it.worker.busy[it.kind]--
	}
	others := slices.DeleteFunc(p.byAddress[it.address], func(other *item) bool { return other == it })
	if len(others) == 0 {
		delete(p.byAddress, it.address)
	} else {
		p.byAddress[it.address] = others
	}
	p.wakeWaitingJobs()
}

// finish gives an item its answer, and removes the item from the pool. It needs p.mu.
func (p *Pool) finish(it *item, a answer) {
	it.settle(a)
	p.forget(it)
}

// wouldConfuseAnswers reports whether w's answer to a job could be taken for the answer to another item at the same
// address. Without tokens only the connection tells them apart, and the worker of an orphan may have connected again.
// It needs p.mu.
func (p *Pool) wouldConfuseAnswers(j *job, w *worker) bool {
	if w.usesTokens {
		return false
	}
	return slices.ContainsFunc(p.byAddress[j.address], func(it *item) bool {
		isOrphanOfOtherJob := it.isOrphan() && it.messageID != j.messageID
		return !it.worker.usesTokens && (it.peer == w.origin.Peer || isOrphanOfOtherJob)
	})
}

// matchAnswer returns the item that an answer is for, or nil if the answer is stale. It also notes what the answer
// shows about the item's worker. It needs p.mu.
func (p *Pool) matchAnswer(token, peer string, a address) *item {
	if token == "" {
		return p.matchByAddress(peer, a)
	}
	it := p.byToken[token]
	if it == nil || it.kind != a.kind {
		return nil
	}
	it.worker.usesTokens = true
	it.noteAnswered()
	return it
}

// noteAnswered needs Pool.mu.
func (it *item) noteAnswered() {
	it.worker.silent = false
	it.worker.sizes.noteAccepted(it.provenBytes)
}

// matchByAddress is matchAnswer for an answer without a token.
func (p *Pool) matchByAddress(peer string, a address) *item {
	candidates := slices.DeleteFunc(slices.Clone(p.byAddress[a]), func(it *item) bool { return it.worker.usesTokens })
	// A single candidate matches whatever its peer, since a proxy may have used another connection.
	i := slices.IndexFunc(candidates, func(it *item) bool { return it.peer == peer || len(candidates) == 1 })
	if i < 0 {
		return nil
	}
	match := candidates[i]
	match.noteAnswered()
	if a.kind == turn && !match.isOrphan() {
		expectSecondAnswer(candidates, peer)
	}
	return match
}

// expectSecondAnswer is for a worker that has connected again, and whose answer may have been meant for an earlier
// delivery of the turn. Its answer to the later delivery is then still to come. The orphans among the items are left
// to take that answer, so that it does not pass for the next turn's. It needs Pool.mu.
func expectSecondAnswer(items []*item, peer string) {
	for _, it := range items {
		if it.isOrphan() {
			it.peer = peer
			it.expiry.Reset(secondAnswerTime)
		}
	}
}

// noteLackingCode takes back an item whose worker has answered that it does not have the code. That worker is not
// offered the same code again, so the work goes to one that has it, here or on another server. It needs p.mu.
func (p *Pool) noteLackingCode(it *item) {
	it.worker.lacks.Add(it.code.key(), struct{}{})
	p.log.Info("an SDK worker does not have some code, which is left for other workers",
		zap.String("peer", it.worker.origin.Peer), zap.Stringer("kind", it.kind), zap.String("name", it.code.name))
	p.finish(it, answer{err: errLacksCode})
}

// Abandon takes an item back, for another worker or for later.
func (p *Pool) Abandon(token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	it := p.byToken[token]
	if it == nil {
		return
	}
	it.worker.usesTokens = true
	it.worker.sizes.noteAccepted(it.provenBytes)
	p.finish(it, answer{err: errAbandoned})
}
