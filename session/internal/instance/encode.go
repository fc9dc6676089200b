package instance

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// blobReferences names the blobs that the stored record points at.
type blobReferences struct {
	// head holds the blobs of the head's payloads, and state is the blob of the head's State, if any.
	head  []string
	state string
	// history is unknown if only the head was read.
	history map[string]bool
}

// Offloader replaces large payloads by references, and collects the blobs that the commit must store.
type Offloader interface {
	Offload(payloads ...*history.Payload)
	OffloadAnySize(p *history.Payload)
	OffloadState(state *history.Payload)
}

// Encoded is a checkpoint in the form that a store takes.
type Encoded struct {
	Change tracking.Change
	// Garbage holds the names and prefixes of the blobs that may be deleted with the change, or after it.
	Garbage []string
}

// Encode is the last call on a checkpoint before its commit. With withOutbox set, the head also lists the messages to
// send, the documents and the garbage, for whoever has to finish the commit.
func (c *Checkpoint) Encode(blobs Offloader, withOutbox bool) (Encoded, error) {
	c.state.Outbox = nil
	c.state.Garbage = nil
	c.state.Documents = nil
	c.state.Stub = c.stub
	c.noteLevel()
	if withOutbox {
		c.state.Documents = c.documents
		c.state.Outbox = slices.Concat(c.stillUnsent, c.outgoing)
	}
	for i := range c.events {
		blobs.Offload(&c.events[i].Payload)
	}
	c.state.Inbox.offloadNewPages(blobs)
	blobs.Offload(c.headPayloads()...)
	garbage := append(c.collectGarbage(), c.extraGarbage...)
	if withOutbox {
		c.state.Garbage = garbage
	}

	forgotten := c.advanceMemory()

	state, err := c.state.encode()
	if err != nil {
		return Encoded{}, err
	}
	if c.Exists() { // Otherwise no incarnation would own the blob.
		blobs.OffloadState(&state)
	}
	c.noteHeadBlobs(state)
	head := tracking.Head{Revision: c.revision, Instance: c.instance, Length: c.length, State: state}
	change := tracking.Change{Head: head, Events: c.events, Seen: c.newSeen, Forget: forgotten}
	return Encoded{change, garbage}, nil
}

// advanceMemory brings the held events and the remembered messages to their state after the commit. It returns the
// latest stamp that has left the seen set, or zero.
func (c *Checkpoint) advanceMemory() (forgotten time.Time) {
	if c.whole {
		newlyHeld := c.state.Held - len(c.held)
		c.held = append(c.held, c.events[len(c.events)-newlyHeld:]...)
		forgotten = c.seen.forget(c.Now)
		c.state.Floor = ids.Later(c.state.Floor, forgotten)
	}
	c.seen.add(c.newSeen...)
	c.forgetSent()
	return forgotten
}

// Committed notes that the encoded checkpoint has been stored under a new revision.
func (c *Checkpoint) Committed(revision tracking.Revision) {
	c.revision = revision
	c.dtfx.adopted = false
}

// BuildOn makes the first checkpoint of an instance one that follows its start, which has been stored alone meanwhile.
// Such a start has no history, so the checkpoint replaces all of it.
func (c *Checkpoint) BuildOn(start tracking.Revision) { c.revision = start }

// BlobOwner returns the address under which the checkpoint's blobs are to be stored.
func (c *Checkpoint) BlobOwner() history.Address {
	owner := c.Address()
	owner.InstanceID = cmp.Or(owner.InstanceID, c.id)
	return owner
}

// collectGarbage brings the references of the history up to date. It returns the blobs that the stored record points at
// and the checkpoint does not.
func (c *Checkpoint) collectGarbage() (unused []string) {
	before := slices.Clone(c.blobs.head)
	if c.rewritten {
		before = slices.AppendSeq(before, maps.Keys(c.blobs.history))
		c.blobs.history = nil
	}
	c.noteHistoryBlobs(c.events)
	if c.replaced.Incarnation != "" {
		return BlobPrefixes(c.replaced)
	}
	if c.blobs.state != "" {
		unused = append(unused, c.blobs.state)
	}
	// Without the history, nothing shows that a blob of the head is not shared with an event.
	if !c.whole || len(before) == 0 {
		return unused
	}

	skipped := map[string]bool{}
	for _, p := range c.headPayloads() {
		skipped[p.Blob()] = true
	}
	for _, name := range before {
		if !skipped[name] && !c.blobs.history[name] {
			unused = append(unused, name)
			skipped[name] = true
		}
	}
	return unused
}

// BlobPrefixes returns the prefixes of all the blobs of an incarnation, its dead letters included.
func BlobPrefixes(owner history.Address) []string {
	return []string{storage.BlobPrefix(owner), deadletter.BlobPrefix(owner.Incarnation)}
}

// Outbox returns the messages that the last commit was to send.
func (r *Record) Outbox() []history.Message { return r.state.Outbox }

// Garbage returns the blobs that the last commit was to delete.
func (r *Record) Garbage() []string { return r.state.Garbage }

// PointsAt reports whether the stored record is known to use a blob.
func (r *Record) PointsAt(blob string) bool {
	usedByStep := func(u waitingStep) bool { return u.Step.Payload.Blob() == blob }
	return blob == r.blobs.state || r.blobs.history[blob] || slices.Contains(r.blobs.head, blob) ||
		slices.ContainsFunc(r.state.WaitingSteps, usedByStep)
}

func (r *Record) noteHistoryBlobs(events []history.Event) {
	for i := range events {
		if name := events[i].Payload.Blob(); name != "" {
			lazy.Put(&r.blobs.history, name, true)
		}
	}
}

// noteHeadBlobs takes note of the blobs of the head, which has this State.
func (r *Record) noteHeadBlobs(state history.Payload) {
	r.blobs.state = state.Blob()
	r.blobs.head = nil
	for _, p := range r.headPayloads() {
		if p.Blob() != "" {
			r.blobs.head = append(r.blobs.head, p.Blob())
		}
	}
}

// headPayloads returns the payloads that the head holds, but for its State.
func (r *Record) headPayloads() []*history.Payload {
	payloads := append(StatusPayloads(&r.instance), MessagePayloads(r.state.Outbox)...)
	if inbox := r.state.Inbox; inbox != nil {
		payloads = append(payloads, inbox.payloads()...)
	}
	if next := r.state.NextRun; next != nil {
		payloads = append(payloads, &next.Start.Payload)
	}
	return payloads
}

// StatusPayloads points at the payloads of a status.
func StatusPayloads(in *tracking.Instance) []*history.Payload {
	return []*history.Payload{&in.Input, &in.Output, &in.CustomStatus}
}

// MessagePayloads points at the payloads of messages.
func MessagePayloads(messages []history.Message) []*history.Payload {
	payloads := make([]*history.Payload, len(messages))
	for i := range messages {
		payloads[i] = &messages[i].Event.Payload
	}
	return payloads
}
