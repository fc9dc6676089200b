package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// overdueAfter is how long after its time a message must have shown, on a store that hides the messages in hand.
const overdueAfter = 10 * time.Minute

// diagnosis judges one record by a scan of the queues.
type diagnosis struct {
	*commit.Loaded
	hub  *storage.Hub
	scan *queue.Scan
	// row is nil where the head doubles as the status row.
	row *tracking.Row

	// readHead reads the other instances that the record waits for, and others holds those by ID. ReadErr is the first
	// error in that, after which the diagnosis does not count.
	readHead func(id string) (*commit.Loaded, error)
	others   map[string]*instance.Record
	readErr  error
	// readLimit reads the whole record of a limit's key, as it was at some time since the scan. JudgedBefore is as in
	// limits.go.
	readLimit    func(id string) (*instance.Record, error)
	judgedBefore time.Time
	// revisions holds those of all that has been read.
	revisions []string

	// coming holds the messages that are on their way to the current execution.
	coming map[stepMessage]bool
	// hasLeftover says that a queue holds an activity which the instance no longer waits for. That activity may be
	// waiting for a worker, but its answer will have the instance's last commit finished.
	hasLeftover bool

	faults []fault
	// unverified says that a message is missing which the store may be hiding.
	unverified bool
}

// stepMessage stands for a step's request and its reply alike. Its kind is that of the step.
type stepMessage struct {
	kind history.Kind
	step int
}

// fingerprint is the same for two diagnoses only if nothing that they have read has changed between them.
func (d *diagnosis) fingerprint() string { return ids.Derive(d.revisions...) }

// other returns the record of another instance. After an error it returns an empty one.
func (d *diagnosis) other(id string) *instance.Record {
	if known := d.others[id]; known != nil {
		return known
	}
	if d.readErr != nil {
		return instance.Empty(id)
	}
	r, err := d.readHead(id)
	if err != nil {
		d.readErr = err
		return instance.Empty(id)
	}
	lazy.Put(&d.others, id, r.Record)
	d.revisions = append(d.revisions, string(r.Revision()))
	return r.Record
}

// check fills in the faults.
func (d *diagnosis) check() {
	if d.IsStoredByDTFx() || d.IsAnnounced() {
		d.unverified = d.IsLive() // Its messages follow the rules of the Durable Task Framework.
		return
	}
	if d.IsLimit() {
		d.checkLimit()
		return
	}
	if d.Exists() && !d.IsEntity() && !d.IsSchedule() {
		d.checkHistory()
	}
	if d.IsSchedule() && d.IsLive() && d.checkRuns() {
		return
	}
	// A message that is due gives the instance a turn, which also finishes its last commit. So nothing is missing yet.
	hasDueMessage := d.indexMessages()
	if hasDueMessage || d.isGuarded() {
		return
	}
	if d.row != nil && !d.hasLeftover {
		d.checkRow(*d.row)
	}
	switch {
	case d.IsNextRunDue():
		d.checkWake("it has left events for a next run", false)
	case !d.IsLive():
	case d.IsSchedule():
		d.checkScheduleWake()
	case d.IsEntity():
		d.checkEntity()
	default:
		d.checkOrchestration()
	}
}

func (d *diagnosis) checkHistory() {
	if implied := d.StatusByHistory(); implied != d.Status() {
		text := fmt.Sprintf("its status is %s, and by its history it is %s; export it, and then terminate or purge it",
			d.Status(), implied)
		d.faults = append(d.faults, fault{text: text})
	}
}

// indexMessages goes through the messages to the instance, and reports whether one of them is about to give it a turn.
func (d *diagnosis) indexMessages() (hasDueMessage bool) {
	in := d.Instance()
	for kind, m := range d.scan.To(d.ID()) {
		isCurrent := m.IsFor(in.ExecutionID) || m.Step == queue.AnyStep
		step := int(m.Step)
		if kind == history.Wake {
			step = queue.AnyStep // A Wake that has replaced a work item has that item's step, and wakes all the same.
			// A stalled instance may also have kept a caller's notice as its Wake, and that names no execution.
			isCurrent = isCurrent || m.IsFor("")
		}
		if isCurrent {
			lazy.Put(&d.coming, stepMessage{cmp.Or(kind.Answers(), kind), step}, true)
		}
		if kind == history.TaskScheduled { // An activity may run for any time, so it never counts as due.
			isLeftover := !isCurrent || !d.IsOpen(int(m.Step))
			d.hasLeftover = d.hasLeftover || isLeftover
			hasDueMessage = hasDueMessage || (isLeftover && d.mayFinishCommit(d.Record, m))
			continue
		}
		// The notice of a reset is delayed by a few seconds, and then has the reset's commit finished.
		isResetNotice := kind == history.ExecutionReset
		hasDueMessage = hasDueMessage || isResetNotice || m.WasDueBy(in.UpdatedAt)
	}
	return hasDueMessage
}

