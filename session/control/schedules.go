package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// A client commits its change to a schedule itself, under the revision check. So the change needs no worker, and has
// taken effect when the call returns.

// GuardDelay is when a worker finishes the commit of a client that has been cut off.
const GuardDelay = time.Minute

// scheduleChange makes a change in a turn, and reports whether there is anything to commit. It may be called again.
type scheduleChange func(*instance.ScheduleTurn) (changed bool, _ error)

// SetSchedule makes a schedule at run time, or gives one a new definition. With pause set it also pauses the schedule.
func SetSchedule(ctx context.Context, s *commit.Store, name string, d schedule.Defined, pause bool) error {
	if err := s.RequireLatestFormat(ctx); err != nil {
		return err
	}
	return changeSchedule(ctx, s, name, func(t *instance.ScheduleTurn) (bool, error) {
		if t.Digest == d.Digest && !t.Declared && (t.Paused || !pause) {
			return false, nil
		}
		t.SetInput(d.Input)
		err := t.Set(d)
		if err == nil && pause {
			t.Pause()
		}
		return true, err
	})
}

// DeclareSchedule has a schedule follow the declaration of this revision.
func DeclareSchedule(ctx context.Context, s *commit.Store, name string, d schedule.Defined, revision int64) error {
	return changeSchedule(ctx, s, name, func(t *instance.ScheduleTurn) (bool, error) {
		t.SetInput(d.Input)
		return t.Declare(d, revision)
	})
}

// RetireSchedule has a schedule follow the decision of this revision that it has left the code. It reports whether
// this call has retired it.
func RetireSchedule(ctx context.Context, s *commit.Store, name string, revision int64) (isNews bool, _ error) {
	err := changeSchedule(ctx, s, name, func(t *instance.ScheduleTurn) (bool, error) {
		changed := t.Retire(revision)
		isNews = changed && t.Retired
		return changed, nil
	})
	return isNews, err
}

// ChangeSchedule changes a schedule that must exist. It may call change more than once. With dryRun set it commits
// nothing.
func ChangeSchedule(
	ctx context.Context, s *commit.Store, name string, dryRun bool, change func(*schedule.Turn) error,
) error {
	return changeSchedule(ctx, s, name, func(t *instance.ScheduleTurn) (bool, error) {
		if !t.Exists() {
			return false, outcome.ErrNoSchedule
		}
		return !dryRun, change(t.Turn)
	})
}

// ClearSchedule deletes a schedule that cannot be read.
func ClearSchedule(ctx context.Context, s *commit.Store, name string) error {
	id := schedule.RecordID(name)
	r, err := s.LoadHead(ctx, id)
	if instance.IsUnreadable(err) {
		_, err = TerminateUnreadable(ctx, s, id, history.Event{Kind: history.ExecutionTerminated}, outcome.Expected{})
		return err
	}
	if err != nil {
		return err
	}
	return s.Amend(ctx, r, (*instance.Checkpoint).ClearSchedule)
}

func changeSchedule(ctx context.Context, s *commit.Store, name string, change scheduleChange) error {
	id := schedule.RecordID(name)
	pauses := poll.Backoff(time.Millisecond, 100*time.Millisecond)
	for tries := 1; ; tries++ {
		err := tryChangeSchedule(ctx, s, id, change)
		if !errors.Is(err, tracking.ErrConflict) {
			return withScheduleRemedy(err)
		}
		if tries%directTries == 0 {
			announcement := history.Message{Event: history.Event{Kind: history.ChangeAnnounced}}
			if err := sendToSchedule(ctx, s, id, announcement); err != nil {
				return err
			}
		}
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}

func withScheduleRemedy(err error) error {
	if instance.IsCorrupt(err) {
		return fmt.Errorf("%w; restore the store from a backup, or delete the schedule and make it again", err)
	}
	return err
}

// sendToSchedule gives a message its address and its time, and an ID unless it has one.
func sendToSchedule(ctx context.Context, s *commit.Store, recordID string, m history.Message) error {
	if m.ID == "" {
		m.ID = ids.New()
	}
	m.To.InstanceID = recordID
	m.Event.Time = s.Hub.Now()
	return controlqueue.Send(ctx, s.Queues, m)
}

func tryChangeSchedule(ctx context.Context, s *commit.Store, id string, change scheduleChange) error {
	r, err := s.Load(ctx, id)
	if err != nil {
		return err
	}
	if err := s.Settle(ctx, r); err != nil {
		return err
	}
	c := s.NewCheckpoint(r)
	turn, err := c.Schedule()
	if err != nil {
		return fmt.Errorf("%w: %s", tracking.ErrCorrupt, err.Error())
	}
	if err := CheckRuns(ctx, s, turn); err != nil {
		return err
	}
	changed, err := change(turn)
	if err != nil || !changed {
		return err
	}
	turn.HeldUntil = time.Time{}
	turn.Store()
	return commitSchedule(ctx, s, r, c)
}

func commitSchedule(ctx context.Context, s *commit.Store, r *commit.Loaded, c *instance.Checkpoint) error {
	if s.Hub.CommitsAtomically() {
		return s.Commit(ctx, r, c, nil)
	}
	// The client may die before it has sent the outbox. This Wake has a worker load the record, and so send that.
	guard := history.Message{Event: history.Event{Kind: history.Wake}, Due: s.Hub.Now().Add(GuardDelay)}
	if err := sendToSchedule(ctx, s, r.ID(), guard); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, GuardDelay/2)
	defer cancel()
	if err := s.Commit(ctx, r, c, nil); err != nil {
		return err
	}
	// The change stands, and the worker makes up for an error here.
	if err := s.Settle(ctx, r); err == nil {
		s.ClearOutbox(ctx, r)
	}
	return nil
}

// CheckRuns brings a schedule up to date on the live runs that may hold up another. A run that cannot be read counts as
// live.
func CheckRuns(ctx context.Context, s *commit.Store, turn *instance.ScheduleTurn) error {
	for _, live := range turn.RunsToCheck() {
		run, err := s.LoadHead(ctx, live.ID)
		if instance.IsUnreadable(err) {
			continue
		}
		if err != nil {
			return err
		}
		turn.TakeRecordOf(run.Record)
	}
	return nil
}

// ReadSchedule returns the record's status, with the text of its input, and the state. It fails with
// outcome.ErrNoSchedule.
func ReadSchedule(ctx context.Context, s *commit.Store, name string) (tracking.Instance, *schedule.State, error) {
	for {
		r, err := s.LoadHead(ctx, schedule.RecordID(name))
		if err != nil {
			return tracking.Instance{}, nil, withScheduleRemedy(err)
		}
		if !r.ScheduleState().Exists() {
			return tracking.Instance{}, nil, outcome.ErrNoSchedule
		}
		in := r.Instance()
		err = s.Resolve(ctx, r.Record, &in.Input)
		if !errors.Is(err, tracking.ErrConflict) {
			return in, r.ScheduleState(), withScheduleRemedy(err)
		}
	}
}
