package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// overviewPage is the first page.
type overviewPage struct {
	Tiles                []tile
	Stalled, DeadLetters int
	// Unattended says that no worker holds a partition.
	Unattended bool
	// Sampled says that the counts are of a sample of Counted instances, and Partial that the hub has more.
	Sampled, Partial bool
	Counted          int
	// CountsIgnoreFilter says that the filter has more than a status. The tiles keep that, but count without it.
	CountsIgnoreFilter bool

	Throughput throughput
	Backlog    chart
	Queues     taskhub.Queue
	// Recorded says that the backlog is also read while no page is open.
	Recorded bool

	Filter filter
	// Problem says why the filter is invalid.
	Problem string
	// HasFailed says that some instance may still be failed.
	HasFailed bool
	listing
	Pager pager
	// Causes is the address of the causes among what the filter selects. It is empty unless that is in trouble.
	Causes string
	// Bulk is nil on a read-only server.
	Bulk *bulkBar
}

// RunOf returns the value of a row's box.
func (overviewPage) RunOf(in tracking.Instance) string { return encodeRuns(bulk.RunOf(in)) }

// CauseInWords returns the pattern of the filter's cause, or else its ID.
func (p overviewPage) CauseInWords() string {
	if len(p.Rows) == 0 {
		return p.Filter.Cause
	}
	return p.Rows[0].Cause().Pattern
}

// tile shows how many instances have a status.
type tile struct {
	Status, Link string
	Count        int
	Chosen       bool
}

func (d *Dashboard) showOverview(x *exchange) error {
	if x.query.Has(heldRowParameter) {
		return d.showHeldRows(x)
	}
	p := overviewPage{Filter: filterOf(x.query), Recorded: d.reads.recordsBacklog()}
	// A form sends its empty fields too, which would clutter an address that people pass on.
	for _, values := range x.query {
		if slices.Contains(values, "") {
			Redirect(x.w, Address("", p.Filter.values()))
			return nil
		}
	}
	// Each of these sets fields of its own.
	var reads errgroup.Group
	reads.Go(func() error { return d.fillCounts(x.ctx, &p) })
	reads.Go(func() error { return d.fillLoad(x.ctx, &p) })
	reads.Go(func() error {
		err := d.fillListing(x, &p)
		if errors.Is(err, taskhub.ErrInvalid) {
			p.Problem = err.Error()
			return nil
		}
		return err
	})
	if err := reads.Wait(); err != nil {
		return err
	}
	x.frame.Title = "Instances"
	if p.Problem != "" {
		return render(x, http.StatusBadRequest, "overview", p)
	}
	d.offerChanges(&p)
	if !p.Searched {
		x.frame.Refresh = d.refreshInterval()
	}
	return render(x, http.StatusOK, "overview", p)
}

// offerChanges sets the links and buttons that act on all that the filter selects.
func (d *Dashboard) offerChanges(p *overviewPage) {
	q, _ := p.Filter.query(time.Now()) // The listing has accepted the filter.
	if !d.isReadOnly() {
		p.Bulk = newBulkBar(p.Filter, q)
	}
	if q.Stalled || q.Cause != "" || slices.Contains(q.Statuses, history.Failed) {
		anyCause := p.Filter
		anyCause.Cause = ""
		p.Causes = Address("causes", anyCause.values())
	}
}

func (d *Dashboard) fillListing(x *exchange, p *overviewPage) (err error) {
	// The pager is set even for a token that is invalid, so that it leads back to the first page.
	p.listing, err = d.readListing(x.ctx, p.Filter, pageToken(x.query))
	p.Pager = pageByToken("", p.Filter.values(), x.query[trailParameter], p.next)
	return err
}

func (d *Dashboard) readListing(ctx context.Context, f filter, token string) (listing, error) {
	q, err := f.query(time.Now())
	if err != nil {
		return listing{}, err
	}
	return d.reads.list(ctx, f, q, token)
}

func (d *Dashboard) fillCounts(ctx context.Context, p *overviewPage) error {
	counts, isPartial, err := d.reads.countInstances(ctx)
	if err != nil {
		return err
	}
	p.Sampled = d.reads.isSampled()
	p.Partial = isPartial
	p.Stalled = counts.Stalled
	p.HasFailed = isPartial || counts.ByStatus[history.Failed] > 0
	p.CountsIgnoreFilter = p.Filter.withStatus("").Given()
	kept := p.Filter
	kept.Cause = "" // A cause goes with one status.
	for _, s := range limit.Statuses {
		name := strings.ToLower(string(s))
		t := tile{Status: string(s), Count: counts.ByStatus[s], Link: Address("", kept.withStatus(name).values())}
		if p.Filter.Status == name {
			t.Chosen = true
			t.Link = Address("", kept.withStatus("").values())
		}
		p.Tiles = append(p.Tiles, t)
		p.Counted += t.Count
	}
	return nil
}

// fillLoad sets what the page says of workers, queues and dead letters.
func (d *Dashboard) fillLoad(ctx context.Context, p *overviewPage) error {
	info, err := d.reads.info.get(ctx)
	if err != nil {
		return err
	}
	demand, err := d.reads.demand.get(ctx)
	if err != nil {
		return err
	}
	board, err := d.reads.board.get(ctx)
	if err != nil {
		return err
	}
	// A worker reports what it has ended when it polls the board. A lag of less than a slot is ignored.
	lag := maintenance.PollFor(d.store.Traits.MaxPollInterval)
	if lag < maintenance.Slot {
		lag = 0
	}
	now := time.Now()
	hasOwner := func(partition taskhub.Partition) bool { return partition.Owner != "" }
	p.Unattended = !slices.ContainsFunc(info.Partitions, hasOwner)
	p.DeadLetters = info.DeadLetters
	p.Throughput = throughputOf(board.Ended, now, lag)
	p.Backlog = backlogOf(d.reads.backlogBySlot(), now)
	p.Queues = sumOfQueues(demand)
	return nil
}
