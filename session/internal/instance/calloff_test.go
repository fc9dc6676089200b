package instance

import (
	"slices"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// runningWithActivities returns the checkpoint of an instance that has made so many calls, from step 0.
func runningWithActivities(count int) *Checkpoint {
	c := NewCheckpoint(stored(history.Running), Conditions{Now: now})
	c.steps, c.openSteps = nil, 0
	var out executor.Outcome
	for step := range count {
		out.Steps = append(out.Steps, history.Event{Kind: history.TaskScheduled, Step: step})
	}
	c.RecordEpisode(c.episodeEvents(nil, now), out)
	return c
}

func cancelAndAnswer(c *Checkpoint, step int) {
	c.RecordEpisode(c.episodeEvents(nil, now), executor.Outcome{CalledOff: []int{step}})
	refusal := history.Event{Kind: history.TaskFailed, Step: step, Failure: executor.CalledOff()}
	arrived := c.Accept([]history.Message{{Event: refusal}})
	c.RecordEpisode(c.episodeEvents(arrived, now), executor.Outcome{})
}

func TestCopyOfACanceledActivityIsRefusedAfterItsAnswer(t *testing.T) {
	c := runningWithActivities(1)
	activity := CallOf(c.Address(), history.Event{Kind: history.TaskScheduled, Step: 0})
	cancelAndAnswer(c, 0)
	if !c.Caller().CallsOff(activity) {
		t.Error("the copy may begin while the execution goes on")
	}
	c.RecordEpisode(c.episodeEvents(nil, now), c.endingOutcome(history.ContinuedAsNew, history.Payload{}, nil))
	if !c.Caller().CallsOff(activity) {
		t.Error("the copy may begin after a continue-as-new")
	}
}

func TestCanceledShieldedCallStaysOffInTheNextExecution(t *testing.T) {
	c := runningWithActivities(0)
	canceled := history.Event{Kind: history.TaskScheduled, Step: 0, Shielded: true}
	wanted := history.Event{Kind: history.TaskScheduled, Step: 1, Shielded: true}
	c.RecordEpisode(c.episodeEvents(nil, now), executor.Outcome{Steps: []history.Event{canceled, wanted}})
	from := c.Address()

	out := c.endingOutcome(history.ContinuedAsNew, history.Payload{}, nil)
	out.CalledOff = []int{canceled.Step}
	c.RecordEpisode(c.episodeEvents(nil, now), out)
	if !c.Caller().CallsOff(CallOf(from, canceled)) {
		t.Error("the canceled call may begin")
	}
	if c.Caller().CallsOff(CallOf(from, wanted)) {
		t.Error("the other call is off")
	}
}

func TestCanceledCallsTakeNoMoreRangesThanTheOpenCalls(t *testing.T) {
	const calls, wanted = 100, 51
	c := runningWithActivities(calls)
	for step := range calls {
		if step%2 == 0 {
			cancelAndAnswer(c, step)
		} else if step != wanted {
			c.Accept([]history.Message{{Event: history.Event{Kind: history.TaskCompleted, Step: step}}})
		}
	}
	if ranges := c.state.CalledOff; len(ranges) != 2 || ranges.has(wanted) {
		t.Errorf("the ranges are %v, want one on each side of step %d", ranges, wanted)
	}
}

// The code may return before it hears of a cancel that has arrived in the same episode, and so not cancel its calls.
func TestCommitOfACancelSendsOnlyShieldedActivities(t *testing.T) {
	c := runningWithActivities(0)
	arrived := c.Accept([]history.Message{{Event: history.Event{Kind: history.CancelRequested}}})
	out := c.endingOutcome(history.Completed, history.Payload{}, nil)
	out.Steps = []history.Event{
		{Kind: history.TaskScheduled, Step: 0},
		{Kind: history.TaskScheduled, Step: 1, Shielded: true},
	}
	c.RecordEpisode(c.episodeEvents(arrived, now), out)

	var sent []int
	for _, m := range c.outgoing {
		if m.Event.Kind == history.TaskScheduled {
			sent = append(sent, m.Event.Step)
		}
	}
	if !slices.Equal(sent, []int{1}) {
		t.Errorf("the activities of steps %v are sent, want only that of step 1", sent)
	}
}
