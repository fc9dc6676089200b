package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/request"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/session/follow"
	"github.com/taskhub-go/durable/task"
)

// AskOptions configures [Ask].
type AskOptions struct {
	// Key makes a call that is repeated count once. Of the requests of one name that carry the same key, the instance
	// handles the first, and all get its outcome. That holds for at least 24 hours, also once the run has continued as
	// new, finished or been replaced. It ends with a purge.
	Key string
	// Expect refuses the call if the instance is another run than this.
	Expect Expected

	_ growing
}

// Ask sends a request to a live instance, and waits until its reply is committed.
//
// If the orchestration replies with an error, that is a [*task.Failure]. Ask fails with:
//   - [ErrInvalid] if the orchestration cannot read the input,
//   - [ErrNotFound] or [ErrBusy] if the request is not sent,
//   - [ErrFinished] if the instance has ended without a reply,
//   - [ErrNoReply] if it has ended or continued as new without one, and may have taken the request. After an end the
//     error matches ErrFinished too.
//
// If ctx ends or the hub closes during the wait, the request stands. Ask again with the same key for its reply.
func Ask[In, Out any](
	ctx context.Context, h *Hub, id string, r task.Request[In, Out], in In, options *AskOptions,
) (out Out, err error) {
	value, err := payload.Encode("the request", in)
	if err == nil {
		e := history.Event{Kind: history.RequestReceived, Name: string(r), Payload: value, Typed: !payload.IsRaw[In]()}
		value, err = h.ask(ctx, id, e, orZero(options))
	}
	if err == nil {
		out, err = decodeReply[Out](value)
	}
	if failure, isReply := errors.AsType[*task.Failure](err); isReply {
		return out, failure
	}
	if err != nil {
		return out, fmt.Errorf("ask %.60q of %.60q: %w", r, id, err)
	}
	return out, nil
}

func decodeReply[Out any](value history.Payload) (Out, error) {
	out, err := payload.Decode[Out]("the reply", value)
	if err != nil {
		return out, fmt.Errorf("the request has been handled, but %w", err)
	}
	return out, nil
}

func (h *Hub) ask(ctx context.Context, id string, e history.Event, o AskOptions) (history.Payload, error) {
	err := cmp.Or(limit.CheckName("request name", e.Name), h.checkFollowable(id, o.Expect))
	if err != nil {
		return history.Payload{}, err
	}
	h.notices.listen()
	e.Trace = telemetry.StoredSpan(ctx)
	question := follow.Question{InstanceID: id, Event: e, Key: o.Key, Expected: o.Expect.forEngine()}
	reply, err := h.followers.Ask(ctx, question)
	if err != nil {
		return history.Payload{}, err
	}
	return reply.Value, errorOf(reply)
}

// checkFollowable checks the arguments of a call that follows an orchestration.
func (h *Hub) checkFollowable(id string, expected Expected) error {
	return cmp.Or(limit.CheckLookup(id), refuseEntity(id), expected.checkForLive(), h.usable())
}

func errorOf(reply request.Reply) error {
	switch reply.Outcome {
	case request.Replied:
		return nil
	case request.Failed:
		return reply.Failure
	case request.Refused:
		return limit.Refuse(reply.Problem)
	case request.NotTaken:
		return fmt.Errorf("%w, and has not taken the request", ErrFinished)
	case request.NotAnswered:
		return fmt.Errorf("%w, and the %w, although its code has taken it", ErrFinished, ErrNoReply)
	case request.LeftBehind:
		return fmt.Errorf("the %w: the code has taken it, and then continued as new", ErrNoReply)
	default:
		return fmt.Errorf("%w, and the %w; the run is gone, so it cannot be told whether it took the request",
			ErrFinished, ErrNoReply)
	}
}
