package dashboard

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

// A backfill takes two steps. Its page counts the times in a range, and changes nothing. The action then starts them.

const backfillVerb = "backfill"

type backfillPage struct {
	// From and To are as a person has written them.
	Name, From, To string
	Problem        string
	// Plan is nil until a range is given.
	Plan *backfillPlan
}

type backfillPlan struct {
	taskhub.Backfill
	Orchestration string
	First, Last   time.Time
	// Confirm is the address of the action. It has the range as it was counted, and not relative to now.
	Confirm string
}

func (d *Dashboard) showBackfill(x *exchange) error {
	if d.isReadOnly() {
		return d.ReadOnlyErr
	}
	info, err := d.Hub.GetSchedule(x.ctx, x.query.Get("name"), nil)
	if err != nil {
		return err
	}
	p := backfillPage{
		Name: info.Name,
		From: strings.TrimSpace(x.query.Get("from")),
		To:   strings.TrimSpace(x.query.Get("to")),
	}
	status := http.StatusOK
	if p.From != "" {
		p.Plan, err = planBackfill(x.ctx, d.Hub, info, p.From, p.To)
		if err != nil {
			status = d.StatusOf(err)
			p.Problem = err.Error()
		}
	}
	x.frame.Title = "Backfill " + info.Name
	return render(x, status, "backfill", p)
}

func planBackfill(
	ctx context.Context, hub *taskhub.Hub, info taskhub.ScheduleInfo, from, to string,
) (*backfillPlan, error) {
	first, last, err := view.ParseRange(info.Schedule, from, to)
	if err != nil {
		return nil, err
	}
	o := taskhub.BackfillScheduleOptions{DryRun: true}
	counts, err := hub.BackfillSchedule(codec.WithoutPlaceholders(ctx), info.Name, first, last, &o)
	if err != nil {
		return nil, err
	}
	confirm := link(actionPage, "do", backfillVerb, "id", info.Name,
		"from", first.Format(time.RFC3339Nano), "to", last.Format(time.RFC3339Nano))
	return &backfillPlan{
		Backfill:      counts,
		Orchestration: info.Orchestration,
		First:         first,
		Last:          last,
		Confirm:       confirm,
	}, nil
}

var confirmBackfill = action{
	Verb:  backfillVerb,
	Label: "Backfill",
	About: "The runs that were counted start in order, and no time starts twice. " +
		"To stop those that have not started, pause the schedule.",
	notice:               "The runs are on their way.",
	isOfferedForSchedule: func(view.Schedule) bool { return false }, // Only the page of a backfill offers it.
	describe:             describeBackfill,
	do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
		first, last, err := confirmedRange(f.address)
		if err != nil {
			return "", err
		}
		_, err = hub.BackfillSchedule(ctx, f.id, first, last, nil)
		return scheduleLink(f.id), err
	},
}

func describeBackfill(_ *Dashboard, x *exchange, p *formPage) error {
	first, last, err := confirmedRange(x.query)
	if err != nil {
		return err
	}
	p.Facts = []fact{{Label: "From", Text: words.FormatTime(first)}, {Label: "To", Text: words.FormatTime(last)}}
	return nil
}

// confirmedRange returns the range in the address of the action.
func confirmedRange(address url.Values) (first, last time.Time, _ error) {
	first, firstErr := time.Parse(time.RFC3339Nano, address.Get("from"))
	last, lastErr := time.Parse(time.RFC3339Nano, address.Get("to"))
	if errors.Join(firstErr, lastErr) != nil {
		return first, last, limit.Refuse("the address names no range; use Backfill on the page of the schedule")
	}
	return first, last, nil
}
