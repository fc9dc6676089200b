package instance

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// LimitTurn makes the changes of a checkpoint to the record of a limit's key. A turn calls Receive, and then Grant.
//
// A place is never a bare count. It belongs to a work item, which is always replaced by its answer and the release of
// the place, or to an instance, whose last commit releases it. So no crash can lose one.
type LimitTurn struct {
	checkpoint *Checkpoint
	// bound is zero while the limit is undefined.
	bound flow.Bound
	// givenUp holds the places that the turn has remembered as given up.
	givenUp map[string]bool
}

// Limit returns the view of a limit's record on the checkpoint.
func (c *Checkpoint) Limit() *LimitTurn { return &LimitTurn{checkpoint: c} }

func (t *LimitTurn) state() *limitState { return t.checkpoint.state.Limit }
func (t *LimitTurn) line() *waitingLine { return t.checkpoint.line }

// Begin makes the record live. Triage has made sure that one of the messages names the key, unless it is live already.
// It returns the name of the limit.
func (t *LimitTurn) Begin(messages []history.Message) (limitName string) {
	c := t.checkpoint
	c.touch()
	if c.line == nil {
		c.line = newLine()
	}
	if c.state.Limit != nil {
		return c.state.Limit.Key.Name
	}
	key := *messages[0].Event.Limit
	c.state.Limit = &limitState{Key: key}
	c.state.Needs = recordLevel
	if !c.Exists() {
		c.beginHubRecord()
		c.instance.Name = key.Name
		c.instance.CreatedAt = c.Now
	}
	c.instance.Status = history.Running
	c.instance.FinishedAt = time.Time{}
	return key.Name
}

// Receive takes in the messages that triage has let run. Bound is nil if nobody has defined the limit.
func (t *LimitTurn) Receive(messages []history.Message, bound *flow.Bound) {
	t.state().Undefined = bound == nil
	if bound != nil {
		t.bound = *bound
	}
	for _, m := range messages {
		switch m.Event.Kind {
		case history.PlaceRequested:
			t.checkpoint.remember(m)
			t.request(new(m.Event))
		case history.PlaceBegun:
			t.noteBegun(m.Event)
		case history.PlaceReleased:
			t.release(m)
		case history.PlacesWithdrawn:
			t.withdraw(m)
		case history.ExecutionTerminated:
			t.checkpoint.remember(m)
			t.forgetAll()
		}
	}
}

// isForActivity tells the request of an activity, which has its name, from that of an instance.
func isForActivity(request *history.Event) bool { return request.Name != "" }

func (t *LimitTurn) request(request *history.Event) {
	id, line := request.Place.ID, t.line()
	isFull := line.length() >= limit.WaitingCalls || line.bytes+limit.EventSize(*request) > limit.WaitingBytes
	switch holder := t.state().Holders[id]; {
	case holder != nil:
		t.sendGrant(request, holder) // The first answer may have come too early, or may be lost.
	case line.byPlace[id] != nil:
	case t.wasGivenUp(id):
		t.fail(request, executor.CalledOff())
	case isFull && isForActivity(request):
		t.fail(request, executor.Failure(executor.HistoryLimit, fmt.Sprintf(
			"too much waits under one key of limit %s: at most %d calls can, with %d MiB of inputs; "+
				"raise its bound, or make fewer calls at a time",
			request.Limit.Name, limit.WaitingCalls, limit.WaitingBytes>>20)))
	default:
		line.join(request)
	}
}

// fail answers the request of an activity that is not to run. It does nothing for that of an instance.
func (t *LimitTurn) fail(request *history.Event, failure *history.Failure) {
	if isForActivity(request) {
		t.checkpoint.send(request.Target, history.Event{Kind: history.TaskFailed, Step: request.Step, Failure: failure})
	}
}

// holderOf returns the holder that a message from a worker or an instance is about, or nil.
func (t *LimitTurn) holderOf(e history.Event) *PlaceHolder {
	holder := t.state().Holders[e.Place.ID]
	isOfEarlierGrant := holder != nil && !e.Place.Granted.IsZero() && !e.Place.Granted.Equal(holder.Granted)
	if isOfEarlierGrant {
		return nil
	}
	return holder
}

// noteBegun counts an activity against the rate from when it began, however long it has waited for a worker.
func (t *LimitTurn) noteBegun(e history.Event) {
	holder := t.holderOf(e)
	if holder == nil || !holder.ToBegin || e.Began.IsZero() {
		return
	}
	holder.ToBegin = false
	// The worker's clock may differ from this one.
	began := ids.Later(e.Began, holder.Granted)
	if began.After(t.checkpoint.Now) {
		began = t.checkpoint.Now
	}
	t.state().countBegin(began, t.bound)
}

