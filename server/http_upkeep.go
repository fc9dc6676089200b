package server

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
)

// The routes that look after the hub itself.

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
	jobs, err := s.hub.Jobs(x.Context(), nil)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(jobs, func(j taskhub.Job) bool { return string(j.Name) == x.args[0] })
	if i < 0 {
		return refusal{http.StatusNotFound, fmt.Sprintf("this hub has no job %.40q; leave the name out to list them", x.args[0])}
	}
	reply(x, http.StatusOK, view.OfJob(jobs[i]))
	return nil
}

func (s *Server) runJob(x *exchange) error {
	err := s.hub.RunJob(x.Context(), taskhub.JobName(x.args[0]), nil)
	if err == nil {
		x.w.Header().Set("Location", x.url(x.URL.EscapedPath()))
	}
	return accepted(x, err)
}

func (s *Server) scale(x *exchange) error {
	workers, _ := x.number("workers")
	advice, err := s.hub.Scale(x.Context(), &taskhub.ScaleOptions{Workers: int(workers)})
	if err == nil {
		reply(x, http.StatusOK, view.OfScale(advice))
	}
	return err
}
