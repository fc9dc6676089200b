package dashboard

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The pages of the hub itself.

type hubPage struct {
	taskhub.Info
	Lanes     []partitionRow
	WorkQueue taskhub.Queue
	// Scale is nil until the queues have been watched.
	Scale *taskhub.Scale
	Jobs  []jobRow
}

type partitionRow struct {
	taskhub.Partition
	Queue taskhub.Queue
}

type jobRow struct {
	taskhub.Job
	About string
	// Run is where to ask for a run, unless that would be refused.
	Run string
}

var aboutJobs = map[taskhub.JobName]string{
	taskhub.RetentionJob: "Purges instances that finished long ago",
	taskhub.RepairJob:    "Sends again what a live instance has lost",
	taskhub.OrphansJob:   "Deletes blobs and tombstones that have no use",
	taskhub.RebalanceJob: "Sees the partitions evenly shared",
	taskhub.CompactJob:   "Gives the file's unused space back",
}

func (d *Dashboard) hub(v *visit) (err error) {
	p := hubPage{Scale: d.vitals.scale.peek()}
	// Advice takes a second, for which only a page that is already open waits.
	if v.refreshing() || v.query.Has("advice") {
		scale, err := d.vitals.scale.get(v.ctx)
		p.Scale = &scale
		if err != nil {
			return err
		}
	}
	p.Info, err = d.vitals.info.get(v.ctx)
	if err != nil {
		return err
	}
	demand, err := d.vitals.demand.get(v.ctx)
	if err != nil {
		return err
	}
	p.WorkQueue = demand.Queues[0]
	for i, partition := range p.Partitions {
		p.Lanes = append(p.Lanes, partitionRow{partition, demand.Queues[i+1]})
	}
	jobs, err := d.Hub.Jobs(v.ctx, nil)
	if err != nil {
		return err
	}
	for _, j := range jobs {
		row := jobRow{Job: j, About: aboutJobs[j.Name]}
		if d.Refusal == nil && !j.NextAt.IsZero() {
			row.Run = link(actionPage, "do", "run", "id", string(j.Name))
		}
		p.Jobs = append(p.Jobs, row)
	}
	v.frame.Title, v.frame.Refresh = "Hub", d.pace()
	return render(v, http.StatusOK, "hub", p)
}

type entitiesPage struct {
	Name, Key string
	Rows      []tracking.Instance
	Pager     pager
}

func (d *Dashboard) entities(v *visit) error {
	p := entitiesPage{Name: strings.TrimSpace(v.query.Get("name")), Key: v.query.Get("key")}
	q := tracking.Query{IDPrefix: "@", Statuses: []history.Status{history.Running}}
	v.frame.Title = "Entities"
	if p.Name != "" {
		q.IDPrefix = ids.Entity(p.Name, p.Key)
	} else if p.Key != "" {
		return render(v, http.StatusBadRequest, "entities", p)
	}
	// The store's own rows leave a large state in its blob.
	page, err := d.store.Instances().Rows(v.ctx, q, tokenOf(v.query), pageRows)
	if errors.Is(err, tracking.ErrBadToken) {
		return limit.Refuse("the address has no valid page; open the entities again")
	} else if err != nil {
		return err
	}
	for _, row := range page.Rows {
		p.Rows = append(p.Rows, row.Instance)
	}
	p.Pager = byToken("entities", url.Values{"name": {p.Name}, "key": {p.Key}}, v.query["page"], page.Next)
	return render(v, http.StatusOK, "entities", p)
}

const letterRows = 25

type deadLettersPage struct {
	Rows  []deadletter.Letter
	Pager pager
}

func (d *Dashboard) deadLetters(v *visit) error {
	end, err := d.takeTurn(v)
	if err != nil {
		return err
	}
	rows, next, err := d.letters.Page(v.ctx, tokenOf(v.query), letterRows)
	end()
	if err != nil {
		return err
	}
	slices.SortStableFunc(rows, func(x, y deadletter.Letter) int { return y.Time.Compare(x.Time) })
	v.frame.Title = "Dead letters"
	return render(v, http.StatusOK, "deadletters", deadLettersPage{rows, byToken("dead-letters", nil, v.query["page"], next)})
}
