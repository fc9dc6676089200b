package session

import (
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/tracking"
)

// A call that has not begun never runs once it is called off. The caller's commit is the only
// record of that: whoever is about to begin an activity, a child or an operation reads the
// caller's head first, and answers a call that is off with a failure. So the caller always
// gets one outcome, and the real one if the work had begun.
//
// A call is off if its code has canceled it, if its instance is canceled or terminated, or if
// its execution has ended. See [Caller.Refusal] for the exceptions.

// Call is an activity, a child or an operation, as the one who is to begin it knows it.
type Call struct {
	kind            history.Kind // of the step that made it
	from            history.Address
	step            int
	shielded, atEnd bool
	beginBy         time.Time
}

func callOf(from history.Address, e history.Event) Call {
	return Call{e.Kind, from, e.Step, e.Shielded, e.AtEnd, e.BeginBy}
}

func childCall(p *history.Parent) Call {
	return Call{history.ChildCreated, p.Address, p.Step, !p.Unshielded, p.AtEnd, p.BeginBy}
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

func (r *record) caller() Caller {
	return Caller{
		known: true, address: r.address(), status: r.inst.Status, canceling: r.inst.CancelRequested,
		endsCallsOff: r.notes.EndsCallsOff, calledOff: r.notes.CalledOff, offEarlier: r.notes.OffEarlier,
	}
}

// isGone reports whether the incarnation at an address has been purged or replaced.
func (c Caller) isGone(a history.Address) bool {
	return c.known && (c.status == "" || (a.Incarnation != "" && a.Incarnation != c.address.Incarnation))
}

// Interrupts reports whether the activities that were called from an address are to stop even if they have begun.
func (c Caller) Interrupts(a history.Address) (terminated, canceling bool) {
	return c.isGone(a) || c.status == history.Terminated, c.canceling
}

// ActivityRefusal returns the outcome of a work item that is not to begin, or nil.
func (c Caller) ActivityRefusal(m history.Message, now time.Time) *history.Failure {
	return c.refusal(callOf(m.To, m.Event), now)
}

// refusal returns the outcome of a call that is not to begin, or nil.
func (c Caller) refusal(call Call, now time.Time) *history.Failure {
	switch {
	case c.callsOff(call):
		return executor.CalledOff()
	case !call.beginBy.IsZero() && now.After(call.beginBy):
		return executor.TooLate()
	default:
		return nil
	}
}

func (c Caller) callsOff(call Call) bool {
	outlastsEnd := call.shielded || call.atEnd
	sameExecution := call.from.ExecutionID == c.address.ExecutionID
	switch {
	case !c.known:
		return false
	case c.isGone(call.from):
		// An activity is data of its caller, and goes with that. A child or an entity has a life of its own.
		return call.kind == history.TaskScheduled || !outlastsEnd
	case c.status == history.Terminated, c.canceling && !call.shielded:
		return true
	case sameExecution && c.calledOff.has(call.step), slices.ContainsFunc(c.offEarlier, call.isAmong):
		return true
	default:
		return c.endsCallsOff && !outlastsEnd && (!sameExecution || c.status.Finished())
	}
}

// earlierCalls holds the canceled calls of an execution that has ended. Its JSON form is stored.
//
//json:label stored/earlier-calls
type earlierCalls struct {
	ExecutionID string     `json:"executionId"`
	Steps       stepRanges `json:"steps"`
}

// mostEarlierCalls bounds the executions whose canceled calls a head keeps.
const mostEarlierCalls = 32

func (call Call) isAmong(e earlierCalls) bool {
	return call.from.ExecutionID == e.ExecutionID && e.Steps.has(call.step)
}

// stepRanges is a set of steps, as the first and the last of each run in order. Its JSON form is stored.
type stepRanges [][2]int

func rangesOf(steps map[int]bool) (ranges stepRanges) {
	for _, n := range slices.Sorted(maps.Keys(steps)) {
		if last := len(ranges) - 1; last >= 0 && ranges[last][1] == n-1 {
			ranges[last][1] = n
		} else {
			ranges = append(ranges, [2]int{n, n})
		}
	}
	return ranges
}

func (s stepRanges) has(step int) bool {
	i, _ := slices.BinarySearchFunc(s, step, func(run [2]int, step int) int { return run[1] - step })
	return i < len(s) && s[i][0] <= step
}

// markCalledOff notes that the code has given up on a step of this kind, and reports whether that is news.
func (r *record) markCalledOff(n int, kind history.Kind) bool {
	marks := &r.offCalls
	if kind == history.TimerCreated {
		marks = &r.offTimers
	}
	known := (*marks)[n]
	put(marks, n, true)
	return !known
}

// callOff takes in the steps that an episode has given up on, before its own steps are
// sent. It returns those that the history is to list.
func (c *checkpoint) callOff(out executor.Outcome) (marked []int) {
	if len(out.CalledOff) == 0 {
		return nil
	}
	newKinds := map[int]history.Kind{}
	for _, e := range out.Steps {
		if e.Kind.IsStep() {
			newKinds[e.Step] = e.Kind
		}
	}
	anyCall := false
	for _, n := range out.CalledOff {
		s := c.steps[n]
		kind, isNew := newKinds[n]
		if !isNew {
			kind = s.kind
		}
		if (!isNew && !s.open) || !c.markCalledOff(n, kind) {
			continue
		}
		marked, anyCall = append(marked, n), anyCall || kind != history.TimerCreated
		if !isNew {
			c.noteUnwanted(kind)
			c.prompt(n, s)
		}
	}
	if anyCall {
		c.notes.CalledOff = c.joinRanges(slices.Concat(c.notes.CalledOff, rangesOf(c.offCalls)))
	}
	return marked
}

// joinRanges sorts ranges of calls that are off, and joins those with no wanted call between them.
//
// A call stays in its range after it has been answered, since the queue may hold a copy of its activity, which must be
// refused too. Joining keeps the ranges as few as the open calls, however many are canceled over time.
func (r *record) joinRanges(ranges stepRanges) (joined stepRanges) {
	slices.SortFunc(ranges, func(a, b [2]int) int { return a[0] - b[0] })
	for _, next := range ranges {
		last := len(joined) - 1
		if last < 0 || r.mayWantCallBetween(joined[last][1], next[0]) {
			joined = append(joined, next)
		} else {
			joined[last][1] = max(joined[last][1], next[1])
		}
	}
	return joined
}

// mayWantCallBetween counts a step that the record does not know yet as a call.
func (r *record) mayWantCallBetween(after, before int) bool {
	for n := after + 1; n < before; n++ {
		s, known := r.steps[n]
		if !known || (s.open && s.kind != history.TimerCreated) {
			return true
		}
	}
	return false
}

// prompt asks a child or an entity that may be stalled or locked to look at a call that is now off.
func (c *checkpoint) prompt(n int, s step) {
	toldAnyway := s.kind == history.ChildCreated && c.inst.CancelRequested && !s.shielded
	if s.target == nil || toldAnyway {
		return
	}
	m := c.message(anyExecution(*s.target), history.Event{Kind: history.Wake, Step: n})
	m.Due = c.now // It must not overtake the call.
	c.send = append(c.send, m)
}

// callOffAtEnd calls off what is open as an execution ends.
func (c *checkpoint) callOffAtEnd(status history.Status) {
	// The next execution has ranges of its own, and a copy of a canceled activity may come later than that.
	c.notes.EndsCallsOff = c.notes.EndsCallsOff || len(c.notes.CalledOff) > 0
	for n, s := range c.steps {
		if !s.open || s.kind == history.LockRequested || (s.outlastsEnd && status != history.Terminated) {
			continue
		}
		c.noteUnwanted(s.kind)
		if s.kind != history.TimerCreated {
			c.notes.EndsCallsOff = true
			if !c.offCalls[n] && endsWell(status) {
				c.leftOpen++
			}
		}
	}
	c.endedExecution = c.inst.ExecutionID
	c.keepShieldedOff()
}

// keepShieldedOff notes the canceled calls of an ending execution for its successors, if one of those calls was made
// under WithoutCancel. The end does not call that one off, so it would be on again in the next execution.
func (c *checkpoint) keepShieldedOff() {
	for n := range c.offCalls {
		if c.steps[n].shielded {
			all := append(slices.Clip(c.notes.OffEarlier), earlierCalls{c.inst.ExecutionID, c.notes.CalledOff})
			c.notes.OffEarlier = all[max(len(all)-mostEarlierCalls, 0):]
			return
		}
	}
}

func endsWell(status history.Status) bool {
	return status == history.Completed || status == history.ContinuedAsNew
}

// restoreTimers sends again the timers that earlier code had canceled, and that today's code waits for.
func (c *checkpoint) restoreTimers(awaits *executor.Awaits) {
	if awaits == nil {
		return
	}
	for _, n := range awaits.Timers {
		if c.offTimers[n] {
			delete(c.offTimers, n)
			c.dispatch(history.Event{Kind: history.TimerCreated, Step: n, FireAt: time.UnixMilli(c.steps[n].fireAt).UTC()})
		}
	}
}

// answerOff gives a step that is called off before it is sent its outcome at once.
func (c *checkpoint) answerOff(e history.Event) {
	c.post(c.address(), answerFrom(history.Event{Failure: executor.CalledOff()}, e))
}

// neverRan reports whether a child has ended because it was not to begin.
func neverRan(in tracking.Instance) bool {
	return in.Status.Finished() && in.Incarnation == in.ExecutionID && executor.IsEngines(in.Failure, executor.NotBegun)
}
