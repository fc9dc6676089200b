package partition

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/telemetry"
)

// services are the calls of Serve that a manager has made. Only its goroutine uses them.
type services struct {
	serve    func(context.Context, storage.Queue)
	log      *zap.Logger
	recorder *telemetry.Recorder
	running  map[int]*service
	drained  chan struct{} // signalled when one ends
	wg       sync.WaitGroup
}

type service struct {
	stop  context.CancelFunc
	lapse *time.Timer // stops it shortly before the lease ends
	done  chan struct{}
}

// prolong starts the work on a partition if need be, and lets it go on for so long.
func (ss *services) prolong(ctx context.Context, p int, left time.Duration) {
	if sv := ss.running[p]; sv != nil {
		sv.lapse.Reset(left)
		return
	}
	if left <= 0 {
		return
	}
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
		ss.serve(ctx, storage.Queue(p))
		close(sv.done)
		select {
		case ss.drained <- struct{}{}:
		default:
		}
	})
}

// stop has a partition drain, if it is being served.
func (ss *services) stop(p int) {
	if sv := ss.running[p]; sv != nil {
		sv.stop()
	}
}

// busy forgets the services that have ended, and returns the partitions of the others.
func (ss *services) busy() map[int]bool {
	busy := map[int]bool{}
	for p, sv := range ss.running {
		select {
		case <-sv.done:
			sv.lapse.Stop()
			delete(ss.running, p)
		default:
			busy[p] = true
		}
	}
	return busy
}

func (ss *services) stopAll() {
	for _, sv := range ss.running {
		sv.lapse.Stop()
		sv.stop()
	}
	ss.wg.Wait()
}
