package server

import (
	"net/http"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the routes that purge instances.

//json:label http/purged
type purgeReply struct {
	Count int `json:"instancesDeleted"`
}

func (s *Server) purgeOne(x *exchange) error {
	id := x.args[0]
	recursive, err := x.strictFlag("recursive")
	if err != nil {
		return err
	}
	var result purgeReply
	o := taskhub.PurgeOptions{Recursive: recursive, EntityState: true, OnPurged: func(string) { result.Count++ }}
	err = s.hub.Purge(x.Context(), id, &o)
	if ids.IsEntity(id) {
		err = ignore(err, taskhub.ErrNotFound)
	}
	if err != nil {
		return err
	}
	reply(x, http.StatusOK, result)
	return nil
}

func (s *Server) purgeMany(x *exchange) error {
	if err := x.checkFilters(commonNames...); err != nil {
		return err
	}
	q, canMatch, err := x.filter()
	if err != nil {
		return err
	}
	if q.Since.IsZero() {
		reply(x, http.StatusBadRequest, "createdTimeFrom is missing; give the time from which to purge. "+howToPurgeAll)
		return nil
	}
	hasStatuses := len(q.Statuses) > 0
	q.Statuses = slices.DeleteFunc(q.Statuses, history.Status.Live)
	selectsOnlyLive := hasStatuses && len(q.Statuses) == 0
	if !canMatch || selectsOnlyLive {
		return taskhub.ErrNotFound
	}
	count, err := s.hub.PurgeAll(x.Context(), q, nil)
	if err != nil {
		return err
	}
	if count == 0 {
		return taskhub.ErrNotFound
	}
	reply(x, http.StatusOK, purgeReply{count})
	return nil
}
