package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/session/doctor"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/worker"
)

// What the maintenance jobs do. Their schedule is in maintenance.go.

func (h *Hub) jobs() []maintenance.Job {
	const day = 24 * time.Hour
	jobs := []maintenance.Job{
		{Name: string(RetentionJob), Every: time.Hour, Retains: true, Do: h.retain},
		{Name: string(RepairJob), Every: time.Hour, Do: h.repair},
		{Name: string(OrphansJob), Every: day, Do: h.collect},
		{Name: string(RebalanceJob), Every: time.Hour, Do: h.rebalance},
	}
	if h.store.File != nil {
		jobs = append(jobs, maintenance.Job{Name: string(CompactJob), Every: day, Do: h.compact})
	}
	return jobs
}

func (h *Hub) retain(ctx context.Context, b maintenance.Board, p *maintenance.Progress) (summary string, err error) {
	if b.Retention == 0 {
		return "retention is off", nil
	}
	err = h.purgeOlder(ctx, "", b.Retention, p)
	if err == nil || errors.Is(err, tracking.ErrCorrupt) { // a damaged instance has not kept the others from their purge
		// An entity without state still remembers which signals it has had.
		err = errors.Join(err, h.purgeOlder(ctx, "@", max(b.Retention, limit.Window), p))
	}
	if n := p.Done.Load(); n > 0 {
		h.log.Info("purged instances past their retention", zap.Int64("count", n))
	}
	return fmt.Sprintf("instances purged: %d", p.Done.Load()), err
}

func (h *Hub) purgeOlder(ctx context.Context, prefix string, age time.Duration, p *maintenance.Progress) error {
	cutoff, purge := h.store.Now().Add(-age), h.purgeRows(false)
	young := func(r tracking.Row) bool {
		ended := cmp.Or(r.Instance.FinishedAt, r.Instance.UpdatedAt) // unknown if the row cannot be read
		return ended.IsZero() || ended.After(cutoff)
	}
	q := tracking.Query{Statuses: finished, Until: cutoff, IDPrefix: prefix}
	_, err := h.sweep(ctx, q, "", func(string) { p.Done.Add(1) }, func(ctx context.Context, rows []tracking.Row, done func(string)) error {
		return purge(ctx, slices.DeleteFunc(rows, young), done)
	})
	return err
}

func (h *Hub) repair(ctx context.Context, _ maintenance.Board, p *maintenance.Progress) (string, error) {
	report, err := h.runDoctor(ctx, doctor.SafeRepairs, DoctorOptions{
		Query: tracking.Query{Statuses: live}, OnChecked: func(string) { p.Done.Add(1) },
		OnProblem: func(problem Problem) {
			level, message := zap.ErrorLevel, "an instance needs an operator; run doctor"
			if problem.Repaired {
				level, message = zap.WarnLevel, "repaired an instance"
			}
			h.log.Log(level, message, zap.String("instance", problem.InstanceID), zap.String("problem", problem.Text))
		},
	})
	if left := report.Problems - report.Repaired; err == nil && left > 0 {
		err = fmt.Errorf("problems that need an operator: %d; run doctor", left)
	}
	return fmt.Sprintf("live instances checked: %d, repairs: %d", report.Checked, report.Repaired), err
}

func (h *Hub) collect(ctx context.Context, _ maintenance.Board, p *maintenance.Progress) (string, error) {
	blobs := 0
	tombstones, err := doctor.RemoveTombstones(ctx, h.instances)
	if err == nil {
		blobs, err = doctor.CollectBlobs(ctx, h.instances, func() { p.Done.Add(1) })
	}
	return fmt.Sprintf("blobs deleted: %d of %d, tombstones deleted: %d", blobs, p.Done.Load(), tombstones), err
}

// rebalance only hurries this process's workers. Each worker evens out its own share whenever it renews.
func (h *Hub) rebalance(ctx context.Context, _ maintenance.Board, p *maintenance.Progress) (string, error) {
	h.eachWorker((*worker.Worker).Rebalance)
	p.Total.Store(int64(h.store.Partitions))
	shares, err := partition.AwaitBalance(ctx, h.store, func(settled int) { p.Done.Store(int64(settled)) })
	var parts []string
	for _, owner := range slices.Sorted(maps.Keys(shares)) {
		parts = append(parts, fmt.Sprintf("%s holds %d", owner, shares[owner]))
	}
	return cmp.Or(strings.Join(parts, ", "), "no worker holds a partition"), err
}

func (h *Hub) compact(ctx context.Context, _ maintenance.Board, p *maintenance.Progress) (string, error) {
	freed, err := h.store.File.Compact(ctx, func(done, total int) {
		p.Total.Store(int64(total))
		p.Done.Store(int64(done))
	})
	return fmt.Sprintf("MiB freed: %.1f", float64(freed)/(1<<20)), err
}
