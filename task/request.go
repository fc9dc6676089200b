package task

import (
	"fmt"

	"github.com/taskhub-go/durable/history"
)

// Request names a kind of message that a client sends to an instance, and whose reply it waits for; see taskhub.Ask.
// Names match without regard to case. An event of the same name is another thing.
type Request[In, Out any] string

// Wait returns a future for the oldest request of this name that has not been taken. It is like [Event.Wait], and so
// takes a [Timeout], and fits [First] and [Go].
//
// A request whose input does not fit In is refused to its sender, and the wait goes on. Requests that have not been
// taken carry over a continue-as-new.
func (r Request[In, Out]) Wait(ctx *Context, opts ...WaitOption) *Future[*Incoming[In, Out]] {
	p := ctx.newWait(requestNamed(string(r)), checkEvent[In], opts)
	return &Future[*Incoming[In, Out]]{p: p, read: readRequest[In, Out]}
}

// Poll takes a request that is here already. It is like [Event.Poll].
func (r Request[In, Out]) Poll(ctx *Context) (_ *Incoming[In, Out], ok bool, _ error) {
	return poll(r.Wait(ctx))
}

// Incoming is a request that an orchestration has taken.
type Incoming[In, Out any] struct {
	Input In

	x        *execution
	name, id string
	answered bool
}

// readRequest reads the request that a wait has taken.
func readRequest[In, Out any](p *promise) (*Incoming[In, Out], error) {
	input, err := decodeValue[In]("its value", p.value)
	return &Incoming[In, Out]{Input: input, x: p.x, name: p.wait.name, id: p.wait.takenID}, err
}

// Reply answers the request, once the current episode is committed. If err is not nil, the caller gets that as a
// [*Failure], and v is ignored. Reply is a step, and also works after a cancel.
//
// Reply before the execution ends or continues as new. Otherwise the caller gets an error which says that the request
// was taken and not answered.
//
// Reply fails if the request has had its reply, or if v cannot be stored. In the second case the caller gets that
// error.
func (r *Incoming[In, Out]) Reply(v Out, err error) error {
	r.x.enter()
	r.x.parkIfRunaway()
	if r.answered {
		return NonRetriable(fmt.Errorf("request %s has had its reply already; reply once", r.name))
	}
	r.answered = true

	var value storedValue
	var problem error
	if err == nil {
		value, problem = encode(true, "the reply", v)
		err = problem
	}
	step := history.Event{Kind: history.RequestAnswered, Name: r.name, RequestID: r.id, Failure: toFailure(err)}
	if err == nil {
		value.storeIn(&step)
	}
	r.x.takeStep(step, nil)
	return NonRetriable(problem)
}
