// Package workitem carries activities to whichever worker has room, and their
// outcomes back. A work item stays locked, and its lock is renewed, until its
// outcome is safe; if its worker dies, the lock ends and another worker runs it.
//
// An item is never simply dropped. It may be all that is left to wake an
// instance whose worker died in mid-checkpoint, so some message to the instance
// always takes its place.
//
// It is part of the engine. Programs do not use it directly.
package workitem

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// The back-off of an activity that this worker cannot run. It starts short, since
// another worker most likely can, and finds it only while it is not hidden.
const (
	firstDelay   = 10 * time.Millisecond
	longestDelay = 15 * time.Second
	// orphanAge bounds that for one whose execution has ended.
	orphanAge = 2 * time.Minute
	// orphanTries keeps one that is old already from being given up at its first worker.
	orphanTries = 16
)

// Address routes an activity to the work-item queue.
func Address(_ *storage.Hub, m history.Message) mail.Letter {
	return mail.Letter{Message: m, Route: mail.Route{Queue: storage.WorkItems, Overtakes: true}}
}

// Complete sends an activity's outcome to its orchestration, trying until ctx ends.
// Typed says that the result was made from a Go type.
func Complete(ctx context.Context, o *mail.Office, d *mail.Delivery, result history.Payload, typed bool) {
	o.Answer(ctx, d, reply(o, d.Message, history.Event{Kind: history.TaskCompleted, Payload: result, Typed: typed}))
}

// Fail is [Complete] for an activity that has failed, or that is not to begin.
func Fail(ctx context.Context, o *mail.Office, d *mail.Delivery, failure *history.Failure) {
	letter := reply(o, d.Message, history.Event{Kind: history.TaskFailed, Failure: failure, Began: d.Began()})
	if executor.IsEngines(failure, executor.NotBegun) {
		o.Refuse(ctx, d, letter)
	} else {
		o.Answer(ctx, d, letter)
	}
}

// Withdraw fails the activities of an instance that are called off and have not begun, if the store can find them.
func Withdraw(ctx context.Context, o *mail.Office, instance string, calledOff func(history.Message) bool) error {
	return o.AnswerWaiting(ctx, instance, calledOff, func(m history.Message) mail.Letter {
		return reply(o, m, history.Event{Kind: history.TaskFailed, Failure: executor.CalledOff()})
	})
}

// Unknown puts back an activity that this worker has no code for, and has the
// instance's status name the problem. If its execution has ended, no status can, so it soon
// becomes a dead letter; if its instance was purged, it is withdrawn.
//
// It does none of that until every worker has had some chances at the activity, and
// reports whether the status has just been told.
func Unknown(ctx context.Context, o *mail.Office, d *mail.Delivery, problem string) (reported bool) {
	age := o.Hub.Now().Sub(d.Event.Time)
	if d.Tries < 2 || age.Abs() < time.Second+3*o.Hub.Traits.MaxPollInterval {
		PutBack(ctx, o, d)
		return false
	}
	// A failed read or send is made up for on the next try.
	if head, err := o.Hub.Instances().Head(ctx, d.To.InstanceID); err == nil {
		wake := reply(o, d.Message, history.Event{Kind: history.Wake})
		switch in := head.Instance; {
		case in.Status == "" || (d.To.Incarnation != "" && in.Incarnation != d.To.Incarnation):
			o.Discarded(d.Message, "unknown activity of a purged instance")
			o.Answer(ctx, d, wake)
			return false
		case !in.Status.Live() || in.ExecutionID != d.To.ExecutionID:
			if d.Tries >= orphanTries && age >= orphanAge && o.Send(ctx, wake) == nil &&
				o.Bury(ctx, d, "no worker has the activity, and its execution has ended") == nil {
				return false
			}
		case in.Stalled == "":
			reported = report(ctx, o, d, problem) == nil
		}
	}
	PutBack(ctx, o, d)
	return reported
}

// Running takes back what [Unknown] has had the status say, of an activity that takes a while.
func Running(ctx context.Context, o *mail.Office, m history.Message) {
	if head, err := o.Hub.Instances().Head(ctx, m.To.InstanceID); err == nil && head.Instance.Stalled != "" {
		_ = o.Send(ctx, reply(o, m, history.Event{Kind: history.TaskStalled})) // or its outcome does so
	}
}

// Bury sets aside an activity that keeps killing workers, and has the instance's status say so.
func Bury(ctx context.Context, o *mail.Office, d *mail.Delivery) {
	reason := fmt.Sprintf("was running each of the last %d times that a worker died", mail.MaxStrikes)
	if report(ctx, o, d, reason+", and is now a dead letter; fix it and retry the dead letter") != nil ||
		o.Bury(ctx, d, "the activity "+reason) != nil {
		PutBack(ctx, o, d)
	}
}

// PutBack leaves an activity for later, or for another worker, for at most a quarter
// of its age. The delays are spread, so that many do not come back together.
func PutBack(ctx context.Context, o *mail.Office, d *mail.Delivery) {
	o.PutBack(ctx, func(d *mail.Delivery) time.Duration {
		most := min(poll.Doubled(firstDelay, d.Tries, longestDelay), max(o.Hub.Now().Sub(d.Event.Time).Abs()/4, firstDelay))
		return most - rand.N(most/2)
	}, d)
}

func report(ctx context.Context, o *mail.Office, d *mail.Delivery, problem string) error {
	text := fmt.Sprintf("activity %s (step %d) %s", d.Event.Name, d.Event.Step, problem)
	return o.Send(ctx, reply(o, d.Message, history.Event{Kind: history.TaskStalled, Payload: history.TextPayload(text)}))
}

func reply(o *mail.Office, m history.Message, e history.Event) mail.Letter {
	e.Step, e.Time = m.Event.Step, o.Hub.Now()
	return controlqueue.Address(o.Hub, history.Message{ID: ids.New(), To: m.To, From: m.To, Event: e})
}
