package dashboard

import (
	"net/http"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
)

type hubPage struct {
	taskhub.Info
	PartitionRows []partitionRow
	Queues        []queueRow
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
	taskhub.RebalanceJob: "Checks that the workers share the partitions evenly",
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
	queued, err := d.reads.queued.get(x.ctx)
	if err != nil {
		return err
	}
	var workers []taskhub.WorkerInfo
	if len(queued) > 0 {
		workers, err = d.reads.workers.get(x.ctx)
		if err != nil {
			return err
		}
	}

	p.Info = info
	p.Queues = queueRows(demand.Queues, queued, workers)
	controlQueues := demand.Queues[1:]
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
