package taskhub

import (
	"context"
	"strconv"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// Run is a handle on an instance, typed by its result.
type Run[Out any] struct {
	hub *Hub
	awaited
	// event is set on a handle from RaiseOrStart. It is the message without its content.
	event *history.Message
}

// Find returns a handle on an instance that was started elsewhere. It reads nothing.
func Find[In, Out any](h *Hub, o task.Orchestration[In, Out], id string) *Run[Out] {
	return &Run[Out]{hub: h, awaited: awaited{id: id, name: string(o)}}
}

// ID returns the instance's ID.
func (r *Run[Out]) ID() string { return r.id }

// Result waits for the instance to finish, through any continue-as-new, and
// returns its output. If it failed, or was canceled or terminated, the error is a
// [*task.Failure]. Any other error says nothing of the outcome, and the instance
// goes on. A run that was purged or replaced gives [ErrNotFound].
func (r *Run[Out]) Result(ctx context.Context) (Out, error) {
	var zero Out
	in, err := r.awaitEnd(ctx)
	switch {
	case err != nil:
		return zero, err
	case in.Failure != nil:
		return zero, in.Failure
	default:
		return payload.Decode[Out]("the output of "+strconv.Quote(r.id), in.Output)
	}
}

func (r *Run[Out]) awaitEnd(ctx context.Context) (tracking.Instance, error) {
	if r.event != nil {
		return r.hub.waitForLastRun(ctx, r.awaited, *r.event)
	}
	return r.hub.wait(ctx, r.awaited, history.Status.Finished)
}
