package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/workitem"
)

var errGoexit = executor.Failure(executor.Panic, "the activity called runtime.Goexit")

// attempt is one run of an activity's code on this worker.
type attempt struct {
	runner *activityRunner
	item   *workitem.Item
	// unreserve, unless nil, gives back the room that was taken for the expected result.
	unreserve func()

	// held ends when the worker stops or loses the item's lock.
	held context.Context
	// ctx is the context of the activity. It ends with held, and on a cancel, a terminate, a timeout or a missed
	// heartbeat. For those four its cause is a *history.Failure.
	ctx context.Context
	// record, unless nil, reports the attempt to telemetry.
	record func(outcome string, f *history.Failure)

	// heartbeat is nil unless the activity has one.
	heartbeat *heartbeat

	// finished lets either the activity or its abandonment finish the item, whichever comes first.
	finished sync.Once
}

// run runs the activity, and finishes the item.
func (a *attempt) run(activity executor.Activity) {
	r, m := a.runner, &a.item.Message
	var stopHolding, stopWatching func()
	a.held, stopHolding = a.item.WithLock(r.phases.work)
	defer stopHolding()
	a.ctx, stopWatching = r.cancels.watch(a.held, m)
	defer stopWatching()

	// After a cancel, an activity that may have run before still runs, so that it can report its real outcome.
	mayHaveBegun := a.item.MayHaveBegun()
	if why := stopReason(a.ctx); why != nil && (why.Is(executor.Terminated) || !mayHaveBegun) {
		a.finish(executor.FailedWith(why))
		return
	}

	a.ctx = executor.WithBeginCheck(a.ctx, a.item.Begin())
	a.ctx, a.record = r.store.Hub.Telemetry.Activity(a.ctx, *m)
	stopClearing := a.item.ClearStallSoon(a.held)
	defer stopClearing()
	stopReporting := a.item.ReportBeginSoon()
	defer stopReporting()

	var timedOut *history.Failure
	if timeout := m.Event.Timeout; timeout > 0 {
		timedOut = executor.Failure(executor.Timeout, fmt.Sprintf("timed out after %v", timeout))
		var stopTimeout func()
		a.ctx, stopTimeout = context.WithTimeoutCause(a.ctx, timeout, timedOut)
		defer stopTimeout()
	}
	var cancelAsSilent context.CancelCauseFunc
	if m.Event.Heartbeat > 0 {
		a.ctx, cancelAsSilent = context.WithCancelCause(a.ctx)
		defer cancelAsSilent(nil)
	}
	if a.unreserve != nil {
		context.AfterFunc(a.ctx, a.unreserve) // An activity that is abandoned must not keep the room.
	}
	watch := a.watchForAbandonment(timedOut)
	if m.Event.Heartbeat > 0 {
		a.heartbeat = startHeartbeat(m.Event.Heartbeat, func() { a.failAsSilent(cancelAsSilent, watch) })
	}
	ctx := executor.WithReports(a.contextForDatabase(watch, mayHaveBegun), a)
	a.call(ctx, activity, watch)
}

// contextForDatabase returns the activity's context, with what a database needs to commit the activity's own writes.
func (a *attempt) contextForDatabase(watch *abandonment, mayHaveBegun bool) context.Context {
	hub := a.runner.store.Hub
	if hub.Database == nil {
		return a.ctx
	}
	return storage.WithAttempt(a.ctx, &storage.Attempt{
		Hub:          hub,
		Held:         a.held,
		Item:         a.item.Stored,
		MayHaveBegun: mayHaveBegun,
		SetAbandonable: func(abandonable bool) {
			a.item.FailOnlyIfHeld()
			watch.setAbandonable(abandonable)
		},
	})
}

// call calls the activity's code, and finishes the item once there is room to store the result.
func (a *attempt) call(ctx context.Context, activity executor.Activity, watch *abandonment) {
	r := a.runner
	room := &resultRoom{results: r.results}
	defer room.free()
	returned := func(resultBytes int) {
		a.heartbeat.stop()
		watch.stop() // The wait for room does not count as the activity's time.
		room.take(r.phases.work, resultBytes)
	}

	// This result stands if the activity calls runtime.Goexit, and so never returns.
	result := executor.FailedWith(errGoexit)
	defer func() {
		size := len(result.Value.Text())
		if result.Kind == executor.Completed {
			r.results.noteSize(a.item.Message.Event.Name, size)
		}
		returned(size)
		a.finish(result)
	}()
	result = activity(executor.WithResultRoom(ctx, returned), a.item.Message)
	if executor.IsEngineFailure(result.Failure, executor.Panic) {
		r.log.Error("activity panicked", append(a.item.LogFields(), zap.String("stack", result.Failure.Stack))...)
	}
}

// finish does nothing the second time.
func (a *attempt) finish(result executor.ActivityResult) {
	a.finished.Do(func() {
		if result.Kind != executor.Completed && a.held.Err() != nil {
			// The worker is stopping or has lost the item, which is not the activity's failure.
			result = executor.ActivityResult{Kind: executor.Interrupted}
		}
		if result.Kind == executor.Failed {
			result.Failure = withReason(result.Failure, stopReason(a.ctx))
		}
		if outcome := outcomeName(result); outcome != "" && a.record != nil {
			a.record(outcome, result.Failure)
		}
		a.item.Finish(result)
	})
}

// stopReason returns why the engine has ended an activity's context, or nil if it has not.
func stopReason(ctx context.Context) *history.Failure {
	why, _ := errors.AsType[*history.Failure](context.Cause(ctx))
	return why
}

// withReason adds to an activity's failure why its context had ended. Why may be nil.
func withReason(f, why *history.Failure) *history.Failure {
	if why == nil || f.Is(why.Codes[0]) {
		return f
	}
	combined := *f
	combined.Type = why.Type
	combined.Message = why.Message + ": " + f.Message
	combined.Codes = slices.Concat(why.Codes, f.Codes)
	return &combined
}

// outcomeName labels a result in spans and metrics. It is empty if the activity has not run.
func outcomeName(result executor.ActivityResult) string {
	switch result.Kind {
	case executor.Completed:
		return "Completed"
	case executor.Failed:
		// An activity that was told to stop does not count among the failures.
		if result.Failure.Is(executor.Canceled) || result.Failure.Is(executor.Terminated) {
			return "Canceled"
		}
		return "Failed"
	case executor.Interrupted, executor.WorkerLost:
		return "Interrupted"
	default:
		return ""
	}
}
