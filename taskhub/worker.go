package taskhub

import (
	"context"
	"fmt"
	"maps"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/worker"
)

// Worker runs the functions of a registry for a hub.
type Worker struct{ workerEngine }

type workerEngine = inside.Box[*worker.Worker]

func (w *Worker) engine() *worker.Worker { return *inside.Of(&w.workerEngine) }

// StartWorker starts a worker, which runs until it is stopped or h is closed.
// The context bounds this call only. If a worker with the same ID is running on
// h already, StartWorker returns that one, and ignores reg and the other options.
//
// A worker that has no orchestration or entity to run holds no partitions. Every worker
// takes its turn at the maintenance jobs, unless it stands by: see [WorkerOptions.App].
//
// StartWorker waits for up to three seconds until the hub has the schedules that reg declares.
func (h *Hub) StartWorker(ctx context.Context, reg *task.Registry, options *WorkerOptions) (*Worker, error) {
	w, err := h.startWorker(ctx, reg, orZero(options))
	if err != nil {
		return nil, fmt.Errorf("start worker: %w", err)
	}
	w.engine().AwaitSchedules(ctx)
	return w, nil
}

func (h *Hub) startWorker(ctx context.Context, reg *task.Registry, o WorkerOptions) (*Worker, error) {
	if reg == nil {
		return nil, limit.Refuse("the registry is nil; make one with task.NewRegistry")
	}
	o, err := o.withDefaults(h.workerID, h.store.Traits)
	if err != nil {
		return nil, err
	}
	if err := partition.Admit(ctx, h.store, partition.Kind(o.PartitionManager)); err != nil {
		return nil, err
	}
	if err := h.store.AdmitWrite(ctx); err != nil {
		return nil, err
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.workers == nil {
		return nil, ErrClosed
	}
	maps.DeleteFunc(h.workers, func(_ string, w *Worker) bool { return w.engine().Stopped() })
	if w := h.workers[o.ID]; w != nil {
		if w.engine().Stopping() {
			return nil, limit.Refuse(fmt.Sprintf("worker %s is still stopping; wait for it, or use another ID", o.ID))
		}
		return w, nil
	}
	for name := range o.ActivityLimits {
		if _, known := inside.Of(reg).Activity(name); !known {
			h.log.Warn("a limit names an activity that is not registered", zap.String("activity", name))
		}
	}
	h.store.Telemetry.Expect(h.workOf(reg))
	h.notices.listen()
	w := new(Worker)
	*inside.Of(&w.workerEngine) = worker.Start(NewContext(context.Background(), h), worker.Config{
		Store:             h.instances,
		Registry:          inside.Of(reg),
		Queues:            queuesNamed(o.Queues),
		ID:                o.ID,
		App:               o.App,
		Manager:           partition.Kind(o.PartitionManager),
		Jobs:              h.jobs(),
		Log:               h.log.With(zap.String("worker", o.ID)),
		MaxOrchestrations: o.MaxOrchestrations,
		MaxEntities:       o.MaxEntities,
		MaxActivities:     o.MaxActivities,
		CacheSize:         o.CacheSize,
		ActivityLimits:    o.ActivityLimits,
		LeaseDuration:     o.LeaseDuration,
		LockDuration:      o.LockDuration,
		MaxPollInterval:   h.store.Traits.MaxPollInterval,
	})
	h.workers[o.ID] = w
	return w, nil
}

// workOf names what a worker with a registry may run.
func (h *Hub) workOf(reg *task.Registry) telemetry.Work {
	work := telemetry.Work{Orchestrations: inside.Of(reg).Orchestrations(), Activities: inside.Of(reg).Activities()}
	for _, job := range h.jobs() {
		work.Jobs = append(work.Jobs, job.Name)
	}
	return work
}

// ID returns the worker's name in leases and logs.
func (w *Worker) ID() string { return w.engine().ID() }

// Stop stops taking work, gives up the worker's partitions, and waits for its
// running activities. If ctx ends first, Stop cancels their contexts, hands them
// back to run again, and shortly returns an error that wraps ctx's. No failure
// is recorded and no retry is spent either way. Stopping twice does no harm.
func (w *Worker) Stop(ctx context.Context) error { return w.engine().Stop(ctx) }

// Wait blocks until the worker has ended. It returns nil after a stop, and an
// error if the worker could not go on, which happens when its hub or the hub's file
// is deleted, when a later release raises the hub's format version, when the hub turns out to
// have workers with another [PartitionManager], or when the hub is encrypted and the worker has
// no codec. A worker rides out all other storage faults.
func (w *Worker) Wait() error { return w.engine().Wait() }
