package world

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// Start starts an instance under an ID.
func Start[In, Out any](p *Process, o task.Orchestration[In, Out], id string, in In) *taskhub.Run[Out] {
	p.World.Helper()
	run, err := taskhub.Start(p.World.Ctx(), p.Hub, o, in, &taskhub.StartOptions{ID: id})
	p.World.OK(err)
	return run
}

// StartMany starts n instances side by side. Each has its number as its input, and after the prefix in its ID.
func StartMany(p *Process, o task.Orchestration[int, int], prefix string, n int) {
	const lanes = 64
	p.World.Helper()
	ctx := p.World.Ctx()
	errs := make([]error, lanes)
	var wg sync.WaitGroup
	for lane := range lanes {
		wg.Go(func() {
			for i := lane; i < n && errs[lane] == nil; i += lanes {
				_, errs[lane] = taskhub.Start(ctx, p.Hub, o, i, &taskhub.StartOptions{ID: fmt.Sprint(prefix, i)})
			}
		})
	}
	wg.Wait()
	p.World.OK(errors.Join(errs...))
}

// Result waits for a run that must complete, and returns its output.
func Result[Out any](w *World, run *taskhub.Run[Out]) Out {
	w.Helper()
	out, err := run.Result(w.Ctx())
	w.OK(err)
	return out
}

// Failure waits for a run that must fail, and returns its failure.
func Failure[Out any](w *World, run *taskhub.Run[Out]) *task.Failure {
	w.Helper()
	_, err := run.Result(w.Ctx())
	f, ok := errors.AsType[*task.Failure](err)
	if !ok {
		w.Fatalf("error = %v, want a failure", err)
	}
	return f
}

// Raise sends an event to an instance.
func Raise[T any](p *Process, id string, e task.Event[T], v T) {
	p.World.Helper()
	p.World.OK(taskhub.Raise(p.World.Ctx(), p.Hub, id, e, v, nil))
}

// MustRewind rewinds an instance, with the reason "fixed".
func (p *Process) MustRewind(id string) {
	p.World.Helper()
	p.World.OK(p.Rewind(p.World.Ctx(), id, "fixed", nil))
}

// StatusOf returns the status of an instance that must exist.
func (p *Process) StatusOf(id string) tracking.Instance {
	p.World.Helper()
	in, err := p.Status(p.World.Ctx(), id, nil)
	p.World.OK(err)
	return in
}

// UntilStatus waits for an instance to have a status.
func (p *Process) UntilStatus(id string, want history.Status) {
	p.World.Helper()
	p.World.Until(id+" is "+string(want), func() bool { return p.StatusOf(id).Status == want })
}

// UntilStalled waits for an instance to stall, and returns the reason.
func (p *Process) UntilStalled(id string) (reason string) {
	p.World.Helper()
	p.World.Until(id+" stalls", func() bool {
		reason = p.StatusOf(id).Stalled
		return reason != ""
	})
	return reason
}

// Waits returns in words what an instance is waiting for.
func (p *Process) Waits(id string) string {
	p.World.Helper()
	waits, err := p.Explain(p.World.Ctx(), id, nil)
	p.World.OK(err)
	return fmt.Sprint(waits)
}

// UntilWaits waits for [Process.Waits] to mention a text.
func (p *Process) UntilWaits(id, text string) {
	p.World.Helper()
	p.World.Until(id+" waits for "+text, func() bool { return strings.Contains(p.Waits(id), text) })
}

// Events returns the events of one kind in an instance's history.
func (p *Process) Events(id string, kind history.Kind) (events []history.Event) {
	p.World.Helper()
	for e, err := range p.History(p.World.Ctx(), id, nil) {
		p.World.OK(err)
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

// Statuses returns the statuses of the instances that match a query, by ID.
func (p *Process) Statuses(q tracking.Query) map[string]history.Status {
	p.World.Helper()
	all := map[string]history.Status{}
	for in, err := range p.List(p.World.Ctx(), q, nil) {
		p.World.OK(err)
		all[in.ID] = in.Status
	}
	return all
}

// Signal sends an operation to an entity.
func Signal[S, In, Out any](p *Process, op task.Operation[S, In, Out], id task.EntityID[S], in In) {
	p.World.Helper()
	p.World.OK(taskhub.Signal(p.World.Ctx(), p.Hub, op, id, in, nil))
}

// State returns the state of an entity, or the zero value if the entity has none.
func State[S any](p *Process, id task.EntityID[S]) S {
	p.World.Helper()
	e, err := taskhub.GetEntity(p.World.Ctx(), p.Hub, id, nil)
	if !errors.Is(err, taskhub.ErrNotFound) {
		p.World.OK(err)
	}
	return e.State
}
