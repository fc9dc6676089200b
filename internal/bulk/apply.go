package bulk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// callsAtOnce bounds the instances that one change works on at a time.
const callsAtOnce = 16

// State is how a change has ended for one run.
type State int

// These are the states.
const (
	// Unfinished says that the run was not tried, or that the store has failed. It can be tried again.
	Unfinished State = iota
	// Changed says that the change is durable.
	Changed
	// InEffect says that the run was already as the change would leave it.
	InEffect
	// MovedOn says that the run has become something that the change does not take.
	MovedOn
	// Refused says that the hub's call has refused the run.
	Refused
)

// Outcome is what a change has done to one run.
type Outcome struct {
	Run
	State State
	// Why is set with MovedOn and Refused.
	Why string
}

// Apply changes the runs that q still selects, several at a time, and returns an outcome for each in their order. It
// begins no more once the store has failed, and then returns that error too.
func (c Change) Apply(ctx context.Context, hub *taskhub.Hub, runs []Run, q tracking.Query) ([]Outcome, error) {
	outcomes := make([]Outcome, len(runs))
	// The first failure keeps further calls from beginning. Those under way finish, so that the count is true.
	calls, untilFailure := errgroup.WithContext(ctx)
	calls.SetLimit(callsAtOnce)
	for i, r := range runs {
		outcomes[i].Run = r
		calls.Go(func() (err error) {
			if err := untilFailure.Err(); err != nil {
				return err
			}
			outcomes[i].State, outcomes[i].Why, err = c.applyTo(ctx, hub, r, q)
			return err
		})
	}
	return outcomes, calls.Wait()
}

func (c Change) applyTo(ctx context.Context, hub *taskhub.Hub, r Run, q tracking.Query) (_ State, why string, _ error) {
	in, err := readStatus(ctx, hub, r.ID)
	wasInEffect := err == nil && c.isInEffect(in)
	if err == nil {
		state, why, needsCall := c.judgeAgain(in, r, q)
		if !needsCall {
			return state, why, nil
		}
	}
	// The hub's call decides what can be done to an instance that cannot be read.
	if err == nil || errors.Is(err, tracking.ErrCorrupt) {
		err = c.call(ctx, hub, r)
	}
	switch {
	case wasInEffect && (err == nil || errors.Is(err, taskhub.ErrFinished)):
		return InEffect, "", nil
	case errors.Is(err, errSameRestartExists):
		return InEffect, "", nil
	case err == nil:
		return Changed, "", nil
	case isAny(err, taskhub.ErrNotFound, taskhub.ErrFinished):
		return MovedOn, c.withoutSubject(err, r), nil
	case IsRefusal(err):
		return Refused, c.withoutSubject(err, r), nil
	default:
		return Unfinished, "", err
	}
}

// judgeAgain decides on a run as it is now. It returns either the run's outcome, or that the hub's call is needed.
func (c Change) judgeAgain(in tracking.Instance, r Run, q tracking.Query) (_ State, why string, needsCall bool) {
	replacement := c.replacement(in, r)
	// A cancel or a recursive terminate that was cut off may have missed descendants, and is repeated for their sake.
	passesDown := c.Verb == Cancel || (c.Verb == Terminate && c.Recursive)
	switch {
	case replacement != "" && c.hasProduced(in, r):
		return InEffect, "", false // An earlier try may have taken effect, and its answer was lost.
	case replacement != "":
		return MovedOn, replacement, false
	case c.isInEffect(in):
		return InEffect, "", passesDown
	case c.objection(in) != "" || !stillMatches(in, q):
		return MovedOn, cmp.Or(c.objection(in), matchesNoMore), false
	case c.Verb == Rewind && HasStoppedRewind(in) && !c.Force:
		return Refused, "its rewind has stopped, and only a forced one goes on", false
	default:
		return Unfinished, "", true
	}
}

// hasProduced reports whether an instance, which is no longer the run r, is what this change has made of that run.
func (c Change) hasProduced(in tracking.Instance, r Run) bool {
	isSameIncarnation := in.Incarnation == r.Incarnation
	return (c.Verb == Rewind && isSameIncarnation) || (c.Verb == Restart && c.Replace && !isSameIncarnation)
}

// IsRefusal reports whether an error is about one instance, and so keeps a change from no other.
func IsRefusal(err error) bool {
	return isAny(err, taskhub.ErrInvalid, taskhub.ErrExists, taskhub.ErrLive, taskhub.ErrNotRewindable,
		taskhub.ErrNoKey, tracking.ErrCorrupt)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// withoutSubject returns the text of a call's error without the verb and the ID that it starts with.
func (c Change) withoutSubject(err error, r Run) string {
	return strings.TrimPrefix(err.Error(), fmt.Sprintf("%s %.60q: ", c.Verb.Name, r.ID))
}
