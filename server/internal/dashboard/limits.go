package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the page and the actions of a limit.

func limitLink(name string) string { return link("limit", "name", name) }

type limitPage struct {
	view.Limit
	Buttons []button
	// Line is set on the page of one key.
	Line *keyLine
}

// keyLine says who holds the places under one key, and who waits for one.
type keyLine struct {
	Key         string
	Holders     []placeHolder
	MoreHolders int
	// Waiting has the requests on this page, and Length counts all.
	Waiting         []history.Event
	Length          int
	Pager           pager
	RateUsedUpUntil time.Time
}

type placeHolder struct {
	PlaceID, InstanceID string
	// Step is that of an activity.
	Step                   int
	IsActivity, IsBorrowed bool
	Granted                time.Time
}

func (d *Dashboard) readLimit(x *exchange, name string) (taskhub.LimitInfo, error) {
	limits, err := d.reads.limits.get(x.ctx)
	if err != nil {
		return taskhub.LimitInfo{}, err
	}
	for _, info := range limits {
		if string(info.Name) == name {
			return info, nil
		}
	}
	const format = "limit %.70q %w; the page of the hub lists the limits"
	return taskhub.LimitInfo{}, fmt.Errorf(format, name, taskhub.ErrNotFound)
}

func (d *Dashboard) showLimit(x *exchange) error {
	info, err := d.readLimit(x, x.query.Get("name"))
	if err != nil {
		return err
	}
	p := limitPage{Limit: view.OfLimit(info)}
	p.Buttons = d.limitButtons(p.Limit)
	x.frame.Title = p.Name
	x.frame.Refresh = d.refreshInterval()
	if x.query.Has("line") {
		return d.showLine(x, p, (*flow.Bound)(info.Bound))
	}
	return render(x, http.StatusOK, "limit", p)
}

func (d *Dashboard) limitButtons(l view.Limit) (buttons []button) {
	if d.isReadOnly() {
		return nil
	}
	offered := []action{setLimit}
	if l.Overridden {
		offered = append(offered, clearLimit)
	}
	for _, a := range offered {
		buttons = append(buttons, button{Label: a.Label, Link: link(actionPage, "do", a.Verb, "id", l.Name)})
	}
	return buttons
}

// showLine shows one key of a limit. The line is a history, so it is read again no more often than an instance's.
func (d *Dashboard) showLine(x *exchange, p limitPage, bound *flow.Bound) error {
	key := history.LimitKey{Name: p.Name, Key: x.query.Get("key")}
	head, err := d.store.Instances().Head(x.ctx, flow.RecordID(&key))
	if err != nil {
		return err
	}
	if d.answerIfUnchanged(x, ids.Derive(d.tagOf(x, head, time.Now()), fmt.Sprint(p.Bound, p.Overridden))) {
		return nil
	}
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	defer free()
	record, err := d.reads.records.Load(x.ctx, flow.RecordID(&key))
	if err != nil {
		return err
	}

	holders := holdersOf(record)
	shown := min(len(holders), rowsPerPage)
	waiting := record.Line()
	from, to, pager := pageByNumber("limit", x.query, len(waiting), rowsPerPage)
	p.Line = &keyLine{
		Key:             key.Key,
		Holders:         holders[:shown],
		MoreHolders:     len(holders) - shown,
		Waiting:         waiting[from:to],
		Length:          len(waiting),
		Pager:           pager,
		RateUsedUpUntil: record.RateUsedUpUntil(bound, d.store.Now()),
	}
	return render(x, http.StatusOK, "limit", p)
}

// holdersOf returns the holders of a key's places, the earliest first.
func holdersOf(record *commit.Loaded) (holders []placeHolder) {
	for placeID, h := range record.PlaceHolders() {
		holder := placeHolder{PlaceID: placeID, InstanceID: h.InstanceID, Granted: h.Granted}
		holder.IsBorrowed = h.Lender != ""
		_, holder.Step, holder.IsActivity = flow.SplitActivityPlace(placeID)
		holders = append(holders, holder)
	}
	slices.SortFunc(holders, func(a, b placeHolder) int {
		return cmp.Or(a.Granted.Compare(b.Granted), cmp.Compare(a.PlaceID, b.PlaceID))
	})
	return holders
}

var limitActions = []action{setLimit, clearLimit}

var setLimit = action{
	Verb:  "set-limit",
	Label: "Set the bound",
	About: "This takes the place of the whole bound in the code, for every key, so a part that you leave out no " +
		"longer applies. Lowering a bound interrupts nothing.",
	Fields: []field{
		{Name: "concurrent", Label: "At once", Kind: "text", Hint: "How many may run at once under each key."},
		{Name: "rate", Label: "Rate", Kind: "text", Hint: "How many may begin in each period, under each key."},
		{Name: "per", Label: "Period", Kind: "text", Hint: "For a rate only, as in 1s or 5m."},
		{Name: "unlimited", Label: "Lift the bound instead", Kind: "check"},
	},
	notice:   "The bound is set.",
	describe: describeLimit,
	do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
		bound, err := boundOf(f)
		if err != nil {
			return "", err
		}
		return limitLink(f.id), hub.SetLimit(ctx, task.Limit(f.id), bound, nil)
	},
}

var clearLimit = action{
	Verb:     "clear-limit",
	Label:    "Clear the bound",
	About:    "The bound in the code counts again. If the code has none, all that is under the limit waits.",
	notice:   "The bound is cleared.",
	describe: describeLimit,
	do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
		// A limit that only an operator has defined may now have no page.
		return link("hub"), hub.ClearLimit(ctx, task.Limit(f.id), nil)
	},
}

func describeLimit(d *Dashboard, x *exchange, p *formPage) error {
	info, err := d.readLimit(x, p.Subject)
	if err != nil {
		return err
	}
	shown := view.OfLimit(info)
	p.Back = limitLink(p.Subject)
	p.Facts = []fact{
		{Label: "Each key now allows", Text: describeBound(shown.Bound)},
		{Label: "The code says", Text: describeBound(shown.Declared)},
	}
	return nil
}

func describeBound(bound *view.Bound) string {
	if bound == nil {
		return "nothing"
	}
	return bound.String()
}

// boundOf returns the bound in a form. An empty form does not lift the bound, since that is seldom meant.
func boundOf(f form) (bound task.Bound, err error) {
	bound.Concurrent, err = parseCount("At once", f.text("concurrent"))
	if err != nil {
		return bound, err
	}
	bound.Rate, err = parseCount("Rate", f.text("rate"))
	if err != nil {
		return bound, err
	}
	if text := f.text("per"); text != "" {
		var isLength bool
		bound.Per, isLength = words.ParseAge(text)
		if !isLength {
			return bound, limit.Refuse(fmt.Sprintf("Period is %.40q; write a length of time, as in 1s or 5m", text))
		}
	}
	switch hasBound := bound != (task.Bound{}); {
	case hasBound && f.Has("unlimited"):
		return bound, limit.Refuse("the form both gives a bound and lifts it; do one or the other")
	case !hasBound && !f.Has("unlimited"):
		return bound, limit.Refuse("the form gives no bound; fill in At once, or Rate and Period, or tick the box")
	default:
		return bound, nil
	}
}

// parseCount returns 0 for a field that is empty.
func parseCount(label, text string) (int, error) {
	if text == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, limit.Refuse(fmt.Sprintf("%s is %.40q; write a whole number of at least 1", label, text))
	}
	return n, nil
}
