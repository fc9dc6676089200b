package dashboard

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// overview is the first page.
type overview struct {
	Tiles                []tile
	Stalled, DeadLetters int
	Unattended           bool
	// Sampled says that the counts are of a sample of Counted instances, and Partial that the hub has more.
	Sampled, Partial bool
	Counted          int

	Throughput throughput
	Backlog    chart
	Queues     taskhub.Queue
	Recorded   bool

	Filter  filter
	Problem string
	listing
	Pager pager
}

type tile struct {
	Status, Link string
	Count        int
	Chosen       bool
}

func (d *Dashboard) overview(v *visit) error {
	o := overview{Filter: filterOf(v.query), Recorded: d.vitals.recorded()}
	// A form sends its empty fields too, which would clutter an address that people pass on.
	for _, values := range v.query {
		if slices.Contains(values, "") {
			Redirect(v.w, Address("", o.Filter.values()))
			return nil
		}
	}
	status := http.StatusOK
	var reads errgroup.Group
	reads.Go(func() error { return d.count(v, &o) })
	reads.Go(func() error { return d.gauge(v, &o) })
	reads.Go(func() error {
		q, err := o.Filter.query(time.Now())
		if err == nil {
			err = d.find(v, q, &o)
		}
		if errors.Is(err, taskhub.ErrInvalid) {
			status, o.Problem, err = http.StatusBadRequest, err.Error(), nil
		}
		return err
	})
	if err := reads.Wait(); err != nil {
		return err
	}
	v.frame.Title = "Instances"
	if !o.Searched && o.Problem == "" {
		v.frame.Refresh = d.pace()
	}
	return render(v, status, "overview", o)
}

func (d *Dashboard) find(v *visit, q tracking.Query, o *overview) (err error) {
	o.listing, err = d.vitals.list(v.ctx, o.Filter, q, tokenOf(v.query))
	o.Pager = byToken("", o.Filter.values(), v.query["page"], o.next)
	return err
}

func (d *Dashboard) count(v *visit, o *overview) (err error) {
	var c storage.Census
	o.Sampled = d.vitals.sample != nil
	if o.Sampled {
		var b batch
		b, err = d.vitals.sample.get(v.ctx)
		c, o.Partial = b.census(), b.next != ""
	} else {
		c, err = d.vitals.census.get(v.ctx)
	}
	o.Stalled = c.Stalled
	for _, s := range limit.Statuses {
		// A count is of the whole hub, so its link has no other filter.
		name := strings.ToLower(string(s))
		t := tile{Status: string(s), Count: c.ByStatus[s], Link: link("", "status", name), Chosen: o.Filter.Status == name}
		if t.Chosen {
			t.Link = link("")
		}
		o.Tiles, o.Counted = append(o.Tiles, t), o.Counted+t.Count
	}
	return err
}

func (d *Dashboard) gauge(v *visit, o *overview) error {
	info, err := d.vitals.info.get(v.ctx)
	if err != nil {
		return err
	}
	o.DeadLetters = info.DeadLetters
	o.Unattended = !slices.ContainsFunc(info.Partitions, func(p taskhub.Partition) bool { return p.Owner != "" })
	demand, err := d.vitals.demand.get(v.ctx)
	if err != nil {
		return err
	}
	board, err := d.vitals.board.get(v.ctx)
	now, lag := time.Now(), maintenance.PollFor(d.store.Traits.MaxPollInterval)
	if lag < maintenance.Slot {
		lag = 0
	}
	o.Throughput, o.Backlog, o.Queues = throughputOf(board.Ended, now, lag), backlogOf(d.vitals.backlogs(), now), sumOf(demand)
	return err
}
