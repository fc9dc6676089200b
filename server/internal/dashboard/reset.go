package dashboard

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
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
	chooseResetVerb  = "reset"
	confirmResetVerb = "confirm-reset"
)

var chooseReset = action{
	Verb:  chooseResetVerb,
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
	describe:  fillInResetChoices,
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
	describe:     describeReset,
	isOffered:    func(tracking.Instance) bool { return false }, // Only the first form leads here.
	do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
		step, o, err := readResetChoices(f.address)
		if err != nil {
			return "", err
		}
		o.Reason = f.text("reason")
		o.PlanToken = f.Get("plan")
		if o.PlanToken == "" {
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

func planReset(ctx context.Context, hub *taskhub.Hub, address url.Values) (taskhub.ResetPlan, error) {
	step, o, err := readResetChoices(address)
	if err != nil {
		return taskhub.ResetPlan{}, err
	}
	plan, err := hub.PlanReset(ctx, address.Get("id"), step, &o)
	return plan, asRefusal(err)
}

// fillInResetChoices gives the first form the choices that a person comes back with from the second.
func fillInResetChoices(_ *Dashboard, x *exchange, p *formPage) error {
	if x.Method == http.MethodPost {
		return nil
	}
	for i, field := range p.Fields {
		p.Fields[i].Value = x.query.Get(field.Name)
	}
	return nil
}

// resetView is what the second form says of the choices.
type resetView struct{ Step, Version, CopyID string }

func describeReset(d *Dashboard, x *exchange, p *formPage) error {
	choices := maps.Clone(x.query)
	choices.Set("do", chooseResetVerb)
	p.Back = Address(actionPage, choices)

	plan, err := planReset(x.ctx, d.Hub, x.query)
	if err != nil {
		return err
	}
	var steps []planStep
	for _, step := range view.OfResetPlan(p.Subject, plan).Steps {
		steps = append(steps, planStep{ResetStep: step, SoFar: step.Outcome()})
	}
	p.Plan = planViewOf("reset", steps)
	p.Plan.Notes = plan.Notes
	p.Reset = &resetView{Step: x.query.Get("to"), Version: string(plan.Version), CopyID: x.query.Get("as")}
	p.Hidden["plan"] = plan.Token
	return nil
}
