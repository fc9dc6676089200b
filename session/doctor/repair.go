package doctor

import (
	"context"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// Repairs says which faults are to be repaired.
type Repairs uint8

// The choices of repairs.
const (
	NoRepairs Repairs = iota
	// SafeRepairs leaves alone what an operator may want as it is: a child that is gone, and an instance that is
	// stalled, as it is once its dead letter is dropped. It does not report a purge that is unfinished.
	SafeRepairs
	AllRepairs
)

// covers reports whether a fault of this instance is to be repaired.
func (r Repairs) covers(f fault, in tracking.Instance) bool {
	isSafe := !f.mayRepeatWork && in.Stalled == ""
	return f.remedy != noRemedy && (r == AllRepairs || (r == SafeRepairs && isSafe))
}

// remedy is what repairs a fault.
type remedy uint8

const (
	noRemedy remedy = iota
	// sendWake has the instance take a turn.
	sendWake
	// watchTimeLimit sends the message for the instance's time limit again.
	watchTimeLimit
	// resendStep sends the fault's step again.
	resendStep
	// resendOutbox sends the outbox of the instance's last commit again.
	resendOutbox
	// resendRejoin tells the child of the fault's step of a rewind again.
	resendRejoin
	// resendOutcome has the child of the fault's step report its end again.
	resendOutcome
	// releaseLock frees an entity's lock.
	releaseLock
	// askAgainForPlace has an instance ask for a new place under its limit.
	askAgainForPlace
	// sendMessage sends the fault's message, which frees a place under a limit or reports on a schedule's run.
	sendMessage
	// wakeLimit has the record of a limit's key take a turn.
	wakeLimit
	// wakeSchedule sends the Wake for a schedule's next time again.
	wakeSchedule
	// rewriteRow brings the status row up to date.
	rewriteRow
	// purgeRemains removes what a start or a purge has left.
	purgeRemains
)

type fault struct {
	text   string
	remedy remedy
	step   history.Event
	// message is that of the remedy sendMessage.
	message history.Message
	// mayRepeatWork says that the remedy may repeat more than a crash can.
	mayRepeatWork bool
}

// repair applies the remedies for faults of r.
func repair(ctx context.Context, s *commit.Store, r *commit.Loaded, faults []fault) error {
	if len(faults) == 0 {
		return nil
	}
	if faults[0].remedy == purgeRemains { // An ID without an instance has no other fault.
		return s.PurgeRemains(ctx, r)
	}
	for _, f := range faults {
		if err := repairElsewhere(ctx, s, r.ID(), f); err != nil {
			return err
		}
	}

	if r.IsLimit() || faults[0].remedy == sendMessage {
		return nil // Such remedies are all messages, since a busy record would refuse a commit.
	}

	// Amend settles the record first. That rewrites the row, and sends the last outbox again, which may hold a step.
	inOutbox := stepsOf(r.OutboxLeft())
	err := s.Amend(ctx, r, func(c *instance.Checkpoint) {
		for _, f := range faults {
			switch {
			case f.remedy == sendWake:
				c.SendWake(c.Instance().StartAt)
			case f.remedy == wakeSchedule:
				c.WakeSchedule(0)
			case f.remedy == watchTimeLimit:
				c.WatchTimeLimit()
			case f.remedy == resendStep && !inOutbox[f.step.Step]:
				c.SendStep(f.step)
			case f.remedy == askAgainForPlace:
				c.AskAgainForPlace()
			case f.remedy == resendRejoin:
				c.AskToRejoinAgain(f.step)
			}
		}
	})
	if err != nil {
		return err
	}
	s.ClearOutbox(ctx, r)
	return nil
}

// repairElsewhere applies a remedy that needs no commit to the faulty instance.
func repairElsewhere(ctx context.Context, s *commit.Store, id string, f fault) error {
	switch f.remedy {
	case resendOutcome:
		return reportAgain(ctx, s, f.step.Target)
	case releaseLock:
		_, err := control.ReleaseOrphanedLock(ctx, s, id)
		return err
	case sendMessage:
		return controlqueue.Send(ctx, s.Queues, f.message)
	case wakeLimit:
		return control.WakeLimit(ctx, s, id)
	default:
		return nil
	}
}

// stepsOf returns the steps of the activities and children that these messages ask for.
func stepsOf(messages []history.Message) map[int]bool {
	steps := map[int]bool{}
	for _, m := range messages {
		e := m.Event
		if e.Kind == history.TaskScheduled || (e.Kind == history.PlaceRequested && e.Name != "") {
			steps[e.Step] = true
		}
		if e.Kind == history.ExecutionStarted && e.Parent != nil {
			steps[e.Parent.Step] = true
		}
	}
	return steps
}

func reportAgain(ctx context.Context, s *commit.Store, child history.Address) error {
	r, err := s.LoadHead(ctx, child.InstanceID)
	if err != nil {
		return err
	}
	if r.Address().Incarnation != child.Incarnation || !r.Status().Finished() {
		return tracking.ErrConflict
	}
	return s.Amend(ctx, r, (*instance.Checkpoint).ReportAgain)
}
