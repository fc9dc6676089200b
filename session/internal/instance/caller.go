package instance

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// A call that has not begun never runs once it is called off. The caller's commit is the only record of that. So
// whoever is about to begin an activity, a child or an operation first reads the caller's head, and answers a call that
// is off with a failure. The caller thus always gets one outcome, and gets the real one if the work had begun.
//
// This file has the rule that such a reader applies. The caller's own book-keeping is in calloff.go.

// Call is an activity, a child or an operation, as the one who is to begin it knows it.
type Call struct {
	// kind is that of the step which made the call.
	kind            history.Kind
	from            history.Address
	step            int
	shielded, atEnd bool
	beginBy         time.Time
}

// CallOf returns the call that a TaskScheduled or EntityCalled event from this execution makes.
func CallOf(from history.Address, e history.Event) Call {
	return Call{kind: e.Kind, from: from, step: e.Step, shielded: e.Shielded, atEnd: e.AtEnd, beginBy: e.BeginBy}
}

// CallOfChild returns the call that has started the child of this parent.
func CallOfChild(p *history.Parent) Call {
	return Call{
		kind:     history.ChildCreated,
		from:     p.Address,
		step:     p.Step,
		shielded: !p.Unshielded,
		atEnd:    p.AtEnd,
		beginBy:  p.BeginBy,
	}
}

// Caller is what an instance's head says of its calls. The zero Caller calls nothing off.
type Caller struct {
	known        bool
	address      history.Address
	status       history.Status
	canceling    bool
	endsCallsOff bool
	calledOff    stepRanges
	offEarlier   []earlierCalls
}

// Caller returns what the record says of its calls.
func (r *Record) Caller() Caller {
	return Caller{
		known:        true,
		address:      r.Address(),
		status:       r.instance.Status,
		canceling:    r.instance.CancelRequested,
		endsCallsOff: r.state.EndsCallsOff,
		calledOff:    r.state.CalledOff,
		offEarlier:   r.state.OffEarlier,
	}
}

// IsCanceling reports whether the instance has been asked to cancel.
func (c Caller) IsCanceling() bool { return c.canceling }

// IsTerminated reports whether the incarnation at an address has been terminated, purged or replaced.
func (c Caller) IsTerminated(a history.Address) bool {
	return c.IsGone(a) || c.status == history.Terminated
}

// IsGone reports whether the incarnation at an address has been purged or replaced.
func (c Caller) IsGone(a history.Address) bool {
	replaced := a.Incarnation != "" && a.Incarnation != c.address.Incarnation
	return c.known && (c.status == "" || replaced)
}

// Refusal returns the outcome of a call that is not to begin now, or nil.
func (c Caller) Refusal(call Call, now time.Time) *history.Failure {
	return executor.Refusal(c.CallsOff(call), call.beginBy, now)
}

// CallsOff reports whether a call is off: because the code has canceled it, because its instance is canceled or
// terminated, or because its execution has ended.
func (c Caller) CallsOff(call Call) bool {
	outlastsEnd := call.shielded || call.atEnd
	sameExecution := call.from.ExecutionID == c.address.ExecutionID
	switch {
	case !c.known:
		return false
	case c.IsGone(call.from):
		// An activity is data of its caller, and goes with the caller. A child or an entity has a life of its own.
		return call.kind == history.TaskScheduled || !outlastsEnd
	case c.status == history.Terminated, c.canceling && !call.shielded:
		return true
	case sameExecution && c.calledOff.has(call.step), slices.ContainsFunc(c.offEarlier, call.isAmong):
		return true
	default:
		hasEnded := !sameExecution || c.status.Finished()
		return hasEnded && c.endsCallsOff && !outlastsEnd
	}
}

func (call Call) isAmong(earlier earlierCalls) bool {
	isSpared := earlier.SparesChildren && call.kind == history.ChildCreated
	return call.from.ExecutionID == earlier.ExecutionID && earlier.Steps.has(call.step) && !isSpared
}
