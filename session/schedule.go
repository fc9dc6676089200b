package session

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// decideForSchedule takes a turn of the record of a schedule.
func (t *turn) decideForSchedule(ctx context.Context, deliveries []*queue.Delivery) error {
	c := t.checkpoint
	turn, err := c.Schedule()
	if err == nil {
		return t.advanceSchedule(ctx, turn, deliveries)
	}
	// A report that is dropped here is made up for by a look at its run.
	t.manager.stallCode(c, instance.StallFor("worker "+t.manager.cfg.WorkerID+" cannot read it: "+err.Error()))
	t.keptWake = lastWake(deliveries)
	return nil
}

func (t *turn) advanceSchedule(ctx context.Context, turn *instance.ScheduleTurn, deliveries []*queue.Delivery) error {
	hasNews := false
	for _, d := range deliveries {
		hasNews = t.receiveForSchedule(turn, d.Message) || hasNews
	}
	wake := lastWake(deliveries)
	isConfirmed := t.manager.cfg.Standing().Confirms(schedule.NameOf(t.checkpoint.ID()), turn.State)
	if wake != nil && isConfirmed {
		if err := control.CheckRuns(ctx, t.store, turn); err != nil {
			return err
		}
		turn.Wake()
		hasNews = true
	} else {
		t.keptWake = wake
	}
	if hasNews {
		turn.Store()
	}
	return nil
}

// receiveForSchedule takes in any message but a Wake, and reports whether it did.
func (t *turn) receiveForSchedule(turn *instance.ScheduleTurn, m history.Message) bool {
	switch m.Event.Kind {
	case history.RunReported:
		turn.TakeReport(m.Event)
	case history.ChangeAnnounced:
		turn.Hold()
	case history.InputOffered:
		turn.Checked = t.manager.checkInput(m)
	default:
		return false
	}
	return true
}

// checkInput answers an InputOffered message. Only Go code can tell whether an input fits.
func (m *Manager) checkInput(offer history.Message) *schedule.InputCheck {
	e := offer.Event
	if e.Version == "" {
		e.Version = m.cfg.Executor.DefaultVersion(e.Name)
	}
	_, isKnown := m.cfg.Executor.Orchestration(e.Name, e.Version)
	check := &schedule.InputCheck{ID: offer.ID, Lacking: !isKnown}
	if err := m.cfg.CheckInput(e.Name, e.Version, e.Payload); err != nil {
		check.Problem = err.Error()
	}
	return check
}

// lastWake returns nil if no delivery is a Wake.
func lastWake(deliveries []*queue.Delivery) *queue.Delivery {
	for _, d := range slices.Backward(deliveries) {
		if d.Event.Kind == history.Wake {
			return d
		}
	}
	return nil
}
