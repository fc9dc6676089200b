package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// RaiseOrStart delivers an event whose message brings a start. It fails with an *outcome.Exists if another
// orchestration has the ID.
//
// The message alone would do, since a worker begins a run for it if none is live. But the client starts that run itself
// where it can, so that its next call finds the run.
func RaiseOrStart(ctx context.Context, s *commit.Store, event history.Message) error {
	if err := s.RequireLatestFormat(ctx); err != nil {
		return err
	}
	for range directTries {
		err := tryRaiseOrStart(ctx, s, event)
		if !errors.Is(err, errStartedMeanwhile) {
			return err
		}
	}
	return controlqueue.Send(ctx, s.Queues, event)
}

var errStartedMeanwhile = errors.New("another run has begun meanwhile")

func tryRaiseOrStart(ctx context.Context, s *commit.Store, event history.Message) error {
	id := event.To.InstanceID
	r, err := s.LoadHead(ctx, id)
	if err == nil && r.Status().Finished() && event.Keyed {
		r, err = s.Load(ctx, id) // Only a whole record tells whether the event is a repeat.
	}
	if err != nil {
		return err
	}
	in := r.Instance()
	switch {
	case r.Exists() && in.Name != event.With.Name:
		return fmt.Errorf("%w; use another ID, or end that instance and purge it", &outcome.Exists{Instance: in})
	case r.IsLive():
		if err := r.Extent().CheckRoomFor(event.Event); err != nil {
			return err
		}
		return controlqueue.Send(ctx, s.Queues, event)
	case r.IsNextRunDue():
		return controlqueue.Send(ctx, s.Queues, event)
	case r.Exists() && r.HasTaken(event.ID):
		return nil
	}
	rules := commit.IDRules{Replace: r.Exists(), Expected: outcome.Expected{Incarnation: in.Incarnation}}
	_, err = s.Start(ctx, instance.StartWithEvent(event), rules)
	if errors.Is(err, outcome.ErrExists) || errors.Is(err, outcome.ErrOtherIncarnation) {
		return errStartedMeanwhile
	}
	return err
}

// HasArrived reports whether an event that [RaiseOrStart] has sent is no longer on its way.
func HasArrived(ctx context.Context, s *commit.Store, event history.Message) (bool, error) {
	id := event.To.InstanceID
	if s.Hub.CommitsAtomically() {
		isQueued, err := s.Hub.Atomic.HasDue(ctx, controlqueue.For(s.Hub, id), id)
		if err != nil || !isQueued || !event.Keyed {
			return !isQueued, err
		}
	}
	// The record remembers an event that has a key. Without transactions it remembers every event.
	r, err := s.Load(ctx, id)
	if err != nil {
		return false, err
	}
	return r.HasTaken(event.ID) || r.MayHaveForgotten(event.Event.Time), nil
}
