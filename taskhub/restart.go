package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
)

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

// Restart runs an instance's orchestration again from the top, with the input of its latest execution, and with no
// parent. It keeps the tags, queue, priority, limit and time limit, and the time of a schedule that it stands for.
// Under a new ID, its status names the old instance as its Origin.
//
// Restart fails with [ErrNotFound], with [ErrLive], or for a new ID with [ErrExists].
func (h *Hub) Restart(ctx context.Context, id string, options *RestartOptions) error {
	if err := h.restart(ctx, id, orZero(options)); err != nil {
		return fmt.Errorf("restart %.60q: %w", id, err)
	}
	return nil
}

func (h *Hub) restart(ctx context.Context, id string, o RestartOptions) error {
	if err := refuseEntity(id); err != nil {
		return err
	}
	old, err := h.status(ctx, id, true)
	if err != nil {
		return err
	}
	start := StartOptions{ID: cmp.Or(o.ID, id), Tags: old.Tags, Version: o.Version, Priority: old.Priority}
	start.Queue = task.Queue(old.Queue)
	if old.Scheduled != nil {
		start.ScheduledAt = old.Scheduled.At
	}
	if old.Scheduled != nil && start.ID == id {
		start.schedule = old.Scheduled.Schedule // Under another ID it is none of the schedule's runs.
	}
	if old.Limit != nil {
		start.Limit = task.Limit(old.Limit.Name).Key(old.Limit.Key)
	}
	if old.TimeLimit != nil {
		start.Timeout = old.TimeLimit.Timeout
		start.Grace = old.TimeLimit.Grace
	}
	if o.Key != "" {
		start.Key = ids.Derive("restart", id, o.Key) // It must differ from the key of the first start.
	}
	inPlace := start.ID == id
	start.origin = old.Origin
	if !inPlace {
		start.origin = &history.Origin{InstanceID: id, Incarnation: old.Incarnation}
	}
	if refusal := o.Expect.forEngine().Check(old); refusal != nil {
		return h.unlessRepeated(ctx, old.Name, start, refusal)
	}
	if inPlace {
		start.IfExists = Replace
		start.Expect = o.Expect
	}
	_, err = h.start(ctx, old.Name, old.Input, false, start)
	if inPlace && errors.Is(err, ErrExists) {
		return fmt.Errorf("%w; terminate it first, or restart it under another ID", ErrLive)
	}
	if err == nil && !inPlace {
		control.NoteSuccessor(ctx, h.instances, *start.origin, start.ID)
	}
	return err
}

// unlessRepeated returns nil if an earlier call has made this start, and otherwise the refusal.
func (h *Hub) unlessRepeated(ctx context.Context, name string, start StartOptions, refusal error) error {
	if start.Key == "" {
		return refusal
	}
	extent, err := h.instances.Extent(ctx, start.ID)
	if err != nil || extent.StartKey == storedStartKey(name, start.Key) {
		return err
	}
	return refusal
}
