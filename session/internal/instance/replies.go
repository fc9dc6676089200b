package instance

import (
	"maps"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/request"
)

// This file has the requests to which a client awaits a reply. The head lists each from its arrival until its reply,
// which is a [Document]. A request gets one reply at most, whatever a rewind has the code do again.
//
// A run that finishes leaves its open requests in the head, where their callers see them. They become documents only
// if another run takes the ID, so a rewind can still answer them.

// openRequest is a request that has arrived and has no reply. Its JSON form is stored.
//
//json:label stored/open-request
type openRequest struct {
	Name  string `json:"name"`
	Taken bool   `json:"taken,omitzero"`
}

// outcomeAtEnd returns what has become of the request if its run has finished.
func (o openRequest) outcomeAtEnd() request.Outcome {
	if o.Taken {
		return request.NotAnswered
	}
	return request.NotTaken
}

// RequestEnd is the outcome of one request, for a metric.
type RequestEnd struct {
	Name    string
	Outcome request.Outcome
}

// IsRequestOpen reports whether a request has arrived and has no reply.
func (r *Record) IsRequestOpen(id string) bool {
	_, isOpen := r.state.Requests[id]
	return isOpen
}

// IsRequestTaken reports whether the code has taken an open request.
func (r *Record) IsRequestTaken(id string) bool { return r.state.Requests[id].Taken }

// HasRoomForRequest reports whether the instance would take in another request of a name now.
func (r *Record) HasRoomForRequest(name string) bool {
	return len(r.state.Requests) < limit.RequestsOfOneName || r.countRequests().haveRoomFor(name)
}

// requestCounts counts open requests. Each name has a bound of its own, so that requests which the code never takes, as
// under a mistyped name, do not shut out the others.
type requestCounts struct {
	all    int
	byName map[string]int
}

func (r *Record) countRequests() *requestCounts {
	counts := new(requestCounts)
	for _, open := range r.state.Requests {
		counts.add(open.Name)
	}
	return counts
}

func (c *requestCounts) add(name string) {
	key := ids.EventKey(name)
	c.all++
	lazy.Put(&c.byName, key, c.byName[key]+1)
}

func (c *requestCounts) haveRoomFor(name string) bool {
	return c.all < limit.Requests && c.byName[ids.EventKey(name)] < limit.RequestsOfOneName
}

// OutcomeAtEnd returns the outcome of a request that has no reply, for a run that has finished.
func (r *Record) OutcomeAtEnd(id string) request.Outcome { return r.state.Requests[id].outcomeAtEnd() }

// forRequest judges a request to an orchestration that is live, or may be so again. One that finds the instance full
// stays in its queue.
func (t *triager) forRequest(a Arrival) Verdict {
	if verdict, isRepeat := t.repeat(a); isRepeat {
		return verdict
	}
	if t.requests == nil {
		t.requests = t.countRequests()
	}
	switch {
	case t.IsRequestOpen(a.ID):
		return Verdict{Discard, reasonDuplicate}
	case !t.requests.haveRoomFor(a.Event.Name) && !t.IsLive():
		return Verdict{Discard, reasonFinished}
	case !t.requests.haveRoomFor(a.Event.Name):
		return Verdict{Action: RetryLater}
	}
	t.requests.add(a.Event.Name)
	return t.take(a, Run)
}

func (c *Checkpoint) openRequest(m history.Message) {
	c.remember(m)
	c.state.Series = c.Series()
	lazy.Put(&c.state.Requests, m.ID, openRequest{Name: m.Event.Name})
	c.instance.Requests = len(c.state.Requests)
}

// answer stores the reply to a request, unless that has had one.
func (c *Checkpoint) answer(id string, reply request.Reply) {
	open, isOpen := c.state.Requests[id]
	if !isOpen {
		return
	}
	c.storeReply(id, reply)
	c.summary.Requests = append(c.summary.Requests, RequestEnd{open.Name, reply.Outcome})
	delete(c.state.Requests, id)
	c.instance.Requests = len(c.state.Requests)
}

func (c *Checkpoint) storeReply(id string, reply request.Reply) {
	name := request.Name{InstanceID: c.id, Series: c.state.Series, RequestID: id}
	addDocument(c, name.String(), reply)
}

// sendReply carries out a RequestAnswered step.
func (c *Checkpoint) sendReply(step history.Event) {
	reply := request.Reply{Outcome: request.Replied, Value: step.Payload}
	if step.Failure != nil {
		reply = request.Reply{Outcome: request.Failed, Failure: step.Failure}
	}
	c.answer(step.RequestID, reply)
}

// noteRequests takes in what an episode has done with requests, apart from replying to them.
func (c *Checkpoint) noteRequests(out executor.Outcome) {
	for _, id := range out.Taken {
		if open, isOpen := c.state.Requests[id]; isOpen {
			c.state.Requests[id] = openRequest{Name: open.Name, Taken: true}
		}
	}
	for id, problem := range out.Refused {
		c.answer(id, request.Reply{Outcome: request.Refused, Problem: problem})
	}
	if !out.TakesNoRequests {
		return
	}
	for id := range c.state.Requests {
		const problem = "an SDK runs the orchestration, and only Go code can take a request; raise an event instead"
		c.answer(id, request.Reply{Outcome: request.Refused, Problem: problem})
	}
}

// leaveRequestsBehind answers the open requests that do not go on to the next execution.
func (c *Checkpoint) leaveRequestsBehind(carry []history.Event) {
	left := maps.Clone(c.state.Requests)
	for _, e := range carry {
		delete(left, e.RequestID)
	}
	for _, id := range slices.Sorted(maps.Keys(left)) {
		c.answer(id, request.Reply{Outcome: request.LeftBehind})
	}
}

// countRequestsAtEnd notes the requests that a finishing run leaves open.
func (c *Checkpoint) countRequestsAtEnd() {
	for _, open := range c.state.Requests {
		c.summary.Requests = append(c.summary.Requests, RequestEnd{open.Name, open.outcomeAtEnd()})
	}
}

// storeOutcomesAtEnd keeps the outcomes of the open requests of a finished run that is about to be replaced.
func (c *Checkpoint) storeOutcomesAtEnd() {
	for id, open := range c.state.Requests {
		c.storeReply(id, request.Reply{Outcome: open.outcomeAtEnd()})
	}
}
