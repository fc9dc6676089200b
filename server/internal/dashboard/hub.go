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
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the pages of the hub, its entities and its dead letters.

type hubPage struct {
	taskhub.Info
	PartitionRows []partitionRow
	WorkQueue     taskhub.Queue
	NamedQueues   []taskhub.Queue
	Limits        []view.Limit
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
	// Run is the address of the form that asks for a run. It is empty if a run would be refused.
	Run string
}

var aboutJobs = map[taskhub.JobName]string{
	taskhub.RetentionJob: "Purges instances that finished long ago",
	taskhub.RepairJob:    "Sends again what a live instance has lost",
	taskhub.OrphansJob:   "Deletes blobs, tombstones and records that have no use",
	taskhub.RebalanceJob: "Sees the partitions evenly shared",
	taskhub.CompactJob:   "Gives the file's unused space back",
}

func (d *Dashboard) showHub(x *exchange) error {
	p := hubPage{Scale: d.reads.scale.peek()}
	// Advice on scaling takes a second, so a page waits for it only if it is already open, or has asked for it.
	isRefresh := x.Header.Get(refreshHeader) != ""
	if isRefresh || x.query.Has("advice") {
		scale, err := d.reads.scale.get(x.ctx)
		if err != nil {
			return err
		}
		p.Scale = &scale
	}
	info, err := d.reads.info.get(x.ctx)
	if err != nil {
		return err
	}
	demand, err := d.reads.demand.get(x.ctx)
	if err != nil {
		return err
	}
	jobs, err := d.Hub.Jobs(x.ctx, nil)
	if err != nil {
		return err
	}
	limits, err := d.reads.limits.get(x.ctx)
	if err != nil {
		return err
	}

	p.Info = info
	p.WorkQueue = demand.Queues[0]
	controlQueues := demand.Queues[1:]
	for _, q := range controlQueues[len(info.Partitions):] {
		q.Name = strings.TrimPrefix(q.Name, "workitems-")
		p.NamedQueues = append(p.NamedQueues, q)
	}
	for _, l := range limits {
		p.Limits = append(p.Limits, view.OfLimit(l))
	}
	for i, partition := range info.Partitions {
		p.PartitionRows = append(p.PartitionRows, partitionRow{partition, controlQueues[i]})
	}
	for _, j := range jobs {
		row := jobRow{Job: j, About: aboutJobs[j.Name]}
		if !d.isReadOnly() && !j.NextAt.IsZero() {
			row.Run = link(actionPage, "do", "run", "id", string(j.Name))
		}
		p.Jobs = append(p.Jobs, row)
	}
	x.frame.Title = "Hub"
	x.frame.Refresh = d.refreshInterval()
	return render(x, http.StatusOK, "hub", p)
}

type entitiesPage struct {
	Name, Key string
	Rows      []tracking.Instance
	Pager     pager
}

func (d *Dashboard) showEntities(x *exchange) error {
	x.frame.Title = "Entities"
	p := entitiesPage{Name: strings.TrimSpace(x.query.Get("name")), Key: x.query.Get("key")}
	if p.Name == "" && p.Key != "" {
		return render(x, http.StatusBadRequest, "entities", p)
	}
	q := tracking.Query{IDPrefix: "@", Statuses: []history.Status{history.Running}}
	if p.Name != "" {
		q.IDPrefix = ids.Entity(p.Name, p.Key)
	}
	// The store's own rows leave a large state in its blob.
	page, err := d.store.Instances().Rows(x.ctx, q, pageToken(x.query), rowsPerPage)
	if errors.Is(err, tracking.ErrBadToken) {
		return limit.Refuse("the address has no valid page; open the entities again")
	}
	if err != nil {
		return err
	}
	for _, row := range page.Rows {
		p.Rows = append(p.Rows, row.Instance)
	}
	p.Pager = pageByToken("entities", url.Values{"name": {p.Name}, "key": {p.Key}}, x.query["page"], page.Next)
	return render(x, http.StatusOK, "entities", p)
}

const lettersPerPage = 25

type deadLettersPage struct {
	Rows  []deadletter.Letter
	Pager pager
}

func (d *Dashboard) showDeadLetters(x *exchange) error {
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	rows, next, err := d.letters.Page(x.ctx, pageToken(x.query), lettersPerPage)
	free()
	if err != nil {
		return err
	}
	slices.SortStableFunc(rows, func(a, b deadletter.Letter) int { return b.Time.Compare(a.Time) })
	p := deadLettersPage{Rows: rows, Pager: pageByToken("dead-letters", nil, x.query["page"], next)}
	x.frame.Title = "Dead letters"
	return render(x, http.StatusOK, "deadletters", p)
}
