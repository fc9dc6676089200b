package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/taskhub"
)

// refusal is an error with its own status.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func badRequest(text string) error { return refusal{http.StatusBadRequest, text} }

var httpStatuses = []struct {
	err    error
	status int
}{
	{errNoToken, http.StatusUnauthorized},
	{errExposed, http.StatusForbidden},
	{errProxied, http.StatusForbidden},
	{errReadOnly, http.StatusForbidden},
	{taskhub.ErrInvalid, http.StatusBadRequest},
	{taskhub.ErrExists, http.StatusConflict},
	{taskhub.ErrNotFound, http.StatusNotFound},
	{taskhub.ErrFinished, http.StatusGone},
	{taskhub.ErrLive, http.StatusPreconditionFailed},
	{taskhub.ErrNotRewindable, http.StatusPreconditionFailed},
	{taskhub.ErrClosed, http.StatusServiceUnavailable},
	{taskhub.ErrNoHub, http.StatusServiceUnavailable},
	{errClosed, http.StatusServiceUnavailable},
	{errOverloaded, http.StatusServiceUnavailable},
	{context.Canceled, http.StatusServiceUnavailable},
}

type problem struct {
	Message string
}

// statusOf logs an error that is not the caller's doing.
func (s *Server) statusOf(err error) int {
	for _, known := range httpStatuses {
		if errors.Is(err, known.err) {
			return known.status
		}
	}
	if own, isOwn := errors.AsType[refusal](err); isOwn {
		return own.status
	}
	s.log.Warn("an HTTP request failed", zap.Error(err))
	return http.StatusInternalServerError
}

// refuse gives each status the kind of body that Durable Functions does.
func (s *Server) refuse(x *exchange, err error) {
	_, isOwn := errors.AsType[refusal](err)
	status := s.statusOf(err)
	switch status {
	case http.StatusUnauthorized:
		x.w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		x.w.Header().Set("Retry-After", "5")
	}
	switch {
	case status == http.StatusPreconditionFailed:
		reply(x, status, err.Error())
	case !isOwn && (status == http.StatusNotFound || status == http.StatusGone):
		x.w.WriteHeader(status)
	default:
		reply(x, status, problem{err.Error()})
	}
}

func reply[T any](x *exchange, status int, body T) {
	x.w.Header().Set("Content-Type", "application/json; charset=utf-8")
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(transferTime)) // a wrapper may not have one
	x.w.WriteHeader(status)
	enc := json.NewEncoder(x.w)
	enc.SetEscapeHTML(false) // scripts cut URLs out of it
	_ = enc.Encode(body)     // the caller may have gone
}

// accepted answers a request that is durable, unless it has failed.
func accepted(x *exchange, err error) error {
	if err == nil {
		x.w.WriteHeader(http.StatusAccepted)
	}
	return err
}
