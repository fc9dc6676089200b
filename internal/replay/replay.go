// Package replay checks histories against code, outside any worker, and owns the form in which histories are exported
// for that. A check runs no activity, sends nothing and stores nothing.
package replay

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// episodeTimeout is how long the code may take over one episode.
const episodeTimeout = time.Minute

// StartEvent returns the ExecutionStarted event of a history, or the zero event if its code has not run.
func StartEvent(events []history.Event) history.Event {
	for _, e := range events {
		if e.Kind == history.ExecutionStarted {
			return e
		}
	}
	return history.Event{}
}

// Check replays a history, and returns how the code departs from it.
func Check(code executor.Executor, events []history.Event) error {
	start := StartEvent(events)
	if start.Kind == "" {
		return nil
	}
	open, ok := code.Orchestration(start.Name, start.Version)
	if !ok {
		return errors.New(executor.Lacking(code, start.Name, start.Version) + " is not registered")
	}
	events = withoutUnplayed(events)

	// The code may never return, so it runs in a goroutine that can be left behind. That goroutine sends the outcome of
	// each episode, and closes the channel when it has ended.
	outcomes := make(chan error, 1)
	go func() {
		defer close(outcomes)
		execution := open(zap.NewNop())
		defer execution.Close()
		for episode := range executor.Episodes(events) {
			isOnlyEpisode := len(episode) == len(events)
			if isEndedByEngine(episode, isOnlyEpisode) {
				return
			}
			err := execution.Replay(episode)
			outcomes <- err
			if err != nil {
				return
			}
		}
	}()
	return lastOutcome(outcomes)
}

// lastOutcome waits until the channel is closed, for at most episodeTimeout between two outcomes.
func lastOutcome(outcomes <-chan error) error {
	var last error
	for {
		select {
		case err, ok := <-outcomes:
			if !ok {
				return last
			}
			last = err
		case <-time.After(episodeTimeout):
			return fmt.Errorf("the orchestration ran or blocked for %v without waiting on a future", episodeTimeout)
		}
	}
}

// withoutUnplayed drops the events after the last episode, which the code has not seen yet.
func withoutUnplayed(events []history.Event) []history.Event {
	for i, e := range slices.Backward(events) {
		if e.Kind == history.OrchestratorCompleted {
			return events[:i+1]
		}
	}
	return nil
}

// isEndedByEngine reports whether an episode holds an end that the engine has made, and not the code.
func isEndedByEngine(episode []history.Event, isOnlyEpisode bool) bool {
	return slices.ContainsFunc(episode, func(e history.Event) bool {
		if e.Kind != history.ExecutionCompleted {
			return false
		}
		terminated := e.Status == history.Terminated
		canceledBeforeStart := e.Status == history.Canceled && isOnlyEpisode
		return terminated || canceledBeforeStart || executor.IsEngineFailure(e.Failure, executor.HistoryLimit)
	})
}
