package instance

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// This file records in the head which calls are off. The rule that readers apply to that is in caller.go.

// earlierCalls holds the calls of an ended execution that are off. Its JSON form is stored.
//
//json:label stored/earlier-calls
type earlierCalls struct {
	ExecutionID string     `json:"executionId"`
	Steps       stepRanges `json:"steps"`
	// SparesChildren says that the children among those steps are not off. See rewind_calloff.go.
	SparesChildren bool `json:"sparesChildren,omitzero"`
}

// maxEarlierCalls bounds the executions whose calls a head keeps off.
const maxEarlierCalls = 32

// stepRanges is a set of steps. It holds the first and the last step of each range, in order. Its JSON form is stored.
type stepRanges [][2]int

func allSteps() stepRanges { return stepRanges{{0, math.MaxInt32}} }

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
	i, _ := slices.BinarySearchFunc(s, step, func(r [2]int, step int) int { return r[1] - step })
	return i < len(s) && s[i][0] <= step
}

// callOff takes in the steps that an episode has given up on. It comes before the episode's own steps are sent, since
// some of those may be off already. It returns the steps that the history is to list as called off.
func (c *Checkpoint) callOff(out executor.Outcome) (marked []int) {
	if len(out.CalledOff) == 0 {
		return nil
	}
	newSteps := map[int]history.Kind{}
	for _, e := range out.Steps {
		if e.Kind.IsStep() {
			newSteps[e.Step] = e.Kind
		}
	}
	anyCall := false
	var withdrawn withdrawals
	for _, n := range out.CalledOff {
		kind, isNew := newSteps[n]
		if !isNew {
			kind = c.steps[n].kind
		}
		if !isNew && !c.IsOpen(n) {
			continue
		}
		isNews := c.markCalledOff(n, kind)
		if !isNews {
			continue
		}
		marked = append(marked, n)
		anyCall = anyCall || kind != history.TimerCreated
		if kind == history.ChildCreated {
			c.stopSparingChildren()
		}
		if !isNew {
			c.unwanted.add(c.steps[n])
			c.sendCallOffNotice(n)
			withdrawn.add(n, c.steps[n])
		}
	}
	c.sendWithdrawals(withdrawn, false)
	if anyCall {
		c.state.CalledOff = c.joinRanges(slices.Concat(c.state.CalledOff, rangesOf(c.offCalls)))
	}
	return marked
}

// joinRanges sorts ranges of calls that are off, and joins those that have no wanted call between them.
//
// A call stays in its range after it has been answered, since the queue may hold a copy of its activity, which must be
// refused too. Joining keeps the ranges as few as the open calls, however many calls are canceled over time.
func (r *Record) joinRanges(ranges stepRanges) (joined stepRanges) {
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

// mayWantCallBetween counts a step that the record does not know yet as a wanted call.
func (r *Record) mayWantCallBetween(after, before int) bool {
	for n := after + 1; n < before; n++ {
		s, known := r.steps[n]
		if !known || (s.open && s.kind != history.TimerCreated) {
			return true
		}
	}
	return false
}

// sendCallOffNotice asks a child or an entity to look at a call that is now off. Without the notice, one that is
// stalled or locked would not answer until it could run.
func (c *Checkpoint) sendCallOffNotice(step int) {
	s := c.steps[step]
	getsCancel := s.kind == history.ChildCreated && c.instance.CancelRequested && !s.shielded
	if s.target == nil || getsCancel {
		return
	}
	m := c.NewMessage(anyExecution(*s.target), history.Event{Kind: history.Wake, Step: step})
	m.Due = c.Now // A message with a due time does not overtake the call.
	c.sendMessage(m)
}

// IsCallOffNotice reports whether a message is a caller's request to look at a call that it has called off.
func IsCallOffNotice(m history.Message) bool {
	return m.Event.Kind == history.Wake && m.From.InstanceID != m.To.InstanceID
}

// callOffAtEnd calls off what is open as an execution ends.
func (c *Checkpoint) callOffAtEnd(status history.Status) {
	// The next execution has ranges of its own, and a copy of a canceled activity may come later than that.
	if len(c.state.CalledOff) > 0 {
		c.state.EndsCallsOff = true
	}
	var withdrawn withdrawals
	for n, s := range c.steps {
		goesOn := s.outlastsEnd && status != history.Terminated
		if !s.open || s.kind == history.LockRequested || goesOn {
			continue
		}
		c.unwanted.add(s)
		withdrawn.add(n, s)
		if s.kind == history.TimerCreated {
			continue
		}
		c.state.EndsCallsOff = true
		if !c.offCalls[n] && endsWell(status) {
			c.summary.LeftOpen++
		}
	}
	c.sendWithdrawals(withdrawn, true)
	// Any further execution that ends in this commit has also begun in it, and so has nothing in the queues.
	c.endedExecution = cmp.Or(c.endedExecution, c.instance.ExecutionID)
	c.keepShieldedOff()
}

// keepShieldedOff notes the canceled calls of an ending execution for its successors, if one of those calls is
// shielded. The end does not call off a shielded call, so that call would be on again in the next execution.
func (c *Checkpoint) keepShieldedOff() {
	for n := range c.offCalls {
		if c.steps[n].shielded {
			c.keepOff(earlierCalls{ExecutionID: c.instance.ExecutionID, Steps: c.state.CalledOff})
			return
		}
	}
}

// keepOff has these calls of an execution stay off under its successors.
func (c *Checkpoint) keepOff(calls earlierCalls) {
	c.state.OffEarlier = appendLatest(c.state.OffEarlier, calls)
}

// appendLatest adds an entry to a list that has one for each of the latest executions.
func appendLatest[T any](list []T, entry T) []T {
	all := append(slices.Clip(list), entry)
	return all[max(len(all)-maxEarlierCalls, 0):]
}

// restoreTimers sends again the timers that earlier code had canceled, and that today's code waits for.
func (c *Checkpoint) restoreTimers(awaits *executor.Awaits) {
	if awaits == nil {
		return
	}
	for _, n := range awaits.Timers {
		if c.offTimers[n] {
			delete(c.offTimers, n)
			fireAt := time.UnixMilli(c.steps[n].fireAt).UTC()
			c.SendStep(history.Event{Kind: history.TimerCreated, Step: n, FireAt: fireAt})
		}
	}
}
