package instance

import (
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/kinds"
)

// PreviewedCall is a call that a rewind would repeat or keep.
type PreviewedCall struct {
	// First and Last are the steps of its first and its last attempt.
	First, Last history.Event
	// Key is the idempotency key of an activity.
	Key     string
	Repeats bool
	// Failure is that of the last attempt, or nil.
	Failure *history.Failure
}

// PreviewRewind describes the calls and one-way messages of a failed record that has this played history.
func (r *Record) PreviewRewind(past []history.Event) (calls []PreviewedCall) {
	h := indexHistory(past)
	blamed := h.blamedCalls()
	calledOff := map[int]bool{}
	for _, e := range past {
		for _, step := range e.CalledOff {
			calledOff[step] = true
		}
	}
	for _, first := range past {
		if !first.Kind.IsStep() || !runsElsewhere(first.Kind) || first.Attempt > 1 {
			continue
		}
		last := h.lastAttempt[first.Step]
		call := PreviewedCall{First: first, Last: h.step(last), Failure: h.failureOf(last)}
		if first.Kind == history.TaskScheduled {
			call.Key = executor.ActivityKey(r.instance.ExecutionID, first)
		}
		// The code gives up again on a call that it had called off.
		if kinds.GetsReply(first) && !calledOff[last] {
			call.Repeats = blamed[first.Step] || !h.isAnswered(last) || h.wasRetried(last)
		}
		calls = append(calls, call)
	}
	return calls
}
