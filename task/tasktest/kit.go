package tasktest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// Kit is the setting of one [Run] or [Kit.RunSchedule]. Set it up before that, and ask it about the run afterwards.
type Kit struct {
	// Start configures the instance. Its ID is "test" by default.
	Start taskhub.StartOptions
	// Limit is how long, on the fake clock, the instance may take. The default is five years.
	Limit time.Duration
	// StartTime is what the fake clock shows when the instance starts. It can be from 2000 to 2199, and the default is
	// midnight UTC on 1 January 2000.
	StartTime time.Time

	t    *testing.T
	code *task.Registry
	// fakes has a registry for each fake, in the order of the calls.
	fakes   []*task.Registry
	actions []action
	// states holds the entities' states by ID. The run replaces those that were set up by those that it leaves.
	states map[string]history.Payload
	// schedules holds the one that is to run, if any.
	schedules map[string]schedule.Defined

	// The run sets these.
	ran          bool
	began        time.Time
	elapsed      time.Duration
	customStatus history.Payload
	streams      map[string][]taskhub.Item[history.Payload]
	recorder     recorder
}

// action is something that a client does during the run.
type action struct {
	after time.Duration
	do    func(ctx context.Context, hub *taskhub.Hub, id string) error
}

// New returns a kit that runs the code in reg, and leaves reg as it is.
func New(t *testing.T, reg *task.Registry) *Kit {
	return &Kit{t: t, code: reg, states: map[string]history.Payload{}}
}

// Fake has fn run in place of an activity, whether or not that is registered. It also replaces an earlier fake.
// Activities run side by side, so fn must be safe for that if the orchestration fans out.
func Fake[In, Out any](k *Kit, a task.Activity[In, Out], fn func(context.Context, In) (Out, error)) {
	a.Register(k.addFake(), fn)
}

// FakeChild has fn run in place of an orchestration. It must follow the rules of replay.
func FakeChild[In, Out any](k *Kit, o task.Orchestration[In, Out], fn func(*task.Context, In) (Out, error)) {
	o.Register(k.addFake(), fn)
}

// addFake returns an empty registry, whose code outranks that of the earlier fakes.
func (k *Kit) addFake() *task.Registry {
	reg := task.NewRegistry()
	k.fakes = append(k.fakes, reg)
	return reg
}

// Raise has an event raised on the instance, so long after its start.
func Raise[T any](k *Kit, after time.Duration, e task.Event[T], v T) {
	k.At(after, func(ctx context.Context, hub *taskhub.Hub, id string) error {
		return taskhub.Raise(ctx, hub, id, e, v, nil)
	})
}

// Cancel has the instance canceled, so long after its start.
func (k *Kit) Cancel(after time.Duration) {
	k.At(after, func(ctx context.Context, hub *taskhub.Hub, id string) error {
		return hub.Cancel(ctx, id, "", nil)
	})
}

// Reset has the instance reset to before a step, so long after its start. It must still be live then. The step is a
// name or a number, as for [taskhub.Hub.FindStep], and options may be nil.
//
// [Calls] and [Kit.Steps] then list what the code has asked for both before and after the reset.
func (k *Kit) Reset(after time.Duration, step string, options *taskhub.ResetOptions) {
	k.At(after, func(ctx context.Context, hub *taskhub.Hub, id string) error {
		number, _, err := hub.FindStep(ctx, id, step, nil)
		if err != nil {
			return err
		}
		return hub.Reset(ctx, id, number, options)
	})
}

// At has fn called so long after the start, with the hub and the instance's ID,
// for whatever else a client may do. An error fails the test.
func (k *Kit) At(after time.Duration, fn func(ctx context.Context, hub *taskhub.Hub, id string) error) {
	k.actions = append(k.actions, action{after, fn})
}

// SetState gives an entity the state that it has when the run begins.
func SetState[S any](k *Kit, id task.EntityID[S], state S) {
	k.t.Helper()
	stored, err := payload.Encode("the state", state)
	if err != nil {
		k.t.Fatal("tasktest: ", err)
	}
	k.states[string(id)] = stored
}

// State returns the state of an entity after the run, and whether it has any.
func State[S any](k *Kit, id task.EntityID[S]) (S, bool) {
	k.t.Helper()
	stored, ok := k.states[string(id)]
	return decode[S](k, "the state", stored), ok
}

// CustomStatus returns the last custom status of the instance.
func CustomStatus[T any](k *Kit) T {
	k.t.Helper()
	return decode[T](k, "the custom status", k.customStatus)
}

// Elapsed returns how long the instance took on the fake clock.
func (k *Kit) Elapsed() time.Duration { return k.elapsed }

// Call is one attempt of an activity or a child.
type Call[In any] struct {
	Input In
	// After is how long after the start it was asked for.
	After time.Duration
	// Attempt counts from 1.
	Attempt int
}

// Calls returns the attempts of an activity in order, those of children included.
func Calls[In, Out any](k *Kit, a task.Activity[In, Out]) []Call[In] {
	k.t.Helper()
	return calls[In](k, history.TaskScheduled, string(a))
}

// ChildCalls returns the calls and starts of an orchestration by others, in order.
func ChildCalls[In, Out any](k *Kit, o task.Orchestration[In, Out]) []Call[In] {
	k.t.Helper()
	return calls[In](k, history.ChildCreated, string(o))
}

// Steps returns the names of the activities, children and operations that were
// asked for, in order, and once for each attempt.
func (k *Kit) Steps() (names []string) {
	named := []history.Kind{history.TaskScheduled, history.ChildCreated, history.EntityCalled, history.EntitySignaled}
	for _, e := range k.recorder.steps() {
		if slices.Contains(named, e.Kind) {
			names = append(names, e.Name)
		}
	}
	return names
}

func calls[In any](k *Kit, kind history.Kind, name string) (all []Call[In]) {
	k.t.Helper()
	for _, e := range k.recorder.steps() {
		if e.Kind == kind && e.Name == name {
			all = append(all, Call[In]{
				Input:   decode[In](k, "the input", e.Payload),
				After:   e.Time.Sub(k.began),
				Attempt: max(e.Attempt, 1),
			})
		}
	}
	return all
}

func decode[T any](k *Kit, what string, p history.Payload) T {
	k.t.Helper()
	v, err := payload.Decode[T](what, p)
	if err != nil {
		k.t.Fatal("tasktest: ", err)
	}
	return v
}
