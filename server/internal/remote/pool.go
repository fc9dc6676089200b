// Package remote is the executor whose code runs in the workers of the Durable Task
// SDKs. It sends each turn, activity or batch of operations down one worker's stream,
// and waits for the call that answers it.
//
// It stores nothing: the engine holds the messages and renews their locks, as it
// does for Go code. So a worker that goes away loses only the time that it had spent.
package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/taskhub-go/durable/internal/executor"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

const (
	// maxWorkers bounds the streams of one pool.
	maxWorkers = 1024
	// pingEvery keeps a stream alive: some SDKs drop one that is silent for two minutes.
	pingEvery = 30 * time.Second
	// usualMessage is the most that gRPC clients accept by default.
	usualMessage = 4 << 20
	// remembered bounds each of the pool's caches.
	remembered = 1024
)

// ErrFull refuses a worker past maxWorkers.
var ErrFull = errors.New("this server has as many workers as it takes; connect to another")

// Pool runs a worker's own code where that has the name, and otherwise that of the connected workers.
type Pool struct {
	own     executor.Executor
	changed func()
	log     *zap.Logger
	// quarantine has an entry while a suspect runs; see [Pool.converse].
	quarantine chan struct{}

	mu      sync.Mutex
	workers []*worker
	byToken map[string]*item
	at      map[address][]*item
	// room is closed when a slot or a worker has come or gone. It is nil while nothing waits for that.
	room    chan struct{}
	waiting int                                          // activities, for a slot
	late    *simplelru.LRU[string, *pb.ActivityResponse] // by message ID
	lateAt  *simplelru.LRU[string, time.Time]            // when one last came, by the activity's name
	deaths  *simplelru.LRU[string, int]                  // by instance ID
	sizes   *simplelru.LRU[string, int]                  // of batches, by entity name
}

// New returns a pool without workers. It calls changed when one comes or goes.
func New(own executor.Executor, changed func(), log *zap.Logger) *Pool {
	return &Pool{
		own: own, changed: changed, log: log, quarantine: make(chan struct{}, 1), byToken: map[string]*item{}, at: map[address][]*item{},
		late: cache[*pb.ActivityResponse](), lateAt: cache[time.Time](), deaths: cache[int](), sizes: cache[int](),
	}
}

func cache[V any]() *simplelru.LRU[string, V] {
	c, _ := simplelru.NewLRU[string, V](remembered, nil) // the size is valid
	return c
}

// ErrDied is what a send fails with if the worker's connection has broken, and not just its stream been closed.
var ErrDied = errors.New("the worker's connection has broken")

// Serve sends work to one worker until ctx ends or a send fails. Peer names its connection.
func (p *Pool) Serve(ctx context.Context, peer string, r *pb.GetWorkItemsRequest, send func(*pb.WorkItem) error) (err error) {
	w := newWorker(peer, r)
	if !p.join(w) {
		return ErrFull
	}
	var once sync.Once
	leave := func(died bool) { once.Do(func() { p.leave(w, died) }) }
	defer func() { leave(errors.Is(err, ErrDied)) }()
	// A send can block after ctx has ended.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, func() { leave(false) }) })()
	pings := time.NewTicker(pingEvery)
	defer pings.Stop()
	ping := &pb.WorkItem{Request: &pb.WorkItem_HealthPing{HealthPing: &pb.HealthPing{}}}
	for {
		work := ping
		select {
		case work = <-w.out:
		case <-pings.C:
		case <-ctx.Done():
			return cmp.Or(send(ping), context.Cause(ctx)) // only a send shows how the stream has ended
		}
		if err := send(work); err != nil {
			return err
		}
	}
}

func (p *Pool) join(w *worker) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.workers) >= maxWorkers {
		return false
	}
	p.workers = append(p.workers, w)
	p.log.Info("SDK worker connected", zap.String("peer", w.peer), zap.Bool("filters", w.names != nil))
	p.stir()
	p.changed()
	return true
}

// leave counts against the worker's items only if it has died: stopping is not failing.
func (p *Pool) leave(w *worker, died bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers = slices.DeleteFunc(p.workers, func(other *worker) bool { return other == w })
	close(w.gone)
	unfinished := 0
	for _, it := range p.byToken {
		if it.worker == w && it.expiry == nil {
			unfinished++
			// An SDK closes its stream on a message that is too large for it.
			if died || proto.Size(it.work) > usualMessage {
				it.settle(answer{err: errLost})
			} else {
				it.settle(answer{err: errLeft})
			}
			p.orphan(it)
		}
	}
	p.log.Info("SDK worker disconnected", zap.String("peer", w.peer), zap.Bool("died", died), zap.Int("unfinished", unfinished))
	p.stir()
	p.changed()
}

// stir has whatever waits for a slot look again. It needs p.mu.
func (p *Pool) stir() {
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
}

func (p *Pool) offers(c code) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.workers, func(w *worker) bool { return w.has(c) })
}

// Orchestration implements [executor.Executor].
func (p *Pool) Orchestration(name, version string) (executor.Orchestration, bool) {
	if o, ok := p.own.Orchestration(name, version); ok {
		return o, true
	}
	// A worker without filters claims every name, and so must not get a version that the Go code has dropped.
	_, ours := p.own.Orchestration(name, p.own.DefaultVersion(name))
	c := code{kind: turn, name: name, version: version, named: ours}
	return func(*zap.Logger) executor.Execution { return &execution{pool: p, code: c} }, p.offers(c)
}

// DefaultVersion implements [executor.Executor]. An SDK's client chooses the version itself.
func (p *Pool) DefaultVersion(name string) string { return p.own.DefaultVersion(name) }

// Activity implements [executor.Executor].
func (p *Pool) Activity(name, version string) (executor.Activity, bool) {
	if a, ok := p.own.Activity(name, version); ok {
		return a, true
	}
	// A late result needs no worker.
	p.mu.Lock()
	last, _ := p.lateAt.Peek(name)
	p.mu.Unlock()
	return p.runActivity, time.Since(last) < orphanLife || p.offers(code{kind: activity, name: name, version: version})
}

// Entity implements [executor.Executor].
func (p *Pool) Entity(name string) (executor.Entity, bool) {
	if e, ok := p.own.Entity(name); ok {
		return e, true
	}
	return p.runBatch, p.offers(code{kind: batch, name: name})
}

// Orchestrates implements [executor.Executor].
func (p *Pool) Orchestrates() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.workers, (*worker).orchestrates) || p.own.Orchestrates()
}
