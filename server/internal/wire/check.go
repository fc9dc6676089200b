package wire

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// checkPayload refuses a payload that could not be stored and passed on unchanged. What names it in the error.
func checkPayload(what string, p history.Payload) error {
	if p.Altered() {
		return fmt.Errorf("%s is not valid UTF-8; encode binary data as base64", what)
	}
	return limit.CheckSize(what, len(p.Text()))
}

// checkInheritedTags holds to the limit the tags that a child will have: its own, laid over its parent's.
func (t *Transcript) checkInheritedTags(step history.Event) error {
	if step.Kind != history.ChildCreated || len(step.Tags) == 0 || len(t.tags) == 0 {
		return nil
	}
	tags := maps.Clone(t.tags)
	maps.Copy(tags, step.Tags)
	if err := limit.CheckTags(tags); err != nil {
		return fmt.Errorf("with those of its parent, %w", err)
	}
	return nil
}

// checkStep holds an SDK's step to the limits that Go code has.
func checkStep(e history.Event) error {
	target := e.Target.InstanceID
	errs := []error{
		checkPayload("its input", e.Payload),
		limit.CheckTags(e.Tags),
		limit.CheckVersion(e.Version),
		limit.CheckOptional("request ID", e.RequestID),
		limit.CheckOptional("section ID", e.Section),
	}
	switch e.Kind {
	case history.TaskScheduled:
		errs = append(errs, limit.CheckName("activity name", e.Name))
	case history.ChildCreated:
		errs = append(errs, limit.CheckName("orchestration name", e.Name))
		if target != "" {
			errs = append(errs, limit.CheckID(target))
		}
	case history.EventSent:
		if ids.IsEntity(target) {
			return fmt.Errorf("it sends an event to the entity %.60q; in .NET, connect with UseDurableTaskScheduler, "+
				"which has the entity messages that this server reads", target)
		}
		errs = append(errs, limit.CheckName("event name", e.Name), limit.CheckID(target))
	case history.TerminationSent:
		errs = append(errs, limit.CheckID(target))
	case history.EntitySignaled, history.EntityCalled:
		errs = append(errs, limit.CheckOptional("operation name", e.Name), limit.CheckEntity(target))
	case history.LockRequested:
		if n := len(e.Entities); n == 0 || n > limit.LockSet {
			return fmt.Errorf("it locks %d entities; lock 1 to %d", n, limit.LockSet)
		}
		for _, id := range e.Entities {
			errs = append(errs, limit.CheckEntity(id))
		}
		errs = append(errs, limit.CheckName("section ID", e.Section))
	case history.LockReleased:
		errs = append(errs, limit.CheckOptional("entity ID", target))
	}
	return cmp.Or(errs...)
}
