package instance

import (
	"testing"

	"github.com/taskhub-go/durable/history"
)

func checkVerdict(t *testing.T, r *Record, a Arrival, want Verdict) {
	t.Helper()
	if got := Triage(r, Conditions{Now: now, Redelivers: true}, []Arrival{a})[0]; got != want {
		t.Errorf("the verdict is %q, want %q", got, want)
	}
}

func TestReplyToAnEarlierExecutionCountsOnlyOnceTheChildWasAskedToRejoin(t *testing.T) {
	child := history.Address{InstanceID: "c", Incarnation: "c1", ExecutionID: "c1"}
	call := history.Event{Kind: history.ChildCreated, Step: 4, Target: child}
	callsChild := func(r *Record) { r.index([]history.Event{call}) }
	reply := msg(history.ChildCompleted, earlier, onStep(4))
	reply.From = child
	stale := Verdict{Discard, reasonStale}

	checkVerdict(t, stored(history.Running, callsChild), reply, Verdict{Action: Run})
	checkVerdict(t, stored(history.Running), reply, stale)
	awaitsCatchUp := func(r *Record) { r.state.CatchUp = new(catchUpPlan) }
	checkVerdict(t, stored(history.Running, callsChild, awaitsCatchUp), reply, stale)
	hasYetToAsk := func(r *Record) { r.state.WaitingSteps = []waitingStep{{Step: call, Rejoin: true}} }
	checkVerdict(t, stored(history.Running, callsChild, hasYetToAsk), reply, stale)
}

func TestChildIgnoresARequestToRejoinTheExecutionThatHasStartedIt(t *testing.T) {
	isChild := func(r *Record) { r.instance.Parent = &history.Parent{Address: someParent} }
	requestOf := func(executionID string) Arrival {
		request := msg(history.ExecutionRewound, thisOne, fromParent)
		request.Event.Parent = &history.Parent{Address: someParent}
		request.Event.Parent.ExecutionID = executionID
		return request
	}
	failed := stored(history.Failed, isChild)
	checkVerdict(t, failed, requestOf(someParent.ExecutionID), Verdict{Discard, reasonDuplicate})
	checkVerdict(t, failed, requestOf("later"), Verdict{Action: Rewind})
}

func TestStartDoesNotReplaceItsOwnRunAfterThatHasContinuedAsNew(t *testing.T) {
	isChild := func(r *Record) { r.instance.Parent = &history.Parent{Address: someParent} }
	finished := stored(history.Completed, isChild)
	checkVerdict(t, finished, msg(history.ExecutionStarted, earlier, fromParent), Verdict{Discard, reasonDuplicate})
	checkVerdict(t, finished, msg(history.ExecutionStarted, next, fromParent), Verdict{Action: Begin})
}
