package instance

import (
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/lazy"
)

// indexedHistory is the history of an execution, with its steps and replies looked up by number.
//
// A call is an activity, a child or an operation with all its attempts, and is known by its first step.
type indexedHistory struct {
	events []history.Event
	// end is the position of ExecutionCompleted. No code has seen the events after it.
	end int
	// stepAt and replyAt hold positions, by step.
	stepAt, replyAt map[int]int
	// lastAttempt holds the step of each call's last attempt.
	lastAttempt map[int]int
	// sdkPauses holds the call of each timer that an SDK's retry policy has set.
	sdkPauses map[int]int
	// decided holds the attempts that a retry policy in Go has decided on.
	decided map[attempt]bool
	// passedOver holds the places that the episodes list as PassedOver.
	passedOver map[int]bool
}

type attempt struct {
	call, number int
}

func indexHistory(events []history.Event) indexedHistory {
	h := indexedHistory{
		events:      events,
		end:         len(events) - 1,
		stepAt:      map[int]int{},
		replyAt:     map[int]int{},
		lastAttempt: map[int]int{},
		sdkPauses:   findSDKPauses(events),
		decided:     map[attempt]bool{},
	}
	for i, e := range events {
		for _, place := range e.PassedOver {
			lazy.Put(&h.passedOver, place, true)
		}
		switch {
		case e.Kind == history.ExecutionCompleted:
			h.end = i
		case e.Kind.Answers() != "":
			h.replyAt[e.Step] = i
		case e.Kind == history.TimerCreated:
			h.stepAt[e.Step] = i
			if e.Attempt > 1 {
				h.decided[attempt{e.FirstStep, e.Attempt}] = true
			}
		case e.Kind.IsStep():
			h.stepAt[e.Step] = i
			h.lastAttempt[executor.FirstStep(e)] = e.Step
		}
	}
	return h
}

func (h indexedHistory) step(number int) history.Event { return h.events[h.stepAt[number]] }

// callOf returns the call that a step is an attempt of, or a pause in.
func (h indexedHistory) callOf(step int) int {
	if call, isPause := h.sdkPauses[step]; isPause {
		return call
	}
	return executor.FirstStep(h.step(step))
}

// lastStepOf returns the step of the last attempt of a call, or that of a timer itself.
func (h indexedHistory) lastStepOf(first history.Event) int {
	if first.Kind == history.TimerCreated {
		return first.Step
	}
	return h.lastAttempt[first.Step]
}

// wasRetried reports whether the code decided on another attempt after a step had failed.
func (h indexedHistory) wasRetried(step int) bool {
	next := max(h.step(step).Attempt, 1) + 1
	return h.decided[attempt{h.callOf(step), next}]
}

func (h indexedHistory) isAnswered(step int) bool { return h.replyAt[step] > 0 }

// failureOf returns nil for a step that has succeeded, or has no reply.
func (h indexedHistory) failureOf(step int) *history.Failure {
	if !h.isAnswered(step) {
		return nil
	}
	return h.events[h.replyAt[step]].Failure
}

// hasFailed reports whether the last attempt of a call has failed.
func (h indexedHistory) hasFailed(call int) bool { return h.failureOf(h.lastAttempt[call]) != nil }

// episodeStart returns the position at which the episode of a position begins.
func (h indexedHistory) episodeStart(position int) int {
	for position > 0 && h.events[position].Kind != history.OrchestratorStarted {
		position--
	}
	return position
}

// blamedCalls returns the calls that a rewind makes again. Those are the calls that the code has blamed for its
// failure, and the calls that failed after the code last moved on.
//
// A failure that the code has moved on from stands. To run both that call and what the code did in its place could do a
// thing twice.
func (h indexedHistory) blamedCalls() map[int]bool {
	blamed := map[int]bool{}
	for _, call := range h.events[h.end].Blame {
		blamed[call] = true
	}
	// An execution that failed again while it was catching up does not show what the code had moved on from.
	if h.events[h.episodeStart(h.end)].Repeated {
		return blamed
	}
	for _, e := range slices.Backward(h.events[:h.end]) {
		if h.showsMovingOn(e) {
			break
		}
		if e.Kind.Answers() != "" && e.Failure != nil && h.hasFailed(h.callOf(e.Step)) {
			blamed[h.callOf(e.Step)] = true
		}
	}
	return blamed
}

// showsMovingOn reports whether an event is a new step that has not failed. A retry is not new. Nor does the release of
// a lock count, a reply to a request, or a timer that never fired, since code that is about to fail has those too.
func (h indexedHistory) showsMovingOn(e history.Event) bool {
	switch {
	case !e.Kind.IsStep(), h.callOf(e.Step) != e.Step:
		return false
	case e.Kind == history.LockReleased, e.Kind == history.RequestAnswered:
		return false
	case e.Kind == history.TimerCreated:
		return h.isAnswered(e.Step)
	default:
		return !h.hasFailed(e.Step)
	}
}

// cutBefore returns the position of the first episode that a rewind removes.
func (h indexedHistory) cutBefore(blamed map[int]bool) int {
	first := h.end
	for call := range blamed {
		if h.isAnswered(call) {
			first = min(first, h.replyAt[call])
		}
	}
	return h.episodeStart(first)
}

// findSDKPauses returns the timers that an SDK's retry policy has set between the attempts of a call, each with that
// call. Go code marks such a timer as it sets it, but an SDK's timer looks like any other. So a pause is taken to be
// the timer that was set in the episode that played a failure, and that fired last before the retry.
func findSDKPauses(events []history.Event) (callOfPause map[int]int) {
	var (
		episode     int
		callOfRetry map[int]int   // The key is the step of the retry.
		failedIn    map[int]int   // This is the episode of each call's latest failure.
		setIn       map[int]int   // This is the episode of each timer.
		firedOf     map[int][]int // These are the timers that have fired, by the episode that set them.
	)
	for _, e := range events {
		switch {
		case e.Kind == history.OrchestratorStarted:
			episode++
		case e.Kind == history.TimerCreated:
			lazy.Put(&setIn, e.Step, episode)
		case e.Kind == history.TimerFired:
			set := setIn[e.Step]
			lazy.Put(&firedOf, set, append(firedOf[set], e.Step))
		case e.Kind == history.TaskFailed, e.Kind == history.ChildFailed:
			call, wasRetry := callOfRetry[e.Step]
			if !wasRetry {
				call = e.Step
			}
			lazy.Put(&failedIn, call, episode)
		case e.Action != nil && e.Attempt > 1:
			lazy.Put(&callOfRetry, e.Step, e.FirstStep)
			failed := failedIn[e.FirstStep]
			if fired := firedOf[failed]; len(fired) > 0 {
				lazy.Put(&callOfPause, fired[len(fired)-1], e.FirstStep)
				firedOf[failed] = fired[:len(fired)-1]
			}
		}
	}
	return callOfPause
}
