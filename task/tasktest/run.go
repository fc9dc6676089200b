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
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	day = 24 * time.Hour
	// seed is the operation that gives an entity its first state.
	seed = "tasktest.setstate"
)

type raw = json.RawMessage

// Run runs an orchestration to its end, and returns what [taskhub.Run.Result]
// would. The clock starts at midnight UTC on 1 January 2000. A kit runs once.
func Run[In, Out any](k *Kit, o task.Orchestration[In, Out], in In) (Out, error) {
	k.t.Helper()
	r, problem := run(k, o, in)
	if problem != nil {
		k.t.Fatal("tasktest: ", problem)
	}
	return r.out, r.err
}

// result is how the instance ended.
type result[Out any] struct {
	out Out
	err error
}

// run returns as its error what fails the test.
func run[In, Out any](k *Kit, o task.Orchestration[In, Out], in In) (r result[Out], problem error) {
	if k.ran {
		return r, errors.New("a kit runs once; make another with tasktest.New")
	}
	k.ran, k.Start.ID, k.Limit = true, cmp.Or(k.Start.ID, "test"), cmp.Or(k.Limit, 5*365*day)
	defer func() {
		if problem != nil {
			_ = recover() // synctest's, that code which is blocked for good was left behind
		}
	}()
	synctest.Test(k.t, func(t *testing.T) {
		problem = k.within(t, func(ctx context.Context, hub *taskhub.Hub) (wait func() error, _ error) {
			started, err := taskhub.Start(ctx, hub, o, in, &k.Start)
			return func() error {
				r.out, r.err = started.Result(ctx)
				if _, ended := errors.AsType[*task.Failure](r.err); ended {
					return nil
				}
				return r.err
			}, err
		})
	})
	return r, problem
}

// within makes a hub, and takes the instance that start starts through its run.
func (k *Kit) within(t *testing.T, start func(context.Context, *taskhub.Hub) (wait func() error, _ error)) error {
	ctx, abort := context.WithCancelCause(t.Context())
	defer abort(nil)
	// The engine logs an error whenever it stalls an instance or buries a message.
	log := zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)).WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return &alarmCore{Core: core, abort: abort}
	}))
	// Nothing dies and all is in one process, so leases and polls need only be rare.
	hub, err := taskhub.Open(ctx, memory.New(), &taskhub.Options{Partitions: 1, MaxPollInterval: 30 * day, Logger: log})
	if err != nil {
		return err
	}
	defer hub.Close()
	options := &taskhub.WorkerOptions{ID: "tasktest", CacheSize: -1, LeaseDuration: 90 * day, LockDuration: 7 * day}
	if _, err := hub.StartWorker(ctx, k.registry(abort), options); err != nil {
		return err
	}
	for id, state := range k.states {
		if err := taskhub.Signal(ctx, hub, task.Operation[raw, raw, raw](seed), task.EntityID[raw](id), raw(state.Text()), nil); err != nil {
			return err
		}
	}
	synctest.Wait()

	k.began = time.Now()
	wait, err := start(ctx, hub)
	if err != nil {
		return err
	}
	defer time.AfterFunc(k.Limit, func() { abort(k.overdue(ctx, hub)) }).Stop()
	running, ended := context.WithCancel(ctx)
	outcome := make(chan error, 1)
	go func() {
		defer ended()
		outcome <- wait()
	}()
	k.act(running, hub, abort)
	if err := <-outcome; err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	k.elapsed = time.Since(k.began)
	synctest.Wait() // for the last signals to take effect
	if err := cmp.Or(context.Cause(ctx), k.collect(ctx, hub), hub.Close()); err != nil {
		return err
	}
	return k.recorder.verify(t.Context())
}

// registry returns the code to run: the user's, under the fakes, and all of it recorded.
func (k *Kit) registry(abort context.CancelCauseFunc) *task.Registry {
	reg := task.NewRegistry()
	all := inside.Of(reg)
	wrap := func(o executor.Orchestration) executor.Orchestration { return k.recorder.wrap(o, all, abort) }
	if k.code != nil {
		all.Overlay(inside.Of(k.code), wrap)
	}
	all.Overlay(inside.Of(k.fake), wrap)
	for id := range k.states {
		name, _ := ids.SplitEntity(id)
		all.AddOperation(name, seed, func(_ context.Context, _ string, _ history.Payload, m history.Message) (history.Payload, executor.Result, error) {
			return m.Event.Payload, executor.Result{}, nil
		})
	}
	// With no orchestration a worker would hold no partition, and nothing would say what is missing.
	all.AddOrchestration("", "", nil)
	return reg
}

// act does what was planned, in the order of its times and then of its planning.
func (k *Kit) act(ctx context.Context, hub *taskhub.Hub, abort context.CancelCauseFunc) {
	for _, a := range slices.SortedStableFunc(slices.Values(k.actions), func(a, b action) int { return cmp.Compare(a.after, b.after) }) {
		select {
		case <-time.After(time.Until(k.began.Add(a.after))):
		case <-ctx.Done():
			return
		}
		synctest.Wait() // what is due at the same moment goes first
		if ctx.Err() != nil {
			return
		}
		if err := a.do(ctx, hub, k.Start.ID); err != nil && ctx.Err() == nil {
			abort(fmt.Errorf("after %v: %w", a.after, err))
		}
	}
}

func (k *Kit) overdue(ctx context.Context, hub *taskhub.Hub) error {
	waits, _ := hub.Explain(ctx, k.Start.ID, nil) // without them the message is only shorter
	text := fmt.Sprintf("the instance has not finished after %.0f days; raise what it waits for, cancel it, or set a longer Limit", k.Limit.Hours()/24)
	for _, w := range waits[:min(len(waits), 10)] {
		text += "\n  it is waiting for " + w.String()
	}
	return errors.New(text)
}

// collect reads what the test may ask about once the hub is gone.
func (k *Kit) collect(ctx context.Context, hub *taskhub.Hub) error {
	in, err := hub.Status(ctx, k.Start.ID, nil)
	if err != nil {
		return err
	}
	k.customStatus = in.CustomStatus
	clear(k.states)
	for e, err := range taskhub.ListEntities(ctx, hub, task.Entity[raw](""), nil) {
		if err != nil {
			return err
		}
		k.states[string(e.ID)] = history.TextPayload(string(e.State))
	}
	return nil
}
