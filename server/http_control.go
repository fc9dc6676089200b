package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The routes that start and steer instances.

// checkSegment refuses what Durable Functions does, and what many proxies cannot pass on in a path.
func checkSegment(what, text string) error {
	if strings.ContainsAny(text, `/\?#`) || text == "." || text == ".." {
		return badRequest(fmt.Sprintf(`%s %.40q holds one of / \ ? #, or is only dots; choose another`, what, text))
	}
	return nil
}

func (s *Server) start(x *exchange) error {
	o := taskhub.StartOptions{
		ID: newID(x.key(), x.args[0]), Key: x.key(),
		IfExists: taskhub.IfExists(cmp.Or(x.text("ifExists"), "replace")), Version: task.Version(x.text("version")),
	}
	if len(x.args) > 1 {
		o.ID = x.args[1]
	}
	patience, err := x.patience()
	tags, badTags := x.tags()
	o.Tags, err = tags, cmp.Or(err, badTags, checkSegment("instance ID", o.ID))
	if err == nil {
		err = s.withJSON(x, func(input history.Payload) error {
			_, err := taskhub.Start(x.traced(), s.hub, rawOrchestration(x.args[0]), input, &o)
			return err
		})
	}
	if err == nil {
		s.started(x, o.ID, patience)
	}
	return err
}

func (s *Server) startAgain(x *exchange) error {
	id := x.args[0]
	if x.flag("restartWithNewInstanceId", true) {
		id = newID(x.key(), "restart", id)
	}
	patience, err := x.patience()
	if err == nil {
		err = s.restart(x.traced(), x.args[0], id, x.key())
	}
	switch {
	case errors.Is(err, taskhub.ErrNotFound):
		return badRequest(err.Error())
	case errors.Is(err, taskhub.ErrLive):
		return refusal{http.StatusConflict, err.Error()}
	case err == nil:
		s.started(x, id, patience)
	}
	return err
}

// maxPatience bounds how long a start waits for its instance.
const maxPatience = time.Hour

// patience is zero unless the caller asks to wait. The wait needs no polling, whatever its interval.
func (x *exchange) patience() (time.Duration, error) {
	timeout, hasTimeout := x.number("timeout")
	interval, hasInterval := x.number("pollingInterval")
	if !hasTimeout || !hasInterval {
		return 0, nil
	} else if interval > timeout {
		return 0, badRequest("pollingInterval is above timeout; lower it")
	}
	return min(time.Duration(timeout*float64(time.Second)), maxPatience), nil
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

// started answers with the outcome if that comes in time. Whatever else the wait meets, the start stands.
func (s *Server) started(x *exchange, id string, patience time.Duration) {
	if patience > 0 {
		ctx, cancel := context.WithTimeout(x.Context(), patience)
		defer cancel()
		if in, err := s.wait(ctx, id, taskhub.WaitOptions{}); err == nil && in.Status == history.Completed {
			reply(x, http.StatusOK, replay.Embed(in.Output))
			return
		} else if err == nil {
			replyStatus(x, describe(x, in))
			return
		}
	}
	base, query := x.url(bases[0]+"/instances/"+url.PathEscape(id)), "taskHub="+s.hub.Name()+"&connection=Storage"
	if x.code != "" {
		query += "&code=" + url.QueryEscape(x.code) // a token that came in a header stays out of URLs
	}
	action := func(name string) string { return base + "/" + name + "?reason={text}&" + query }
	l := links{
		ID: id, Status: base + "?" + query, Purge: base + "?" + query, SendEvent: base + "/raiseEvent/{eventName}?" + query, Restart: base + "/restart?" + query,
		Terminate: action("terminate"), Rewind: action("rewind"), Suspend: action("suspend"), Resume: action("resume"), Cancel: action("cancel"),
	}
	x.w.Header().Set("Location", l.Status)
	x.w.Header().Set("Retry-After", "10")
	reply(x, http.StatusAccepted, l)
}

func (s *Server) raise(x *exchange) error {
	// What is wrong with the instance comes before what is wrong with the body.
	if in, err := s.hub.Status(x.Context(), x.args[0], &taskhub.StatusOptions{OmitPayloads: true}); err != nil {
		return err
	} else if in.Status.Finished() {
		return taskhub.ErrFinished
	}
	return accepted(x, s.withJSON(x, func(data history.Payload) error {
		if !x.sendsJSON() || data.IsZero() {
			return badRequest("an event needs a JSON body and the header 'Content-Type: application/json'; for no value, send null")
		}
		o := taskhub.RaiseOptions{Key: x.key()}
		return taskhub.Raise(x.traced(), s.hub, x.args[0], rawEvent(x.args[1]), data, &o)
	}))
}

// key makes a start, a restart, an event or a signal that is sent again count once. It is empty if there is none.
func (x *exchange) key() string { return x.Header.Get("Idempotency-Key") }

// terminateReply is the answer to a terminate that leaves children running. Any other has no body.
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
	o := taskhub.TerminateOptions{Recursive: recursive}
	o.OnLeftRunning = func(id string) { result.LeftRunning = append(result.LeftRunning, id) }
	err = s.hub.Terminate(x.Context(), x.args[0], x.text("reason"), &o)
	if err != nil || len(result.LeftRunning) == 0 {
		return accepted(x, err)
	}
	reply(x, http.StatusAccepted, result)
	return nil
}

func (s *Server) cancel(x *exchange) error {
	return accepted(x, s.hub.Cancel(x.Context(), x.args[0], x.text("reason"), nil))
}

func (s *Server) suspend(x *exchange) error {
	return accepted(x, s.hub.Suspend(x.Context(), x.args[0], x.text("reason"), nil))
}

func (s *Server) resume(x *exchange) error {
	return accepted(x, s.hub.Resume(x.Context(), x.args[0], x.text("reason"), nil))
}

func (s *Server) rewind(x *exchange) error {
	err := s.hub.Rewind(x.Context(), x.args[0], x.text("reason"), &taskhub.RewindOptions{Force: x.flag("force", false)})
	if errors.Is(err, taskhub.ErrNotFound) {
		reply(x, http.StatusNotFound, err.Error())
		return nil
	}
	return accepted(x, err)
}
