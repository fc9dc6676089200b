package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the routes for schedules.

func (s *Server) listSchedules(x *exchange) error {
	top, err := x.wholeNumber("top")
	if err != nil {
		return err
	}
	o := taskhub.ListSchedulesOptions{NamePrefix: x.text("prefix"), Token: x.Header.Get(pageTokenHeader), PageSize: top}
	page, err := s.hub.ListSchedulesPage(x.Context(), &o)
	if err != nil {
		return err
	}
	views := make([]view.Schedule, len(page.Schedules))
	for i, info := range page.Schedules {
		views[i] = view.OfSchedule(info)
	}
	x.setNextPage(page.Next)
	reply(x, http.StatusOK, views)
	return nil
}

func (s *Server) showSchedule(x *exchange) error { return s.replySchedule(x, "") }

func (s *Server) replySchedule(x *exchange, warning string) error {
	info, err := s.hub.GetSchedule(x.Context(), x.args[0], nil)
	if err != nil {
		return err
	}
	v := view.OfSchedule(info)
	v.Warning = warning
	reply(x, http.StatusOK, v)
	return nil
}

func (s *Server) setSchedule(x *exchange) error {
	name := x.args[0]
	if err := checkSegment("schedule name", name); err != nil {
		return err
	}
	warning := ""
	err := s.withJSON(x, func(body history.Payload) error {
		d, err := parseSchedule(name, body)
		if err != nil {
			return err
		}
		when, o := d.ForHub()
		o.OnWarning = func(text string) { warning = text }
		orchestration := task.Orchestration[json.RawMessage, json.RawMessage](d.Orchestration)
		return taskhub.SetSchedule(x.Context(), s.hub, name, orchestration, when, d.Input, &o)
	})
	if err != nil {
		return err
	}
	return s.replySchedule(x, warning)
}

// parseSchedule refuses a field that it does not know, since a slip in "zone" would move every run. It takes what a GET
// has returned, and ignores the fields of that which are not the user's to set.
func parseSchedule(name string, body history.Payload) (view.ScheduleDefinition, error) {
	decoder := json.NewDecoder(strings.NewReader(body.Text()))
	decoder.DisallowUnknownFields()
	v := view.Schedule{Name: name}
	err := decoder.Decode(&v)
	if mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err); isMismatch {
		field := strings.TrimPrefix(mismatch.Field, "ScheduleDefinition.")
		err = fmt.Errorf("%s cannot be a JSON %s", cmp.Or(field, "it"), mismatch.Value)
	}
	const example = `{"orchestration": "Report", "cron": "30 2 * * *", "zone": "Europe/Berlin"}`
	switch {
	case err != nil:
		return v.ScheduleDefinition, badRequest("the body is no schedule (%.200v); send one such as %s", err, example)
	case v.Name != name:
		return v.ScheduleDefinition, badRequest("the body names the schedule %.60q, and the path another; "+
			"leave the name out of the body", v.Name)
	default:
		return v.ScheduleDefinition, nil
	}
}

func (s *Server) deleteSchedule(x *exchange) error {
	return replyNoContent(x, s.hub.DeleteSchedule(x.Context(), x.args[0], nil))
}

func (s *Server) pauseSchedule(x *exchange) error {
	return replyNoContent(x, s.hub.PauseSchedule(x.Context(), x.args[0], nil))
}

func (s *Server) resumeSchedule(x *exchange) error {
	return replyNoContent(x, s.hub.ResumeSchedule(x.Context(), x.args[0], nil))
}

func (s *Server) triggerSchedule(x *exchange) error {
	force, err := x.strictFlag("force")
	if err != nil {
		return err
	}
	o := taskhub.TriggerScheduleOptions{Force: force, Key: x.idempotencyKey()}
	id, err := s.hub.TriggerSchedule(x.Context(), x.args[0], &o)
	if err != nil {
		return err
	}
	s.replyLinks(x, id)
	return nil
}

func (s *Server) backfillSchedule(x *exchange) error {
	if err := s.checkBackfillRequest(x); err != nil {
		return err
	}
	dryRun, flagErr := x.strictFlag("dryRun")
	info, err := s.hub.GetSchedule(x.Context(), x.args[0], nil)
	if err := cmp.Or(flagErr, err); err != nil {
		return err
	}
	from, to, err := view.ParseRange(info.Schedule, x.text("from"), x.text("to"))
	if err != nil {
		return err
	}
	o := taskhub.BackfillScheduleOptions{DryRun: dryRun}
	counts, err := s.hub.BackfillSchedule(x.Context(), info.Name, from, to, &o)
	if err != nil {
		return err
	}
	reply(x, http.StatusOK, view.OfBackfill(counts, dryRun))
	return nil
}

// checkBackfillRequest refuses what it does not know, since a dry run that is misspelt would start the runs.
func (s *Server) checkBackfillRequest(x *exchange) error {
	const remedy = "a backfill takes only from, to and dryRun, in the query"
	for name := range x.parameters {
		if !slices.Contains([]string{"from", "to", "dryrun", "code", "taskhub", "connection"}, name) {
			return badRequest("the parameter %.40q is unknown; %s", name, remedy)
		}
	}
	return s.withBody(x, func(body history.Payload) error {
		if text := strings.TrimSpace(body.Text()); text != "" && text != "{}" {
			return badRequest("the request has a body; %s", remedy)
		}
		return nil
	})
}
