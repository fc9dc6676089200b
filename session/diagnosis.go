package session

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// settleTime is how long after its time a message must have shown, on a back end that hides those in hand.
const settleTime = 10 * time.Minute

// remedy is what repairs a fault.
type remedy uint8

const (
	noRemedy    remedy = iota
	sendWake           // to the instance
	sendStep           // again
	sendRejoin         // to the step's child
	sendOutcome        // from the step's child
	sendRelease        // of an entity's lock
	putRow
	clearID // of what a start or a purge has left
)

type fault struct {
	text   string
	remedy remedy
	step   history.Event
	// bold marks a remedy that may repeat more than a crash can.
	bold bool
}

// diagnosis judges one record by a census. That is no snapshot, so a fault is real only
// if the record, and those that it has asked for, were the same before and after it.
type diagnosis struct {
	*record
	census  *mail.Census
	queueOf func(id string) storage.Queue
	other   func(id string) *record
	others  map[string]*record // those that were asked for

	faults []fault
	// unsure says that something is missing which the back end may be hiding.
	unsure bool
	coming map[sighted]bool // for the current execution
	// hasLeftover says that a queue holds an activity which the instance no longer waits for. That
	// may be waiting for a worker, but its answer will finish the instance's last commit.
	hasLeftover bool
}

type sighted struct {
	kind history.Kind // of the step, for its request and its reply alike
	step int
}

// check fills in the faults. Row is nil where the head doubles as the row.
func (d *diagnosis) check(row *tracking.Row) {
	if d.foreign || d.announced.Status != "" {
		d.unsure = d.inst.Status.Live() // its messages follow the framework's rules
		return
	}
	if d.inst.Status != "" && !d.isEntity() {
		d.checkHistory()
	}
	if d.stirs() {
		return
	}
	if row != nil && !d.hasLeftover {
		d.checkRow(*row)
	}
	switch {
	case !d.inst.Status.Live():
	case d.isEntity():
		d.checkDesk()
	default:
		d.checkWaits()
	}
}

func (d *diagnosis) checkHistory() {
	implied := d.inst.Status
	if i := slices.IndexFunc(d.past, func(e history.Event) bool { return e.Kind == history.ExecutionCompleted }); i >= 0 {
		implied = d.past[i].Status
	} else if implied.Finished() || (implied == history.Pending && d.started()) {
		implied = history.Running
	}
	if implied != d.inst.Status {
		d.faults = append(d.faults, fault{text: fmt.Sprintf("its status is %s, and by its history it is %s; export it, and then terminate or purge it", d.inst.Status, implied)})
	}
}

// stirs indexes the instance's messages, and reports whether one is about to give it a
// turn. That would also finish its last commit, so nothing can be said to be missing yet.
func (d *diagnosis) stirs() (prompt bool) {
	own := mail.Digest(d.inst.ExecutionID)
	for kind, s := range d.census.To(d.id) {
		current := s.Execution == own || s.Step == mail.AnyStep
		if current {
			put(&d.coming, sighted{cmp.Or(kind.Answers(), kind), int(s.Step)}, true)
		}
		running := kind == history.TaskScheduled && current && d.steps[int(s.Step)].open
		d.hasLeftover = d.hasLeftover || (kind == history.TaskScheduled && !running)
		prompt = prompt || (s.Prompt(d.inst.UpdatedAt) && !running)
	}
	return prompt
}

func (d *diagnosis) expects(kind history.Kind, step int) bool {
	return d.coming[sighted{kind, step}] || d.coming[sighted{kind, mail.AnyStep}]
}

// busy reports whether another instance has a message that is prompt, or that is wanted.
func (d *diagnosis) busy(r *record, wanted func(history.Kind, mail.Sighting) bool) bool {
	for kind, s := range d.census.To(r.id) {
		if s.Prompt(r.inst.UpdatedAt) || wanted(kind, s) {
			return true
		}
	}
	return false
}

// lacks notes a fault that rests on there being no message in the queues of some instances.
// It would have been due at a time, or with the zero time may be hidden for ever.
func (d *diagnosis) lacks(f fault, due time.Time, instances ...string) {
	for _, id := range instances {
		q := d.queueOf(id)
		if overdue := !due.IsZero() && d.census.Taken.Sub(due) >= settleTime; !d.census.Whole[q] && (d.census.Crowded[q] || !overdue) {
			d.unsure = true
			return
		}
	}
	d.faults = append(d.faults, f)
}

func (d *diagnosis) checkRow(row tracking.Row) {
	listed := row.Instance
	switch {
	case d.inst.Status == "":
		if listed.Status != "" && (!row.Stub || d.census.Taken.Sub(listed.CreatedAt) >= settleTime) {
			d.lacks(fault{text: "a start or a purge was cut off, and has left its status row", remedy: clearID}, listed.UpdatedAt, d.id)
		}
	case listed.Status != d.inst.Status:
		text := fmt.Sprintf("its status row is out of date: it is listed as %s, and by its history it is %s", cmp.Or(listed.Status, "missing"), d.inst.Status)
		d.lacks(fault{text: text, remedy: putRow}, d.inst.UpdatedAt, d.id)
	case listed.ExecutionID != d.inst.ExecutionID:
		d.lacks(fault{text: "its status row is out of date: it is that of another execution", remedy: putRow}, d.inst.UpdatedAt, d.id)
	}
}

