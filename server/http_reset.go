package server

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// reset resets the instance whose ID is the route's argument. With dryRun it replies with the plan instead.
func (s *Server) reset(x *exchange) error {
	err := s.resetOrPlan(x)
	if errors.Is(err, taskhub.ErrNotResettable) {
		return httpError{http.StatusPreconditionFailed, err.Error()}
	}
	return err
}

func (s *Server) resetOrPlan(x *exchange) error {
	o, optionsErr := x.resetOptions()
	dryRun, dryRunErr := x.strictFlag("dryRun")
	if err := cmp.Or(optionsErr, dryRunErr); err != nil {
		return err
	}
	id := x.args[0]
	step, run, err := s.hub.FindStep(x.Context(), id, x.text("to"), nil)
	if err != nil {
		return err
	}
	o.Expect = run
	if !dryRun {
		return replyAccepted(x, s.hub.Reset(x.Context(), id, step, &o))
	}
	plan, err := s.hub.PlanReset(x.Context(), id, step, &o)
	if err != nil {
		return err
	}
	reply(x, http.StatusOK, view.OfResetPlan(id, plan))
	return nil
}

// resetOptions refuses a parameter that is unknown or empty. If dryRun or as were dropped for a slip of the hand, the
// instance itself would be reset.
func (x *exchange) resetOptions() (taskhub.ResetOptions, error) {
	for name := range x.parameters {
		switch name {
		case "to", "as", "version", "plantoken":
			if x.text(name) == "" {
				return taskhub.ResetOptions{}, badRequest("%s is empty; give it a value, or leave it out", name)
			}
		case "unversioned", "reason", "dryrun", "code", "taskhub", "connection":
		default:
			return taskhub.ResetOptions{}, badRequest("a reset has no parameter %.40q; "+
				"it takes to, as, version, unversioned, reason, dryRun and planToken", name)
		}
	}
	if x.text("to") == "" {
		return taskhub.ResetOptions{}, badRequest("to is missing; give it the number or the name of a step")
	}
	unversioned, err := x.strictFlag("unversioned")
	return taskhub.ResetOptions{
		ID:          x.text("as"),
		Version:     task.Version(x.text("version")),
		Unversioned: unversioned,
		Reason:      x.text("reason"),
		PlanToken:   x.text("planToken"),
	}, err
}
