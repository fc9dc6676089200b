package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// TerminateOrDeadLetter deals with a message to an instance that cannot be loaded. A terminate is carried out if the
// head can be read. Any other message becomes a dead letter.
func TerminateOrDeadLetter(ctx context.Context, s *commit.Store, d *queue.Delivery, reason string) error {
	if isTerminate(d.Message) {
		err := carryOut(ctx, s, d.Message)
		if err == nil {
			return s.Queues.Delete(ctx, d)
		}
		if !instance.IsUnreadable(err) {
			return err
		}
	}
	return s.Queues.DeadLetter(ctx, d, reason)
}

var errChangedMeanwhile = errors.New("it has changed meanwhile, so nothing was done; try again")

// TerminateUnreadable terminates an instance whose head is unreadable, and returns what was known of it before.
// Its parent is told, if that is known. Its children are not told, and its locks are left to the doctor.
// An entity keeps its state, if that is known, and loses its lock and the operations that were stored with it.
func TerminateUnreadable(
	ctx context.Context, s *commit.Store, id string, request history.Event, expected outcome.Expected,
) (tracking.Instance, error) {
	for {
		r, err := s.Salvage(ctx, id)
		if r == nil {
			return tracking.Instance{}, cmp.Or(err, errChangedMeanwhile)
		}
		before := r.Instance()
		if err := expected.Check(before); err != nil {
			return tracking.Instance{}, err
		}
		if !r.IsLive() {
			return before, fmt.Errorf("%w, and cannot be read; purge it", outcome.ErrFinished)
		}

		c := s.NewCheckpoint(r)
		c.TerminateSalvaged(request)
		err = s.CommitAndSettle(ctx, r, c)
		if err == nil {
			s.NotifyLocal(r.Instance())
		}
		if !errors.Is(err, tracking.ErrConflict) {
			return before, err
		}
	}
}
