// Package replay checks histories against code, outside any worker, and has the
// form in which histories are exported for that.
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

// patience is how long the code may take over one episode.
const patience = time.Minute

// Start returns the ExecutionStarted event of a history, or the zero event if its code has not run.
func Start(events []history.Event) history.Event {
	if i := slices.IndexFunc(events, func(e history.Event) bool { return e.Kind == history.ExecutionStarted }); i >= 0 {
		return events[i]
	}
	return history.Event{}
}

// Check replays a history, and returns how the code departs from it. It runs no
// activity and sends nothing.
func Check(code executor.Executor, events []history.Event) error {
	start := Start(events)
	if start.Kind == "" {
		return nil
	}
	open, ok := code.Orchestration(start.Name, start.Version)
	if !ok {
		return errors.New(executor.Lacking(code, start.Name, start.Version) + " is not registered")
	}
	for len(events) > 0 && events[len(events)-1].Kind != history.OrchestratorCompleted {
		events = events[:len(events)-1] // it has not been played yet
	}

	var err error
	progress := make(chan struct{}, 1)
	go func() {
		defer close(progress)
		x := open(zap.NewNop())
		defer x.Close()
		for episode := range executor.Episodes(events) {
			if slices.ContainsFunc(episode, func(e history.Event) bool { return endsWithoutCode(e, len(episode) == len(events)) }) {
				break
			}
			if err = x.Replay(episode); err != nil {
				return
			}
			progress <- struct{}{}
		}
	}()
	for {
		select {
		case _, going := <-progress:
			if !going {
				return err
			}
		case <-time.After(patience):
			return fmt.Errorf("the orchestration ran or blocked for %v without waiting on a future", patience)
		}
	}
}

// endsWithoutCode reports whether e is an end that the engine has made.
func endsWithoutCode(e history.Event, firstEpisode bool) bool {
	return e.Kind == history.ExecutionCompleted && (e.Status == history.Terminated ||
		(e.Status == history.Canceled && firstEpisode) ||
		executor.IsEngines(e.Failure, executor.HistoryLimit))
}
