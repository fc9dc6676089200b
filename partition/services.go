package partition

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/telemetry"
)

// services are the calls of Serve that a manager has made. Only the manager's goroutine uses them.
type services struct {
	serve    func(context.Context, storage.Queue)
	log      *zap.Logger
	recorder *telemetry.Recorder
	running  map[int]*service
	// drained gets an entry when a service ends.
	drained poll.Signal
	wg      sync.WaitGroup
}

// service is one call of Serve.
type service struct {
	stop context.CancelFunc
	// lapse stops the service shortly before its lease ends.
	lapse *time.Timer
	done  chan struct{}
}

func newServices(cfg Config) *services {
	return &services{
		serve:    cfg.Serve,
		log:      cfg.Log,
		recorder: cfg.Hub.Telemetry,
		running:  map[int]*service{},
		drained:  poll.NewSignal(),
	}
}

// prolong lets the work on a partition go on for the time that is left of its lease, and starts that work if need be.
func (ss *services) prolong(ctx context.Context, p int, left time.Duration) {
	if sv := ss.running[p]; sv != nil {
		sv.lapse.Reset(left)
	} else if left > 0 {
		ss.start(ctx, p, left)
	}
}

func (ss *services) start(ctx context.Context, p int, left time.Duration) {
	ctx, stop := context.WithCancel(ctx)
	sv := &service{stop: stop, done: make(chan struct{})}
	sv.lapse = time.AfterFunc(left, func() {
		if ctx.Err() == nil {
			ss.recorder.Lease("lapsed")
			ss.log.Warn("lease not renewed in time; pausing the partition", zap.Int("partition", p))
		}
		stop()
	})
	ss.running[p] = sv
	ss.wg.Go(func() {
		ss.serve(ctx, storage.Control(p))
		close(sv.done)
		ss.drained.Give()
	})
}

// stop has a partition drain, if it is being served.
func (ss *services) stop(p int) {
	if sv := ss.running[p]; sv != nil {
		sv.stop()
	}
}

func (ss *services) forgetEnded() {
	for p, sv := range ss.running {
		select {
		case <-sv.done:
			sv.lapse.Stop()
			delete(ss.running, p)
		default:
		}
	}
}

// partitions returns the set of partitions that have a service.
func (ss *services) partitions() map[int]bool {
	set := map[int]bool{}
	for p := range ss.running {
		set[p] = true
	}
	return set
}

// stopAll returns when every partition has drained.
func (ss *services) stopAll() {
	for _, sv := range ss.running {
		sv.lapse.Stop()
		sv.stop()
	}
	ss.wg.Wait()
}
