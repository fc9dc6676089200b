package executor

import (
	"cmp"
	"context"
	"strconv"

	"github.com/taskhub-go/durable/history"
)

// Activity runs the TaskScheduled event of a message.
type Activity func(ctx context.Context, m history.Message) ActivityResult

// ActivityResult is what has come of one delivery of an activity. Its Kind says which fields are set.
type ActivityResult struct {
	Kind  ResultKind
	Value history.Payload
	// Typed says that Value was made from a Go type.
	Typed   bool
	Failure *history.Failure
	// Problem says for a person why the input cannot be read, or is too large.
	Problem string
}

// ResultKind tells an activity's outcome from the ways in which a delivery can end without one.
type ResultKind uint8

// Only the first two kinds are outcomes, which the orchestration gets. After the others the activity comes again.
const (
	// Completed says that the activity has returned Value.
	Completed ResultKind = iota
	// Failed says that the activity has failed with Failure, or is not to begin.
	Failed
	// Declined says that the activity has not run, and is left for later or for another worker.
	Declined
	// NotRegistered says that the activity has not run, because no code for it could be found.
	NotRegistered
	// InputUnreadable says that the activity has not run, because this code cannot read its input.
	InputUnreadable
	// TooLarge says that the activity has not run, because its input is too large for the processes that have its code.
	TooLarge
	// Interrupted says that the process that ran the activity has stopped in order. It may have begun.
	Interrupted
	// WorkerLost says that the process that ran the activity has died. That counts against the activity.
	WorkerLost
)

// ResultOf returns the result of an activity that has returned a value, or else a failure.
func ResultOf(value history.Payload, failure *history.Failure) ActivityResult {
	if failure != nil {
		return FailedWith(failure)
	}
	return ActivityResult{Kind: Completed, Value: value}
}

// FailedWith returns the result of an activity that has failed.
func FailedWith(failure *history.Failure) ActivityResult {
	return ActivityResult{Kind: Failed, Failure: failure}
}

// ActivityKey returns the idempotency key of a TaskScheduled event of that execution.
func ActivityKey(executionID string, e history.Event) string {
	return cmp.Or(e.Key, executionID+":"+strconv.Itoa(FirstStep(e)))
}
