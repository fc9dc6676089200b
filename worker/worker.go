package worker

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/headroom"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/session"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/workitem"
)

// Config sets up a [Worker]. Every field is required.
type Config struct {
	Store    *commit.Store
	Registry *executor.Registry
	// Queues are the queues of activities that the worker serves.
	Queues  []storage.Queue
	ID, App string
	Manager partition.Kind
	Jobs    []maintenance.Job
	Log     *zap.Logger

	MaxOrchestrations, MaxEntities, MaxActivities, CacheSize int
	// ActivityLimits may be empty.
	ActivityLimits map[string]int

	LeaseDuration, LockDuration, MaxPollInterval time.Duration
}

// Worker is a running worker.
type Worker struct {
	cfg    Config
	phases *phases
	code   *currentCode
	app    *appState
	// sign is zero unless the store notices deaths.
	sign storage.Sign

	announcer  *announcer
	keeper     *queue.LockKeeper
	sessions   *session.Manager
	dispatcher *workitem.Dispatcher
	activities *activityRunner
	scheduler  *maintenance.Scheduler
	// limitBoards passes on what the scheduler reads.
	limitBoards chan maintenance.Board
	schedules   *scheduleDeclarer

	// leaseCheck asks the partition manager to look at the leases. Reveal asks for the messages that this worker has
	// left for later, since it may be able to run them now.
	leaseCheck, reveal poll.Signal

	done chan struct{}
	// err is set before done is closed.
	err error
}

// Start starts a worker. The contexts of its activities have the values of base, which must never end.
func Start(base context.Context, cfg Config) *Worker {
	headroom.Heap()
	var queueNames []string
	for _, q := range cfg.Queues {
		queueNames = append(queueNames, q.Name)
	}
	var sign storage.Sign
	if cfg.Store.Hub.NoticesDeaths() {
		sign = storage.NewSign()
	}
	w := &Worker{
		cfg:         cfg,
		phases:      newPhases(base),
		code:        newCurrentCode(cfg.Registry.Serving(queueNames)),
		app:         newAppState(),
		sign:        sign,
		keeper:      queue.NewLockKeeper(cfg.Store.Queues, sign, cfg.LockDuration, cfg.MaxPollInterval),
		limitBoards: make(chan maintenance.Board, 1),
		leaseCheck:  poll.NewSignal(),
		reveal:      poll.NewSignal(),
		done:        make(chan struct{}),
	}
	w.announcer = newAnnouncer(cfg, w.code, sign)
	w.schedules = newScheduleDeclarer(cfg, w.code.Orchestrates)
	w.scheduler = newScheduler(cfg, w.limitBoards, w.schedules.boards)
	w.sessions = session.NewManager(session.Config{
		Store:           cfg.Store,
		Keeper:          w.keeper,
		Executor:        w.code,
		OwnCode:         cfg.Registry,
		OwnLimits:       cfg.Registry.Limits,
		CheckInput:      cfg.Registry.CheckInput,
		Standing:        w.schedules.currentStanding,
		WorkerID:        cfg.ID,
		Orchestrations:  cfg.MaxOrchestrations,
		Entities:        cfg.MaxEntities,
		CacheSize:       cfg.CacheSize,
		MaxPollInterval: cfg.MaxPollInterval,
		Log:             cfg.Log.Named("session"),
		CodeLog:         cfg.Log,
	})
	w.activities = &activityRunner{
		workerID:  cfg.ID,
		log:       cfg.Log,
		store:     cfg.Store,
		phases:    w.phases,
		app:       w.app,
		cancels:   newCancelWatcher(cfg.Store, cfg.MaxPollInterval),
		abandoned: newAbandonedActivities(cfg, w.reveal.Give),
		results:   newLargeResults(),
	}
	w.dispatcher = workitem.NewDispatcher(workitem.Config{
		Keeper:   w.keeper,
		Code:     w.code,
		Runner:   w.activities,
		WorkerID: cfg.ID,
		Log:      cfg.Log,
		Slots:    cfg.MaxActivities,
		Limits:   cfg.ActivityLimits,
	})
	go w.run()
	return w
}

func newScheduler(cfg Config, boards ...chan<- maintenance.Board) *maintenance.Scheduler {
	hub := cfg.Store.Hub
	return maintenance.NewScheduler(maintenance.Config{
		Hub:    hub,
		Jobs:   cfg.Jobs,
		Tally:  &cfg.Store.Tally,
		Worker: cfg.ID,
		Boards: boards,
		Log:    cfg.Log.Named("maintenance"),
		Term:   3 * max(cfg.LeaseDuration, hub.Traits.LeaseDuration),
		Poll:   maintenance.PollFor(cfg.MaxPollInterval),
	})
}

