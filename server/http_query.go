package server

import (
	"net/http"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the routes that read and list instances.

const pageTokenHeader = "x-ms-continuation-token"

// instanceStatus is an instance as the management API shows it.
//
//json:label http/instance-status
type instanceStatus struct {
	view.Instance
	HistoryEvents []historyEvent `json:"historyEvents,omitzero"`
	// Damage says why an instance in a list has no payloads.
	Damage string `json:"damage,omitzero"`
}

func describeInstance(x *exchange, in tracking.Instance) instanceStatus {
	v := view.Of(in)
	v.CreatedTime = v.CreatedTime.Truncate(time.Second)
	v.LastUpdatedTime = v.LastUpdatedTime.Truncate(time.Second)
	if !x.flag("showInput", true) {
		v.Input = nil
	}
	// The output of a terminated instance is the reason, which an SDK gives as JSON.
	if in.Status == history.Terminated {
		v.Output = nil
		if in.Output.Text() != "" {
			v.Output = replay.Embed(in.Output)
		}
	}
	return instanceStatus{Instance: v}
}

// replyStatus answers 202 for a live instance, which tells the caller to poll.
func replyStatus(x *exchange, v instanceStatus) {
	switch {
	case v.RuntimeStatus.Live():
		x.w.Header().Set("Location", x.withQuery(x.absoluteURL(x.URL.EscapedPath())))
		x.w.Header().Set("Retry-After", "5")
		reply(x, http.StatusAccepted, v)
	case v.RuntimeStatus == history.Failed && x.flag("returnInternalServerErrorOnFailure", false):
		reply(x, http.StatusInternalServerError, v)
	default:
		reply(x, http.StatusOK, v)
	}
}

func (s *Server) showInstance(x *exchange) error {
	in, err := s.hub.Status(x.Context(), x.args[0], nil)
	if err != nil {
		return err
	}
	v := describeInstance(x, in)
	if x.flag("showHistory", false) && in.Status != history.Pending {
		o := historyOptions{showInput: x.flag("showInput", true), showOutput: x.flag("showHistoryOutput", false)}
		v.HistoryEvents, err = describeHistory(s.hub.History(x.Context(), in.ID, nil), o)
		if err != nil {
			return err
		}
	}
	if x.flag("showWaitingFor", false) {
		v.WaitingFor, err = s.hub.Explain(x.Context(), in.ID, nil)
		if err != nil {
			return err
		}
	}
	if x.flag("showStreams", false) {
		v.Streams, err = s.hub.Streams(x.Context(), in.ID, nil)
		if err != nil {
			return err
		}
	}
	replyStatus(x, v)
	return nil
}

func (s *Server) listInstances(x *exchange) error {
	q, canMatch, err := x.filter()
	if err != nil {
		return err
	}
	if !canMatch {
		reply(x, http.StatusOK, []instanceStatus{})
		return nil
	}
	describe := func(in tracking.Instance, damage string) instanceStatus {
		v := describeInstance(x, in)
		v.Damage = damage
		return v
	}
	return replyPage(s, x, pageRequest{query: q, withPayloads: true}, describe)
}

// replyPage answers with the page that the caller's token and size select. It gives each instance the form that
// describe returns. The damage is empty unless the instance's payloads cannot be read.
func replyPage[T any](
	s *Server, x *exchange, request pageRequest, describe func(in tracking.Instance, damage string) T,
) error {
	top, _ := x.number("top")
	request.size = int(top)
	request.token = x.Header.Get(pageTokenHeader)
	page, err := s.readPage(x.Context(), request)
	if err != nil {
		return err
	}
	items := make([]T, len(page.Instances))
	for i, in := range page.Instances {
		damage := ""
		if err := page.Damage[in.ID]; err != nil {
			damage = err.Error()
		}
		items[i] = describe(in, damage)
	}
	x.setNextPage(page.Next)
	reply(x, http.StatusOK, items)
	return nil
}

// setNextPage gives the reply the token of the next page, unless that is empty.
func (x *exchange) setNextPage(token string) {
	if token != "" {
		// Set would change the case of the name, and scripts grep for it in lower case.
		x.w.Header()[pageTokenHeader] = []string{token}
	}
}
