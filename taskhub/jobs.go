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

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/session/doctor"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/worker"
)

// jobs lists the maintenance jobs. The calls by which users see and start them are in maintenance.go.
func (h *Hub) jobs() []maintenance.Job {
	const day = 24 * time.Hour
	jobs := []maintenance.Job{
		{Name: string(RetentionJob), Every: time.Hour, Retains: true, Do: h.purgeExpired},
		{Name: string(RepairJob), Every: time.Hour, Do: h.repair},
		{Name: string(OrphansJob), Every: day, Do: h.collectOrphans},
		{Name: string(RebalanceJob), Every: time.Hour, Do: h.rebalance},
	}
	if h.store.File != nil {
		jobs = append(jobs, maintenance.Job{Name: string(CompactJob), Every: day, Do: h.compact})
	}
	return jobs
}

func (h *Hub) purgeExpired(ctx context.Context, b maintenance.Board, p *maintenance.Progress) (string, error) {
	if b.Retention == 0 {
		return "retention is off", nil
	}
	err := h.purgeOlder(ctx, "", b.Retention, p)
	// A damaged instance has not kept the others from their purge, and must not keep the entities from theirs.
	if err == nil || errors.Is(err, tracking.ErrCorrupt) {
		// An entity without state still remembers which signals it has had, so it stays for at least the window.
		err = errors.Join(err, h.purgeOlder(ctx, "@", max(b.Retention, limit.DuplicateWindow), p))
	}
	if n := p.Done.Load(); n > 0 {
		h.log.Info("purged instances past their retention", zap.Int64("count", n))
	}
	return fmt.Sprintf("instances purged: %d", p.Done.Load()), err
}

func (h *Hub) purgeOlder(ctx context.Context, prefix string, age time.Duration, p *maintenance.Progress) error {
	cutoff := h.store.Now().Add(-age)
	isYoung := func(row tracking.Row) bool {
		ended := cmp.Or(row.Instance.FinishedAt, row.Instance.UpdatedAt) // This is zero if the row cannot be read.
		return ended.IsZero() || ended.After(cutoff)
	}
	purgeOld := func(ctx context.Context, rows []tracking.Row, count func(string)) error {
		return h.purgePage(ctx, slices.DeleteFunc(rows, isYoung), count, false)
	}
	q := tracking.Query{Statuses: limit.FinishedStatuses, Until: cutoff, IDPrefix: prefix}
	_, err := h.forEachPage(ctx, q, "", func(string) { p.Done.Add(1) }, purgeOld)
	return err
}

func (h *Hub) logProblem(problem Problem) {
	fields := []zap.Field{zap.String("instance", problem.InstanceID), zap.String("problem", problem.Text)}
	if problem.Repaired {
		h.log.Warn("repaired an instance", fields...)
	} else {
		h.log.Error("an instance needs an operator; run doctor", fields...)
	}
}

func (h *Hub) repair(ctx context.Context, _ maintenance.Board, p *maintenance.Progress) (string, error) {
	report, err := h.runDoctor(ctx, doctor.SafeRepairs, DoctorOptions{
		Query:     tracking.Query{Statuses: limit.LiveStatuses},
		OnChecked: func(string) { p.Done.Add(1) },
		OnProblem: h.logProblem,
		OnWarning: func(text string) { h.log.Warn("the database needs attention", zap.String("problem", text)) },
	})
	if left := report.Problems - report.Repaired; err == nil && left > 0 {
		err = fmt.Errorf("problems that need an operator: %d; run doctor", left)
	}
	return fmt.Sprintf("live instances checked: %d, repairs: %d", report.Checked, report.Repaired), err
}

func (h *Hub) collectOrphans(ctx context.Context, _ maintenance.Board, p *maintenance.Progress) (string, error) {
	// The record of a key that is no longer used, or of a deleted schedule, still remembers what it has started.
	if err := h.purgeOlder(ctx, ids.HubPrefix, limit.DuplicateWindow, new(maintenance.Progress)); err != nil {
		return "", err
	}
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