func (d *diagnosis) isComing(kind history.Kind, step int) bool {
	return d.coming[stepMessage{kind, step}] || d.coming[stepMessage{kind, queue.AnyStep}]
}

// mayFinishCommit reports whether the outbox of a record may be unsent, and waiting for the answer to a leftover
// activity. That activity may take any time, or find no worker, so the doctor waits for it only for a while.
func (d *diagnosis) mayFinishCommit(r *instance.Record, leftover queue.Scanned) bool {
	isRecent := d.scan.Began.Sub(r.Instance().UpdatedAt) < overdueAfter
	return isRecent && len(r.Outbox()) > 0 && !leftover.IsDeadLetter()
}

// awaitsMessage reports whether an instance has a message that is due or that matches, or an activity whose answer may
// get its outbox sent.
func (d *diagnosis) awaitsMessage(r *instance.Record, matches func(history.Kind, queue.Scanned) bool) bool {
	in := r.Instance()
	for kind, m := range d.scan.To(r.ID()) {
		isAwaited := m.WasDueBy(in.UpdatedAt)
		if kind == history.TaskScheduled {
			// Without the history, an activity of the live execution counts as a leftover only while it is due.
			isOfEndedExecution := !in.Status.Live() || !m.IsFor(in.ExecutionID)
			isAwaited = (isAwaited || isOfEndedExecution) && d.mayFinishCommit(r, m)
		}
		if isAwaited || matches(kind, m) {
			return true
		}
	}
	return false
}

// ofKinds matches the messages of these kinds.
func ofKinds(wanted ...history.Kind) func(history.Kind, queue.Scanned) bool {
	return func(kind history.Kind, _ queue.Scanned) bool { return slices.Contains(wanted, kind) }
}

// noteMissing notes a fault that rests on a message being in none of the queues of some instances. If the scan may have
// missed that message, the instance is unverified instead. Due is when the message would have been due, or zero if it
// may stay hidden for ever.
func (d *diagnosis) noteMissing(f fault, due time.Time, instanceIDs ...string) {
	isOverdue := !due.IsZero() && d.scan.Began.Sub(due) >= overdueAfter
	for _, id := range instanceIDs {
		q := controlqueue.For(d.hub, id)
		wouldHaveShown := d.scan.SawAll[q] || (isOverdue && !d.scan.Truncated[q])
		if !wouldHaveShown {
			d.unverified = true
			return
		}
	}
	d.faults = append(d.faults, f)
}

// isBeingPurged reports whether a purge has removed the instance, and has not yet removed its status row.
func (d *diagnosis) isBeingPurged() bool {
	return !d.Exists() && d.row != nil && d.row.Instance.Status.Finished()
}

func (d *diagnosis) checkRow(row tracking.Row) {
	in, listed := d.Instance(), row.Instance
	switch {
	case !d.Exists():
		isRecentStub := row.Stub && d.scan.Began.Sub(listed.CreatedAt) < overdueAfter
		if listed.Status != "" && !isRecentStub {
			text := "a start or a purge was cut off, and has left its status row"
			d.noteMissing(fault{text: text, remedy: purgeRemains}, listed.UpdatedAt, d.ID())
		}
	case listed.Status != in.Status:
		text := fmt.Sprintf("its status row is out of date: it is listed as %s, and by its history it is %s",
			cmp.Or(listed.Status, "missing"), in.Status)
		d.noteMissing(fault{text: text, remedy: rewriteRow}, in.UpdatedAt, in.ID)
	case listed.ExecutionID != in.ExecutionID:
		text := "its status row is out of date: it is that of another execution"
		d.noteMissing(fault{text: text, remedy: rewriteRow}, in.UpdatedAt, in.ID)
	}
}

// checkWake is for an instance that needs a turn. With isRetried set, its Wake may stay hidden for any time.
func (d *diagnosis) checkWake(why string, isRetried bool) {
	if d.isComing(history.Wake, 0) || d.isComing(history.ExecutionStarted, 0) {
		return
	}
	var due time.Time
	if in := d.Instance(); !isRetried {
		due = ids.Later(in.UpdatedAt, in.StartAt)
	}
	d.noteMissing(fault{text: why + ", and no message will wake it", remedy: sendWake}, due, d.ID())
}

func (d *diagnosis) checkEntity() {
	if d.EntityHasWork() || d.HasEarlyMessages() {
		d.checkWake("it has operations to run", d.IsCodeStalled() || d.HasEarlyMessages())
	}
	holder, locked := d.LockHolder()
	if !locked || d.HasMessageFromLockHolder() || d.awaitsMessage(d.Record, ofKinds(history.LockReleased)) {
		return
	}
	other := d.other(holder.InstanceID)
	if holder.IsRunningIn(other.Instance()) || d.awaitsMessage(other, ofKinds()) {
		return
	}
	text := fmt.Sprintf("it is locked by %q, which has ended", holder.InstanceID)
	due := ids.Later(d.Instance().UpdatedAt, other.Instance().UpdatedAt)
	d.noteMissing(fault{text: text, remedy: releaseLock}, due, d.ID())
}
