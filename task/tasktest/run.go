package tasktest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	day = 24 * time.Hour
	// setState is the operation that gives an entity its first state.
	setState = "tasktest.setstate"
	// maxWaitsShown bounds the waits that are listed for an instance that does not finish.
	maxWaitsShown = 10
	// lastYear is where the kit stops moving the fake clock, which ends in 2262.
	lastYear = 2200
)

type raw = json.RawMessage

// Run runs an orchestration to its end, and returns what [taskhub.Run.Result]
// would. The clock starts at [Kit.StartTime]. A kit runs once.
func Run[In, Out any](k *Kit, o task.Orchestration[In, Out], in In) (Out, error) {
	k.t.Helper()
	r, problem := run(k, o, in)
	if problem != nil {
		k.t.Fatal("tasktest: ", problem)
	}
	return r.out, r.err
}

// result is how the instance has ended.
type result[Out any] struct {
	out Out
	err error
}

// run returns how the instance has ended or, as the problem, why the test fails.
func run[In, Out any](k *Kit, o task.Orchestration[In, Out], in In) (r result[Out], problem error) {
	k.Start.ID = cmp.Or(k.Start.ID, "test")
	k.Limit = cmp.Or(k.Limit, 5*365*day)
	problem = k.inBubble(func(ctx context.Context, hub *taskhub.Hub, abort context.CancelCauseFunc) (err error) {
		r, err = runInstance(ctx, k, hub, abort, o, in)
		return err
	})
	return r, problem
}

// scene is what a test does with a hub that has a worker. Whatever finds a fault in the code under test calls abort,
// which ends ctx.
type scene func(ctx context.Context, hub *taskhub.Hub, abort context.CancelCauseFunc) error

// inBubble plays a scene on the fake clock, and returns why the test fails, if it does.
func (k *Kit) inBubble(play scene) (problem error) {
	if k.ran {
		return errors.New("a kit runs once; make another with tasktest.New")
	}
	k.ran = true
	defer func() {
		if problem != nil {
			// Synctest panics if the run leaves code that is blocked for good. The problem says more than that panic.
			_ = recover()
		}
	}()
	synctest.Test(k.t, func(t *testing.T) { problem = k.playAndVerify(t, play) })
	return problem
}

func (k *Kit) playAndVerify(t *testing.T, play scene) error {
	if err := setClock(k.StartTime); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(t.Context())
	defer abort(nil)
	hub, err := openHub(ctx, newLogger(t, abort))
	if err != nil {
		return err
	}
	defer hub.Close()
	if err := k.startWorker(ctx, hub, abort); err != nil {
		return err
	}
	if err := k.setStates(ctx, hub); err != nil {
		return err
	}

	k.began = time.Now()
	if err := play(ctx, hub, abort); err != nil {
		return err
	}
	k.elapsed = time.Since(k.began)
	if err := k.closeHub(ctx, hub); err != nil {
		return err
	}
	return k.recorder.verify(t.Context())
}

// runInstance is the scene of [Run].
func runInstance[In, Out any](
	ctx context.Context, k *Kit, hub *taskhub.Hub, abort context.CancelCauseFunc, o task.Orchestration[In, Out], in In,
) (r result[Out], problem error) {
	started, err := taskhub.Start(ctx, hub, o, in, &k.Start)
	if err != nil {
		return r, err
	}
	deadline := time.AfterFunc(k.Limit, func() { abort(k.overdue(ctx, hub)) })
	defer deadline.Stop()
	running, ended := context.WithCancel(ctx)
	results := make(chan result[Out], 1)
	go func() {
		defer ended()
		out, err := started.Result(ctx)
		results <- result[Out]{out, err}
	}()
	k.act(running, hub, abort)
	r = <-results
	// A Failure is an outcome of the instance. Any other error says that the wait for it has failed.
	if _, isFailure := errors.AsType[*task.Failure](r.err); r.err != nil && !isFailure {
		return r, cmp.Or(context.Cause(ctx), r.err)
	}
	return r, cmp.Or(context.Cause(ctx), k.collectFromInstance(ctx, hub))
}

// setClock leaves the fake clock as it is for the zero time. That clock only goes forward.
func setClock(to time.Time) error {
	if !to.IsZero() && (to.Before(time.Now()) || to.Year() >= lastYear) {
		return fmt.Errorf("StartTime is %v; choose one from 2000 to %d", to, lastYear-1)
	}
	time.Sleep(time.Until(to))
	return nil
}

// openHub opens a hub in memory. No worker dies and all is in one process, so polls and renewals need only be rare.
func openHub(ctx context.Context, log *zap.Logger) (*taskhub.Hub, error) {
	return taskhub.Open(ctx, memory.New(), &taskhub.Options{Partitions: 1, MaxPollInterval: 30 * day, Logger: log})
}

