package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/stream"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// ResetRequest is what an operator asks of a reset.
type ResetRequest = instance.ResetRequest

// ResetPreview is what a reset would do.
type ResetPreview = instance.ResetPreview

// Reset is one call to reset an instance, or to preview that.
type Reset struct {
	ResetRequest
	InstanceID string
	Expected   outcome.Expected
	// Token, unless empty, is that of the preview which the operator has agreed to.
	Token string
}

// maxResetTries is how often a client races a busy instance.
const maxResetTries = 20

// noticeDelay is how long a client has for its commit where commits are not atomic. See [sendNotice].
const noticeDelay = 10 * time.Second

var (
	errPlanChanged = limit.Refuse("the reset would no longer do what you were shown, so nothing was done; " +
		"look at it again, and suspend the instance first if it keeps changing")
	errTooBusy = limit.Refuse("it changes faster than it can be reset, so nothing was done; suspend it first")
)

// FindStep returns the step that a text names by its number or its name, and the run that it has looked at.
func FindStep(ctx context.Context, s *commit.Store, id, text string) (step int, run history.Address, _ error) {
	r, err := s.Load(ctx, id)
	if err != nil {
		return 0, run, err
	}
	if !r.Exists() {
		return 0, run, outcome.ErrNoInstance
	}
	past, _ := r.TakePlayed()
	step, err = r.FindStep(past, text)
	return step, r.Address(), err
}

// Preview says what the reset would do, or why it would be refused. It changes nothing.
func (q Reset) Preview(ctx context.Context, s *commit.Store) (ResetPreview, error) {
	r, err := s.Load(ctx, q.InstanceID)
	if err != nil {
		return ResetPreview{}, err
	}
	plan, err := q.plan(ctx, s, r)
	if err != nil {
		return ResetPreview{}, err
	}
	if q.CopyID != "" {
		taken, err := s.StoredStatus(ctx, q.CopyID)
		if err != nil {
			return ResetPreview{}, err
		}
		if taken.Status != "" {
			return ResetPreview{}, fmt.Errorf("copy it as %.60q: %w", q.CopyID, &outcome.Exists{Instance: taken})
		}
	}
	return r.PreviewReset(plan), nil
}

// CarryOut commits the reset. The client does that itself, under the revision that it has planned on, so no turn can
// come between the checks and the reset.
func (q Reset) CarryOut(ctx context.Context, s *commit.Store) error {
	executionID := ids.New()
	for range maxResetTries {
		r, err := s.Load(ctx, q.InstanceID)
		if err != nil {
			return err
		}
		seen := r.Address() // A try changes the record.
		if seen.ExecutionID == executionID {
			return nil // The last try has reported a conflict, but has landed. Its notice has the record settled.
		}
		err = q.try(ctx, s, r, executionID)
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
		// The step's number means something else in any later execution.
		q.Expected = outcome.Expected{Incarnation: seen.Incarnation, ExecutionID: seen.ExecutionID}
	}
	return errTooBusy
}

func (q Reset) try(ctx context.Context, s *commit.Store, r *commit.Loaded, executionID string) error {
	plan, err := q.plan(ctx, s, r)
	if err != nil {
		return err
	}
	if err := s.RequireLatestFormat(ctx); err != nil {
		return err
	}
	if err := s.Resolve(ctx, r.Record, plan.StoredPayloads()...); err != nil {
		return err
	}
	if err := readCutInputs(ctx, s, r.Record, plan.RewindPlan); err != nil {
		return err
	}
	if q.CopyID != "" {
		return resetCopy(ctx, s, plan, executionID)
	}
	if err := readStreamWriters(ctx, s, r, plan); err != nil {
		return err
	}
	return resetInPlace(ctx, s, r, plan, executionID)
}

