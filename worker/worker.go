// Package worker runs users' code for a hub: orchestrations and entities for the
// partitions that it leases, and activities from the shared queue, each within a limit.
//
// While another app holds the hub's app lease, a worker stands by and runs nothing.
//
// A worker stops in this order: it stops fetching and gives up its partitions,
// waits for running activities while it still renews their locks, and hands back
// what is left. Nothing that stopping interrupts is recorded as a failure.
//
// It is part of the engine. Programs start one with Hub.StartWorker in package taskhub.
package worker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/session"
	"github.com/taskhub-go/durable/tracking"
)

// Once a drain is cut short, users' code gets codeGrace to notice, and the
// hand-back of messages and leases gets storeGrace.
const (
	codeGrace  = 200 * time.Millisecond
	storeGrace = 2 * time.Second
)

// Config sets up a [Worker]. Every field is required.
type Config struct {
	Office   *mail.Office
	Ledger   *session.Ledger
	Executor executor.Executor
	ID, App  string
	Manager  partition.Kind
	Jobs     []maintenance.Job
	Log      *zap.Logger

	MaxOrchestrations, MaxEntities, MaxActivities, CacheSize int
	ActivityLimits                                           map[string]int // may be empty
	LeaseDuration, LockDuration, MaxPollInterval             time.Duration
}

// Worker is a running worker.
type Worker struct {
	cfg       Config
	code      *code
	extended  atomic.Bool
	holder    *mail.Holder
	budget    *poll.Budget // of activities
	gates     map[string]gate
	lookout   *lookout
	scheduler *maintenance.Scheduler
	app       *appState
	abandoned *abandonedActivities
	results   *largeResults
	sessions  *session.Manager

	// The phases of stopping. Each context ends before the next.
	fetch, work, patience, cleanup phase

	done chan struct{}
	err  error // set before done is closed
}

type phase struct {
	context.Context
	end context.CancelFunc
}

func within(outer context.Context) phase {
	ctx, end := context.WithCancel(outer)
	return phase{ctx, end}
}

// Start starts a worker.
func Start(cfg Config) *Worker {
	w := &Worker{cfg: cfg, code: newCode(cfg.Executor), holder: mail.NewHolder(cfg.Office, cfg.LockDuration, cfg.MaxPollInterval), done: make(chan struct{})}
	w.budget, w.gates = poll.NewBudget(cfg.MaxActivities, activityBytes), newGates(cfg.ActivityLimits, cfg.MaxActivities)
	w.lookout = newLookout(cfg.Ledger, cfg.MaxPollInterval, cfg.Office.Hub.Now)
	w.scheduler = maintenance.NewScheduler(maintenance.Config{
		Hub: cfg.Office.Hub, Jobs: cfg.Jobs, Tally: &cfg.Ledger.Ended, Worker: cfg.ID, Log: cfg.Log.Named("maintenance"),
		Term: 3 * max(cfg.LeaseDuration, cfg.Office.Hub.Traits.LeaseDuration), Poll: maintenance.PollFor(cfg.MaxPollInterval),
	})
	w.app, w.results = newAppState(), newLargeResults()
	w.abandoned = newAbandonedActivities(cfg, func() { signal(w.code.revealed) })
	w.sessions = session.NewManager(session.Config{
		Ledger: cfg.Ledger, Holder: w.holder, Executor: w.code, WorkerID: cfg.ID,
		Concurrency: cfg.MaxOrchestrations, Entities: cfg.MaxEntities, CacheSize: cfg.CacheSize,
		MaxPollInterval: cfg.MaxPollInterval,
		Log:             cfg.Log.Named("session"), CodeLog: cfg.Log,
	})
	w.cleanup = within(context.Background())
	w.patience = within(w.cleanup)
	w.work = within(w.patience)
	w.fetch = within(w.work)
	go w.run()
	return w
}

func (w *Worker) run() {
	defer close(w.done)
	cfg := w.cfg
	cfg.Log.Info("worker started")
	partitions := partition.NewManager(partition.Config{
		Hub: cfg.Office.Hub, Kind: cfg.Manager, WorkerID: cfg.ID, App: cfg.App, Duration: cfg.LeaseDuration,
		Log: cfg.Log.Named("partition"), Able: w.code.Orchestrates, Changed: w.code.changed, OnActive: w.app.set,
		Serve: func(ctx context.Context, q storage.Queue) { w.sessions.Serve(ctx, w.patience, w.cleanup, q) },
	})

	var background, working sync.WaitGroup
	background.Go(func() { w.holder.Run(w.cleanup) })
	background.Go(w.enforceGrace)
	background.Go(func() { w.lookout.run(w.work) })
	background.Go(func() { w.reveal(w.fetch) })
	background.Go(func() { w.sessions.Run(w.fetch) })
	working.Go(w.runActivities)
	working.Go(func() {
		w.app.whileActive(w.fetch, func(ctx context.Context) { w.scheduler.Run(ctx, w.cleanup) })
	})
	working.Go(func() {
		if w.err = partitions.Run(w.fetch, w.cleanup); w.err != nil {
			cfg.Log.Error("worker cannot go on", zap.Error(w.err))
			w.work.end()
		}
	})
	working.Wait()

	w.work.end()
	w.holder.HandBackAll(w.cleanup)
	w.cleanup.end()
	background.Wait()
	cfg.Log.Info("worker stopped")
}

// enforceGrace ends the last phases a bounded time after the work is called off.
func (w *Worker) enforceGrace() {
	<-w.work.Done()
	defer time.AfterFunc(codeGrace, w.patience.end).Stop()
	defer time.AfterFunc(storeGrace, w.cleanup.end).Stop()
	<-w.cleanup.Done()
}

// Stop drains until ctx ends, and then hands back whatever is still running.
func (w *Worker) Stop(ctx context.Context) error {
	w.fetch.end()
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
	}
	if w.Stopped() {
		return nil
	}
	w.work.end()
	<-w.done
	return fmt.Errorf("stop worker %s: unfinished work was handed back: %w", w.cfg.ID, ctx.Err())
}

// ID returns the worker's name.
func (w *Worker) ID() string { return w.cfg.ID }

// Observe tells the worker of a change that this process has made to an instance,
// so that it need not wait to read of it.
func (w *Worker) Observe(in tracking.Instance) { w.lookout.observe(in) }

// LookAtJobs tells the worker that this process has asked for a maintenance job.
func (w *Worker) LookAtJobs() { w.scheduler.Nudge() }

// Rebalance has the worker look at the leases now.
func (w *Worker) Rebalance() { signal(w.code.changed) }

// Stopping reports whether the worker has stopped taking work.
func (w *Worker) Stopping() bool { return w.fetch.Err() != nil }

// Stopped reports whether the worker has ended.
func (w *Worker) Stopped() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// Wait blocks until the worker has ended, and returns what ended it, unless that was Stop.
func (w *Worker) Wait() error {
	<-w.done
	return w.err
}
