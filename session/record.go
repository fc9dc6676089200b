package session

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// notes is the engine's book-keeping on an instance ID. Its JSON form is stored
// as the head's State.
//
//json:label stored/head-state
type notes struct {
	// Needs is the least [reading] that can act on the record without harm. A later release sets it
	// where it has stored what an earlier one would drop or misread, and the two can then share a hub.
	Needs int `json:"needs,omitzero"`
	// Held counts the events at the end of the history that no episode has
	// played. The episode that does writes them again, in their proper place.
	Held int `json:"held,omitzero"`
	// Bytes is the size of the payloads in the history.
	Bytes int `json:"bytes,omitzero"`
	// Blocked says that the code could not run. A Wake is then on its way, or is a dead letter.
	Blocked bool `json:"blocked,omitzero"`
	// Stuck says, by step, why open activities are not running.
	Stuck map[int]string `json:"stuck,omitempty"`
	// Floor is the latest stamp that has left the seen set.
	Floor time.Time `json:"floor,omitzero"`
	// Awaits is what the code was blocked on after its last episode.
	Awaits *executor.Awaits `json:"awaits,omitzero"`
	// Toggled is the stamp of the latest suspend or resume. An earlier one that comes late is void.
	Toggled time.Time `json:"toggled,omitzero"`
	// Locks holds, by section, the locks that the execution has or is waiting for.
	Locks map[string]lock `json:"locks,omitempty"`
	// Trace is the span that started the instance.
	Trace *history.Trace `json:"trace,omitzero"`
	// CalledOff holds the calls that the code has canceled, and may hold other steps that have been answered.
	// EndsCallsOff says that an execution has ended with calls that were open or canceled, and are now off.
	// An earlier release never sets it, so the calls that its executions left behind still run.
	CalledOff    stepRanges `json:"calledOff,omitzero"`
	EndsCallsOff bool       `json:"endsCallsOff,omitzero"`
	// OffEarlier holds the canceled calls of the latest executions that have ended with a shielded one among them.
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
	// Desk is set on a live entity.
	Desk *desk `json:"desk,omitzero"`

	// Sent holds, by entity, the latest message that may still be on its way there.
	Sent map[string]tracking.Seen `json:"sent,omitempty"`

	// Script is set from a rewind until the next episode, and Forced for as long as the execution lasts.
	Script *script `json:"script,omitzero"`
	Forced bool    `json:"forced,omitzero"`
	// Doubt is what a client would have been refused for, in a rewind that a parent has asked for.
	Doubt doubtError `json:"doubt,omitzero"`
	// Redo lists the steps that wait for the end of the script, or for their locks.
	Redo []redo `json:"redo,omitzero"`
	// Seed is the execution that the current one is a rewind of, or the first of several.
	Seed string `json:"seed,omitzero"`
	// Rejoined is the stamp of the latest message from a parent that was rewound.
	Rejoined time.Time `json:"rejoined,omitzero"`

	// The rest serves the stepwise protocol alone.

	Outbox  []history.Message `json:"outbox,omitzero"`
	Garbage []string          `json:"garbage,omitzero"` // blobs to delete
	// Reserved is the incarnation that a client is about to start.
	Reserved   string    `json:"reserved,omitzero"`
	ReservedAt time.Time `json:"reservedAt,omitzero"`
	Purging    bool      `json:"purging,omitzero"`
	// Unaddressed is when a message that would suit any incarnation last took effect.
	Unaddressed time.Time `json:"unaddressed,omitzero"`
	// Foreign says that the Durable Task Framework may have left blobs under this ID.
	Foreign bool `json:"foreign,omitzero"`
}

// lasting returns the notes that outlive an incarnation.
func (n notes) lasting() notes {
	return notes{Floor: n.Floor, Unaddressed: n.Unaddressed, Foreign: n.Foreign}
}

func (n *notes) encode() (history.Payload, error) {
	text, err := json.Marshal(n)
	if string(text) == "{}" {
		return history.Payload{}, nil
	}
	return history.TextPayload(string(text)), err
}

