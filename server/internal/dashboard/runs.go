package dashboard

import (
	"net/http"
	"net/url"

	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// maxRunReads bounds the reads of one page of a schedule's instances.
const maxRunReads = 20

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
	o := taskhub.ListOptions{Token: pageToken(x.query), PageSize: rowsPerPage, OmitPayloads: true}
	for range maxRunReads {
		page, err := d.Hub.ListPage(x.ctx, q, &o)
		if err != nil {
			return err
		}
		for _, in := range page.Instances {
			if in.Scheduled != nil && in.Scheduled.Schedule == p.Schedule {
				p.Rows = append(p.Rows, in)
			}
		}
		o.Token = page.Next
		if o.Token == "" || len(p.Rows) >= rowsPerPage {
			break
		}
	}
	p.Pager = pageByToken("runs", url.Values{"schedule": {p.Schedule}}, x.query["page"], o.Token)
	x.frame.Title = "Instances of " + p.Schedule
	return render(x, http.StatusOK, "runs", p)
}
