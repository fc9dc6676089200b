package postgres

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/telemetry"
)

// maxScans is how many connections may serve reads of many rows, so that episodes never wait behind those.
const maxScans = 2

// db is one process's handle on one hub. No call takes a connection while it holds another.
type db struct {
	connected
	// reserved serves the renewals of leases and locks, which must not wait for other work.
	reserved *pgxpool.Pool
	schema   schema
	// key is that of the hub's row.
	key       int64
	pastFence bool
	log       *zap.Logger
	recorder  *telemetry.Recorder
	clock     serverClock
	// lastMessageKey starts at random. So the keys of two handles all but never meet, and those of one stay together
	// in their index.
	lastMessageKey atomic.Int64

	// Calls of one kind that wait at the same time share a transaction.
	writeBatches  *batcher[*write]
	updateBatches *batcher[*updateCall]
	headBatches   *batcher[*recordCall]
	loadBatches   *batcher[*recordCall]

	// These bound the connections that are taken by scans, by activities' transactions, and by calls that keep finding
	// a row locked.
	scanSlots, activitySlots, blockedSlot *semaphore.Weighted

	// life ends when the handle is closed.
	life    context.Context
	endLife context.CancelFunc
	// mu keeps a goroutine from joining running once life has ended.
	mu      sync.Mutex
	running sync.WaitGroup
	close   func() error
}

func newDB(c connected, key int64, spec storage.Spec) (*db, error) {
	reserved, err := newReservedPool(c.pool)
	if err != nil {
		return nil, err
	}
	d := &db{
		connected:     c,
		reserved:      reserved,
		schema:        schemaOf(spec.Name),
		key:           key,
		pastFence:     spec.PastFence,
		log:           spec.Log,
		recorder:      spec.Telemetry,
		scanSlots:     semaphore.NewWeighted(maxScans),
		activitySlots: semaphore.NewWeighted(max(int64(c.pool.Stat().MaxConns())/2, 1)),
		blockedSlot:   semaphore.NewWeighted(1),
	}
	d.lastMessageKey.Store(rand.Int64())
	d.life, d.endLife = context.WithCancel(context.Background())
	d.writeBatches = newBatcher(d, takeWrites, d.commitBatch)
	d.updateBatches = newBatcher(d, takeAll, d.updateBatch)
	d.updateBatches.maxLanes = 1 // The other reserved connection is for leases.
	d.headBatches = newBatcher(d, takeAll, d.readHeadBatch)
	d.loadBatches = newBatcher(d, takeAll, d.loadBatch)
	d.close = sync.OnceValue(d.shutDown)
	return d, nil
}

// spawn runs fn on a goroutine that closing waits for. It reports false, and runs nothing, once the handle is closed.
func (d *db) spawn(fn func()) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.life.Err() != nil {
		return false
	}
	d.running.Go(fn)
	return true
}

func (d *db) shutDown() error {
	d.mu.Lock()
	d.endLife()
	d.mu.Unlock()
	d.running.Wait()
	d.closePools()
	return nil
}

// closePools does not wait long. An activity that ignores its context may never give its connection back, and the
// driver waits many seconds for a server that cannot be reached.
func (d *db) closePools() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		d.reserved.Close()
		d.connected.close()
	}()
	select {
	case <-closed:
	case <-time.After(finishGrace):
	}
}

// whileOpen returns a context that also ends when the handle is closed.
func (d *db) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(d.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// dropConnections has both pools connect anew. After a failover their connections may still reach the old primary.
func (d *db) dropConnections() {
	d.pool.Reset()
	d.reserved.Reset()
}
