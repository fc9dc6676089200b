package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/workitem"
)

// activityBytes bounds the inputs of the activities that run at a time.
const activityBytes = 256 << 20

var exited = executor.Failure(executor.Panic, "the activity called runtime.Goexit")

// admit waits until an activity may begin. If it reports false, it has answered the activity or given it back.
func (w *Worker) admit(d *mail.Delivery) bool {
	for !w.results.pending.HasBytes() {
		if err := w.results.pending.AwaitBytes(w.fetch); err != nil {
			w.cfg.Office.HandBack(w.cleanup, d)
			return false
		}
		if !w.isWanted(d, true) {
			return false
		}
	}
	switch {
	case !w.app.active(): // the app was swapped out while the activity waited to begin
		w.cfg.Office.HandBack(w.cleanup, d)
	case w.abandoned.full.Load():
		w.refuseForAbandoned(d)
	default:
		return true
	}
	return false
}

// execute runs one attempt, and answers for it exactly once.
func (w *Worker) execute(activity executor.Activity, d *mail.Delivery) {
	unreserve, err := w.results.reserve(w.fetch, d.Event.Name)
	if err != nil {
		workitem.PutBack(w.cleanup, w.cfg.Office, d)
		return
	}
	if unreserve != nil {
		defer unreserve()
		if !w.isWanted(d, true) { // it may have waited
			return
		}
	}
	if !w.admit(d) {
		return
	}
	m := d.Message // once it is answered, d may become the reply
	held, cancel := d.WithLock(w.work)
	defer cancel()
	ctx, forget := w.lookout.watch(held, m)
	defer forget()
	var once sync.Once
	mayHaveBegun, neverRan := d.MayHaveBegun(), func() {}
	report := func(string, *history.Failure) {}
	answer := func(result history.Payload, failure *history.Failure) {
		once.Do(func() {
			switch {
			case failure != nil && held.Err() != nil, failure == executor.Interrupted:
				report("Interrupted", nil)
				w.cfg.Office.HandBack(w.cleanup, d) // it was interrupted, which is not its failure
			case failure == executor.Declined:
				neverRan()
				workitem.PutBack(w.cleanup, w.cfg.Office, d)
			case failure == executor.Unwanted:
				neverRan()
				w.unknown(d)
			case executor.IsEngines(failure, executor.UnreadableInput) && len(failure.Codes) == 0:
				neverRan()
				w.unreadable(d, failure.Message)
			case failure == executor.Lost:
				report("Interrupted", nil)
				w.cfg.Office.Forfeit(w.cleanup, d)
			case failure != nil:
				failure = withCause(failure, context.Cause(ctx))
				report(outcomeOf(failure), failure)
				workitem.Fail(w.cleanup, w.cfg.Office, d, failure)
			default:
				report("Completed", nil)
				_, inGo := w.cfg.Executor.Activity(m.Event.Name, m.Event.Version)
				workitem.Complete(w.cleanup, w.cfg.Office, d, result, inGo && m.Event.Typed)
			}
		})
	}
	// After a cancel, one that may have run before gets the chance to say so.
	if why, halted := errors.AsType[*history.Failure](context.Cause(ctx)); halted && (why.Is(executor.Terminated) || !mayHaveBegun) {
		answer(history.Payload{}, why)
		return
	}
	neverRan = d.Begin(w.cfg.Office.Hub.Now())
	ctx = executor.WithBeginCheck(ctx, w.beginCheck(m, mayHaveBegun))

	ctx, report = w.cfg.Office.Hub.Telemetry.Activity(ctx, m)
	if d.Tries > 0 { // so the status may say that it is stuck
		m := m // only this copy escapes to the heap
		defer time.AfterFunc(young, func() { workitem.Running(held, w.cfg.Office, m) }).Stop()
	}
	var late *history.Failure
	if limit := m.Event.Timeout; limit > 0 {
		late = executor.Failure(executor.Timeout, fmt.Sprintf("timed out after %v", limit))
		ctx, cancel = context.WithTimeoutCause(ctx, limit, late)
		defer cancel()
	}
	deadlines := w.watchDeadlines(ctx, d, late, func(f *history.Failure) { answer(history.Payload{}, f) })
	if unreserve != nil {
		context.AfterFunc(ctx, unreserve) // one that is abandoned must not keep the room
	}
	resultRoom := &resultRoom{results: w.results}
	defer resultRoom.free()
	returned := func(resultBytes int) {
		deadlines.stop() // the wait for room is not the activity's time
		resultRoom.take(w.work, resultBytes)
	}
	activityCtx := executor.WithResultRoom(ctx, returned) // A deadline may be reading ctx by now.

	// These stand if the activity calls runtime.Goexit, and so never returns.
	result, failure := history.Payload{}, exited
	defer func() {
		if failure == nil {
			w.results.noteSize(m.Event.Name, len(result.Text()))
		}
		returned(len(result.Text()))
		answer(result, failure)
	}()
	result, failure = activity(activityCtx, m)
	if executor.IsEngines(failure, executor.Panic) {
		w.cfg.Log.Error("activity panicked", append(activityFields(m), zap.String("stack", failure.Stack))...)
	}
}

// withCause adds to an activity's failure why the engine had ended its context, if it had.
func withCause(f *history.Failure, cause error) *history.Failure {
	why, ok := errors.AsType[*history.Failure](cause)
	if f == nil || !ok || f.Is(why.Codes[0]) {
		return f
	}
	with := *f
	with.Type, with.Message, with.Codes = why.Type, why.Message+": "+f.Message, slices.Concat(why.Codes, f.Codes)
	return &with
}

// outcomeOf keeps an activity that was told to stop out of the count of failures.
func outcomeOf(f *history.Failure) string {
	if f.Is(executor.Canceled) || f.Is(executor.Terminated) {
		return "Canceled"
	}
	return "Failed"
}

func activityFields(m history.Message) []zap.Field {
	return []zap.Field{zap.String("instance", m.To.InstanceID), zap.String("activity", m.Event.Name)}
}
