package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	pb "github.com/taskhub-go/durable/internal/protocol"
)

const (
	// maxWorkers bounds the streams of one pool.
	maxWorkers = 1024
	// pingInterval keeps a stream alive: some SDKs drop one that is silent for two minutes.
	pingInterval = 30 * time.Second
	// lastSendTime is how long a send may block once its stream has ended, before the worker counts as stopped.
	lastSendTime = time.Second
	// defaultMessageBytes is the size of the largest message that gRPC clients accept by default.
	defaultMessageBytes = 4 << 20
)

// ErrFull refuses a worker when the pool has its limit of them.
var ErrFull = errors.New("this server has as many workers as it takes; connect to another")

// ErrDied is what a send must fail with if the worker's connection has broken. A worker that only closes its stream
// has stopped, and not died.
var ErrDied = errors.New("the worker's connection has broken")

// Serve sends work to one worker until ctx ends or a send fails. Peer names the worker's connection. The worker runs
// the activities of these queues, or if there are none, of those that the Go code serves.
func (p *Pool) Serve(
	ctx context.Context, peer string, queues []string, r *pb.GetWorkItemsRequest, send func(*pb.WorkItem) error,
) (err error) {
	if len(queues) == 0 {
		queues = p.own.Queues()
	}
	w := newWorker(peer, queues, r)
	if err := p.join(w); err != nil {
		return err
	}
	var once sync.Once
	leave := func(died bool) { once.Do(func() { p.leave(w, died) }) }
	defer func() { leave(errors.Is(err, ErrDied)) }()

	// A send can block after ctx has ended, and the worker's items must not wait for it.
	stopWatching := context.AfterFunc(ctx, func() {
		time.AfterFunc(lastSendTime, func() { leave(false) })
	})
	defer stopWatching()
	return w.sendWork(ctx, send)
}

// sendWork sends the worker its items and pings until ctx ends or a send fails.
func (w *worker) sendWork(ctx context.Context, send func(*pb.WorkItem) error) error {
	pings := time.NewTicker(pingInterval)
	defer pings.Stop()
	ping := &pb.WorkItem{Request: &pb.WorkItem_HealthPing{HealthPing: &pb.HealthPing{}}}
	for {
		var next *pb.WorkItem
		select {
		case next = <-w.toSend:
		case <-pings.C:
			next = ping
		case <-ctx.Done():
			// Only a send shows whether the worker has stopped or died.
			err := send(ping)
			return cmp.Or(err, context.Cause(ctx))
		}
		if err := send(next); err != nil {
			return err
		}
	}
}

func (p *Pool) join(w *worker) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.workers) >= maxWorkers {
		return ErrFull
	}
	p.workers = append(p.workers, w)
	p.log.Info("SDK worker connected", zap.String("peer", w.peer), zap.Bool("filters", w.hasFilters()))
	p.wakeWaitingJobs()
	p.changed()
	return nil
}

// leave removes a worker, and takes back its items. They count as crashes only if the worker has died.
func (p *Pool) leave(w *worker, died bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers = slices.DeleteFunc(p.workers, func(other *worker) bool { return other == w })
	close(w.gone)
	unfinished := 0
	for _, it := range p.byToken {
		if it.worker != w || it.isOrphan() {
			continue
		}
		unfinished++
		// An SDK closes its stream on a message that is too large for it, so such a message counts as a crash too.
		if died || proto.Size(it.work) > defaultMessageBytes {
			it.settle(answer{err: errWorkerDied})
		} else {
			it.settle(answer{err: errWorkerStopped})
		}
		p.orphan(it)
	}
	p.log.Info("SDK worker disconnected",
		zap.String("peer", w.peer), zap.Bool("died", died), zap.Int("unfinished", unfinished))
	p.wakeWaitingJobs()
	p.changed()
}
