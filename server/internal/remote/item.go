package remote

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

const (
	// orphanLife is how long a late answer is still recognised. The JavaScript SDK
	// stops by closing its stream, and then sends results for up to 30 s.
	orphanLife = time.Minute
	// echoLife is how long a turn's second answer may take, once its first has come.
	echoLife = 2 * time.Second
	// maxWaiting bounds the activities that wait for a slot. Each takes one of the engine's.
	maxWaiting = 32
)

// Why an item has no answer.
var (
	errAbsent      = errors.New("no worker has the code")
	errBusy        = errors.New("no worker has room")
	errAbandoned   = errors.New("the worker gave it back")
	errUnknownName = errors.New("the worker does not have the code")
	errLeft        = errors.New("the worker has stopped")
	errLost        = errors.New("the worker has died")
	errAnswered    = errors.New("an earlier delivery has been answered")
)

// calledOffError says that the engine no longer wants an activity that was delayed.
type calledOffError struct {
	// result is what the activity must return.
	result executor.ActivityResult
}

func (e *calledOffError) Error() string { return "the activity is not to begin" }

// address is all that an answer without a token says of its item.
type address struct {
	kind     kind
	instance string
	step     int32
}

// job is something to run, on any worker.
type job struct {
	code code
	address
	messageID string // of an activity
	// request makes the work item for a worker, and the history that it is to fetch, if any.
	request func(*worker) (*pb.WorkItem, []*pb.HistoryEvent)
	// declined are the workers that have given it back.
	declined []*worker
	// delayed says that the job has waited for a slot, or has been given back.
	delayed bool
}

// item is one delivery of a job. It has a slot of its worker until it is answered
// or becomes an orphan, whose worker may still answer although nothing waits for that.
type item struct {
	address
	code             code
	token, messageID string
	worker           *worker
	answer           chan answer

	// Guarded by Pool.mu.
	peer   string // from which its answer is expected
	work   *pb.WorkItem
	past   []*pb.HistoryEvent
	chunks chunks
	expiry *time.Timer // of an orphan
}

// answer has the field of its item's kind, or an error.
type answer struct {
	turn     *pb.OrchestratorResponse
	activity *pb.ActivityResponse
	batch    *pb.EntityBatchResult
	err      error
}

// settle lets the first answer count.
func (it *item) settle(a answer) {
	select {
	case it.answer <- a:
	default:
	}
}

// deliver waits for a worker with room, and sends it the job.
func (p *Pool) deliver(ctx context.Context, j *job) (*item, error) {
	it, err := p.reserve(ctx, j)
	if err != nil {
		return nil, err
	}
	if j.kind == activity && j.delayed {
		if instead, ok := executor.MayBegin(ctx); !ok {
			p.unreserve(it)
			return nil, &calledOffError{instead}
		}
	}
	work, past := j.request(it.worker)
	work.CompletionToken = it.token
	p.mu.Lock()
	it.work, it.past = work, past
	p.mu.Unlock()
	select {
	case it.worker.out <- work:
		return it, nil
	case <-it.worker.gone:
	case <-ctx.Done():
	}
	p.unreserve(it)
	if ctx.Err() != nil {
		return nil, errBusy
	}
	j.delayed = true
	return p.deliver(ctx, j)
}

// unreserve frees the slot of an item that was never sent.
func (p *Pool) unreserve(it *item) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget(it)
}

func (p *Pool) reserve(ctx context.Context, j *job) (*item, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if j.kind == activity && p.late.Contains(j.messageID) {
			return nil, errAnswered
		}
		w, err := p.choose(j)
		if w != nil {
			it := &item{
				address: j.address, code: j.code, token: ids.New(), messageID: j.messageID,
				worker: w, peer: w.peer, answer: make(chan answer, 1),
			}
			p.byToken[it.token], p.at[it.address] = it, append(p.at[it.address], it)
			w.busy[it.kind]++
			return it, nil
		}
		if !errors.Is(err, errBusy) || ctx.Err() != nil || (j.kind == activity && p.waiting >= maxWaiting) {
			return nil, err
		}
		j.delayed = true
		p.await(ctx, j.kind)
	}
}

