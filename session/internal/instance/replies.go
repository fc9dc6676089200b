package instance

import (
	"cmp"
	"maps"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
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

// ReplySeries returns the series to which the replies of the instance belong. That is the first incarnation, since the
// ID was last purged, that has had a request.
func (r *Record) ReplySeries() string { return cmp.Or(r.state.ReplySeries, r.instance.Incarnation) }

// IsRequestOpen reports whether a request has arrived and has no reply.
func (r *Record) IsRequestOpen(id string) bool {
	_, isOpen := r.state.Requests[id]
	return isOpen
}

// HasRoomForRequest reports whether the instance would take in another request now.
func (r *Record) HasRoomForRequest() bool { return len(r.state.Requests) < limit.Requests }

// OutcomeAtEnd returns the outcome of a request that has no reply, for a run that has finished.
func (r *Record) OutcomeAtEnd(id string) request.Outcome { return r.state.Requests[id].outcomeAtEnd() }

// MayNeedReply reports whether a stored reply must stay, because a repeat of its request would not be handled again.
// It needs a whole record to tell that of a reply in the current series.
func (r *Record) MayNeedReply(name request.Name) bool {
	return name.Series == r.state.ReplySeries && (!r.whole || r.seen.has(name.RequestID))
}

// forRequest judges a request to a live orchestration. One that finds the instance full stays in its queue.
func (t *triager) forRequest(a Arrival) Verdict {
	if verdict, isRepeat := t.repeat(a); isRepeat {
		return verdict
	}
	switch {
	case t.IsRequestOpen(a.ID):
		return Verdict{Discard, reasonDuplicate}
	case len(t.state.Requests)+t.newRequests >= limit.Requests:
		return Verdict{Action: RetryLater}
	}
	t.newRequests++
	return t.take(a, Run)
}

func (c *Checkpoint) openRequest(m history.Message) {
	c.remember(m)
	c.state.ReplySeries = c.ReplySeries()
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
	name := request.Name{InstanceID: c.id, Series: c.state.ReplySeries, RequestID: id}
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

// endReplySeries has a purge remove the stored replies.
func (c *Checkpoint) endReplySeries() {
	if c.state.ReplySeries != "" {
		c.extraGarbage = append(c.extraGarbage, request.SeriesPrefix(c.id, c.state.ReplySeries))
		c.state.ReplySeries = ""
	}
}
