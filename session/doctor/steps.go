package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// checkOrchestration looks for what a live orchestration waits for in vain.
func (d *diagnosis) checkOrchestration() {
	if d.IsWaitingForPlace() {
		d.checkOwnPlace()
	} else if d.Status() != history.Suspended && d.HasCodeToRun() {
		d.checkWake("it has code to run", d.IsCodeStalled())
	}
	d.checkTimeLimit()
	if d.IsCatchUpDue() {
		return // A rewind has sent nothing yet.
	}
	for _, step := range d.PendingWork() {
		if !step.Waiting && !d.isComing(step.Kind, step.Step) {
			d.checkStep(step)
		}
	}
}

func (d *diagnosis) checkTimeLimit() {
	due := d.TimeLimitDueAt()
	isForLimit := func(kind history.Kind, m queue.Scanned) bool {
		// A message that is due much earlier is for a time limit from before a rewind.
		return kind == history.TimeLimitReached && !m.WasDueBy(due.Add(-time.Millisecond))
	}
	if !due.IsZero() && !d.awaitsMessage(d.Record, isForLimit) {
		text := "the message for its time limit is in no queue"
		d.noteMissing(fault{text: text, remedy: watchTimeLimit}, due, d.ID())
	}
}

// checkStep is for a pending step that has no message on its way to the instance.
func (d *diagnosis) checkStep(step instance.PendingStep) {
	switch step.Kind {
	case history.TaskScheduled:
		d.checkActivity(step.Event)
	case history.TimerCreated:
		text := fmt.Sprintf("its timer (step %d) is in no queue", step.Step)
		due := ids.Later(step.Time, step.FireAt)
		d.noteMissing(fault{text: text, remedy: resendStep, step: step.Event}, due, d.ID())
	case history.ChildCreated:
		d.checkChild(step)
	case history.EntityCalled:
		d.checkEntityRequest(step.Event, step.Target.InstanceID)
	case history.LockRequested:
		d.checkEntityRequest(step.Event, step.AwaitedEntity)
	}
}

func (d *diagnosis) checkActivity(step history.Event) {
	receivers := []string{d.ID()}
	if step.Limit != nil {
		if d.mayWaitAtLimit(step.Limit, flow.ActivityPlace(d.Address().ExecutionID, step.Step), step.Time) {
			return
		}
		receivers = append(receivers, flow.RecordID(step.Limit))
	}
	if !d.scan.SawAllWorkItems() {
		d.unverified = true
		return
	}
	text := fmt.Sprintf("activity %s (step %d) is in no queue", step.Name, step.Step)
	d.noteMissing(fault{text: text, remedy: resendStep, step: step}, step.Time, receivers...)
}

func (d *diagnosis) checkChild(step instance.PendingStep) {
	id := step.Target.InstanceID
	record := d.other(id)
	child, parent := record.Instance(), record.Instance().Parent
	exists := child.Incarnation == step.Target.Incarnation
	reportsHere := exists && parent != nil && parent.ExecutionID == d.Address().ExecutionID && parent.Step == step.Step
	if (reportsHere && child.Status.Live()) || step.Stalled {
		return
	}
	if d.awaitsMessage(record, ofKinds(history.ExecutionStarted, history.ExecutionRewound)) {
		return
	}

	var f fault
	switch {
	case reportsHere:
		f = fault{text: "has ended, and its outcome is in no queue", remedy: resendOutcome}
	case exists:
		f = fault{text: "has not heard of the rewind", remedy: resendRejoin}
	default:
		text := "does not exist; a repair starts it, even if it has run and was purged"
		f = fault{text: text, remedy: resendStep, mayRepeatWork: true}
	}
	f.step = step.Event
	f.text = fmt.Sprintf("its child %q (step %d) %s", id, step.Step, f.text)
	d.noteMissing(f, ids.Later(step.Time, child.UpdatedAt), d.ID(), id)
}

// checkEntityRequest finds a fault that mostly has no remedy, since the entity may have acted on the request already.
func (d *diagnosis) checkEntityRequest(step history.Event, entityID string) {
	entity := d.other(entityID)
	isRequest := func(kind history.Kind, m queue.Scanned) bool {
		isOfStep := m.IsFrom(d.ID()) && int(m.Step) == step.Step
		return kind == step.Kind && (isOfStep || m.Step == queue.AnyStep)
	}
	if entity.MayHoldRequest(d.Address().ExecutionID, step.Step) || d.awaitsMessage(entity, isRequest) {
		return
	}
	f := fault{text: fmt.Sprintf("its request to %q (step %d), or the answer, is lost; "+
		"check the entity's state, and terminate or restart the instance", entityID, step.Step)}
	// A leftover activity suggests that a worker has died before it sent the outbox. The entity would drop a copy.
	isInOutbox := func(m history.Message) bool { return m.Event.Kind == step.Kind && m.Event.Step == step.Step }
	if d.hasLeftover && slices.ContainsFunc(d.Outbox(), isInOutbox) {
		text := fmt.Sprintf("its request to %q (step %d) is in no queue", entityID, step.Step)
		f = fault{text: text, remedy: resendOutbox}
	}
	d.noteMissing(f, ids.Later(step.Time, entity.Instance().UpdatedAt), d.ID(), entityID)
}
