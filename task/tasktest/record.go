package tasktest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/replay"
)

const nonDeterministic = "the orchestration is not deterministic (see the rules of replay in package task)"

// repeats is how often a short run is repeated. A map of two keys changes its order only one time in eight.
const repeats = 150

// recorder keeps every episode of a run.
type recorder struct {
	mu         sync.Mutex
	executions map[string]*recording // by execution ID
	episodes   []*episode            // in the order in which they ran
}

type recording struct {
	open     executor.Orchestration
	start    history.Event
	episodes []*episode
}

type episode struct {
	events  []history.Event
	outcome executor.Outcome
	// replayed marks one that a rewind has kept from an earlier execution.
	replayed bool
}

// recorded is an execution that tells its recorder what it does.
type recorded struct {
	executor.Execution
	*recorder
	open  executor.Orchestration
	code  executor.Executor
	abort context.CancelCauseFunc

	start history.Event
	past  []*episode
}

func (r *recorder) wrap(open executor.Orchestration, code executor.Executor, abort context.CancelCauseFunc) executor.Orchestration {
	return func(log *zap.Logger) executor.Execution {
		return &recorded{Execution: open(log), recorder: r, open: open, code: code, abort: abort}
	}
}

func (x *recorded) Replay(events []history.Event) error {
	x.note(&episode{events: events, replayed: true})
	return x.Execution.Replay(events)
}

func (x *recorded) note(e *episode) {
	x.past = append(x.past, e)
	if len(x.past) == 1 {
		x.start = replay.Start(e.events)
	}
}

func (x *recorded) Run(ctx context.Context, events []history.Event) (executor.Outcome, error) {
	began := time.Now()
	out, err := x.Execution.Run(ctx, events)
	if slept := time.Since(began); slept > 0 {
		x.abort(fmt.Errorf("the orchestration waited for %v on the real clock; use ctx.Sleep", slept))
	}
	for _, step := range out.Steps {
		if _, known := x.code.Activity(step.Name, step.Version); step.Kind == history.TaskScheduled && !known {
			x.abort(fmt.Errorf("activity %s is not registered; register it, or give it a fake", step.Name))
		}
	}
	e := &episode{events: slices.Clone(events), outcome: out}
	x.note(e)

	x.mu.Lock()
	defer x.mu.Unlock()
	if x.executions == nil {
		x.executions = map[string]*recording{}
	}
	rec, n := x.executions[x.start.Target.ExecutionID], len(x.past)-1
	if rec == nil {
		rec = &recording{x.open, x.start, slices.Clone(x.past[:n])}
		x.executions[x.start.Target.ExecutionID] = rec
	}
	if n < len(rec.episodes) {
		*rec.episodes[n] = *e // the one before was not committed
	} else {
		rec.episodes, x.episodes = append(rec.episodes, e), append(x.episodes, e)
	}
	return out, err
}

// steps returns every step of the run, each with the time of its episode.
func (r *recorder) steps() (steps []history.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.episodes {
		for _, step := range e.outcome.Steps {
			step.Time = e.events[0].Time
			steps = append(steps, step)
		}
	}
	return steps
}

// verify runs every execution again on the events that it had, and compares more
// than a replay does: inputs, times and the result.
func (r *recorder) verify(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for range max(min(repeats, 20_000/max(len(r.episodes), 1)), 2) {
		pass(day + 7*time.Hour + time.Minute + time.Second)
		for _, rec := range r.executions {
			if err := rec.verify(ctx); err != nil {
				return fmt.Errorf("%s (%s): %s: %w", rec.start.Name, rec.start.Target.InstanceID, nonDeterministic, err)
			}
		}
	}
	return nil
}

// pass lets time go by, so that code which reads the real clock shows. The fake one ends in the year 2262.
func pass(d time.Duration) {
	if time.Now().Add(d).Year() < 2200 {
		time.Sleep(d)
	}
}

func (rec *recording) verify(ctx context.Context) error {
	x := rec.open(zap.NewNop())
	defer x.Close()
	for i, e := range rec.episodes {
		if i > 0 { // in the run, each episode replayed those before it in no time
			pass(e.events[0].Time.Sub(rec.episodes[i-1].events[0].Time) + time.Second)
		}
		if e.replayed {
			if err := x.Replay(e.events); err != nil {
				return err
			}
			continue
		}
		out, err := x.Run(ctx, e.events)
		if err != nil {
			return err
		}
		first, second := doings(e.outcome), doings(out)
		for i := range first {
			if first[i] != second[i] {
				return fmt.Errorf("on the same events it did\n  first: %.500s\n  then:  %.500s", first[i], second[i])
			}
		}
	}
	return nil
}

// doings lists what an episode did, in a form that compares. Only the last entry is "nothing more".
func doings(out executor.Outcome) (list []string) {
	events := out.Steps
	if out.End != nil {
		end := *out.End
		if end.Failure != nil {
			end.Failure = &history.Failure{Type: end.Failure.Type, Message: end.Failure.Message} // a stack has addresses
		}
		events = append(slices.Clip(events), end)
	}
	for _, e := range events {
		text, _ := json.Marshal(e) // events are stored this way
		list = append(list, string(text))
	}
	return append(list, "set the custom status "+out.CustomStatus.Text(), "nothing more")
}
