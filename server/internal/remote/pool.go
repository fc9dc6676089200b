// Package remote is the executor whose code runs in the workers of the Durable Task SDKs. It sends each turn,
// activity or batch of operations down one worker's stream, and waits for the call that answers it.
//
// A [job] is something to run. Each delivery of a job to a [worker] is an [item], which takes one of that worker's
// slots (deliver.go). An answer finds its item by a token, or by its address if the SDK sends no tokens (item.go).
// A job that is too large for a worker is kept from it (size.go), and a worker that has refused one keeps its running
// activities (away.go). A .NET worker also gets the code whose name differs from its own only in case (spelling.go).
//
// The package stores nothing: the engine holds the messages and renews their locks, as it does for Go code.
// So a worker that goes away, or a server that crashes, loses only the time that was spent on the work.
package remote

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/executor"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// cacheSize bounds each of the pool's caches.
const cacheSize = 1024

// Pool is [executor.Code]. It runs the Go code that has a name, and otherwise the code of the connected workers.
type Pool struct {
	// own has the Go code.
	own executor.Code
	// changed tells the engine that the pool may now run other code.
	changed func()
	log     *zap.Logger
	// suspectSlot has an entry while a suspect runs; see [Pool.ask].
	suspectSlot chan struct{}

	mu        sync.Mutex
	workers   []*worker
	byToken   map[string]*item
	byAddress map[address][]*item
	// slotsChanged is closed when a slot is freed, or a worker comes or goes. It is nil while no job waits for a slot.
	slotsChanged chan struct{}
	// waitingActivities counts the activities that wait for a slot.
	waitingActivities int
	// lateResults holds, by message ID, the results of activities that came when nothing waited for them.
	lateResults *simplelru.LRU[string, *pb.ActivityResponse]
	// lastLateResult holds, by activity name, the time at which a late result last came.
	lastLateResult *simplelru.LRU[string, time.Time]
	// crashes counts, by instance ID, the workers in a row that have died while they ran the instance.
	crashes *simplelru.LRU[string, int]
	// batchLimits holds, by entity name, the most operations to send at once.
	batchLimits *simplelru.LRU[string, int]
	// sizesByConnection and sizesByHost hold what is known of the workers' limits on messages.
	sizesByConnection, sizesByHost *simplelru.LRU[string, *sizeRecord]
	// exactNames holds, by the key of a name, when a worker last left that has listed it and tells case apart.
	exactNames *simplelru.LRU[string, time.Time]
	// seenActivityNames holds the names of the activities that have been seen while a worker took any spelling.
	seenActivityNames *simplelru.LRU[string, struct{}]
}

// New returns a pool without workers. The pool calls changed when a worker comes or goes.
func New(own executor.Code, changed func(), log *zap.Logger) *Pool {
	return &Pool{
		own:            own,
		changed:        changed,
		log:            log,
		suspectSlot:    make(chan struct{}, 1),
		byToken:        map[string]*item{},
		byAddress:      map[address][]*item{},
		lateResults:    newCache[*pb.ActivityResponse](),
		lastLateResult: newCache[time.Time](),
		crashes:        newCache[int](),
		batchLimits:    newCache[int](),

		sizesByConnection: newCache[*sizeRecord](),
		sizesByHost:       newCache[*sizeRecord](),
		exactNames:        newCache[time.Time](),
		seenActivityNames: newCache[struct{}](),
	}
}

func newCache[V any]() *simplelru.LRU[string, V] {
	c, _ := simplelru.NewLRU[string, V](cacheSize, nil) // The size is valid.
	return c
}

// anyWorkerHas reports whether a connected worker can run the code.
func (p *Pool) anyWorkerHas(c code) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	c = p.withSpellingRule(c)
	return slices.ContainsFunc(p.workers, func(w *worker) bool { return w.has(c) })
}

// Orchestration implements [executor.Executor].
func (p *Pool) Orchestration(name, version string) (executor.Orchestration, bool) {
	if o, ok := p.own.Orchestration(name, version); ok {
		return o, true
	}
	// A worker without filters claims every name, and so must not get a version that the Go code has dropped.
	_, goHasName := p.own.Orchestration(name, p.own.DefaultVersion(name))
	c := code{kind: turn, name: name, version: version, mustBeListed: goHasName}
	open := func(*zap.Logger) executor.Execution { return &execution{pool: p, code: c} }
	return open, p.anyWorkerHas(c)
}

// DefaultVersion implements [executor.Executor]. An SDK's client chooses the version itself.
func (p *Pool) DefaultVersion(name string) string { return p.own.DefaultVersion(name) }

// Entity implements [executor.Executor].
func (p *Pool) Entity(name string) (executor.Entity, bool) {
	if e, ok := p.own.Entity(name); ok {
		return e, true
	}
	return p.runBatch, p.anyWorkerHas(code{kind: batch, name: name})
}

// Orchestrates implements [executor.Executor].
func (p *Pool) Orchestrates() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.workers, (*worker).orchestrates) || p.own.Orchestrates()
}
