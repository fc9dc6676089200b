package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/task"
)

// IfExists says what [Start] does when its ID is taken.
type IfExists string

// The choices.
const (
	// Refuse fails with [ErrExists], until the instance is purged. It is the default.
	Refuse IfExists = "refuse"
	// Join returns the run that is there, live or finished, and ignores the new
	// input. It fails with [ErrExists] if that is another orchestration.
	Join IfExists = "join"
	// Replace discards a finished instance and starts afresh. It fails with
	// [ErrExists] if the instance is live.
	Replace IfExists = "replace"
)

// StartOptions configures [Start].
type StartOptions struct {
	// ID is the instance's ID: up to 256 characters, none a control character and
	// the first not @. The default is 32 generated hex digits.
	ID string
	// IfExists applies when ID is taken: [Refuse], which is the default, [Join], or [Replace] a finished instance.
	IfExists IfExists
	// Key makes a call that is repeated count once: while the instance that it started exists, a start
	// with the same ID and key returns that run, whatever IfExists says. Without an ID, the ID derives
	// from the orchestration's name and the key.
	Key string
	// Tags label the instance and its children, for queries.
	Tags map[string]string
	// At keeps the instance Pending until this time.
	At time.Time
	// Version is that of the code to run. The default is that of the worker that first runs it.
	Version task.Version
	// Expect refuses the call if the ID has an instance, and that is another run than this. It is for [Replace].
	Expect Expected

	_ growing
}

// Start starts an orchestration. It needs no worker to be running.
func Start[In, Out any](ctx context.Context, h *Hub, o task.Orchestration[In, Out], in In, options *StartOptions) (*Run[Out], error) {
	opts := orZero(options)
	if opts.ID == "" && opts.Key != "" {
		opts.ID = ids.Derive(string(o), opts.Key)
	} else if opts.ID == "" {
		opts.ID = ids.NewOrdered()
	}
	input, err := payload.Encode("the input", in)
	run := &Run[Out]{h, awaited{id: opts.ID, name: string(o)}}
	if opts.IfExists != Join && opts.Key == "" { // else it may have finished long ago
		run.started = h.watchers.now(run.id)
	}
	if err == nil {
		run.incarnation, err = h.start(ctx, run.name, input, !payload.IsRaw[In](), opts)
	}
	if err != nil {
		return nil, fmt.Errorf("start %.60q as %.60q: %w", run.name, run.id, err)
	}
	return run, nil
}

func (h *Hub) start(ctx context.Context, name string, input history.Payload, typed bool, o StartOptions) (incarnation string, err error) {
	policy := cmp.Or(o.IfExists, Refuse)
	p := problems{
		limit.CheckName("orchestration name", name), limit.CheckID(o.ID),
		limit.CheckTags(o.Tags), limit.CheckVersion(string(o.Version)),
	}
	p.addIf(policy != Refuse && policy != Join && policy != Replace,
		fmt.Sprintf("%.40q is no choice for an ID that exists; use refuse, join or replace", policy))
	if err := cmp.Or(errors.Join(p...), h.usable()); err != nil {
		return "", err
	}

	incarnation = ids.New()
	to := history.Address{InstanceID: o.ID, Incarnation: incarnation, ExecutionID: incarnation}
	e := history.Event{Kind: history.ExecutionStarted, Time: h.store.Now(), Name: name, Version: string(o.Version), Payload: input, Typed: typed, Target: to}
	span := h.store.Telemetry.Call(ctx, "start", name, o.ID)
	defer func() { endCall(span, err) }()
	e.Trace = span.Stored
	if len(o.Tags) > 0 {
		e.Tags = maps.Clone(o.Tags)
	}
	if ids.IsAfter(o.At, e.Time) {
		e.FireAt = ids.Deadline(o.At)
	}
	if o.Key != "" {
		e.RequestID = ids.Derive(name, o.Key)
	}
	err = h.instances.Start(ctx, history.Message{ID: incarnation, To: to, Event: e}, policy == Replace, o.Expect.forEngine())
	if taken, ok := errors.AsType[*outcome.Exists](err); ok && (taken.SameKey || (policy == Join && taken.Instance.Name == name)) {
		return taken.Instance.Incarnation, nil
	}
	return incarnation, err
}

func endCall(span telemetry.Span, err error) {
	if errors.Is(err, ErrExists) {
		span.Fail("Exists")
	} else if err != nil {
		span.Fail("Storage")
	}
	span.End()
}

// RestartOptions configures [Hub.Restart].
type RestartOptions struct {
	// ID is that of the new instance. The default is the old one's, which must
	// have finished and is replaced.
	ID string
	// Key makes a call that is repeated count once, while the instance that it started exists.
	Key string
	// Version is as in [StartOptions]. It is not taken from the old instance.
	Version task.Version
	// Expect refuses the call if the instance is another run than this.
	Expect Expected

	_ growing
}

// Restart runs an instance's orchestration again from the top, with its tags and
// the input of its latest execution, and with no parent. It fails with
// [ErrNotFound], with [ErrLive], or for a new ID with [ErrExists].
func (h *Hub) Restart(ctx context.Context, id string, options *RestartOptions) error {
	o := orZero(options)
	in, err := h.status(ctx, id, true)
	if err = cmp.Or(refuseEntity(id), err, o.Expect.forEngine().Check(in)); err == nil {
		start := StartOptions{ID: cmp.Or(o.ID, id), Tags: in.Tags, Version: o.Version}
		if o.Key != "" {
			start.Key = ids.Derive("restart", id, o.Key) // so that it differs from the key of the first start
		}
		if start.ID == id {
			start.IfExists = Replace
			start.Expect = o.Expect
		}
		if _, err = h.start(ctx, in.Name, in.Input, false, start); start.ID == id && errors.Is(err, ErrExists) {
			err = fmt.Errorf("%w; terminate it first, or restart it under another ID", ErrLive)
		}
	}
	if err != nil {
		return fmt.Errorf("restart %.60q: %w", id, err)
	}
	return nil
}

// Run is a handle on an instance, typed by its result.
type Run[Out any] struct {
	hub *Hub
	awaited
}

// Find returns a handle on an instance that was started elsewhere. It reads nothing.
func Find[In, Out any](h *Hub, o task.Orchestration[In, Out], id string) *Run[Out] {
	return &Run[Out]{h, awaited{id: id, name: string(o)}}
}

// ID returns the instance's ID.
func (r *Run[Out]) ID() string { return r.id }

// Result waits for the instance to finish, through any continue-as-new, and
// returns its output. If it failed, or was canceled or terminated, the error is a
// [*task.Failure]. Any other error says nothing of the outcome, and the instance
// goes on. A run that was purged or replaced gives [ErrNotFound].
func (r *Run[Out]) Result(ctx context.Context) (Out, error) {
	var zero Out
	in, err := r.hub.wait(ctx, r.awaited, history.Status.Finished)
	switch {
	case err != nil:
		return zero, err
	case in.Failure != nil:
		return zero, in.Failure
	default:
		return payload.Decode[Out]("the output of "+strconv.Quote(r.id), in.Output)
	}
}
