package dashboard

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

type runsPage struct {
	Schedule string
	Rows     []tracking.Instance
	Pager    pager
}

// showScheduleRuns lists the instances of one schedule. Their IDs all start with its name, but so may those of their
// children, of other schedules and of clients. So each row is checked, and the page is not refreshed.
func (d *Dashboard) showScheduleRuns(x *exchange) error {
	p := runsPage{Schedule: x.query.Get("schedule")}
	q := tracking.Query{IDPrefix: p.Schedule + "-"}
	isOther := func(in tracking.Instance) bool { return in.Scheduled == nil || in.Scheduled.Schedule != p.Schedule }
	read := func(token string, _ int) ([]tracking.Instance, string, error) {
		o := taskhub.ListOptions{Token: token, PageSize: rowsPerPage, OmitPayloads: true}
		page, err := d.Hub.ListPage(x.ctx, q, &o)
		return slices.DeleteFunc(page.Instances, isOther), page.Next, err
	}
	rows, next, err := fillPage(pageToken(x.query), rowsPerPage, maxReadsPerPage, read)
	if err != nil {
		return err
	}
	p.Rows = rows
	p.Pager = pageByToken("runs", url.Values{"schedule": {p.Schedule}}, x.query["page"], next)
	x.frame.Title = "Instances of " + p.Schedule
	return render(x, http.StatusOK, "runs", p)
}
