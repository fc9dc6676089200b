package instance

import (
	"encoding/json"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/schedule"
)

// Each schedule has a record. Its head holds the schedule's state, its Input is that of the runs, and its CustomStatus
// is the summary that listings read. The record is Running while the schedule exists. Package schedule has the rules,
// and this file turns their effects into messages.

// IsSchedule reports whether the record is that of a schedule.
func (r *Record) IsSchedule() bool { return schedule.IsRecord(r.id) }

// ScheduleState returns the state of a schedule's record, which is empty if nothing is stored.
func (r *Record) ScheduleState() *schedule.State {
	if r.state.Schedule == nil {
		return new(schedule.State)
	}
	return r.state.Schedule
}

// forSchedule judges a message to the record of a schedule. A copy of such a message does no harm.
func (t *triager) forSchedule(a Arrival) Verdict {
	switch e := &a.Event; {
	case a.Due.After(t.Now):
		return Verdict{Action: Hide}
	case e.Kind == history.Wake:
		wakeAt := t.ScheduleState().WakeAt
		return runIf(!wakeAt.IsZero() && !wakeAt.After(t.Now))
	case e.Kind == history.RunReported && e.Scheduled != nil, e.Kind == history.ChangeAnnounced:
		return runIf(t.Exists())
	case e.Kind == history.InputOffered:
		return Verdict{Action: Run}
	default:
		return Verdict{DeadLetter, reasonUnknown}
	}
}

// ScheduleTurn makes the changes of a checkpoint to the record of a schedule. Nothing is committed unless
// [ScheduleTurn.Store] is called.
type ScheduleTurn struct {
	*schedule.Turn
	checkpoint *Checkpoint
}

// Schedule returns the view of a schedule's record on the checkpoint. It fails as [schedule.NewTurn] does.
func (c *Checkpoint) Schedule() (*ScheduleTurn, error) {
	turn, err := schedule.NewTurn(schedule.NameOf(c.id), c.ScheduleState(), c.Now)
	return &ScheduleTurn{turn, c}, err
}

// SetInput replaces the input of the runs.
func (t *ScheduleTurn) SetInput(input history.Payload) { t.checkpoint.instance.Input = input }

// TakeReport takes in a RunReported event.
func (t *ScheduleTurn) TakeReport(e history.Event) {
	t.Take(schedule.Report{
		ID:          e.Target.InstanceID,
		Incarnation: e.Target.Incarnation,
		At:          e.Scheduled.At,
		Status:      e.Status,
		IsLost:      e.Forced,
		Time:        e.Time,
	})
}

// TakeRecordOf takes in what is stored under the ID of a live run, if that is the run.
func (t *ScheduleTurn) TakeRecordOf(run *Record) {
	if run.IsRunOf(t.checkpoint.id) {
		t.TakeReport(run.reportEvent())
	}
}

// Store ends the turn, and has the commit store the state and send the messages.
func (t *ScheduleTurn) Store() {
	c := t.checkpoint
	effects := t.End()
	c.storeSchedule(t.State)
	for _, run := range effects.Starts {
		t.sendStart(run)
	}
	for _, run := range effects.Cancels {
		reason := history.TextPayload("a later run of its schedule replaces it")
		to := history.Address{InstanceID: run.ID, Incarnation: run.Incarnation}
		c.send(to, history.Event{Kind: history.CancelRequested, Payload: reason})
	}
	if effects.NeedsWake {
		c.WakeSchedule(t.Leeway())
	}
	c.summary.RunsStarted = effects.Starts
	c.summary.TimesSkipped = effects.Skips
}

func (t *ScheduleTurn) sendStart(run schedule.Run) {
	c := t.checkpoint
	start := t.Definition.Start
	start.Target = history.Address{InstanceID: run.ID, Incarnation: run.Incarnation, ExecutionID: run.Incarnation}
	start.Payload = c.instance.Input
	start.Scheduled = &history.Scheduled{Schedule: schedule.NameOf(c.id), At: run.At}
	c.send(start.Target, start)
}

// WakeSchedule sends the Wake that a schedule counts on. A worker may put that off by the leeway.
func (c *Checkpoint) WakeSchedule(leeway time.Duration) {
	m := c.NewMessage(history.Address{InstanceID: c.id}, history.Event{Kind: history.Wake, Grace: leeway})
	m.Due = c.ScheduleState().WakeAt
	c.sendMessage(m)
}

func (c *Checkpoint) storeSchedule(state *schedule.State) {
	c.touch()
	in := &c.instance
	if in.Incarnation == "" {
		c.beginHubRecord()
	}
	if !c.IsLive() {
		in.CreatedAt = c.Now
	}
	c.state.Schedule = state
	c.state.Needs = recordLevel
	c.state.CodeStalled = false
	in.Stalled = ""
	if !state.Exists() {
		in.Status = history.Completed
		in.FinishedAt = in.UpdatedAt
		in.Input = history.Payload{}
		in.CustomStatus = history.Payload{}
		return
	}
	summary, _ := json.Marshal(state.Summary) // A summary can always be encoded.
	in.Name = state.Definition.Start.Name
	in.Status = history.Running
	in.FinishedAt = time.Time{}
	in.CustomStatus = history.TextPayload(string(summary))
}

// ClearSchedule deletes a schedule without looking at its definition. That is the operator's way past a damaged one.
func (c *Checkpoint) ClearSchedule() {
	state := c.ScheduleState()
	state.Clear()
	c.storeSchedule(state)
}

// The rest of this file has the side of a run.

// scheduleName returns the name of the schedule that the instance is a run of, or "".
func (r *Record) scheduleName() string {
	if r.instance.Scheduled == nil {
		return ""
	}
	return r.instance.Scheduled.Schedule
}

// IsRunOf reports whether the instance is a run of the schedule that has a record of this ID.
func (r *Record) IsRunOf(recordID string) bool { return r.scheduleName() == schedule.NameOf(recordID) }

// isFromSchedule reports whether a schedule has sent a message.
func isFromSchedule(m history.Message) bool { return schedule.IsRecord(m.From.InstanceID) }

// reportEvent is stamped with UpdatedAt, which puts the reports of one run in order whatever the clocks say.
func (r *Record) reportEvent() history.Event {
	in := &r.instance
	return history.Event{
		Kind:      history.RunReported,
		Time:      in.UpdatedAt,
		Target:    r.Address(),
		Scheduled: in.Scheduled,
		Status:    in.Status,
	}
}

// ReportToSchedule returns the message that tells a run's schedule of its status.
func (r *Record) ReportToSchedule() history.Message {
	to := history.Address{InstanceID: schedule.RecordID(r.scheduleName())}
	return history.Message{ID: ids.New(), To: to, From: r.Address(), Event: r.reportEvent()}
}

func (c *Checkpoint) reportToSchedule() {
	if c.scheduleName() != "" {
		c.sendMessage(c.ReportToSchedule())
	}
}

// refuseScheduledStart tells a schedule that the ID of its run is taken.
func (c *Checkpoint) refuseScheduledStart(start history.Message) {
	refusal := history.Event{Kind: history.RunReported, Target: start.To, Scheduled: start.Event.Scheduled}
	c.send(history.Address{InstanceID: start.From.InstanceID}, refusal)
}
