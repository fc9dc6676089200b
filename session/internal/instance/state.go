package instance

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/internal/stream"
	"github.com/taskhub-go/durable/tracking"
)

// headState is the engine's book-keeping on an instance ID. Its JSON form is stored as the State of the head, so
// the JSON names must stay as they are, even where they differ from the names in Go.
//
//json:label stored/head-state
type headState struct {
	// Needs is the least [recordLevel] that can act on the record without harm. A later release sets it where it has
	// stored what an earlier one would drop or misread. The two releases can then share a hub.
	Needs int `json:"needs,omitzero"`
	// Held counts the events at the end of the history that no episode has played. The episode that plays them writes
	// them again, in their proper place.
	Held int `json:"held,omitzero"`
	// Bytes is the size of the payloads in the history.
	Bytes int `json:"bytes,omitzero"`
	// CodeStalled says that the code could not run. A Wake is then on its way, or is a dead letter.
	CodeStalled bool `json:"blocked,omitzero"`
	// StalledSteps says, by step, why open activities and children are not running.
	StalledSteps map[int]string `json:"stuck,omitempty"`
	// Floor is the latest stamp that has left the seen set.
	Floor time.Time `json:"floor,omitzero"`
	// Awaits is what the code was blocked on after its last episode.
	Awaits *executor.Awaits `json:"awaits,omitzero"`
	// Toggled is the stamp of the latest suspend or resume. An earlier one that comes late has no effect.
	Toggled time.Time `json:"toggled,omitzero"`
	// Locks holds, by section, the locks that the execution has or is waiting for.
	Locks map[string]sectionLock `json:"locks,omitempty"`
	// Trace is the span that started the instance.
	Trace *history.Trace `json:"trace,omitzero"`
	// CalledOff holds the calls that the code has canceled. It may also hold other steps that have been answered.
	CalledOff stepRanges `json:"calledOff,omitzero"`
	// EndsCallsOff says that an execution has ended with calls that were open or canceled, and that are now off.
	// An earlier release never sets it, so the calls that its executions left behind still run.
	EndsCallsOff bool `json:"endsCallsOff,omitzero"`
	// OffEarlier holds the calls of the latest earlier executions that are off although they may be shielded.
	OffEarlier []earlierCalls `json:"offEarlier,omitzero"`
	// Starter is the instance that started this one without waiting for it.
	Starter string `json:"starter,omitzero"`
	// TypedInput says that the input was made from a Go type.
	TypedInput bool `json:"typedInput,omitzero"`
	// Began is when a child's code first ran, if that was later than its start.
	Began time.Time `json:"began,omitzero"`
	// StartKey stands for the key that the instance's client gave its start, if any.
	StartKey string `json:"startKey,omitzero"`
	// EarlierChildren says that an earlier execution had children, which the history may no longer list.
	EarlierChildren bool `json:"earlierChildren,omitzero"`
	// Place is set while an orchestration that has a limit waits for its place, or holds it.
	Place *ownPlace `json:"place,omitzero"`
	// Limit is set on the live record of a limit's key.
	Limit *limitState `json:"limit,omitzero"`
	// Schedule is set on the record of a schedule.
	Schedule *schedule.State `json:"schedule,omitzero"`
	// Inbox is set on a live entity.
	Inbox *entityInbox `json:"desk,omitzero"`
	// Sent holds, by entity, the latest message that may still be on its way to that entity.
	Sent map[string]tracking.Seen `json:"sent,omitempty"`

	// Requests holds the open requests by ID. Series is set from the first request or item until a purge.
	Requests map[string]openRequest `json:"requests,omitempty"`
	Series   string                 `json:"series,omitzero"`
	// Streams holds the streams by name, and Writers the calls that may write more to them, by idempotency key.
	Streams map[string]*stream.Log   `json:"streams,omitempty"`
	Writers map[string]*streamWriter `json:"writers,omitempty"`
	// NextRun is set once the run has had an event that brings a start.
	NextRun *nextRun `json:"nextRun,omitzero"`
	// FirstEventDue says that the event which the run begins with is still in the queue.
	FirstEventDue bool `json:"firstEventDue,omitzero"`
	// TimedOut says that the instance's time limit has canceled it.
	TimedOut bool `json:"timedOut,omitzero"`

	// CatchUp is set from a rewind or a reset until the next episode.
	CatchUp *catchUpPlan `json:"script,omitzero"`
	// Forced says that an operator has forced the rewind that made this execution.
	Forced bool `json:"forced,omitzero"`
	// RerunsPurgedChild is that of the rewind that made this execution. Its children are rewound in the same way.
	RerunsPurgedChild bool `json:"rerunsPurgedChild,omitzero"`
	// Unsafe is what a client would have been refused for, in a rewind that a parent has asked for.
	Unsafe UnsafeRewind `json:"doubt,omitzero"`
	// WaitingSteps lists the steps that wait for the end of a catch-up, or for their locks.
	WaitingSteps []waitingStep `json:"redo,omitzero"`
	// RewoundFrom is the execution that the current one is a rewind or a reset of. After several it is the first.
	RewoundFrom string `json:"seed,omitzero"`
	// FailedWithQueuedCalls lists the failed executions whose shielded calls are to go off at the end of a catch-up.
	FailedWithQueuedCalls []string `json:"failedWithQueuedCalls,omitzero"`
	// WasReset says that a reset has made the current execution.
	WasReset bool `json:"wasReset,omitzero"`
	// Rejoined is the stamp of the latest message from a parent that was rewound.
	Rejoined time.Time `json:"rejoined,omitzero"`

	// The remaining fields serve only stores that cannot commit atomically.

	// Outbox holds the messages that the last commit is to send, and Garbage names the blobs that it is to delete.
	Outbox  []history.Message `json:"outbox,omitzero"`
	Garbage []string          `json:"garbage,omitzero"`
	// Documents holds the documents that the last commit is to store.
	Documents []Document `json:"documents,omitzero"`
	// Reserved is the incarnation that a client is about to start.
	Reserved   string    `json:"reserved,omitzero"`
	ReservedAt time.Time `json:"reservedAt,omitzero"`
	// Stub is the revision of the stub that the last commit, a start, has left to stand for the status row.
	Stub tracking.Revision `json:"stub,omitzero"`
	// Purging says that a purge has removed the instance, and has yet to remove its blobs and its record.
	Purging bool `json:"purging,omitzero"`
	// Unaddressed is when a message that would suit any incarnation last took effect.
	Unaddressed time.Time `json:"unaddressed,omitzero"`
	// DTFxBlobs says that the Durable Task Framework may have left blobs under this ID.
	DTFxBlobs bool `json:"foreign,omitzero"`
}

