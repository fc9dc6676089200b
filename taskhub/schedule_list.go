package taskhub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/tracking"
)

// ListSchedulesOptions configures [Hub.ListSchedules] and [Hub.ListSchedulesPage].
type ListSchedulesOptions struct {
	// NamePrefix selects the schedules whose names start with this text.
	NamePrefix string
	// Token resumes a listing with the same prefix.
	Token string
	// PageSize is how many schedules are read at a time, up to 1000. The default is 100.
	PageSize int

	_ growing
}

func (o ListSchedulesOptions) query() tracking.Query {
	return tracking.Query{IDPrefix: schedule.RecordID(o.NamePrefix), Statuses: []history.Status{history.Running}}
}

// ListSchedules yields the hub's schedules by name. It stops after an error.
func (h *Hub) ListSchedules(ctx context.Context, options *ListSchedulesOptions) iter.Seq2[ScheduleInfo, error] {
	return func(yield func(ScheduleInfo, error) bool) {
		o := orZero(options)
		for rows := range h.pages(ctx, o.query(), o.Token, o.PageSize) {
			page, err := h.listedSchedules(ctx, rows)
			if err != nil {
				yield(ScheduleInfo{}, err)
				return
			}
			for _, info := range page {
				if !yield(info, nil) {
					return
				}
			}
		}
	}
}

// SchedulePage is one page of a listing of schedules.
type SchedulePage struct {
	Schedules []ScheduleInfo
	// Next is the token of the next page, or "" after the last.
	Next string
}

// ListSchedulesPage returns one page of a listing. A page may be short, or even empty, before the end.
func (h *Hub) ListSchedulesPage(ctx context.Context, options *ListSchedulesOptions) (SchedulePage, error) {
	o := orZero(options)
	rows := h.readPage(ctx, o.query(), parsePosition(o.Token), o.PageSize)
	schedules, err := h.listedSchedules(ctx, rows)
	if err != nil {
		return SchedulePage{}, err
	}
	return SchedulePage{Schedules: schedules, Next: rows.next}, nil
}

// listedSchedules leaves out a schedule that has just been deleted, and shows one that cannot be read as stalled.
func (h *Hub) listedSchedules(ctx context.Context, rows rowPage) (page []ScheduleInfo, _ error) {
	if rows.err != nil {
		return nil, fmt.Errorf("list the schedules: %w", rows.err)
	}
	for _, row := range rows.rows {
		info, err := h.listedSchedule(codec.WithPlaceholders(ctx), row)
		switch name := schedule.NameOf(row.Instance.ID); {
		case errors.Is(err, ErrNotFound):
		case errors.Is(err, tracking.ErrCorrupt):
			page = append(page, ScheduleInfo{Name: name, Orchestration: row.Instance.Name, Stalled: err.Error()})
		case err != nil:
			return nil, fmt.Errorf("list the schedules: %w", err)
		default:
			page = append(page, info)
		}
	}
	return page, nil
}

// listedSchedule reads the record only if the row does not hold the summary, as when that is large.
func (h *Hub) listedSchedule(ctx context.Context, row tracking.Row) (ScheduleInfo, error) {
	record, state := row.Instance, new(schedule.State)
	err := json.Unmarshal([]byte(record.CustomStatus.Text()), &state.Summary)
	if state.LastRun != nil {
		state.Runs = []schedule.Run{*state.LastRun}
	}
	if err != nil || row.Stub {
		record, state, err = control.ReadSchedule(ctx, h.instances, schedule.NameOf(record.ID))
	}
	if err != nil {
		return ScheduleInfo{}, err
	}
	info := describeSchedule(record, state, h.store.Now())
	info.Runs = info.Runs[:min(len(info.Runs), 1)]
	info.Skips = nil
	return info, h.readLiveRuns(ctx, info.Runs)
}