func (w *Worker) run() {
	defer close(w.done)
	w.cfg.Log.Info("worker started")
	p := w.phases

	var background, working, present sync.WaitGroup
	present.Go(func() { w.announcer.run(p.work, p.cleanup) })
	if w.sign != 0 {
		present.Go(func() { newSignWatcher(w.cfg, w.sign, w.lookForWork).run(p.work, p.cleanup) })
	}
	background.Go(p.enforceGrace)
	var refusal error
	background.Go(func() { refusal = w.endIfRefused() })
	background.Go(func() { w.keeper.Run(p.cleanup) })
	background.Go(func() { w.activities.cancels.run(p.work) })
	background.Go(func() { w.revealOnRequest(p.fetch) })
	background.Go(func() { w.sessions.Run(p.fetch) })
	working.Go(w.runActivities)
	working.Go(w.runMaintenance)
	working.Go(func() { w.app.whileActive(p.fetch, w.declareLimits) })
	working.Go(func() { w.finishLimitChanges(p.fetch) })
	working.Go(func() { w.app.whileActive(p.fetch, w.schedules.run) })
	working.Go(w.runPartitions)
	working.Wait()

	p.work.end()
	w.keeper.ReleaseAll(p.cleanup)
	present.Wait()
	p.cleanup.end()
	background.Wait()
	w.err = cmp.Or(w.err, refusal)
	w.cfg.Log.Info("worker stopped")
}

// endIfRefused ends a worker without a codec once its hub turns out to be encrypted, and returns the reason.
func (w *Worker) endIfRefused() error {
	hub, work := w.cfg.Store.Hub, w.phases.work
	select {
	case <-work.Done():
		return nil
	case <-hub.Encoding.Refused():
		err := hub.AdmitWrite(work)
		w.cfg.Log.Error("worker cannot go on", zap.Error(err))
		work.end()
		return err
	}
}

// runPartitions ends the whole worker if the partition manager cannot go on.
func (w *Worker) runPartitions() {
	p := w.phases
	manager := partition.NewManager(partition.Config{
		Hub:      w.cfg.Store.Hub,
		Kind:     w.cfg.Manager,
		WorkerID: w.cfg.ID,
		App:      w.cfg.App,
		Sign:     w.sign,
		Duration: w.cfg.LeaseDuration,
		Log:      w.cfg.Log.Named("partition"),
		Able:     w.code.Orchestrates,
		Changed:  w.leaseCheck,
		OnActive: w.app.set,
		Serve:    func(ctx context.Context, q storage.Queue) { w.sessions.Serve(ctx, p.drain, p.cleanup, q) },
	})
	w.err = manager.Run(p.fetch, p.cleanup)
	if w.err != nil {
		w.cfg.Log.Error("worker cannot go on", zap.Error(w.err))
		p.work.end()
	}
}

func (w *Worker) runMaintenance() {
	w.app.whileActive(w.phases.fetch, func(ctx context.Context) { w.scheduler.Run(ctx, w.phases.cleanup) })
}

// runActivities returns when the worker has stopped fetching, and its activities are done or the drain has ended.
func (w *Worker) runActivities() {
	p := w.phases
	w.app.whileActive(p.fetch, func(ctx context.Context) { w.dispatcher.Receive(ctx, p.fetch, p.cleanup) })

	// Go cannot end a goroutine. So an activity that ignores its context is left behind, and this goroutine with it.
	drained := make(chan struct{})
	go func() {
		w.dispatcher.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-p.drain.Done():
	}
}

func (w *Worker) revealOnRequest(ctx context.Context) {
	for {
		select {
		case <-w.reveal:
			w.keeper.Client.Reveal(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// lookForWork has the worker read the leases and its queues now.
func (w *Worker) lookForWork() {
	w.leaseCheck.Give()
	w.keeper.Client.NudgeAll()
}

// ID returns the worker's name.
func (w *Worker) ID() string { return w.cfg.ID }

// Observe tells the worker of a change that this process has made to an instance, so that the worker need not wait to
// read of it.
func (w *Worker) Observe(in tracking.Instance) { w.activities.cancels.observe(in) }

// LookAtJobs tells the worker that this process has asked for a maintenance job.
func (w *Worker) LookAtJobs() { w.scheduler.Nudge() }

// Rebalance has the worker look at the leases now.
func (w *Worker) Rebalance() { w.leaseCheck.Give() }

// Trouble says why the worker refuses work that it should run, or returns nil. A restart ends any such trouble.
// The text names no instance and no code, so anybody may read it.
func (w *Worker) Trouble() error {
	if w.activities.abandoned.isFull() {
		return fmt.Errorf("%w; %s", errTooManyAbandoned, abandonedRemedy)
	}
	return w.sessions.Trouble()
}
