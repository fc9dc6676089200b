package server

import (
	"errors"
	"net/http"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the routes that control an instance. The first argument of each is the instance's ID.

func (s *Server) raise(x *exchange) error {
	if len(x.all("orStart")) > 0 {
		return s.raiseOrStart(x)
	}
	id, name := x.args[0], x.args[1]
	// What is wrong with the instance is reported before what is wrong with the body.
	in, err := s.briefStatus(x.Context(), id)
	if err != nil {
		return err
	}
	if in.Status.Finished() {
		return taskhub.ErrFinished
	}
	err = s.withEventValue(x, func(value history.Payload) error {
		o := taskhub.RaiseOptions{Key: x.idempotencyKey()}
		return taskhub.Raise(x.tracedContext(), s.hub, id, rawEvent(name), value, &o)
	})
	return replyAccepted(x, err)
}

func (s *Server) raiseOrStart(x *exchange) error {
	o, err := x.startOptions(x.args[0])
	if err != nil {
		return err
	}
	var input history.Payload
	if text := x.text("input"); text != "" {
		if !utf8.ValidString(text) || checkJSON(text) != nil {
			return badRequest("input is not JSON; put text in double quotes, and escape it all for the URL")
		}
		input = history.TextPayload(text)
	}
	err = s.withEventValue(x, func(value history.Payload) error {
		name, event := rawOrchestration(x.text("orStart")), rawEvent(x.args[1])
		_, err := taskhub.RaiseOrStart(x.tracedContext(), s.hub, name, input, event, value, &o)
		return err
	})
	return replyAccepted(x, err)
}

func (s *Server) withEventValue(x *exchange, use func(history.Payload) error) error {
	return s.withJSON(x, func(value history.Payload) error {
		if !x.sendsJSON() || value.IsZero() {
			return badRequest("an event needs a JSON body and the header 'Content-Type: application/json'; " +
				"for no value, send null")
		}
		return use(value)
	})
}

// terminateReply is the answer to a terminate that leaves children running. Any other terminate gets no body.
//
//json:label http/terminate-reply
type terminateReply struct {
	LeftRunning []string `json:"leftRunning"`
}

func (s *Server) terminate(x *exchange) error {
	recursive, err := x.strictFlag("recursive")
	if err != nil {
		return err
	}
	var result terminateReply
	o := taskhub.TerminateOptions{
		Recursive:     recursive,
		OnLeftRunning: func(id string) { result.LeftRunning = append(result.LeftRunning, id) },
	}
	err = s.hub.Terminate(x.Context(), x.args[0], x.text("reason"), &o)
	if err != nil || len(result.LeftRunning) == 0 {
		return replyAccepted(x, err)
	}
	reply(x, http.StatusAccepted, result)
	return nil
}

func (s *Server) cancel(x *exchange) error {
	err := s.hub.Cancel(x.Context(), x.args[0], x.text("reason"), nil)
	return replyAccepted(x, err)
}

func (s *Server) suspend(x *exchange) error {
	err := s.hub.Suspend(x.Context(), x.args[0], x.text("reason"), nil)
	return replyAccepted(x, err)
}

func (s *Server) resume(x *exchange) error {
	err := s.hub.Resume(x.Context(), x.args[0], x.text("reason"), nil)
	return replyAccepted(x, err)
}

func (s *Server) rewind(x *exchange) error {
	o := taskhub.RewindOptions{Force: x.flag("force", false)}
	err := s.hub.Rewind(x.Context(), x.args[0], x.text("reason"), &o)
	if errors.Is(err, taskhub.ErrNotFound) {
		// Unlike the other routes, this one gives a missing instance a body.
		reply(x, http.StatusNotFound, err.Error())
		return nil
	}
	return replyAccepted(x, err)
}
