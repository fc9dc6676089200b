package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	pb "github.com/taskhub-go/durable/internal/protocol"
)

const (
	// maxWorkers bounds the streams of one pool.
	maxWorkers = 1024
	// pingInterval keeps a stream alive: some SDKs drop one that is silent for two minutes.
	pingInterval = 30 * time.Second
	// lastSendTime is how long a send may block once its stream has ended, before the worker counts as stopped.
	lastSendTime = time.Second
)

// ErrFull refuses a worker when the pool has its limit of them.
var ErrFull = errors.New("this server has as many workers as it takes; connect to another")

// ErrDied is what a send must fail with if the worker's connection has broken. A worker that only closes its stream
// has stopped, and not died.
var ErrDied = errors.New("the worker's connection has broken")

// Serve sends work to one worker until ctx ends or a send fails. The worker runs the activities of these queues, or
// if there are none, of those that the Go code serves.
func (p *Pool) Serve(
	ctx context.Context, origin Origin, queues []string, r *pb.GetWorkItemsRequest, send func(*pb.WorkItem) error,
) (err error) {
	if len(queues) == 0 {
		queues = p.own.Queues()
	}
	w := newWorker(origin, queues, r)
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
	return w.sendWork(ctx, func(work *pb.WorkItem) error {
		if ctx.Err() == nil { // A message cannot be the cause of an end that came before it.
			p.noteSending(work.GetCompletionToken())
		}
		return send(work)
	})
}

// noteSending is called for each message of a stream, in their order.
func (p *Pool) noteSending(token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	it := p.byToken[token]
	if it == nil {
		return
	}
	sizes := &it.worker.sizes
	sizes.noteSent(it.bytes, time.Now())
	it.provenBytes = sizes.largestSent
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
	w.sizes.connection = recordIn(p.sizesByConnection, w.origin.connectionKey())
	w.sizes.host = recordIn(p.sizesByHost, w.origin.hostKey())
	w.joinedAt = time.Now()
	for _, earlier := range slices.Clone(p.workers) {
		if earlier.away && earlier.origin == w.origin {
			p.noteReturn(earlier, w)
		}
	}
	p.workers = append(p.workers, w)
	p.log.Info("SDK worker connected", zap.String("peer", w.origin.Peer), zap.Bool("filters", w.hasFilters()))
	p.wakeWaitingJobs()
	p.changed()
	return nil
}

// leave takes back the items of a worker whose stream has ended. They count as crashes only if it has died.
// A worker that may have refused a message keeps the activities that it is running; see away.go.
func (p *Pool) leave(w *worker, died bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(w.gone)
	p.keepExactNames(w)
	mayHaveRefused := !died && w.sizes.noteClosed(time.Now())
	unfinished := p.openItemsOf(w)
	for _, it := range unfinished {
		switch {
		case died:
			p.release(it, errWorkerDied)
		case mayHaveRefused:
			p.keepOrRelease(it)
		default:
			p.release(it, errWorkerStopped)
		}
	}
	p.log.Info("SDK worker disconnected",
		zap.String("peer", w.origin.Peer), zap.Bool("died", died), zap.Int("unfinished", len(unfinished)))
	if mayHaveRefused {
		p.expectBack(w)
	} else {
		p.remove(w)
	}
}

// remove needs p.mu.
func (p *Pool) remove(w *worker) {
	p.workers = slices.DeleteFunc(p.workers, func(other *worker) bool { return other == w })
	p.wakeWaitingJobs()
	p.changed()
}
