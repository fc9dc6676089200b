package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the routes that start and restart instances.

// maxStartWait bounds how long a start waits for its instance to finish.
const maxStartWait = time.Hour

func (s *Server) startInstance(x *exchange) error {
	name := x.args[0]
	id := newID(x.idempotencyKey(), name)
	if len(x.args) > 1 {
		id = x.args[1]
	}
	waitTime, err := x.startWaitTime()
	if err != nil {
		return err
	}
	o, err := x.startOptions(id)
	if err != nil {
		return err
	}
	err = s.withJSON(x, func(input history.Payload) error {
		_, err := taskhub.Start(x.tracedContext(), s.hub, rawOrchestration(name), input, &o)
		return err
	})
	if err != nil {
		return err
	}
	s.replyStarted(x, o.ID, waitTime)
	return nil
}

func (x *exchange) startOptions(id string) (taskhub.StartOptions, error) {
	tags, tagsErr := x.tags()
	priority, priorityErr := x.wholeNumber("priority")
	timeLimit, timeLimitErr := x.duration("timeLimit")
	grace, graceErr := x.duration("grace")
	return taskhub.StartOptions{
		ID:       id,
		Key:      x.idempotencyKey(),
		IfExists: taskhub.IfExists(cmp.Or(x.text("ifExists"), "replace")),
		Version:  task.Version(x.text("version")),
		Limit:    task.Limit(x.text("limit")).Key(x.text("limitKey")),
		Queue:    task.Queue(x.text("queue")),
		Tags:     tags,
		Priority: priority,
		Timeout:  timeLimit,
		Grace:    grace,
	}, cmp.Or(tagsErr, priorityErr, timeLimitErr, graceErr, checkSegment("instance ID", id))
}

func (s *Server) restartInstance(x *exchange) error {
	id := x.args[0]
	toID := id
	if x.flag("restartWithNewInstanceId", true) {
		toID = newID(x.idempotencyKey(), "restart", id)
	}
	waitTime, err := x.startWaitTime()
	if err != nil {
		return err
	}
	err = s.restart(x.tracedContext(), id, toID, x.idempotencyKey())
	switch {
	case errors.Is(err, taskhub.ErrNotFound):
		return httpError{http.StatusBadRequest, err.Error()}
	case errors.Is(err, taskhub.ErrLive):
		return httpError{http.StatusConflict, err.Error()}
	case err != nil:
		return err
	}
	s.replyStarted(x, toID, waitTime)
	return nil
}

// checkSegment refuses a name that Durable Functions refuses, or that many proxies cannot pass on in a path.
func checkSegment(what, text string) error {
	if strings.ContainsAny(text, `/\?#`) || text == "." || text == ".." {
		return badRequest(`%s %.40q holds one of / \ ? #, or is only dots; choose another`, what, text)
	}
	return nil
}

// startWaitTime returns how long the caller wants to wait for the outcome, or zero. A caller that waits must give a
// polling interval too, although the wait does not poll.
func (x *exchange) startWaitTime() (time.Duration, error) {
	timeout, hasTimeout := x.number("timeout")
	interval, hasInterval := x.number("pollingInterval")
	if !hasTimeout || !hasInterval {
		return 0, nil
	}
	if interval > timeout {
		return 0, badRequest("pollingInterval is above timeout; lower it")
	}
	return min(time.Duration(timeout*float64(time.Second)), maxStartWait), nil
}

// replyStarted answers with the instance's outcome if that comes in time, and otherwise with its links.
// An error of the wait is not reported, since the instance has started all the same.
func (s *Server) replyStarted(x *exchange, id string, waitTime time.Duration) {
	if waitTime <= 0 {
		s.replyLinks(x, id)
		return
	}
	ctx, cancel := context.WithTimeout(x.Context(), waitTime)
	defer cancel()
	in, err := s.wait(ctx, id, taskhub.WaitOptions{})
	switch {
	case err != nil:
		s.replyLinks(x, id)
	case in.Status == history.Completed:
		reply(x, http.StatusOK, replay.Embed(in.Output))
	default:
		replyStatus(x, describeInstance(x, in))
	}
}

// links is the answer to a start.
//
//json:label http/links
type links struct {
	ID        string `json:"id"`
	Status    string `json:"statusQueryGetUri"`
	SendEvent string `json:"sendEventPostUri"`
	Terminate string `json:"terminatePostUri"`
	Rewind    string `json:"rewindPostUri"`
	Purge     string `json:"purgeHistoryDeleteUri"`
	Restart   string `json:"restartPostUri"`
	Suspend   string `json:"suspendPostUri"`
	Resume    string `json:"resumePostUri"`
	Cancel    string `json:"cancelPostUri"`
}

func (s *Server) replyLinks(x *exchange, id string) {
	base := x.absoluteURL(basePaths[0] + "/instances/" + url.PathEscape(id))
	query := "taskHub=" + s.hub.Name() + "&connection=Storage"
	// A token that came in a header stays out of the links.
	if token := x.queryToken(); s.guard.isToken(token) {
		query += "&code=" + url.QueryEscape(token)
	}
	withReason := func(action string) string { return base + "/" + action + "?reason={text}&" + query }
	l := links{
		ID:        id,
		Status:    base + "?" + query,
		SendEvent: base + "/raiseEvent/{eventName}?" + query,
		Terminate: withReason("terminate"),
		Rewind:    withReason("rewind"),
		Purge:     base + "?" + query,
		Restart:   base + "/restart?" + query,
		Suspend:   withReason("suspend"),
		Resume:    withReason("resume"),
		Cancel:    withReason("cancel"),
	}
	x.w.Header().Set("Location", l.Status)
	x.w.Header().Set("Retry-After", "10")
	reply(x, http.StatusAccepted, l)
}