func (t *LimitTurn) release(m history.Message) {
	e := m.Event
	id := e.Place.ID
	if t.holderOf(e) != nil {
		t.noteBegun(e)
		t.Free(id)
	}
	if _, _, isActivity := flow.SplitActivityPlace(id); !isActivity {
		t.line().leave(id)
		t.rememberGivenUp(id, m)
	}
}

// Free takes a place from its holder. Whoever has borrowed that place takes it over.
func (t *LimitTurn) Free(placeID string) {
	holders := t.state().Holders
	freed := holders[placeID]
	delete(holders, placeID)
	if _, _, isActivity := flow.SplitActivityPlace(placeID); isActivity {
		return
	}
	for _, holder := range holders {
		if holder.Lender == freed.Incarnation {
			holder.Lender = freed.Lender
		}
	}
}

// withdraw answers the activities that are called off and still wait. Those that have their places are left to their
// workers.
func (t *LimitTurn) withdraw(m history.Message) {
	hasEnded := m.Event.AtEnd
	for _, step := range m.Event.CalledOff {
		id := flow.ActivityPlace(m.From.ExecutionID, step)
		if holder := t.state().Holders[id]; holder != nil {
			holder.MayOutlastCaller = true
			continue
		}
		request := t.line().leave(id)
		if request == nil {
			t.rememberGivenUp(id, m)
		} else if !hasEnded {
			t.fail(request, executor.CalledOff())
		}
	}
}

// rememberGivenUp keeps a request from taking effect that m, a release or a withdrawal, may have overtaken.
func (t *LimitTurn) rememberGivenUp(placeID string, m history.Message) {
	c := t.checkpoint
	if c.isInOrder(m) || t.wasGivenUp(placeID) {
		return
	}
	lazy.Put(&t.givenUp, placeID, true)
	c.newSeen = append(c.newSeen, tracking.Seen{MessageID: givenUpMark(placeID), Stamp: c.Now})
	c.state.Unaddressed = ids.Later(c.state.Unaddressed, c.Now)
}

func (t *LimitTurn) wasGivenUp(placeID string) bool {
	return t.givenUp[placeID] || t.checkpoint.seen.has(givenUpMark(placeID))
}

// givenUpMark stands for a place in the seen set.
func givenUpMark(placeID string) string { return ids.Derive(placeID, "given up") }

// BeginAudit returns nothing unless an audit is due. It then returns the holders that may outlast their callers, by the
// IDs of their places. The turn must free those whose callers have been purged.
func (t *LimitTurn) BeginAudit() (toAudit map[string]*PlaceHolder) {
	state := t.state()
	if state.AuditAt.IsZero() || state.AuditAt.After(t.checkpoint.Now) {
		return nil
	}
	state.AuditAt = time.Time{}
	for id, holder := range state.Holders {
		if holder.MayOutlastCaller {
			lazy.Put(&toAudit, id, holder)
		}
	}
	return toAudit
}

// Reset has a record forget its holders and its line, and finishes it. That is the operator's way past a damaged one.
// The doctor then has those that were waiting ask again.
func (t *LimitTurn) Reset() {
	t.checkpoint.state.Limit = new(limitState)
	t.checkpoint.touch()
	t.forgetAll()
	t.store()
}

func (t *LimitTurn) forgetAll() {
	c := t.checkpoint
	c.line = newLine()
	c.state.Limit = &limitState{Key: c.state.Limit.Key}
	c.state.CodeStalled = false
	c.instance.Stalled = ""
}

// store writes the changes of the line to the history, and brings the status up to date.
func (t *LimitTurn) store() {
	c, state := t.checkpoint, t.state()
	// The log is written afresh once most of it is about requests that have left.
	const slack = 100
	waiting := t.line().length()
	if c.length > 0 && (waiting == 0 || c.length > 4*waiting+slack) {
		c.clearHistory()
		c.line = c.line.withoutLog()
	}
	c.events = c.line.takeChanges()
	c.length += len(c.events)
	if waiting == 0 {
		c.line = newLine() // The heaps may still have waiters that have left.
	}

	c.state.Bytes = c.line.bytes
	c.instance.Backlog = waiting
	if waiting+len(state.Holders)+len(state.Begins) > 0 {
		use, _ := json.Marshal(flow.Use{Key: state.Key.Key, InUse: state.countInUse(), Waiting: waiting})
		c.instance.Input = history.TextPayload(string(use))
		return
	}
	c.instance.Input = history.Payload{}
	c.instance.Status = history.Completed
	c.instance.FinishedAt = c.instance.UpdatedAt
	c.state.Limit = nil
}
