package server

import (
	"net/http"
	"slices"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the routes for maintenance jobs and for advice on scaling.

func (s *Server) listJobs(x *exchange) error {
	jobs, err := s.hub.Jobs(x.Context(), nil)
	if err != nil {
		return err
	}
	views := make([]view.Job, len(jobs))
	for i, j := range jobs {
		views[i] = view.OfJob(j)
	}
	reply(x, http.StatusOK, views)
	return nil
}

func (s *Server) showJob(x *exchange) error {
	name := x.args[0]
	jobs, err := s.hub.Jobs(x.Context(), nil)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(jobs, func(j taskhub.Job) bool { return string(j.Name) == name })
	if i < 0 {
		return httpErrorf(http.StatusNotFound, "this hub has no job %.40q; leave the name out to list them", name)
	}
	reply(x, http.StatusOK, view.OfJob(jobs[i]))
	return nil
}

func (s *Server) runJob(x *exchange) error {
	if err := s.hub.RunJob(x.Context(), taskhub.JobName(x.args[0]), nil); err != nil {
		return err
	}
	x.w.Header().Set("Location", x.absoluteURL(x.URL.EscapedPath()))
	x.w.WriteHeader(http.StatusAccepted)
	return nil
}

func (s *Server) scale(x *exchange) error {
	workers, _ := x.number("workers")
	activitiesOnly, err := x.strictFlag("activitiesOnly")
	if err != nil {
		return err
	}
	pool := taskhub.DemandOptions{Queues: x.all("queue"), ActivitiesOnly: activitiesOnly}
	advice, err := s.hub.Scale(x.Context(), &taskhub.ScaleOptions{DemandOptions: pool, Workers: int(workers)})
	if err != nil {
		return err
	}
	reply(x, http.StatusOK, view.OfScale(advice))
	return nil
}
