package dashboard

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	codePerPage = 100
	// maxHeldUp bounds the stalled instances, and the pending ones, whose code is looked for among the workers.
	maxHeldUp = 200
	// maxShownMissing bounds the list of the code that no worker has.
	maxShownMissing = 20
)

type workersPage struct {
	Workers []taskhub.WorkerInfo
	// Unlisted has the IDs of the workers that hold partitions and are not among Workers.
	Unlisted []string
	// Missing is the code that something waits for, and that no worker has.
	Missing     []missingCode
	MoreMissing int
	// Code begins with what some of the workers lack. Uneven counts that.
	Code   []view.Coverage
	Uneven int
	Pager  pager
}

type missingCode struct {
	view.Code
	// Waiting counts the instances or the work items that were seen to need the code. There may be more.
	Waiting int
}

func (d *Dashboard) showWorkers(x *exchange) error {
	workers, err := d.reads.workers.get(x.ctx)
	if err != nil {
		return err
	}
	needed, err := d.reads.neededCode(x.ctx)
	if err != nil {
		return err
	}
	info, err := d.reads.info.get(x.ctx)
	if err != nil {
		return err
	}

	p := workersPage{Workers: workers, Unlisted: unlistedOwners(info.Partitions, workers)}
	missing := missingAmong(needed, workers)
	p.Missing = missing[:min(len(missing), maxShownMissing)]
	p.MoreMissing = len(missing) - len(p.Missing)
	uneven, even := splitByEvenness(view.AllCoverage(workers))
	all := slices.Concat(uneven, even)
	from, to, pager := pageByNumber("workers", x.query, len(all), codePerPage)
	p.Code = all[from:to]
	p.Uneven = len(uneven)
	p.Pager = pager
	x.frame.Title = "Workers"
	x.frame.Refresh = d.refreshInterval()
	return render(x, http.StatusOK, "workers", p)
}

// unlistedOwners returns the owners of partitions that do not say what they can run, as those of the previous release
// do not. Such a worker may have code that seems to be missing.
func unlistedOwners(partitions []taskhub.Partition, workers []taskhub.WorkerInfo) (owners []string) {
	for _, p := range partitions {
		isListed := slices.ContainsFunc(workers, func(w taskhub.WorkerInfo) bool { return w.ID == p.Owner })
		if p.Owner != "" && !isListed {
			owners = append(owners, p.Owner)
		}
	}
	slices.Sort(owners)
	return slices.Compact(owners)
}

// missingAmong returns the needed code that none of the workers has, in order.
func missingAmong(needed map[view.Code]int, workers []taskhub.WorkerInfo) (missing []missingCode) {
	for _, code := range slices.SortedFunc(maps.Keys(needed), view.Code.Compare) {
		if view.CoverageOf(code, workers).IsMissing() {
			missing = append(missing, missingCode{Code: code, Waiting: needed[code]})
		}
	}
	return missing
}

// splitByEvenness parts the code that some of the workers lack from the code that they all have.
func splitByEvenness(all []view.Coverage) (uneven, even []view.Coverage) {
	for _, c := range all {
		if len(c.Lack) > 0 || c.IsMissing() {
			uneven = append(uneven, c)
		} else {
			even = append(even, c)
		}
	}
	return uneven, even
}

// neededCode counts, by code, some of the instances and work items that wait for a worker.
func (r *hubReads) neededCode(ctx context.Context) (map[view.Code]int, error) {
	heldUp, err := r.heldUp.get(ctx)
	if err != nil {
		return nil, err
	}
	queued, err := r.queued.get(ctx)
	if err != nil {
		return nil, err
	}
	needed := map[view.Code]int{}
	for _, in := range heldUp {
		needed[codeOf(in)]++
	}
	for _, sample := range queued {
		maps.Copy(needed, sample.counts)
	}
	return needed, nil
}

// codeOf returns the code that an instance or an entity needs.
func codeOf(in tracking.Instance) view.Code {
	if isEntity(in) {
		name, _ := ids.SplitEntity(in.ID)
		return view.Code{Kind: view.Entity, Name: name}
	}
	// An instance that has not run yet takes the default version, whichever that is.
	takesDefault := in.Version == "" && in.Status == history.Pending
	return view.Code{Kind: view.Orchestration, Name: in.Name, Version: in.Version, AnyVersion: takesDefault}
}

// readHeldUp returns some of the stalled and the pending instances. It does not search a store that would have to read
// every row.
func (r *hubReads) readHeldUp(ctx context.Context) ([]tracking.Instance, error) {
	if r.isSampled() {
		sample, err := r.sample.get(ctx)
		return onlyHeldUp(slices.Clone(sample.rows)), err
	}
	stalled, err := r.readBatch(ctx, tracking.Query{Stalled: true}, "", maxHeldUp)
	if err != nil {
		return nil, err
	}
	pending, err := r.readBatch(ctx, tracking.Query{Statuses: []history.Status{history.Pending}}, "", maxHeldUp)
	notStalled := slices.DeleteFunc(pending.rows, func(in tracking.Instance) bool { return in.Stalled != "" })
	return onlyHeldUp(slices.Concat(stalled.rows, notStalled)), err
}

func onlyHeldUp(all []tracking.Instance) []tracking.Instance {
	return slices.DeleteFunc(all, func(in tracking.Instance) bool {
		isHeldUp := in.Stalled != "" || in.Status == history.Pending
		return !isHeldUp || ids.IsHubRecord(in.ID)
	})
}
