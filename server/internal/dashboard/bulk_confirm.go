package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the page that asks before a change of many instances. It changes nothing.

// runsPerBatch is how many runs are changed before the progress moves on, and before a stop takes effect.
const runsPerBatch = 50

// confirmation says what a change would act on.
type confirmation struct {
	// Picked says that a person has ticked the instances. Otherwise they are all that meet the Conditions.
	Picked     bool
	Conditions []condition
	// Kinds counts the instances by name and status, and LeftOut those that are not taken by the reason.
	Kinds, LeftOut tally
	// Rewind is set for a rewind that has a plan to show.
	Rewind *rewindSummary
}

// condition is one part of a filter, for a person.
type condition struct{ Label, Value string }

// bulkBar has the buttons that act on the ticked rows of a list, or else on all that match its filter.
type bulkBar struct {
	Target  string
	Actions []bulkAction
}

// newBulkBar leaves out the verbs for which q can select nothing.
func newBulkBar(f filter, q tracking.Query) *bulkBar {
	bar := &bulkBar{Target: Address(confirmPage, f.values())}
	for _, verb := range bulk.Verbs {
		if verb.MayTakeAnyOf(q) {
			bar.Actions = append(bar.Actions, bulkActionOf(verb))
		}
	}
	return bar
}

func (d *Dashboard) confirmBulk(x *exchange) error {
	if x.Method != http.MethodPost && !x.query.Has("do") {
		return d.leaveBulk(x)
	}
	verb, batches, err := d.readBulkRequest(x)
	if err != nil {
		return err
	}
	f := filterOf(x.query)
	picked := slices.Concat(batches...)
	if len(picked) == 0 && x.Method == http.MethodPost {
		Redirect(x.w, bulkLink(confirmPage, verb, f)) // The page can then be reloaded, and passed on.
		return nil
	}
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	defer free()

	p := newBulkPage(verb, f)
	c := &confirmation{Picked: len(picked) > 0}
	selection, err := d.selectRuns(x.ctx, verb, f, picked)
	if err != nil {
		return err
	}
	if c.Picked {
		p.Target = bulkLink(applyPage, verb, filter{}) // What a person has ticked need not go on matching the filter.
	} else {
		c.Conditions = conditionsOf(f, selection)
	}
	c.count(selection)
	if verb == bulk.Rewind {
		c.Rewind, err = summarizeRewinds(x.ctx, d.Hub, selection.Targets)
		if err != nil {
			return err
		}
	}
	p.Confirmation = c
	p.Batches = batchesOf(selection.Targets)
	p.Progress.Total = len(selection.Targets)
	x.frame.Title = title(verb.Name) + " " + plural(p.Progress.Total, "instance")
	return render(x, http.StatusOK, "bulk", p)
}

// selectRuns selects among the picked runs, or if there are none, among all that match the filter.
func (d *Dashboard) selectRuns(
	ctx context.Context, verb *bulk.Verb, f filter, picked []bulk.Run,
) (bulk.Selection, error) {
	change := bulk.Change{Verb: verb}
	tooMany := limit.Refuse(fmt.Sprintf("the dashboard changes up to %s at a time, and there are more; "+
		"narrow the filter, as by the time of creation, or use the command %s, which has no limit",
		plural(maxBulkRuns, "instance"), verb.Name))
	if len(picked) > maxBulkRuns {
		return bulk.Selection{}, tooMany
	}
	if len(picked) > 0 {
		return change.SelectAmong(ctx, d.Hub, picked)
	}
	q, err := f.query(time.Now())
	if err != nil {
		return bulk.Selection{}, err
	}
	selection, err := change.SelectMatches(ctx, d.Hub, q, maxBulkRuns)
	if errors.Is(err, bulk.ErrTooMany) {
		return bulk.Selection{}, tooMany
	}
	return selection, err
}

// conditionsOf gives a cause by its words, since its ID means nothing to a person.
func conditionsOf(f filter, selection bulk.Selection) []condition {
	all := []condition{
		{"Status", f.Status},
		{"Name", f.Name},
		{"ID starts with", f.Prefix},
		{"Created since", f.Since},
		{"Created until", f.Until},
	}
	for _, tag := range f.Tags {
		all = append(all, condition{"Tag", tag})
	}
	if f.Cause != "" {
		all = append(all, condition{"Cause", cmp.Or(selection.FirstCause.Pattern, f.Cause)})
	}
	return slices.DeleteFunc(all, func(c condition) bool { return c.Value == "" })
}

func (c *confirmation) count(selection bulk.Selection) {
	var kinds, leftOut tallier
	for _, t := range selection.Targets {
		kind := "that cannot be read"
		if t.Status != "" {
			kind = strings.ToLower(string(t.Status)) + " " + t.Name
		}
		kinds.add(kind, t.ID)
	}
	for _, r := range selection.LeftOut {
		leftOut.add(r.Why, r.ID)
	}
	c.Kinds = kinds.tally()
	c.LeftOut = leftOut.tally()
}

// batchesOf keeps generations apart, since the runs of one batch are changed side by side.
func batchesOf(targets []bulk.Target) (batches []string) {
	var batch []bulk.Run
	for i, t := range targets {
		batch = append(batch, t.Run)
		isLastOfGeneration := i == len(targets)-1 || targets[i+1].Depth != t.Depth
		if isLastOfGeneration || len(batch) == runsPerBatch {
			batches = append(batches, encodeRuns(batch...))
			batch = nil
		}
	}
	return batches
}
