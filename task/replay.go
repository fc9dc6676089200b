package task

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
)

// recordedEpisode holds the past decisions that the code must repeat, and that the history shows only later in the
// episode that is being replayed. It is zero in a new episode.
type recordedEpisode struct {
	replaying bool
	// timers holds the episode's timers by step. They show which failed calls were retried.
	timers map[int]history.Event
	// passedOver holds the positions of the raised events that the code went on without.
	passedOver map[int]bool
}

func newRecordedEpisode(episode []history.Event) recordedEpisode {
	r := recordedEpisode{replaying: true, timers: map[int]history.Event{}, passedOver: map[int]bool{}}
	for _, e := range episode {
		if e.Kind == history.TimerCreated {
			r.timers[e.Step] = e
		}
		for _, position := range e.PassedOver {
			r.passedOver[position] = true
		}
	}
	return r
}

// Replay implements [executor.Execution].
func (x *execution) Replay(episode []history.Event) error {
	return x.replay(episode, func(history.Event) {})
}

// Rehearse implements [executor.Rehearser].
func (x *execution) Rehearse(episode []history.Event) (matched, extra []history.Event, err error) {
	err = x.replay(episode, func(taken history.Event) { matched = append(matched, taken) })
	if err != nil {
		return matched, x.newSteps, cmp.Or(x.stallReason(), x.patches.checkKnown(episode), err)
	}
	return matched, nil, nil
}

// FillResults implements [executor.Rehearser].
func (x *execution) FillResults() { x.fillsResults = true }

// replay plays a recorded episode. It calls onMatch with each step of the code's that matches the recorded one.
func (x *execution) replay(episode []history.Event, onMatch func(taken history.Event)) error {
	x.recorded = newRecordedEpisode(episode)
	x.isReplay = true
	defer func() {
		x.recorded = recordedEpisode{}
		x.toPlay = nil
	}()
	x.beginEpisode(episode)

	var recordedEnd *history.Event
	for i, e := range episode {
		if err := x.stallReason(); err != nil {
			return err
		}
		switch {
		case e.Kind.IsStep():
			if err := x.checkNextStep(e); err != nil {
				return err
			}
			onMatch(x.newSteps[0])
			x.newSteps = x.newSteps[1:]
		case e.Kind == history.ExecutionCompleted:
			recordedEnd = &episode[i]
		case e.Kind == history.OrchestratorCompleted:
			if err := x.checkEndOfEpisode(recordedEnd); err != nil {
				return err
			}
		}
		for _, step := range e.CalledOff {
			delete(x.calledOff, step)
		}
		x.toPlay = episode[i+1:]
		x.play(e)
	}
	return cmp.Or(x.stallReason(), x.patches.checkKnown(episode))
}

// checkNextStep compares a recorded step with the first of the code's new steps. It compares neither inputs nor times,
// which may change under a live instance.
func (x *execution) checkNextStep(recorded history.Event) error {
	if len(x.newSteps) == 0 {
		return x.mismatch(describe(recorded), describeEnd(x.end))
	}
	taken := x.newSteps[0]
	if !isSameStep(taken, recorded) {
		return x.mismatch(describe(recorded), "asks for "+describe(taken))
	}
	// The code may derive IDs from that of its instance, which a copy does not share with its original.
	if recorded.Copied {
		return nil
	}
	// Where the code gives no ID, the engine has made up the recorded one.
	if id := taken.Target.InstanceID; id != "" && id != recorded.Target.InstanceID {
		actual := fmt.Sprintf("gives it the ID %q in place of %q", id, recorded.Target.InstanceID)
		return x.mismatch(describe(recorded), actual)
	}
	if taken.Kind == history.RequestAnswered && taken.RequestID != recorded.RequestID {
		return x.mismatch(describe(recorded), "replies to another request of that name")
	}
	return nil
}

func isSameStep(taken, recorded history.Event) bool {
	// A timer has a name only as the mark of a back-off, and not every history has those marks.
	sameName := taken.Name == recorded.Name || taken.Kind == history.TimerCreated
	return sameName &&
		taken.Kind == recorded.Kind &&
		taken.Step == recorded.Step &&
		taken.Detached == recorded.Detached &&
		(recorded.Copied || slices.Equal(taken.Entities, recorded.Entities))
}

// checkEndOfEpisode checks that the code has taken no further step, and has ended as it did in the recorded episode.
// RecordedEnd is nil if the code was left waiting.
func (x *execution) checkEndOfEpisode(recordedEnd *history.Event) error {
	expected := "no further step before the code has to wait"
	if recordedEnd != nil {
		expected = "its end as " + string(recordedEnd.Status)
	}
	if len(x.newSteps) > 0 {
		return x.mismatch(expected, "asks for "+describe(x.newSteps[0]))
	}
	if statusOf(x.end) != statusOf(recordedEnd) {
		return x.mismatch(expected, describeEnd(x.end))
	}
	return nil
}

func (x *execution) mismatch(expected, actual string) error {
	step := x.stepCount - len(x.newSteps)
	return fmt.Errorf("replay mismatch at step %d (history event %d): the history has %s, but the code %s",
		step, x.played, expected, actual)
}

func statusOf(end *history.Event) history.Status {
	if end == nil {
		return history.Running
	}
	return end.Status
}

// describeEnd says what code does that takes no further step. End is nil if the code has not ended.
func describeEnd(end *history.Event) string {
	switch {
	case end == nil:
		return "waits"
	case end.Failure != nil:
		// A mismatch is logged, so it leaves out the failure's text, which may quote a payload.
		return "fails (" + end.Failure.Type + ")"
	case end.Status == history.ContinuedAsNew:
		return "continues as new"
	default:
		return "returns"
	}
}