// reading numbers what this release understands of a record.
// Level 2 adds the attempts that share an SDK's action number, and an entity's overflow.
const reading = 2

func decodeNotes(state history.Payload) (n notes, err error) {
	if !state.IsZero() {
		err = json.Unmarshal([]byte(state.Text()), &n)
	}
	if n.Needs > reading { // this is set even if another field no longer fits
		return notes{}, errLater
	} else if err != nil {
		return notes{}, fmt.Errorf("%w: state: %w", tracking.ErrCorrupt, err)
	}
	return n, nil
}

// record is an instance ID as it was last read or committed. Deciding on a
// checkpoint changes it ahead of the commit, so it is dropped if that fails.
// Its payloads are in stored form: the large ones are references.
type record struct {
	id      string
	version tracking.Revision
	inst    tracking.Instance
	notes   notes
	length  int

	// See foreign.go.
	foreign   bool
	announced tracking.Instance
	dismissed string // the execution of an announcement

	// These are unknown, and whole is false, if only the head was read.
	whole     bool
	steps     map[int]step
	openSteps int
	// offCalls and offTimers hold the open steps that the code has given up on.
	offCalls, offTimers map[int]bool
	unwanted            unwanted
	kept                map[string][]history.Event // the StepKept events that no step has used up, by digest
	held                []history.Event
	hasChildren         bool      // the history lists a child
	clock               time.Time // of the last episode
	seen                seenSet
	historyBlobs        map[string]bool
	// past is the played history, kept only from a load until the replay.
	past []history.Event

	headBlobs []string // the blobs that the stored head points at
	stateBlob string   // of those, the one that holds the notes
	owed      owed
	listed    tracking.Instance // what the status row holds at the version in owed
}

// step is what triage needs to know of something that the orchestration asked for.
type step struct {
	kind           history.Kind
	open, shielded bool
	outlastsEnd    bool
	target         *history.Address // the child or entity, while it is open
	fireAt         int64            // of a timer, in Unix milliseconds
	key            string           // of an activity, if a rewind has fixed it
}

func checkLength(stored tracking.Record) error {
	if n := len(stored.History); n != stored.Head.Length {
		return fmt.Errorf("%w: the history has %d events where its head counts %d", tracking.ErrCorrupt, n, stored.Head.Length)
	}
	return nil
}

// fill adds the history and the seen set to a record made from a head.
func (r *record) fill(stored tracking.Record) error {
	played := r.length - r.notes.Held
	if err := checkLength(stored); err != nil {
		return err
	} else if played < 0 {
		return fmt.Errorf("%w: the head holds back %d events of %d", tracking.ErrCorrupt, r.notes.Held, r.length)
	}
	r.whole, r.past, r.held = true, stored.History[:played], slices.Clone(stored.History[played:])
	r.seen.add(stored.Seen...)
	r.index(stored.History)
	r.noteBlobs(stored.History)
	return nil
}

// index takes note of events that have joined the history.
func (r *record) index(events []history.Event) {
	for _, e := range events {
		switch {
		case e.Kind == history.OrchestratorStarted:
			r.clock = e.Time
		case e.Kind.IsStep():
			r.indexStep(e)
		case e.Kind.Answers() != "" && r.steps[e.Step].open:
			r.steps[e.Step] = step{kind: e.Kind.Answers(), key: r.steps[e.Step].key}
			r.openSteps--
			delete(r.offCalls, e.Step)
			delete(r.offTimers, e.Step)
		}
		for _, n := range e.CalledOff {
			if s := r.steps[n]; s.open {
				r.markCalledOff(n, s.kind)
			}
		}
		if isKept(e) {
			put(&r.kept, e.Digest, append(r.kept[e.Digest], e))
		} else if left := r.kept[e.Digest]; len(left) > 1 {
			r.kept[e.Digest] = left[1:]
		} else {
			delete(r.kept, e.Digest)
		}
	}
}

