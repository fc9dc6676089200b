package dashboard

import (
	"context"
	"net/http"
	"net/url"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the pages and the actions of schedules.

func scheduleLink(name string) string { return link("schedule", "name", name) }

type schedulesPage struct {
	Prefix string
	Rows   []view.Schedule
	Pager  pager
}

func (d *Dashboard) showSchedules(x *exchange) error {
	p := schedulesPage{Prefix: x.query.Get("prefix")}
	schedules, next, err := d.readSchedules(x, pageToken(x.query))
	if err != nil {
		return err
	}
	for _, info := range schedules {
		p.Rows = append(p.Rows, view.OfSchedule(info))
	}
	p.Pager = pageByToken("schedules", url.Values{"prefix": {p.Prefix}}, x.query["page"], next)
	x.frame.Title = "Schedules"
	x.frame.Refresh = d.refreshInterval()
	return render(x, http.StatusOK, "schedules", p)
}

func (d *Dashboard) readSchedules(x *exchange, token string) (_ []taskhub.ScheduleInfo, next string, _ error) {
	read := func(token string, wanted int) ([]taskhub.ScheduleInfo, string, error) {
		o := taskhub.ListSchedulesOptions{NamePrefix: x.query.Get("prefix"), Token: token, PageSize: wanted}
		page, err := d.Hub.ListSchedulesPage(x.ctx, &o)
		return page.Schedules, page.Next, err
	}
	return fillPage(token, rowsPerPage, maxReadsPerPage, read)
}

type schedulePage struct {
	view.Schedule
	Info    taskhub.ScheduleInfo
	Buttons []button
	// MayBackfill says that the page offers a backfill.
	MayBackfill bool
}

func (d *Dashboard) showSchedule(x *exchange) error {
	info, err := d.Hub.GetSchedule(x.ctx, x.query.Get("name"), nil)
	if err != nil {
		return err
	}
	p := schedulePage{Schedule: view.OfSchedule(info), Info: info}
	p.MayBackfill = !d.isReadOnly() && !p.Retired
	for _, a := range scheduleActions {
		if !d.isReadOnly() && a.isOfferedForSchedule(p.Schedule) {
			to := link(actionPage, "do", a.Verb, "id", info.Name)
			p.Buttons = append(p.Buttons, button{Label: a.Label, Link: to, Irreversible: a.Irreversible})
		}
	}
	x.frame.Title = info.Name
	x.frame.Refresh = d.refreshInterval()
	return render(x, http.StatusOK, "schedule", p)
}

// scheduleActions is in the order of the buttons.
var scheduleActions = []action{
	{
		Verb:                 "trigger",
		Label:                "Trigger",
		About:                "One more run starts now, and stands for the present moment.",
		Fields:               []field{{Name: "force", Label: "Start it even beside a live run", Kind: "check"}},
		notice:               "The run is on its way.",
		isOfferedForSchedule: func(s view.Schedule) bool { return !s.Retired },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			o := taskhub.TriggerScheduleOptions{Force: f.Has("force"), Key: f.key()}
			_, err := hub.TriggerSchedule(ctx, f.id, &o)
			return scheduleLink(f.id), err
		},
	},
	confirmBackfill,
	{
		Verb:  "pause",
		Label: "Pause",
		About: "It skips its times until you resume it, and also those that wait to start. " +
			"Its live runs go on. A deploy keeps the pause.",
		notice:               "Paused.",
		isOfferedForSchedule: func(s view.Schedule) bool { return !s.Paused && !s.Retired },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return scheduleLink(f.id), hub.PauseSchedule(ctx, f.id, nil)
		},
	},
	{
		Verb:                 "resume-schedule",
		Label:                "Resume",
		About:                "It goes on from its next time. A backfill starts those in between.",
		notice:               "Resumed.",
		isOfferedForSchedule: func(s view.Schedule) bool { return s.Paused && !s.Retired },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return scheduleLink(f.id), hub.ResumeSchedule(ctx, f.id, nil)
		},
	},
	{
		Verb:                 "delete-schedule",
		Label:                "Delete",
		About:                "The schedule is removed, with its list of runs and skips. The runs themselves stay.",
		Irreversible:         true,
		notice:               "The schedule was deleted.",
		isOfferedForSchedule: func(s view.Schedule) bool { return !s.Declared || s.Retired },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return link("schedules"), hub.DeleteSchedule(ctx, f.id, nil)
		},
	},
}
