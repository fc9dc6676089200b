package worker

import (
	"context"
	"fmt"
	"time"
)

// Once a drain is cut short, users' code gets codeGrace to notice, and the release of messages and leases gets
// storeGrace.
const (
	codeGrace  = 200 * time.Millisecond
	storeGrace = 2 * time.Second
)

// phases are the steps in which a worker stops. Each context ends no later than the one after it.
type phases struct {
	// fetch ends when the worker stops taking work.
	fetch phase
	// work is the context of users' code. It ends when a stop has run out of time.
	work phase
	// drain ends when the worker stops waiting for users' code to return.
	drain phase
	// cleanup is the context of the storage calls that save or give back work.
	cleanup phase
}

type phase struct {
	context.Context
	end context.CancelFunc
}

func newPhases(base context.Context) *phases {
	p := new(phases)
	p.cleanup = phaseWithin(base)
	p.drain = phaseWithin(p.cleanup)
	p.work = phaseWithin(p.drain)
	p.fetch = phaseWithin(p.work)
	return p
}

func phaseWithin(outer context.Context) phase {
	ctx, end := context.WithCancel(outer)
	return phase{ctx, end}
}

// enforceGrace ends the last two phases a bounded time after the work has ended.
func (p *phases) enforceGrace() {
	<-p.work.Done()
	drainTimer := time.AfterFunc(codeGrace, p.drain.end)
	defer drainTimer.Stop()
	cleanupTimer := time.AfterFunc(storeGrace, p.cleanup.end)
	defer cleanupTimer.Stop()
	<-p.cleanup.Done()
}

// Stop lets running work finish until ctx ends, and then releases whatever is still running.
func (w *Worker) Stop(ctx context.Context) error {
	w.phases.fetch.end()
	select {
	case <-w.done:
	case <-ctx.Done():
	}
	if w.Stopped() {
		return nil
	}
	w.phases.work.end()
	<-w.done
	return fmt.Errorf("stop worker %s: unfinished work was handed back: %w", w.cfg.ID, ctx.Err())
}

// Stopping reports whether the worker has stopped taking work.
func (w *Worker) Stopping() bool { return w.phases.fetch.Err() != nil }

// Stopped reports whether the worker has ended.
func (w *Worker) Stopped() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// Wait blocks until the worker has ended. It returns the error that ended the worker, or nil after a stop.
func (w *Worker) Wait() error {
	<-w.done
	return w.err
}
