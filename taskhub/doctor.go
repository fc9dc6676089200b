package taskhub

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/session/doctor"
	"github.com/taskhub-go/durable/tracking"
)

// DoctorOptions configures [Hub.Doctor].
type DoctorOptions struct {
	// Query narrows the check. Without an IDPrefix it takes in entities, limits and schedules too.
	Query tracking.Query
	// Repair sends again what is lost, and corrects status rows. An activity may
	// then run again, as after a crash, and a child that was purged does.
	Repair bool
	// OnChecked is called for each instance, one call at a time.
	OnChecked func(id string)
	// OnProblem is called for each problem, at the end.
	OnProblem func(Problem)
	// OnWarning is called last, for each thing about a PostgreSQL server that puts the hub's data or speed at risk.
	// The text is for a person, and its wording may change.
	OnWarning func(text string)

	_ growing
}

// Problem is something that is wrong with an instance or a dead letter.
type Problem struct {
	// InstanceID is empty for a dead letter that cannot be read, which Text names. For a key of a limit or a schedule,
	// it is the ID of the hub's own record of that.
	InstanceID string
	// Text is for a person. Its wording may change.
	Text       string
	Repairable bool
	Repaired   bool
}

// DoctorReport counts what [Hub.Doctor] has found.
type DoctorReport struct {
	Checked int
	// Unverified counts the instances, of those checked, whose messages the store does
	// not show: on Azure a timer that is not yet due, or an activity while any is running.
	Unverified int
	// Stalled counts those that cannot advance. That is no problem here, since they say why and go on with the right
	// code.
	Stalled int
	// Problems includes those that were repaired.
	Problems, Repaired int
}

// Doctor checks that every live instance has something to wake it, and that each
// status agrees with its history. It is safe while workers run, and needs none.
func (h *Hub) Doctor(ctx context.Context, options *DoctorOptions) (DoctorReport, error) {
	o := orZero(options)
	repairs := doctor.NoRepairs
	if o.Repair {
		repairs = doctor.AllRepairs
	}
	report, err := h.runDoctor(ctx, repairs, o)
	if err != nil {
		return report, fmt.Errorf("check hub %s: %w", h.store.Name, err)
	}
	return report, nil
}

func (h *Hub) runDoctor(ctx context.Context, repairs doctor.Repairs, o DoctorOptions) (DoctorReport, error) {
	var report DoctorReport
	run, err := doctor.Begin(ctx, h.instances)
	if err != nil {
		return report, err
	}
	var stalled atomic.Int64
	examineRow := func(ctx context.Context, row tracking.Row, count func(string)) error {
		if row.Instance.Stalled != "" {
			stalled.Add(1)
		}
		if err := run.Examine(ctx, row.Instance.ID); err != nil {
			return err
		}
		if !ids.IsHubRecord(row.Instance.ID) {
			count(row.Instance.ID)
		}
		return nil
	}
	examinePage := func(ctx context.Context, rows []tracking.Row, count func(string)) error {
		return h.forEachRow(ctx, rows, count, examineRow)
	}
	for _, q := range withOtherRecords(o.Query) {
		checked, err := h.forEachPage(ctx, q, "", o.OnChecked, examinePage)
		report.Checked += checked
		if err != nil {
			return report, err
		}
	}

	report.Stalled = int(stalled.Load())
	report.Unverified, err = run.Conclude(ctx, repairs, func(p doctor.Problem) {
		report.Problems++
		if p.Repaired {
			report.Repaired++
		}
		if o.OnProblem != nil {
			o.OnProblem(Problem(p))
		}
	})
	if err != nil {
		return report, err
	}
	return report, h.checkDatabase(ctx, o.OnWarning)
}

func (h *Hub) checkDatabase(ctx context.Context, onWarning func(string)) error {
	if h.store.Database == nil || onWarning == nil {
		return nil
	}
	warnings, err := h.store.Database.Warnings(ctx)
	for _, text := range warnings {
		onWarning(text)
	}
	return err
}

// withOtherRecords returns the queries that select what q does, and the records that it leaves out.
func withOtherRecords(q tracking.Query) []tracking.Query {
	if q.IDPrefix != "" || q.WithoutCause().Stalled {
		return []tracking.Query{q}
	}
	entities, hubsOwn := q, q
	entities.IDPrefix = "@"
	hubsOwn.IDPrefix = ids.HubPrefix
	return []tracking.Query{q, entities, hubsOwn}
}
