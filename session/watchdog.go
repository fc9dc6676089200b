package session

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
)

// errNotYielding is wrapped together with the stack of the code.
var errNotYielding = errors.New("it is at")

// watchdog abandons code that does not yield. Go cannot end a goroutine, so it
// also remembers those that are still going, lest each new try leave another.
type watchdog struct {
	mu        sync.Mutex
	abandoned map[string]abandonedCall // by the ID of the execution or entity
	byName    map[codeName]int         // how many of those each code has
}

// watch runs fn, or gives up on it: after a time, or once broken is closed. It then calls cleanUp if fn ever returns.
func (w *watchdog) watch(name codeName, id string, broken <-chan struct{}, fn, cleanUp func()) error {
	returned, limit := make(chan struct{}), time.NewTimer(executor.YieldLimit)
	defer limit.Stop()
	go func() {
		defer close(returned)
		// Coroutines inherit the label, by which their stacks can be found.
		pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("taskhub", id)))
		fn()
	}()
	var err error
	select {
	case <-returned:
		return nil
	case <-broken:
		err = executor.ErrOwnGoroutine
	case <-limit.C:
		var profile strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // this form has labels, and no arguments, which could be payloads
		err = fmt.Errorf("%w:%s", errNotYielding, stackIn(profile.String(), id))
	}
	forget := w.abandon(name, id, err)
	go func() {
		<-returned
		cleanUp()
		forget()
	}()
	return err
}

// stackIn returns users' frames of the goroutine that has this label, runs under
// package task, and is not a parked coroutine.
func stackIn(profile, label string) string {
	const maxFrames, ours = 16, "github.com/taskhub-go/durable/task."
	for goroutine := range strings.SplitSeq(profile, "\n\n") {
		_, frames, labeled := strings.Cut(goroutine, ":"+strconv.Quote(label)+"}\n")
		users, _, inTask := strings.Cut(frames, "\t"+ours)
		if !labeled || !inTask || strings.Contains(users, "\titer.Pull") {
			continue
		}
		var stack []string
		for line := range strings.Lines(users) {
			if f := strings.Fields(line); len(f) > 3 && len(stack) < maxFrames {
				function, _, _ := strings.Cut(f[2], "+0x")
				stack = append(stack, "\n  "+function+" at "+strings.Join(f[3:], " "))
			}
		}
		if len(stack) > 0 {
			return strings.Join(stack, "")
		}
	}
	return " a place that could not be found"
}

// operate runs an entity's code, with a context that ends if that is abandoned.
func (w *watchdog) operate(ctx context.Context, code executor.Entity, id string, state history.Payload, operations []history.Message) (executor.Batch, error) {
	kind, _ := ids.SplitEntity(id)
	name := entityName(kind)
	if err := w.admit(name, id); err != nil {
		return executor.Batch{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var batch executor.Batch
	var err error
	if err := w.watch(name, id, nil, func() { batch, err = code(ctx, id, state, operations) }, func() {}); err != nil {
		return executor.Batch{}, err
	}
	return batch, err
}

// watched is an execution whose methods give up with errNotYielding.
type watched struct {
	code        executor.Execution // nil once it has ended or is abandoned
	name        codeName
	executionID string
	dog         *watchdog
	inputBytes  int
}

// size estimates the memory of the code, beside the payloads that the history's size counts.
func (x *watched) size() int {
	if sized, ok := x.code.(executor.Sized); ok {
		return x.inputBytes + sized.Size()
	}
	return x.inputBytes
}

// noteInput finds the input in an execution's first episode.
func (x *watched) noteInput(episode []history.Event) {
	if len(episode) > 1 && episode[1].Kind == history.ExecutionStarted {
		x.inputBytes = size(episode[1])
	}
}

func (x *watched) Replay(episode []history.Event) error {
	x.noteInput(episode)
	_, err := x.call(func(code executor.Execution) (executor.Outcome, error) {
		return executor.Outcome{}, code.Replay(episode)
	})
	return err
}

func (x *watched) Run(ctx context.Context, events []history.Event) (executor.Outcome, error) {
	x.noteInput(events)
	out, err := x.call(func(code executor.Execution) (executor.Outcome, error) { return code.Run(ctx, events) })
	if out.End != nil {
		x.code.Close() // it has no code left to run
		x.code = nil
	}
	return out, err
}

// Close is watched too, since it runs the code's deferred functions.
func (x *watched) Close() {
	if x.code != nil {
		_, _ = x.call(func(code executor.Execution) (executor.Outcome, error) {
			code.Close()
			return executor.Outcome{}, nil
		})
	}
}

func (x *watched) call(fn func(executor.Execution) (executor.Outcome, error)) (executor.Outcome, error) {
	var out executor.Outcome
	var err error
	code := x.code
	var broken <-chan struct{}
	if b, ok := code.(executor.Breakable); ok {
		broken = b.Broken()
	}
	if err := x.dog.watch(x.name, x.executionID, broken, func() { out, err = fn(code) }, code.Close); err != nil {
		x.code = nil
		return executor.Outcome{}, err
	}
	return out, err
}