func (d *diagnosis) needsWake(why string, retrying bool) {
	due := ids.Later(d.inst.UpdatedAt, d.inst.StartAt)
	if retrying {
		due = time.Time{}
	}
	if !d.expects(history.Wake, 0) && !d.expects(history.ExecutionStarted, 0) {
		d.lacks(fault{text: why + ", and no message will wake it", remedy: sendWake}, due, d.id)
	}
}

func (d *diagnosis) checkDesk() {
	desk := d.notes.Desk
	if desk.hasWork() || len(desk.Early) > 0 {
		d.needsWake("it has operations to run", d.notes.Blocked || len(desk.Early) > 0)
	}
	h := desk.Holder
	if h == nil || slices.ContainsFunc(slices.Concat(desk.Queue, desk.Early), desk.counts) {
		return
	}
	if d.busy(d.record, func(k history.Kind, _ mail.Sighting) bool { return k == history.LockReleased }) {
		return
	}
	in := d.other(h.InstanceID).inst
	if held := in.Status.Live() && in.ExecutionID == h.ExecutionID; !held && !d.busy(d.other(h.InstanceID), wantsNone) {
		d.lacks(fault{text: fmt.Sprintf("it is locked by %q, which has ended", h.InstanceID), remedy: sendRelease}, ids.Later(d.inst.UpdatedAt, in.UpdatedAt), d.id)
	}
}

func wantsNone(history.Kind, mail.Sighting) bool { return false }

func (d *diagnosis) checkWaits() {
	if d.inst.Status != history.Suspended && (!d.started() || d.notes.Held > 0 || d.notes.Blocked) {
		d.needsWake("it has code to run", d.notes.Blocked)
	}
	if d.notes.Script != nil {
		return // a rewind has sent nothing yet
	}
	unsent := map[int]bool{}
	for _, r := range d.notes.Redo {
		unsent[r.Step.Step] = true
	}
	for _, e := range d.past {
		if e.Kind.IsStep() && !unsent[e.Step] && !d.offTimers[e.Step] && !d.expects(e.Kind, e.Step) && (d.steps[e.Step].open || e.Kind == history.LockRequested) {
			d.checkStep(e)
		}
	}
}

// checkStep is for an open step that has no message on its way here.
func (d *diagnosis) checkStep(e history.Event) {
	switch e.Kind {
	case history.TaskScheduled:
		if !d.census.Whole[storage.WorkItems] {
			d.unsure = true
			return
		}
		d.lacks(fault{text: fmt.Sprintf("activity %s (step %d) is in no queue", e.Name, e.Step), remedy: sendStep, step: e}, e.Time, d.id)
	case history.TimerCreated:
		d.lacks(fault{text: fmt.Sprintf("its timer (step %d) is in no queue", e.Step), remedy: sendStep, step: e}, ids.Later(e.Time, e.FireAt), d.id)
	case history.ChildCreated:
		d.checkChild(e)
	case history.EntityCalled:
		d.checkRequest(e, e.Target.InstanceID)
	case history.LockRequested:
		if entity := d.notes.Locks[e.Section].awaited(); entity != "" {
			d.checkRequest(e, entity)
		}
	}
}

func (d *diagnosis) checkChild(e history.Event) {
	id := e.Target.InstanceID
	child := d.other(id).inst
	ours := child.Incarnation == e.Target.Incarnation
	answersHere := ours && child.Parent != nil && child.Parent.ExecutionID == d.inst.ExecutionID && child.Parent.Step == e.Step
	f := fault{step: e}
	switch {
	case answersHere && child.Status.Live(), d.notes.Stuck[e.Step] != "":
		return
	case d.busy(d.other(id), func(k history.Kind, _ mail.Sighting) bool {
		return k == history.ExecutionStarted || k == history.ExecutionRewound
	}):
		return
	case answersHere:
		f.text, f.remedy = "has ended, and its outcome is in no queue", sendOutcome
	case ours:
		f.text, f.remedy = "has not heard of the rewind", sendRejoin
	default:
		f.text, f.remedy, f.bold = "does not exist; a repair starts it, even if it has run and was purged", sendStep, true
	}
	f.text = fmt.Sprintf("its child %q (step %d) %s", id, e.Step, f.text)
	d.lacks(f, ids.Later(e.Time, child.UpdatedAt), d.id, id)
}

// checkRequest has no remedy: the entity may have acted on the request already.
func (d *diagnosis) checkRequest(e history.Event, id string) {
	entity, from := d.other(id), mail.Digest(d.id)
	isIt := func(m history.Message) bool {
		return m.From.ExecutionID == d.inst.ExecutionID && m.Event.Step == e.Step
	}
	if desk := entity.notes.Desk; desk != nil && (desk.Overflow != nil || slices.ContainsFunc(slices.Concat(desk.Queue, desk.Early), isIt)) {
		return
	}
	if !d.busy(entity, func(k history.Kind, s mail.Sighting) bool {
		return k == e.Kind && (s.Step == mail.AnyStep || (s.From == from && int(s.Step) == e.Step))
	}) {
		text := fmt.Sprintf("its request to %q (step %d), or the answer, is lost; check the entity's state, and terminate or restart the instance", id, e.Step)
		d.lacks(fault{text: text}, ids.Later(e.Time, entity.inst.UpdatedAt), d.id, id)
	}
}
