package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/taskhub"
)

// httpError is an error with its own status.
type httpError struct {
	status int
	text   string
}

func (e httpError) Error() string { return e.text }

func httpErrorf(status int, format string, args ...any) error {
	return httpError{status, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return httpErrorf(http.StatusBadRequest, format, args...)
}

// httpStatuses holds the statuses that HTTP callers get for errors. The first match counts.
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
	{taskhub.ErrNoKey, http.StatusServiceUnavailable},
	{taskhub.ErrNoHub, http.StatusServiceUnavailable},
	{taskhub.ErrMoved, http.StatusServiceUnavailable},
	{errClosed, http.StatusServiceUnavailable},
	{errOverloaded, http.StatusServiceUnavailable},
	{context.Canceled, http.StatusServiceUnavailable},
}

// errorBody is the body of most replies that are errors.
type errorBody struct {
	Message string
}

// httpStatus returns the status for an error. It logs an error that is not the caller's doing.
func (s *Server) httpStatus(err error) int {
	for _, known := range httpStatuses {
		if errors.Is(err, known.err) {
			return known.status
		}
	}
	if own, isOwn := errors.AsType[httpError](err); isOwn {
		return own.status
	}
	s.log.Warn("an HTTP request failed", zap.Error(err))
	return http.StatusInternalServerError
}

// replyError gives each status the kind of body that Durable Functions does.
func (s *Server) replyError(x *exchange, err error) {
	status := s.httpStatus(err)
	switch status {
	case http.StatusUnauthorized:
		x.w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		x.w.Header().Set("Retry-After", "5")
	}
	_, isOwn := errors.AsType[httpError](err)
	isMissingOrFinished := !isOwn && (status == http.StatusNotFound || status == http.StatusGone)
	switch {
	case status == http.StatusPreconditionFailed:
		reply(x, status, err.Error())
	case isMissingOrFinished:
		x.w.WriteHeader(status)
	default:
		reply(x, status, errorBody{err.Error()})
	}
}

// reply answers with a body of JSON.
func reply[T any](x *exchange, status int, body T) {
	x.w.Header().Set("Content-Type", "application/json; charset=utf-8")
	// A wrapped writer may not support deadlines.
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(transferTime))
	x.w.WriteHeader(status)
	enc := json.NewEncoder(x.w)
	enc.SetEscapeHTML(false) // Scripts cut URLs out of the body, so an & must stay as it is.
	_ = enc.Encode(body)     // The caller may have gone.
}

// replyAccepted takes the outcome of a change. It answers 202 if that is nil, and otherwise returns it.
func replyAccepted(x *exchange, err error) error {
	if err != nil {
		return err
	}
	x.w.WriteHeader(http.StatusAccepted)
	return nil
}
