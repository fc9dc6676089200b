package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// A reset takes two forms. The first asks where to cut, and changes nothing. The second has those choices in its
// address, shows what they would do, and does that.

const (
	confirmResetVerb = "confirm-reset"
	// mostKeptShown and mostOthersShown bound the steps of a plan that a page lists: those that are kept just before
	// the cut, and the others.
	mostKeptShown, mostOthersShown = 20, 200
)

var chooseReset = action{
	Verb:  "reset",
	Label: "Reset",
	About: "It goes back to before a step, and goes on from there. Earlier results and later events are kept. " +
		"The next page shows which steps would run again.",
	Fields: []field{
		{
			Name:     "to",
			Label:    "First step to run again",
			Kind:     "text",
			Required: true,
			Hint:     "Its name, or its number from the history.",
		},
		{Name: "version", Label: "Version", Kind: "text", Hint: "Leave it empty to stay on the same one."},
		{Name: "unversioned", Label: "Go on with the code that has no version", Kind: "check"},
		{Name: "as", Label: "ID of a copy", Kind: "text", Hint: "With an ID, this instance is left as it is."},
	},
	notice:    "Nothing is changed yet.",
	isOffered: func(in tracking.Instance) bool { return !isEntity(in) && in.Status != history.Pending },
	do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
		step, _, err := hub.FindStep(ctx, f.id, f.text("to"), nil)
		if err != nil {
			return "", err
		}
		choices := valuesOf("do", confirmResetVerb, "id", f.id, "run", f.shownRun.Incarnation,
			"to", strconv.Itoa(step), "version", f.text("version"), "as", f.text("as"),
			"unversioned", f.Get("unversioned"))
		_, err = planReset(ctx, hub, choices) // A refusal belongs on this form, where it can be put right.
		return Address(actionPage, choices), err
	},
}

var confirmReset = action{
	Verb:  confirmResetVerb,
	Label: "Reset",
	About: "The steps that run again get new idempotency keys, payments too. " +
		"What they did before is not undone, and leaves the history.",
	Irreversible: true,
	Fields:       []field{reasonField},
	notice:       "Reset.",
	isOffered:    func(tracking.Instance) bool { return false }, // Only the first form leads here.
	do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
		step, o, err := readResetChoices(f.address)
		if err != nil {
			return "", err
		}
		o.Reason = f.text("reason")
		o.Token = f.Get("plan")
		if o.Token == "" {
			return "", limit.Refuse("the form does not say which plan it has shown; look at that, and send it again")
		}
		return instanceLink(cmp.Or(o.ID, f.id)), asRefusal(hub.Reset(ctx, f.id, step, &o))
	},
}

// asRefusal has a reset that is unsafe count as a choice to put right on the form.
func asRefusal(err error) error {
	if errors.Is(err, taskhub.ErrNotResettable) {
		return limit.Refuse(err.Error())
	}
	return err
}

func readResetChoices(address url.Values) (step int, _ taskhub.ResetOptions, _ error) {
	step, err := strconv.Atoi(address.Get("to"))
	if err != nil {
		return 0, taskhub.ResetOptions{}, limit.Refuse("the address names no step; use a button on a page")
	}
	return step, taskhub.ResetOptions{
		ID:          address.Get("as"),
		Version:     task.Version(address.Get("version")),
		Unversioned: address.Get("unversioned") != "",
		Expect:      taskhub.Expected{Incarnation: address.Get("run")},
	}, nil
}

// resetPlanView is the plan on the second form. Its steps may be only some of the plan's.
type resetPlanView struct {
	view.ResetPlan
	Step   int
	CopyID string
	// RunningAgain counts all the steps from the cut on, and NotShown the steps that are left out.
	RunningAgain, NotShown int
}

func planReset(ctx context.Context, hub *taskhub.Hub, address url.Values) (*resetPlanView, error) {
	step, o, err := readResetChoices(address)
	if err != nil {
		return nil, err
	}
	id := address.Get("id")
	plan, err := hub.PlanReset(ctx, id, step, &o)
	if err != nil {
		return nil, asRefusal(err)
	}
	v := &resetPlanView{ResetPlan: view.OfResetPlan(id, plan), Step: step, CopyID: o.ID}
	v.RunningAgain = v.CountRunningAgain()
	cut := len(v.Steps) - v.RunningAgain
	v.Steps = v.Steps[max(cut-mostKeptShown, 0):min(cut+mostOthersShown, len(v.Steps))]
	v.NotShown = len(plan.Steps) - len(v.Steps)
	return v, nil
}
