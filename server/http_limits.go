package server

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the routes for limits.

func (s *Server) listLimits(x *exchange) error {
	busiest, err := x.wholeNumber("busiest")
	if err != nil {
		return err
	}
	limits, err := s.hub.Limits(x.Context(), &taskhub.LimitsOptions{Busiest: busiest})
	if err != nil {
		return err
	}
	views := make([]view.Limit, len(limits))
	for i, l := range limits {
		views[i] = view.OfLimit(l)
	}
	reply(x, http.StatusOK, views)
	return nil
}

// setLimit refuses a field that it does not know, since a slip in a name would lift that part of the bound.
func (s *Server) setLimit(x *exchange) error {
	err := s.withJSON(x, func(body history.Payload) error {
		decoder := json.NewDecoder(strings.NewReader(body.Text()))
		decoder.DisallowUnknownFields()
		var bound *view.Bound
		if err := decoder.Decode(&bound); err != nil || bound == nil {
			return badRequest(`the body is no bound; send one such as {"concurrent": 4, "rate": 100, "perSeconds": 1}`)
		}
		return s.hub.SetLimit(x.Context(), task.Limit(x.args[0]), bound.ForTask(), nil)
	})
	return replyNoContent(x, err)
}

func (s *Server) clearLimit(x *exchange) error {
	return replyNoContent(x, s.hub.ClearLimit(x.Context(), task.Limit(x.args[0]), nil))
}

// replyNoContent takes the outcome of a change that has taken effect. It answers 204 if that is nil.
func replyNoContent(x *exchange, err error) error {
	if err == nil {
		x.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
