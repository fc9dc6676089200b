package worker

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/workitem"
)

// activityRunner runs the activities that the worker's dispatcher has admitted. It implements [workitem.Runner].
type activityRunner struct {
	workerID string
	log      *zap.Logger
	store    *commit.Store
	phases   *phases
	app      *appState

	cancels   *cancelWatcher
	abandoned *abandonedActivities
	results   *largeResults
}

func (r *activityRunner) CanBegin() bool { return !r.abandoned.isFull() }

func (r *activityRunner) HasPlace(m history.Message) (bool, error) {
	return r.store.HasPlace(r.phases.work, m)
}

func (r *activityRunner) RequireLatestFormat(ctx context.Context) error {
	return r.store.RequireLatestFormat(ctx)
}

// IsCalledOff also passes on what it has read, for the sake of an activity that goes on because it may have begun.
func (r *activityRunner) IsCalledOff(m history.Message) (bool, error) {
	state, err := r.store.ActivityState(r.phases.work, m)
	if err != nil {
		return false, err
	}
	if state.Terminated || state.Canceling {
		r.cancels.note(m.To, stopRequests{terminated: state.Terminated, canceling: state.Canceling})
	}
	return state.CalledOff, nil
}

// WhyStuck counts abandoned activities towards the limit of their name, since that limit protects what they call.
func (r *activityRunner) WhyStuck(name string, slots int) string {
	if r.abandoned.countOf(name) < slots {
		return ""
	}
	return r.abandonedProblem()
}

func (r *activityRunner) abandonedProblem() string {
	return fmt.Sprintf("cannot begin on worker %s, where %v; %s", r.workerID, errTooManyAbandoned, abandonedRemedy)
}

func (r *activityRunner) Run(activity executor.Activity, item *workitem.Item) {
	unreserve, err := r.results.reserveExpected(r.phases.fetch, item.Message.Event.Name)
	if err != nil {
		item.RetryLater()
		return
	}
	if unreserve != nil {
		defer unreserve()
		if !item.AdmitAfterWait() {
			return
		}
	}
	if r.awaitPendingResults(item) && r.admitOrGiveBack(item) {
		a := &attempt{runner: r, item: item, unreserve: unreserve}
		a.run(activity)
	}
}

// awaitPendingResults waits while too many large results are not stored yet. If it reports false, the item has been
// answered or given back.
func (r *activityRunner) awaitPendingResults(item *workitem.Item) bool {
	for !r.results.pending.HasBytes() {
		if err := r.results.pending.AwaitBytes(r.phases.fetch); err != nil {
			item.Release()
			return false
		}
		if !item.AdmitAfterWait() {
			return false
		}
	}
	return true
}

// admitOrGiveBack reports false, and gives the item back, if the worker must not begin any activity just now.
func (r *activityRunner) admitOrGiveBack(item *workitem.Item) bool {
	switch {
	case !r.app.active(): // The app was swapped out while the activity waited.
		item.Release()
		return false
	case r.abandoned.isFull():
		item.Stall(r.abandonedProblem())
		return false
	default:
		return true
	}
}
