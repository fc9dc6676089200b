package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// RaiseOrStart sends an event to the live instance under options.ID, or else starts a run that begins with the event.
// That run replaces a finished one. If a run completes or times out without having read the event, a next run begins
// with it. A run that fails, or that a client stops, keeps the event as unread. The call fails with [ErrExists] if
// another orchestration has the ID.
//
// The input and the options apply only to a new run. The option Key is that of the event: of those with one name and
// key, the runs under the ID take the first, for at least 24 hours.
//
// The handle stands for the ID, and not for one run. Its result is that of the first run which it finds finished, once
// the event has arrived and no other run is due.
func RaiseOrStart[In, Out, T any](
	ctx context.Context, h *Hub, o task.Orchestration[In, Out], in In, event task.Event[T], value T,
	options *StartOptions,
) (*Run[Out], error) {
	opts := orZero(options)
	input, inputErr := payload.Encode("the input", in)
	data, eventErr := payload.Encode("the event", value)
	now := h.store.Now()
	start := opts.startEvent(string(o), input, !payload.IsRaw[In](), now)
	m := history.Message{ID: ids.New(), To: history.Address{InstanceID: opts.ID}, With: &start}
	if opts.Key != "" {
		m.ID = ids.Derive(opts.ID, "or start", ids.EventKey(string(event)), opts.Key)
		m.Keyed = true
	}
	m.Event = history.Event{
		Kind:    history.EventRaised,
		Time:    now,
		Name:    string(event),
		Payload: data,
		Typed:   !payload.IsRaw[T](),
		OrStart: true,
	}

	err := cmp.Or(inputErr, eventErr, opts.checkForEvent(m), h.usable())
	if err == nil {
		err = h.inTx(ctx, opts.Tx, opts.ID, func(h *Hub) error { return h.raiseOrStart(ctx, m) })
	}
	if err != nil {
		return nil, fmt.Errorf("raise %.60q on %.60q, or start %.60q: %w", event, opts.ID, o, err)
	}
	run := Find(h, o, opts.ID)
	run.event = &history.Message{ID: m.ID, To: m.To, Keyed: m.Keyed, Event: history.Event{Time: now}}
	return run, nil
}

func (o StartOptions) checkForEvent(m history.Message) error {
	switch {
	case o.ID == "":
		return limit.Refuse("there is no ID to look for; set the option ID")
	case o.IfExists != "" && o.IfExists != Replace:
		return limit.Refuse("a live run gets the event, and a finished one is replaced; leave IfExists unset")
	case o.Expect.forEngine() != (outcome.Expected{}):
		return limit.Refuse("the event is for whichever run is live; leave the option Expect unset, or use Raise")
	default:
		size := len(m.Event.Payload.Text()) + len(m.With.Payload.Text())
		return cmp.Or(o.check(m.With.Name), limit.CheckName("event name", m.Event.Name),
			limit.CheckSize("the event with the input", size))
	}
}

func (h *Hub) raiseOrStart(ctx context.Context, m history.Message) (err error) {
	span := h.store.Telemetry.Call(ctx, "start", m.With.Name, m.To.InstanceID)
	defer func() { endCall(span, err) }()
	m.Event.Trace = span.Stored
	m.With.Trace = span.Stored
	return control.RaiseOrStart(ctx, h.instances, m)
}

// waitForLastRun waits for a run to finish after which none is to begin for an event.
func (h *Hub) waitForLastRun(ctx context.Context, a awaited, event history.Message) (tracking.Instance, error) {
	pauses := poll.Backoff(5*time.Millisecond, h.store.Traits.MaxPollInterval)
	for {
		in, err := h.wait(ctx, a, history.Status.Finished)
		if errors.Is(err, outcome.ErrReplaced) || errors.Is(err, errGoneWhileRead) {
			continue
		}
		if err != nil {
			return in, err
		}
		isLast, err := h.isLastRun(ctx, in, event)
		if isLast {
			return in, nil
		}
		if err == nil {
			err = poll.Sleep(ctx, pauses.NextBackOff())
		}
		if err != nil {
			return in, fmt.Errorf("wait for %.60q: %w", a.id, err)
		}
	}
}

// isLastRun reads the head last, so that the head shows what the event has done.
func (h *Hub) isLastRun(ctx context.Context, finished tracking.Instance, event history.Message) (bool, error) {
	hasArrived, err := control.HasArrived(ctx, h.instances, event)
	if err != nil || !hasArrived {
		return false, err
	}
	r, err := h.instances.LoadHead(ctx, finished.ID)
	if err != nil {
		return false, err
	}
	return !r.Exists() || (r.Instance().ExecutionID == finished.ExecutionID && !r.IsNextRunDue()), nil
}