func (r *record) indexStep(e history.Event) {
	s := step{kind: e.Kind, open: getsReply(e), shielded: e.Shielded, outlastsEnd: e.Shielded || e.AtEnd, key: e.Key}
	if s.open {
		r.openSteps++
	}
	switch {
	case e.Kind == history.TimerCreated:
		s.fireAt = e.FireAt.UnixMilli()
	case e.Kind == history.EntityCalled:
		s.target = new(e.Target)
	case e.Kind == history.ChildCreated && s.open:
		s.target, r.hasChildren = new(e.Target), true
	}
	put(&r.steps, e.Step, s)
}

func getsReply(step history.Event) bool {
	switch step.Kind {
	case history.EventSent, history.EntitySignaled, history.LockReleased, history.TerminationSent:
		return false
	default:
		return !step.Detached
	}
}

func put[K comparable, V any](m *map[K]V, key K, v V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = v
}

func (r *record) noteBlobs(events []history.Event) {
	for _, e := range events {
		if name := e.Payload.Blob(); name != "" {
			put(&r.historyBlobs, name, true)
		}
	}
}

// headPayloads returns the payloads that the head holds, but for its State.
func (r *record) headPayloads() []*history.Payload {
	payloads := []*history.Payload{&r.inst.Input, &r.inst.Output, &r.inst.CustomStatus}
	payloads = append(payloads, payloadsOf(r.notes.Outbox)...)
	if d := r.notes.Desk; d != nil {
		payloads = slices.Concat(payloads, payloadsOf(d.Queue), payloadsOf(d.Early), d.Overflow.payloads())
	}
	return payloads
}

func payloadsOf(messages []history.Message) []*history.Payload {
	payloads := make([]*history.Payload, len(messages))
	for i := range messages {
		payloads[i] = &messages[i].Event.Payload
	}
	return payloads
}

// pointAt notes the blobs of a head that has this State.
func (r *record) pointAt(state history.Payload) {
	r.stateBlob, r.headBlobs = state.Blob(), nil
	for _, p := range r.headPayloads() {
		if p.Blob() != "" {
			r.headBlobs = append(r.headBlobs, p.Blob())
		}
	}
}

// started reports whether the current execution has had an episode.
func (r *record) started() bool { return r.length > r.notes.Held }

// untouched reports whether none of the incarnation's code has run.
func (r *record) untouched() bool { return !r.started() && r.inst.ExecutionID == r.inst.Incarnation }

// dormant reports whether a message may run on the record and yet commit nothing.
func (r *record) dormant() bool { return r.notes.Blocked || r.inst.Status == history.Suspended }

func (r *record) address() history.Address { return addressOf(r.inst) }

func addressOf(in tracking.Instance) history.Address {
	return history.Address{InstanceID: in.ID, Incarnation: in.Incarnation, ExecutionID: in.ExecutionID}
}

// startEvent rebuilds the first event of the current execution, which is kept
// in the status until its episode.
func (r *record) startEvent(now time.Time) history.Event {
	in := r.inst
	e := history.Event{
		Kind: history.ExecutionStarted, Time: now, Name: in.Name, Version: in.Version,
		Payload: in.Input, Typed: r.notes.TypedInput, Target: r.address(), Parent: in.Parent, Tags: in.Tags, Key: r.notes.Seed, Trace: r.notes.Trace,
	}
	if in.ExecutionID == in.Incarnation {
		e.Time, e.FireAt = in.CreatedAt, in.StartAt
	}
	return e
}

// inbound returns the events that an episode at now would play.
func (r *record) inbound(arrived []history.Event, now time.Time) []history.Event {
	events := make([]history.Event, 1, 1+max(len(r.held)+len(arrived), 1))
	if !r.started() {
		events = append(events, r.startEvent(now))
	}
	events = append(append(events, r.held...), arrived...)

	// Whole milliseconds survive every SDK. Rounding must not put the clock
	// before the last episode, or before a timer that this one delivers.
	clock := now.Truncate(time.Millisecond)
	for _, e := range events {
		if e.Kind == history.TimerFired {
			clock = ids.Later(clock, e.FireAt)
		}
	}
	events[0] = history.Event{Kind: history.OrchestratorStarted, Time: ids.Later(clock, r.clock), Strict: true}
	return events
}
