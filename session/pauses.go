package session

import (
	"slices"

	"github.com/taskhub-go/durable/history"
)

// sdkPauses returns the timers that an SDK's retry policy has set between the attempts of a call, each with the
// first step of that call. Go code marks such a timer as it sets it, but an SDK's looks like any other. So a pause
// is taken to be the timer that was set in the episode that played a failure, and that fired last before the retry.
func sdkPauses(events []history.Event) (callOf map[int]int) {
	isRetry := func(e history.Event) bool { return e.Action != nil && e.Attempt > 1 }
	if !slices.ContainsFunc(events, isRetry) {
		return nil
	}
	callOf = map[int]int{}
	var (
		episode      int
		firstStepOf  = map[int]int{}   // by the step of a retry
		failedIn     = map[int]int{}   // the episode of a call's latest failure, by its first step
		setIn        = map[int]int{}   // the episode of a timer, by its step
		firedByStart = map[int][]int{} // the timers that have fired, by the episode that set them
	)
	for _, e := range events {
		switch {
		case e.Kind == history.OrchestratorStarted:
			episode++
		case e.Kind == history.TimerCreated:
			setIn[e.Step] = episode
		case e.Kind == history.TimerFired:
			firedByStart[setIn[e.Step]] = append(firedByStart[setIn[e.Step]], e.Step)
		case e.Kind == history.TaskFailed || e.Kind == history.ChildFailed:
			call, wasRetry := firstStepOf[e.Step]
			if !wasRetry {
				call = e.Step
			}
			failedIn[call] = episode
		case isRetry(e):
			firstStepOf[e.Step] = e.FirstStep
			fired := firedByStart[failedIn[e.FirstStep]]
			if last := len(fired) - 1; last >= 0 {
				callOf[fired[last]] = e.FirstStep
				firedByStart[failedIn[e.FirstStep]] = fired[:last]
			}
		}
	}
	return callOf
}
