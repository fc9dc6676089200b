package doctor

import (
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/control"
)

// isGuarded reports whether a Wake is about to have a client's change to a schedule finished.
func (d *diagnosis) isGuarded() bool {
	soon := d.Instance().UpdatedAt.Add(control.GuardDelay)
	isSoon := func(_ history.Kind, m queue.Scanned) bool { return m.WasDueBy(soon) }
	return d.IsSchedule() && !d.hub.CommitsAtomically() && d.awaitsMessage(d.Record, isSoon)
}

// checkScheduleWake looks for the Wake that a schedule counts on. One that is due later would make it miss a time.
func (d *diagnosis) checkScheduleWake() {
	wakeAt := d.ScheduleState().WakeAt
	isInTime := func(kind history.Kind, m queue.Scanned) bool {
		return kind == history.Wake && (m.WasDueBy(wakeAt) || m.IsHeldBack())
	}
	if !wakeAt.IsZero() && !d.awaitsMessage(d.Record, isInTime) {
		text := fmt.Sprintf("no message will wake schedule %q for its next time", schedule.NameOf(d.ID()))
		d.noteMissing(fault{text: text, remedy: wakeSchedule}, wakeAt, d.ID())
	}
}

// checkRuns looks for runs that a schedule would count as live for ever, and reports whether it has found any.
// A busy schedule changes all the time, so as for a limit it judges only what happened before the doctor began.
func (d *diagnosis) checkRuns() (found bool) {
	var faulty []string
	for _, run := range d.ScheduleState().OldestLiveRuns() {
		before := len(d.faults)
		d.checkRun(run)
		if len(d.faults) > before {
			faulty = append(faulty, run.Incarnation)
		}
	}
	if len(faulty) > 0 {
		d.revisions = faulty
	}
	return len(faulty) > 0
}

func (d *diagnosis) checkRun(run schedule.Run) {
	isItsStart := func(m history.Message) bool { return m.To.InstanceID == run.ID }
	isUnsent := slices.ContainsFunc(d.Outbox(), isItsStart)
	isReported := d.scan.HasBetween(run.ID, d.ID(), history.RunReported, 0, anyMessage)
	if !run.Sent.Before(d.judgedBefore) || isUnsent || isReported || d.scan.HasAnyTo(run.ID) {
		return
	}
	name := schedule.NameOf(d.ID())
	other := d.other(run.ID)
	switch in := other.Instance(); {
	case !other.IsRunOf(d.ID()):
		text := fmt.Sprintf("run %q of schedule %q has no instance: its start or its report is lost", run.ID, name)
		d.noteMissing(fault{text: text, remedy: sendMessage, message: d.lossOf(run)}, run.Sent, d.ID(), run.ID)
	case in.Status.Finished() && in.UpdatedAt.Before(d.judgedBefore):
		text := fmt.Sprintf("schedule %q has not heard that its run %q has ended", name, run.ID)
		f := fault{text: text, remedy: sendMessage, message: other.ReportToSchedule()}
		d.noteMissing(f, in.UpdatedAt, d.ID(), run.ID)
	}
}

// lossOf returns the report that a run is lost. The run is not started again, since it may have run and been purged.
func (d *diagnosis) lossOf(run schedule.Run) history.Message {
	return history.Message{
		ID: ids.New(),
		To: history.Address{InstanceID: d.ID()},
		Event: history.Event{
			Kind:      history.RunReported,
			Time:      d.hub.Now(),
			Target:    history.Address{InstanceID: run.ID, Incarnation: run.Incarnation},
			Scheduled: &history.Scheduled{At: run.At},
			Forced:    true,
		},
	}
}
