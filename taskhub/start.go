package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/session/commit"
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
	// Priority has the instance and its steps go ahead of those of a lower priority. The normal one is 0, and the
	// range is a million either way.
	Priority int
	// Queue is where the activities of the instance and of its children go, unless they name a queue themselves.
	Queue task.Queue
	// Limit keeps the instance Pending until it has a place under this key of a limit, as in PerTenant.Key(tenant).
	// It keeps the place until it has finished.
	Limit task.LimitKey
	// Timeout cancels the instance this long after its start, or after At, so that it can clean up. It then ends with a
	// failure that matches [task.ErrTimeout]. The time also runs while the instance is pending, suspended or stalled.
	Timeout time.Duration
	// Grace is how long the instance has to clean up after its Timeout, before it is terminated. The default is five
	// minutes.
	Grace time.Duration
	// ScheduledAt is what [task.Context.ScheduledAt] returns, for code that a schedule usually starts. It does not
	// hold the instance back, as At does.
	ScheduledAt time.Time
	// Expect refuses the call if the ID has an instance, and that is another run than this. It is for [Replace].
	Expect Expected
	// Tx makes the start part of a transaction of yours, in the hub's own PostgreSQL database. It takes
	// effect when you commit, and not at all if you roll back.
	Tx Tx

	// schedule names the schedule of a run that is restarted.
	schedule string
	// origin is set for a restart.
	origin *history.Origin
	// isGenerated says that the ID was made for this call.
	isGenerated bool

	_ growing
}

// Start starts an orchestration. It needs no worker to be running.
func Start[In, Out any](
	ctx context.Context, h *Hub, o task.Orchestration[In, Out], in In, options *StartOptions,
) (*Run[Out], error) {
	opts := orZero(options)
	if opts.ID == "" && opts.Key != "" {
		opts.ID = ids.Derive(string(o), opts.Key)
	} else if opts.ID == "" {
		opts.ID = ids.NewOrdered()
		opts.isGenerated = true
	}
	run := Find(h, o, opts.ID)
	// A start that may join an earlier run cannot rule out that the run has finished long ago.
	if opts.IfExists != Join && opts.Key == "" {
		run.started = h.watchers.mark(run.id)
	}
	input, err := payload.Encode("the input", in)
	if err == nil {
		err = h.inTx(ctx, opts.Tx, run.id, func(h *Hub) (err error) {
			run.incarnation, err = h.start(ctx, run.name, input, !payload.IsRaw[In](), opts)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("start %.60q as %.60q: %w", run.name, run.id, err)
	}
	return run, nil
}

func (o StartOptions) check(name string) error {
	p := problems{
		limit.CheckName("orchestration name", name),
		limit.CheckID(o.ID),
		limit.CheckTags(o.Tags),
		limit.CheckVersion(string(o.Version)),
		limit.CheckPriority(o.Priority),
		limit.CheckTimeLimit(o.Timeout, o.Grace),
		limit.CheckTime("the scheduled time", o.ScheduledAt),
	}
	if o.Queue != "" {
		p.add(limit.CheckQueue(string(o.Queue)))
	}
	if o.Limit != (task.LimitKey{}) {
		p.add(limit.CheckLimitKey(string(o.Limit.Limit), o.Limit.Key))
	}
	if !slices.Contains([]IfExists{"", Refuse, Join, Replace}, o.IfExists) {
		p.add(limit.Refuse(fmt.Sprintf(
			"%.40q is no choice for an ID that exists; use refuse, join or replace", o.IfExists)))
	}
	return errors.Join(p...)
}

// start returns the incarnation that it has started or joined. Typed says that the input was made from a Go type.
func (h *Hub) start(
	ctx context.Context, name string, input history.Payload, typed bool, o StartOptions,
) (incarnation string, err error) {
	if err := cmp.Or(o.check(name), h.usable()); err != nil {
		return "", err
	}
	span := h.store.Telemetry.Call(ctx, "start", name, o.ID)
	defer func() { endCall(span, err) }()

	incarnation = ids.New()
	to := history.Address{InstanceID: o.ID, Incarnation: incarnation, ExecutionID: incarnation}
	e := o.startEvent(name, input, typed, h.store.Now())
	e.Target = to
	e.Trace = span.Stored
	if o.Key != "" {
		e.RequestID = storedStartKey(name, o.Key)
	}

	message := history.Message{ID: incarnation, To: to, Event: e}
	rules := commit.IDRules{IsGenerated: o.isGenerated, Replace: o.IfExists == Replace, Expected: o.Expect.forEngine()}
	incarnation, err = h.instances.Start(ctx, message, rules)
	if taken, ok := errors.AsType[*outcome.Exists](err); ok {
		joins := o.IfExists == Join && taken.Instance.Name == name
		if joins || taken.SameKey {
			return taken.Instance.Incarnation, nil
		}
	}
	return incarnation, err
}

func (o StartOptions) startEvent(name string, input history.Payload, typed bool, now time.Time) history.Event {
	e := history.Event{
		Kind:    history.ExecutionStarted,
		Time:    now,
		Name:    name,
		Version: string(o.Version),
		Payload: input,
		Typed:   typed,
		Timeout: o.Timeout,
		Grace:   o.Grace,
		Queue:   storage.Named(string(o.Queue)).Name,
		Origin:  o.origin,
	}
	if !o.ScheduledAt.IsZero() {
		e.Scheduled = &history.Scheduled{Schedule: o.schedule, At: limit.StorableTime(o.ScheduledAt)}
	}
	if len(o.Tags) > 0 {
		e.Tags = maps.Clone(o.Tags)
	}
	if ids.IsAfter(o.At, e.Time) {
		e.FireAt = ids.Deadline(o.At)
	}
	if o.Priority != 0 {
		e.Priority = new(o.Priority)
	}
	if o.Limit != (task.LimitKey{}) {
		e.Limit = &history.LimitKey{Name: string(o.Limit.Limit), Key: o.Limit.Key}
	}
	return e
}

// storedStartKey returns what an instance keeps of the key of its start.
func storedStartKey(name, key string) string { return ids.Derive(name, key) }

// endCall ends the span of a client's call.
func endCall(span telemetry.Span, err error) {
	if errors.Is(err, ErrExists) {
		span.Fail("Exists")
	} else if err != nil {
		span.Fail("Storage")
	}
	span.End()
}