// startWorker starts a worker that has no cache, so that the code is replayed after each wait.
func (k *Kit) startWorker(ctx context.Context, hub *taskhub.Hub, abort context.CancelCauseFunc) error {
	options := &taskhub.WorkerOptions{ID: "tasktest", CacheSize: -1, LeaseDuration: 90 * day, LockDuration: 7 * day}
	_, err := hub.StartWorker(ctx, k.registry(abort), options)
	return err
}

// registry returns the code to run. That is the user's code with the fakes laid over it, and all of it is recorded.
func (k *Kit) registry(abort context.CancelCauseFunc) *task.Registry {
	reg := task.NewRegistry()
	all := inside.Of(reg)
	record := func(open executor.Orchestration) executor.Orchestration {
		return func(log *zap.Logger) executor.Execution {
			return &recordingExecution{Execution: open(log), recorder: &k.recorder, open: open, code: all, abort: abort}
		}
	}
	if k.code != nil {
		all.Overlay(inside.Of(k.code), record)
	}
	for _, fake := range k.fakes {
		all.Overlay(inside.Of(fake), record)
	}
	for name, defined := range k.schedules {
		all.AddSchedule(name, defined)
	}
	for id := range k.states {
		name, _ := ids.SplitEntity(id)
		all.AddOperation(name, setState, takeInputAsState)
	}
	// With no orchestration a worker would hold no partition, and nothing would say what is missing.
	all.AddOrchestration("", "", nil)
	return reg
}

// takeInputAsState is the code of the operation setState.
func takeInputAsState(
	_ context.Context, _ string, _ executor.State, m history.Message,
) (executor.State, executor.Result, error) {
	return executor.StoredState{Payload: m.Event.Payload}, executor.Result{}, nil
}

// setStates gives the entities the states that the test has set up, and waits until they have them.
func (k *Kit) setStates(ctx context.Context, hub *taskhub.Hub) error {
	const operation = task.Operation[raw, raw, raw](setState)
	for id, state := range k.states {
		if err := taskhub.Signal(ctx, hub, operation, task.EntityID[raw](id), raw(state.Text()), nil); err != nil {
			return err
		}
	}
	synctest.Wait()
	return nil
}

// act runs the actions at their times, until ctx ends. Actions with the same time run in the order of their planning.
func (k *Kit) act(ctx context.Context, hub *taskhub.Hub, abort context.CancelCauseFunc) {
	actions := slices.Clone(k.actions)
	slices.SortStableFunc(actions, func(a, b action) int { return cmp.Compare(a.after, b.after) })
	for _, a := range actions {
		if err := poll.Sleep(ctx, time.Until(k.began.Add(a.after))); err != nil {
			return
		}
		synctest.Wait() // Whatever the hub has to do at the same moment goes first.
		if ctx.Err() != nil {
			return
		}
		err := a.do(ctx, hub, k.Start.ID)
		if err != nil && ctx.Err() == nil {
			abort(fmt.Errorf("after %v: %w", a.after, err))
		}
	}
}

// overdue returns the problem of an instance that has passed the kit's Limit.
func (k *Kit) overdue(ctx context.Context, hub *taskhub.Hub) error {
	text := fmt.Sprintf(
		"the instance has not finished after %.0f days; raise what it waits for, cancel it, or set a longer Limit",
		k.Limit.Hours()/24)
	waits, _ := hub.Explain(ctx, k.Start.ID, nil) // After an error, the message is only shorter.
	for _, w := range waits[:min(len(waits), maxWaitsShown)] {
		text += "\n  it is waiting for " + w.String()
	}
	return errors.New(text)
}

// closeHub lets the last signals take effect, collects what the run has left, and closes the hub.
func (k *Kit) closeHub(ctx context.Context, hub *taskhub.Hub) error {
	synctest.Wait()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := k.collectStates(ctx, hub); err != nil {
		return err
	}
	return hub.Close()
}

// collectFromInstance reads what the test may ask about the instance once the hub is gone.
func (k *Kit) collectFromInstance(ctx context.Context, hub *taskhub.Hub) error {
	in, err := hub.Status(ctx, k.Start.ID, nil)
	if err != nil {
		return err
	}
	k.customStatus = in.CustomStatus
	return k.collectStreams(ctx, hub)
}

func (k *Kit) collectStates(ctx context.Context, hub *taskhub.Hub) error {
	clear(k.states)
	for e, err := range taskhub.ListEntities(ctx, hub, task.Entity[raw](""), nil) {
		if err != nil {
			return err
		}
		k.states[string(e.ID)] = history.TextPayload(string(e.State))
	}
	return nil
}
