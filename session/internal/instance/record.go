package instance

import (
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// Record is an instance ID as it was last read or committed. The ID may have no instance.
// The payloads of a record are in stored form, so the large ones are references to blobs.
type Record struct {
	id       string
	revision tracking.Revision
	instance tracking.Instance
	state    headState
	// length counts the events in the history, held ones included.
	length int

	// whole says that the history and the seen set were read, and not just the head.
	whole bool
	historyIndex
	seen seenSet
	// held are the events that no episode has played yet.
	held []history.Event
	// past is the played history. It is kept only from a load until the replay.
	past []history.Event

	// line is nil unless the record is that of a limit's key, and is whole.
	line *waitingLine

	blobs    blobReferences
	unwanted unwantedMessages
	dtfx     dtfxState
}

// Empty returns the record of an ID for which nothing is stored.
func Empty(id string) *Record { return &Record{id: id, whole: true} }

// FromHead returns a record without its history. State is the text of the head's State, which may lie in a blob.
func FromHead(id string, head tracking.Head, state history.Payload, now time.Time) (*Record, error) {
	decoded, err := decodeState(state)
	if err != nil {
		return nil, err
	}
	r := &Record{id: id, revision: head.Revision, instance: head.Instance, state: decoded, length: head.Length}
	r.noteHeadBlobs(head.State)
	if IsDTFx(r.instance) {
		r.adoptFromDTFx(now)
	}
	return r, nil
}

// CheckLength returns an error if a history does not have the length that its head gives.
func CheckLength(stored tracking.Record) error {
	if len(stored.History) != stored.Head.Length {
		return fmt.Errorf("%w: the history has %d events where its head counts %d",
			tracking.ErrCorrupt, len(stored.History), stored.Head.Length)
	}
	return nil
}

// AddHistory completes a record that was made from the head of stored.
func (r *Record) AddHistory(stored tracking.Record) error {
	if err := CheckLength(stored); err != nil {
		return err
	}
	played := r.PlayedLength()
	if played < 0 {
		return fmt.Errorf("%w: the head holds back %d events of %d", tracking.ErrCorrupt, r.state.Held, r.length)
	}
	r.whole = true
	if r.IsLimit() {
		r.line = lineFrom(stored.History)
		r.seen.add(stored.Seen...)
		r.noteHistoryBlobs(stored.History)
		return nil
	}
	r.past = stored.History[:played]
	r.held = slices.Clone(stored.History[played:])
	r.seen.add(stored.Seen...)
	r.index(stored.History)
	r.noteHistoryBlobs(stored.History)
	return nil
}

// TakePlayed returns the played history, and lets go of it. It reports false if the record no longer has all of it.
func (r *Record) TakePlayed() (_ []history.Event, complete bool) {
	past := r.past
	r.past = nil
	return past, len(past) == r.PlayedLength()
}

// ForgetPlayed frees the memory of the played history.
func (r *Record) ForgetPlayed() { r.past = nil }

// ID returns the instance ID.
func (r *Record) ID() string { return r.id }

// Revision returns the revision of the stored record, or "" if nothing is stored.
func (r *Record) Revision() tracking.Revision { return r.revision }

// Instance returns the status, or the zero Instance if the ID has none.
func (r *Record) Instance() tracking.Instance { return r.instance }

// Status is empty if the ID has no instance.
func (r *Record) Status() history.Status { return r.instance.Status }

// Exists reports whether the ID has an instance.
func (r *Record) Exists() bool { return r.instance.Status != "" }

// IsLive reports whether the ID has an instance that has not finished.
func (r *Record) IsLive() bool { return r.instance.Status.Live() }

// IsWhole reports whether the history was read, and not just the head.
func (r *Record) IsWhole() bool { return r.whole }

// Length counts the events in the history.
func (r *Record) Length() int { return r.length }

// PlayedLength counts the events in the history that an episode has played.
func (r *Record) PlayedLength() int { return r.length - r.state.Held }

// HasStarted reports whether the current execution has had an episode.
func (r *Record) HasStarted() bool { return r.PlayedLength() > 0 }

// IsUntouched reports whether none of the incarnation's code has run.
func (r *Record) IsUntouched() bool {
	return !r.HasStarted() && r.instance.ExecutionID == r.instance.Incarnation
}

// IsDormant reports whether a message may run on the record and yet commit nothing.
func (r *Record) IsDormant() bool {
	return r.state.CodeStalled || r.instance.Status == history.Suspended || r.IsSchedule()
}

// Trace returns the span that started the instance, or nil.
func (r *Record) Trace() *history.Trace { return r.state.Trace }

// Address returns the address of the current execution.
func (r *Record) Address() history.Address { return AddressOf(r.instance) }

// AddressOf returns the address of an instance's current execution.
func AddressOf(in tracking.Instance) history.Address {
	return history.Address{InstanceID: in.ID, Incarnation: in.Incarnation, ExecutionID: in.ExecutionID}
}

// IsAddressedBy reports whether a message names the record's incarnation, and no other execution.
func (r *Record) IsAddressedBy(m history.Message) bool {
	if m.To.ExecutionID != "" {
		return m.To.ExecutionID == r.instance.ExecutionID
	}
	return m.To.Incarnation != "" && m.To.Incarnation == r.instance.Incarnation
}

// Extent is an instance with the size of its history.
type Extent struct {
	Instance      tracking.Instance
	Events, Bytes int
	// Toggled is the stamp that a suspend or resume must not be before.
	Toggled time.Time
	// EarlierChildren says that the history may not list all of the instance's children.
	EarlierChildren bool
	// StartKey stands for the key that the instance's client gave its start, if any.
	StartKey string
}

// CheckRoomFor refuses a client's event or request if the history is full.
func (x Extent) CheckRoomFor(e history.Event) error {
	if x.Events < limit.HistoryEvents && x.Bytes+len(e.Payload.Text()) <= limit.HistoryBytes {
		return nil
	}
	return limit.Refuse(fmt.Sprintf("its history has reached the limit of %d events or %d MiB; "+
		"see its status, and let it go on or terminate it", limit.HistoryEvents, limit.HistoryBytes>>20))
}

// Extent returns the instance as it is stored, with the size of its history.
func (r *Record) Extent() Extent {
	in := r.instance
	if r.dtfx.adopted {
		in.Incarnation = "" // The incarnation is stored only with our first commit.
	}
	return Extent{
		Instance:        in,
		Events:          r.length,
		Bytes:           r.state.Bytes,
		Toggled:         r.state.Toggled,
		EarlierChildren: r.state.EarlierChildren,
		StartKey:        r.state.StartKey,
	}
}

// These estimate the memory of an event that has been played, of one that is held whole, and of a seen message.
const (
	playedEventBytes = 128
	wholeEventBytes  = 640
	seenBytes        = 128
)

// Weight estimates the memory that the record and its replayed code hold.
func (r *Record) Weight() int {
	wholeEvents := len(r.past) + len(r.held) + len(r.state.Outbox) + r.instance.Backlog
	seenMessages := len(r.seen.stamps) + len(r.state.Sent)
	events := playedEventBytes*r.length + wholeEventBytes*wholeEvents
	return limit.StatusSize(r.instance) + r.state.Bytes + events + seenBytes*seenMessages
}