// plan plans the reset, and makes every check.
func (q Reset) plan(ctx context.Context, s *commit.Store, r *commit.Loaded) (*instance.ResetPlan, error) {
	if err := q.Expected.Check(r.Instance()); err != nil {
		return nil, err
	}
	past, _ := r.TakePlayed()
	plan, err := r.PlanReset(past, q.ResetRequest)
	if err != nil {
		return nil, err
	}
	if q.Token != "" && q.Token != r.PreviewReset(plan).Token {
		return nil, errPlanChanged
	}
	if err := readChildren(ctx, s, plan.RewindPlan); err != nil {
		return nil, err
	}
	if err := plan.CheckChildren(); err != nil {
		return nil, err
	}
	parentID := r.ParentToCheck()
	if parentID == "" || q.CopyID != "" {
		return plan, nil
	}
	parent, err := s.StoredStatus(ctx, parentID)
	if err != nil {
		return nil, err
	}
	return plan, r.CheckParent(parent)
}

// readStreamWriters finds the streams in which the activities that run again have items that count.
func readStreamWriters(ctx context.Context, s *commit.Store, r *commit.Loaded, plan *instance.ResetPlan) error {
	keys := plan.KeysThatRunAgain()
	if len(keys) == 0 {
		return nil
	}
	for _, name := range r.StreamNames() {
		counts := map[string]bool{}
		note := func(page stream.Page) {
			for _, item := range page.Items() {
				counts[item.Writer] = !item.Reset
			}
		}
		log := r.Stream(name)
		for number := log.FirstPage; number < log.NextPage; number++ {
			page, err := s.Page(ctx, r, r.Address().Incarnation, name, number)
			if err != nil {
				return err
			}
			note(page)
		}
		note(log.Tail)
		for key := range keys {
			if counts[key] {
				plan.TakeBackItems(name, key)
			}
		}
	}
	return nil
}

func resetInPlace(
	ctx context.Context, s *commit.Store, r *commit.Loaded, plan *instance.ResetPlan, executionID string,
) error {
	if err := sendNotice(ctx, s, r.Address()); err != nil {
		return err
	}
	c := s.NewCheckpoint(r)
	c.Reset(plan, executionID)
	if err := commitReset(ctx, s, r, c); err != nil {
		return err
	}
	s.WithdrawUnwanted(ctx, c)
	return nil
}

// resetCopy creates the copy. It does not write to the original.
func resetCopy(ctx context.Context, s *commit.Store, plan *instance.ResetPlan, executionID string) error {
	start := plan.StartOfCopy(s.Hub.Now())
	r, err := s.LoadVacant(ctx, start)
	if taken, ok := errors.AsType[*outcome.Exists](err); ok && taken.Instance.ExecutionID == executionID {
		return nil // The last try has reported a conflict, but has landed.
	}
	if err != nil {
		return err
	}
	NoteSuccessor(ctx, s, *start.Event.Origin, r.ID())
	if err := sendNotice(ctx, s, history.Address{InstanceID: r.ID()}); err != nil {
		return err
	}
	c := s.NewCheckpoint(r)
	c.BeginCopy(plan, start, executionID)
	return commitReset(ctx, s, r, c)
}

// sendNotice comes before the commit of a reset, where commits are not atomic. If the client dies after its commit, the
// notice has a worker settle the record. If the notice finds no such commit, its turn rules out a later one.
func sendNotice(ctx context.Context, s *commit.Store, to history.Address) error {
	if s.Hub.CommitsAtomically() {
		return nil
	}
	now := s.Hub.Now()
	notice := history.Message{ID: ids.New(), To: to, Event: history.Event{Kind: history.ExecutionReset, Time: now}}
	notice.Due = now.Add(noticeDelay)
	return controlqueue.Send(ctx, s.Queues, notice)
}

func commitReset(ctx context.Context, s *commit.Store, r *commit.Loaded, c *instance.Checkpoint) error {
	if err := s.Commit(ctx, r, c, nil); err != nil {
		return err
	}
	_ = s.Settle(ctx, r) // The reset stands whatever happens here, since the notice has the record settled too.
	s.NotifyOf(c)
	return nil
}
