package tasktest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

const nonDeterministic = "the orchestration is not deterministic (see the rules of replay in package task)"

const (
	// maxRepeats is how often a short run is repeated. A map of two keys changes its order only one time in eight.
	maxRepeats = 150
	// A longer run is repeated until about episodeBudget episodes have run, but at least minRepeats times.
	episodeBudget = 20_000
	minRepeats    = 2
	// betweenRepeats changes the day, the hour, the minute and the second that package time reports.
	betweenRepeats = day + 7*time.Hour + time.Minute + time.Second
)

// verify runs every execution again on the events that it had, and compares more
// than a replay does: inputs, times and the result.
func (r *recorder) verify(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	affordable := episodeBudget / max(len(r.episodes), 1)
	repeats := max(minRepeats, min(affordable, maxRepeats))
	for range repeats {
		advanceClock(betweenRepeats)
		for _, rec := range r.executions {
			if err := rec.verify(ctx); err != nil {
				return fmt.Errorf("%s (%s): %s: %w", rec.start.Name, rec.start.Target.InstanceID, nonDeterministic, err)
			}
		}
	}
	return nil
}

// advanceClock lets time go by, so that code which reads package time gets another answer.
func advanceClock(d time.Duration) {
	if time.Now().Add(d).Year() < lastYear {
		time.Sleep(d)
	}
}

// verify runs the code once more through all its episodes.
func (rec *recording) verify(ctx context.Context) error {
	x := rec.open(zap.NewNop())
	defer x.Close()
	for i, e := range rec.episodes {
		// In the run, each episode replayed the earlier ones in no time. Here time passes between them, which shows
		// code that measures it.
		if i > 0 {
			gap := e.time().Sub(rec.episodes[i-1].time())
			advanceClock(gap + time.Second)
		}
		if err := e.repeat(ctx, x); err != nil {
			return err
		}
	}
	return nil
}

// repeat plays the episode on x, and fails unless the outcome is the recorded one.
func (e *episode) repeat(ctx context.Context, x executor.Execution) error {
	if e.replayed {
		return x.Replay(e.events)
	}
	out, err := x.Run(ctx, e.events)
	if err != nil {
		return err
	}
	first := describeOutcome(e.outcome)
	second := describeOutcome(out)
	for i := range first {
		if first[i] != second[i] {
			return fmt.Errorf("on the same events it did\n  first: %.500s\n  then:  %.500s", first[i], second[i])
		}
	}
	return nil
}

// describeOutcome lists what an episode did. Only the last entry is "nothing more", so two lists of different lengths
// differ before the shorter one ends.
func describeOutcome(out executor.Outcome) (list []string) {
	events := out.Steps
	if out.End != nil {
		end := *out.End
		if end.Failure != nil {
			// The stack is left out, since its addresses differ from run to run.
			end.Failure = &history.Failure{Type: end.Failure.Type, Message: end.Failure.Message}
		}
		events = append(slices.Clip(events), end)
	}
	for _, e := range events {
		text, _ := json.Marshal(e) // It does not fail, since events are stored as JSON.
		list = append(list, string(text))
	}
	for _, w := range out.Items {
		list = append(list, fmt.Sprintf("sent %v to the stream %s", w.Values, w.Stream))
	}
	return append(list, "set the custom status "+out.CustomStatus.Text(), "nothing more")
}