// await gives up p.mu until there may be room.
func (p *Pool) await(ctx context.Context, k kind) {
	if k == activity {
		p.waiting++
		defer func() { p.waiting-- }()
	}
	if p.room == nil {
		p.room = make(chan struct{})
	}
	room := p.room
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-room:
	case <-ctx.Done():
	}
}

// choose returns the best worker that can take the job, or why there is none. It needs p.mu.
func (p *Pool) choose(j *job) (best *worker, _ error) {
	why := errAbsent
	if len(j.declined) > 0 {
		why = errAbandoned
	}
	for _, w := range p.workers {
		if !w.has(j.code) || slices.Contains(j.declined, w) {
			continue
		}
		why = errBusy
		confusable := func(it *item) bool { return it.isConfusable(j, w) }
		if w.busy[j.kind] >= w.slots[j.kind] || slices.ContainsFunc(p.at[j.address], confusable) {
			continue
		}
		if best == nil || w.before(best, j.kind) {
			best = w
		}
	}
	return best, why
}

// isConfusable reports whether the answer to an item could be taken for w's answer to a job at the same address.
// Without tokens only the connection tells them apart, and the worker of an orphan may have connected again.
// It needs p.mu.
func (it *item) isConfusable(j *job, w *worker) bool {
	if it.worker.echoes || w.echoes {
		return false
	}
	isOrphan := it.expiry != nil
	return it.peer == w.peer || (isOrphan && it.messageID != j.messageID)
}

// orphan frees an item's slot, and keeps its token for a while. It needs p.mu.
func (p *Pool) orphan(it *item) {
	if it.expiry != nil || p.byToken[it.token] == nil {
		return
	}
	it.worker.busy[it.kind]--
	it.work, it.past, it.chunks = nil, nil, chunks{}
	it.expiry = time.AfterFunc(orphanLife, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.forget(it)
	})
	p.stir()
}

// forget needs p.mu.
func (p *Pool) forget(it *item) {
	if p.byToken[it.token] == nil {
		return
	}
	delete(p.byToken, it.token)
	if it.expiry == nil {
		it.worker.busy[it.kind]--
	} else {
		it.expiry.Stop()
	}
	p.at[it.address] = slices.DeleteFunc(p.at[it.address], func(other *item) bool { return other == it })
	if len(p.at[it.address]) == 0 {
		delete(p.at, it.address)
	}
	p.stir()
}

// find returns the item that an answer is for, or nil if it is stale. It needs p.mu.
func (p *Pool) find(token, peer string, a address) *item {
	if token != "" {
		it := p.byToken[token]
		if it == nil || it.kind != a.kind {
			return nil
		}
		it.worker.echoes, it.worker.silent = true, false
		return it
	}
	candidates := slices.DeleteFunc(slices.Clone(p.at[a]), func(it *item) bool { return it.worker.echoes })
	i := slices.IndexFunc(candidates, func(it *item) bool { return it.peer == peer })
	if len(candidates) == 1 {
		i = 0 // a proxy may have used another connection
	} else if i < 0 {
		return nil
	}
	// A worker that has connected again may have meant an earlier delivery. Its
	// answer to this one is then still to come, and must not pass for the next turn's.
	for _, other := range candidates {
		if a.kind == turn && other.expiry != nil && candidates[i].expiry == nil {
			other.peer = peer
			other.expiry.Reset(echoLife)
		}
	}
	candidates[i].worker.silent = false
	return candidates[i]
}

// takeBackUnknown takes back an item whose worker has answered that it does not have the code. That worker is not
// offered the same code again, so the work goes to one that has it, here or on another server. It needs p.mu.
func (p *Pool) takeBackUnknown(it *item) {
	it.worker.lacks.Add(it.code.key(), struct{}{})
	p.log.Info("an SDK worker does not have some code, which is left for other workers",
		zap.String("peer", it.worker.peer), zap.Stringer("kind", it.kind), zap.String("name", it.code.name))
	it.settle(answer{err: errUnknownName})
	p.forget(it)
}

// Abandon takes an item back, for another worker or for later.
func (p *Pool) Abandon(token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if it := p.byToken[token]; it != nil {
		it.worker.echoes = true
		it.settle(answer{err: errAbandoned})
		p.forget(it)
	}
}
