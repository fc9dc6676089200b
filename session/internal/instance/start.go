package instance

import (
	"cmp"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// ReservationTime is how long a client has to finish its start before another may take the ID.
const ReservationTime = 3 * time.Second

// Pending returns the status of the instance that a start message asks for.
func Pending(start history.Message) tracking.Instance {
	e := start.Event
	return tracking.Instance{
		ID:          start.To.InstanceID,
		Name:        e.Name,
		Version:     e.Version,
		Status:      history.Pending,
		Incarnation: incarnationOf(start),
		ExecutionID: start.To.ExecutionID,
		Input:       e.Payload,
		Tags:        e.Tags,
		Parent:      e.Parent,
		Priority:    flow.PriorityOf(&e),
		Limit:       e.Limit,
		TimeLimit:   timeLimitOf(&e),
		Queue:       e.Queue,
		Scheduled:   e.Scheduled,
		Origin:      e.Origin,
		CreatedAt:   e.Time,
		StartAt:     e.FireAt,
		UpdatedAt:   e.Time,
	}
}

// incarnationOf returns the incarnation that a start begins. A start of the Durable Task Framework names none.
func incarnationOf(start history.Message) string {
	return cmp.Or(start.To.Incarnation, start.To.ExecutionID, start.ID)
}

// WithNewIncarnation returns the start, addressed to a new incarnation of its ID.
func WithNewIncarnation(start history.Message) history.Message {
	start.To = newIncarnation(start.To.InstanceID)
	start.ID = start.To.Incarnation
	start.Event.Target = start.To
	return start
}

// CheckStart returns an error if a client's start may not take the ID, most often an *outcome.Exists. Replace lets the
// start take the ID of a finished instance.
func (r *Record) CheckStart(start history.Message, replace bool, expected outcome.Expected) error {
	// A start that is repeated has itself replaced the run that it expects, so its key is looked at first.
	if key := start.Event.RequestID; key != "" && key == r.state.StartKey {
		return &outcome.Exists{Instance: r.instance, SameKey: true}
	}
	if err := expected.Check(r.instance); err != nil {
		return err
	}
	switch {
	case r.IsLive(), r.IsNextRunDue(), r.instance.Status.Finished() && !replace:
		return &outcome.Exists{Instance: r.instance}
	case r.IsAnnounced():
		return &outcome.Exists{Instance: r.dtfx.announced}
	default:
		return nil
	}
}

// Begin gives the ID a new, pending incarnation. It returns the event that has come with the start, if any. The caller
// must have an episode play that event, or hold it.
func (c *Checkpoint) Begin(start history.Message) (arrived []history.Event) {
	c.storeOutcomesAtEnd()
	c.storeLogs()
	c.removeIncarnation()
	c.instance = Pending(start)
	c.state.Trace = start.Event.Trace
	c.state.StartKey = start.Event.RequestID
	c.state.TypedInput = start.Event.Typed
	c.state.Place = firstPlaceOf(start)
	c.state.Needs = c.levelOfStatus()
	if start.Event.Parent == nil {
		c.state.Starter = start.From.InstanceID
	}
	if start.To.Incarnation == "" {
		c.state.DTFxBlobs = true
	}
	// A copy of the start of one of our clients cannot run again, since its reservation is gone.
	if !isFromClient(start) || IsDTFxStart(start) {
		c.remember(start)
	}
	if isFromClient(start) {
		c.reportToSchedule() // The run is a restart.
	}
	c.WatchTimeLimit()
	return c.firstEvents(start)
}

// wasStartedBy reports whether the instance is a child of the one with this ID, or was started by it.
func (r *Record) wasStartedBy(id string) bool {
	parent := r.instance.Parent
	return r.state.Starter == id || (parent != nil && parent.InstanceID == id)
}

// Refuse turns down a start whose ID is taken. A parent or a schedule is told. Any other start becomes a dead letter,
// unless its sender has started the instance that is there. In that last case Refuse reports false.
func (c *Checkpoint) Refuse(start history.Message) (reported bool) {
	c.changed = true
	c.remember(start) // Otherwise a copy would start the instance once the ID is free.
	if place := firstPlaceOf(start); place != nil {
		c.releasePlace(start.Event.Limit, place) // The sender has asked for it.
	}
	if isFromSchedule(start) {
		c.refuseScheduledStart(start)
		return true
	}
	problem := fmt.Sprintf("instance %q is already running; give the new one another ID", c.id)
	if c.instance.Status.Finished() {
		problem = fmt.Sprintf("instance %q has finished, and another caller started it; "+
			"give the new one another ID, purge it, or add task.Replace", c.id)
	}
	if start.Event.Parent != nil {
		c.reportOccupiedID(start, problem)
		return true
	}
	if c.wasStartedBy(start.From.InstanceID) {
		return false
	}
	start.Event.Failure = &history.Failure{Message: problem}
	c.undeliverable = append(c.undeliverable, start)
	return true
}

// Reservation returns the incarnation that a client has reserved the ID for, or "".
func (r *Record) Reservation() string { return r.state.Reserved }

// IsReserved reports whether a client has reserved the ID, and still has time to finish its start.
func (r *Record) IsReserved(now time.Time) bool {
	return r.state.Reserved != "" && now.Sub(r.state.ReservedAt) < ReservationTime
}

// Reserve reserves the ID for a client's start, in place of any earlier reservation.
func (c *Checkpoint) Reserve(incarnation string) {
	c.extraGarbage = append(c.extraGarbage, c.dropReservation()...)
	c.state.Reserved = incarnation
	c.state.ReservedAt = c.Now
}

// LeaveStub notes in the head that the stub with this revision stands for the status row, until the next commit.
func (c *Checkpoint) LeaveStub(revision tracking.Revision) { c.stub = revision }

// StubLeft returns the revision that the last commit has given to [Checkpoint.LeaveStub], or "".
func (r *Record) StubLeft() tracking.Revision { return r.state.Stub }

// dropReservation returns the prefix of the blobs that the reservation's client has stored, if there is a reservation.
func (r *Record) dropReservation() (garbage []string) {
	if r.state.Reserved == "" {
		return nil
	}
	owner := history.Address{InstanceID: r.id, Incarnation: r.state.Reserved}
	r.state.Reserved = ""
	r.state.ReservedAt = time.Time{}
	return []string{storage.BlobPrefix(owner)}
}
