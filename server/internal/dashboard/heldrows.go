package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// While a person is using the list, the script holds its rows in place. Some of them may have left the page or the
// filter meanwhile, so the script asks for those by their IDs.

const (
	// heldRowParameter has the ID of a held row.
	heldRowParameter = "row"
	heldReadsAtOnce  = 8
	// A held row shows one of these in place of a status if its instance has none to show.
	purgedStatus     history.Status = "Purged"
	unreadableStatus history.Status = "Unreadable"
)

// showHeldRows answers with an overview that has only the rows that the address names.
func (d *Dashboard) showHeldRows(x *exchange) error {
	rowIDs := x.query[heldRowParameter]
	if len(rowIDs) > rowsPerPage {
		return limit.Refuse(fmt.Sprintf("the address names over %d rows; open the list again", rowsPerPage))
	}
	var p overviewPage
	p.Rows = make([]tracking.Instance, len(rowIDs))
	reads, ctx := errgroup.WithContext(x.ctx)
	reads.SetLimit(heldReadsAtOnce)
	for i, id := range rowIDs {
		reads.Go(func() (err error) {
			p.Rows[i], err = d.reads.readRow(ctx, id)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	x.frame.Title = "Instances"
	return render(x, http.StatusOK, "overview", p)
}

// readRow prefers the sample, which open pages share. Otherwise it reads one head, and never searches.
func (r *hubReads) readRow(ctx context.Context, id string) (tracking.Instance, error) {
	if err := limit.CheckLookup(id); err != nil {
		return tracking.Instance{}, err
	}
	if r.isSampled() {
		sample, err := r.sample.get(ctx)
		if err != nil {
			return tracking.Instance{}, err
		}
		i := slices.IndexFunc(sample.rows, func(in tracking.Instance) bool { return in.ID == id })
		if i >= 0 {
			return sample.rows[i], nil
		}
	}
	head, err := r.store.Instances().Head(ctx, id)
	switch {
	case errors.Is(err, tracking.ErrCorrupt):
		return tracking.Instance{ID: id, Status: unreadableStatus}, nil
	case err == nil && head.Instance.Status == "":
		return tracking.Instance{ID: id, Status: purgedStatus}, nil
	default:
		return head.Instance, err
	}
}
