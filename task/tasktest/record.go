package tasktest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/storage"
)

// recorder keeps every episode of a run.
type recorder struct {
	mu sync.Mutex
	// executions holds the recordings by execution ID.
	executions map[string]*recording
	// episodes lists the episodes of all executions, in the order in which they ran.
	episodes []*episode
}

// recording holds the episodes of one execution, and the means to run its code again.
type recording struct {
	open     executor.Orchestration
	start    history.Event
	episodes []*episode
}

type episode struct {
	events  []history.Event
	outcome executor.Outcome
	// replayed marks an episode that has no outcome. In a recording, that is one which a rewind has kept from an
	// earlier execution.
	replayed bool
}

// time returns the orchestration's clock in the episode.
func (e *episode) time() time.Time { return e.events[0].Time }

// recordingExecution is an execution that gives each new episode to a recorder. It also aborts the run at two faults
// that the engine would not report: a sleep on the real clock, and a call of an unknown activity.
type recordingExecution struct {
	executor.Execution
	recorder *recorder
	open     executor.Orchestration
	code     *executor.Registry
	abort    context.CancelCauseFunc

	// start is the execution's ExecutionStarted event, and past lists the episodes that it has played.
	start history.Event
	past  []*episode
}

func (x *recordingExecution) Replay(events []history.Event) error {
	x.addToPast(&episode{events: events, replayed: true})
	return x.Execution.Replay(events)
}

func (x *recordingExecution) Run(ctx context.Context, events []history.Event) (executor.Outcome, error) {
	began := time.Now()
	out, err := x.Execution.Run(ctx, events)
	if slept := time.Since(began); slept > 0 { // The fake clock moves only while all code is blocked.
		x.abort(fmt.Errorf("the orchestration waited for %v on the real clock; use ctx.Sleep", slept))
	}
	for _, step := range out.Steps {
		_, isRegistered := x.code.Activity(step.Name)
		if step.Kind == history.TaskScheduled && !isRegistered {
			x.abort(fmt.Errorf("activity %s is not registered; register it, or give it a fake", step.Name))
		}
	}
	x.addToPast(&episode{events: slices.Clone(events), outcome: out})
	x.recorder.addLastEpisode(x)
	out.Steps = inDefaultQueue(out.Steps)
	return out, err
}

// inDefaultQueue returns a copy of the steps, so that the kit's one worker can stand for the workers of every queue.
func inDefaultQueue(steps []history.Event) []history.Event {
	steps = slices.Clone(steps)
	for i := range steps {
		if steps[i].Kind == history.TaskScheduled {
			steps[i].Queue = storage.DefaultQueueName
		}
	}
	return steps
}

func (x *recordingExecution) addToPast(e *episode) {
	if len(x.past) == 0 {
		x.start = replay.StartEvent(e.events)
	}
	x.past = append(x.past, e)
}

// addLastEpisode records the episode that an execution has just run.
func (r *recorder) addLastEpisode(x *recordingExecution) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.executions == nil {
		r.executions = map[string]*recording{}
	}
	position := len(x.past) - 1
	last := x.past[position]
	id := x.start.Target.ExecutionID
	rec := r.executions[id]
	if rec == nil {
		rec = &recording{open: x.open, start: x.start, episodes: slices.Clone(x.past[:position])}
		r.executions[id] = rec
	}
	if position < len(rec.episodes) {
		*rec.episodes[position] = *last // An earlier try at this episode was not committed.
		return
	}
	rec.episodes = append(rec.episodes, last)
	r.episodes = append(r.episodes, last)
}

// steps returns every step of the run, each with the time of its episode.
func (r *recorder) steps() (steps []history.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.episodes {
		for _, step := range e.outcome.Steps {
			step.Time = e.time()
			steps = append(steps, step)
		}
	}
	return steps
}
