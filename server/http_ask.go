package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// defaultAskWait is how long a request waits for its reply, unless the caller says otherwise.
const defaultAskWait = 30 * time.Second

const mayTakeEffect = "the request may still take effect; only one with an Idempotency-Key is safe to send again"

// failedReply is the body of an answer to a request to which the orchestration has replied with an error.
//
//json:label http/failed-reply
type failedReply struct {
	Message string
	Type    string
	Codes   []history.ErrorCode `json:",omitzero"`
}

func (s *Server) ask(x *exchange) error {
	waitTime, err := x.askWaitTime()
	if err != nil {
		return err
	}
	var value history.Payload
	err = s.withJSON(x, func(input history.Payload) (err error) {
		value, err = s.askWithin(x, waitTime, input)
		return err
	})
	failure, isFailure := errors.AsType[*task.Failure](err)
	switch {
	case err == nil:
		reply(x, http.StatusOK, replay.Embed(value))
	case isFailure:
		reply(x, http.StatusUnprocessableEntity, failedReply{failure.Message, failure.Type, failure.Codes})
	case errors.Is(err, taskhub.ErrNoReply):
		return httpError{http.StatusConflict, err.Error()}
	case errors.Is(err, taskhub.ErrFinished):
		return httpError{http.StatusGone, err.Error()}
	case errors.Is(err, taskhub.ErrNotFound):
		return httpError{http.StatusNotFound, err.Error()}
	case errors.Is(err, context.Canceled) && s.lifetime.Err() != nil:
		return httpErrorf(http.StatusInternalServerError, "the server is stopping, and %s", mayTakeEffect)
	case errors.Is(err, taskhub.ErrBusy):
		x.w.Header().Set("Retry-After", "5")
		return httpError{http.StatusTooManyRequests, err.Error()}
	case errors.Is(err, context.DeadlineExceeded):
		return httpErrorf(http.StatusGatewayTimeout, "no reply came within %v, and %s", waitTime, mayTakeEffect)
	default:
		return err
	}
	return nil
}

func (x *exchange) askWaitTime() (time.Duration, error) {
	if x.text("timeout") == "" {
		return defaultAskWait, nil
	}
	seconds, isNumber := x.number("timeout")
	if !isNumber || seconds == 0 {
		return 0, badRequest("timeout is %.40q; use a positive number of seconds", x.text("timeout"))
	}
	return min(time.Duration(seconds*float64(time.Second)), maxStartWait), nil
}

func (s *Server) askWithin(x *exchange, waitTime time.Duration, input history.Payload) (history.Payload, error) {
	ctx, cancel := context.WithTimeout(x.tracedContext(), waitTime)
	defer cancel()
	ctx, leave, err := s.enterWait(ctx)
	if err != nil {
		return history.Payload{}, err
	}
	defer leave()
	ctx, stop := s.untilClosed(ctx)
	defer stop()
	o := taskhub.AskOptions{Key: x.idempotencyKey()}
	return taskhub.Ask(ctx, s.hub, x.args[0], rawRequest(x.args[1]), input, &o)
}