// recordLevel numbers what this release understands of a record.
// Level 2 adds the attempts that share an SDK's action number, an entity's overflow, queues, priorities and limits,
// requests, streams, heartbeats, time limits, events that bring a start, schedules and resets.
const recordLevel = 2

// lasting returns the part of the state that outlives an incarnation.
func (s *headState) lasting() headState {
	return headState{Floor: s.Floor, Unaddressed: s.Unaddressed, DTFxBlobs: s.DTFxBlobs, Series: s.Series}
}

// noteLevel keeps an earlier release from a record that has what such a release would drop.
func (r *Record) noteLevel() {
	s, in := &r.state, &r.instance
	mayHaveNextRun := s.NextRun != nil || s.FirstEventDue
	if s.Series != "" || mayHaveNextRun || in.TimeLimit != nil || in.Scheduled != nil || in.Queue != "" {
		s.Needs = recordLevel
	}
}

// NeedsLatestFormat reports whether only a hub of the latest format may store a step or a start.
func NeedsLatestFormat(e *history.Event) bool {
	hasTimeLimit := e.Timeout > 0 && e.Kind != history.TaskScheduled
	return flow.IsUsedBy(e) || e.Heartbeat > 0 || hasTimeLimit || e.Scheduled != nil
}

func (s *headState) encode() (history.Payload, error) {
	text, err := json.Marshal(s)
	if string(text) == "{}" {
		return history.Payload{}, nil
	}
	return history.TextPayload(string(text)), err
}

func decodeState(stored history.Payload) (headState, error) {
	var state headState
	if stored.IsZero() {
		return state, nil
	}
	err := json.Unmarshal([]byte(stored.Text()), &state)
	// Needs is decoded even if another field no longer fits its type.
	if state.Needs > recordLevel {
		return headState{}, ErrLaterRelease
	}
	if err != nil {
		return headState{}, fmt.Errorf("%w: state: %w", tracking.ErrCorrupt, err)
	}
	return state, nil
}
