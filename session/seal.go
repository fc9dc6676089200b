package session

import (
	"maps"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/tracking"
)

// sealed is a checkpoint in the form that a store takes.
type sealed struct {
	change tracking.Change
	// blobs must be stored before or with the change; garbage may be deleted with or after it.
	blobs   []storage.Blob
	garbage []string
}

// seal moves the checkpoint's large payloads to blobs, and works out which blobs
// it leaves unused. With outbox set, the head also lists the messages to send
// and the garbage, for whoever has to finish the commit.
func (c *checkpoint) seal(large *largemessage.Store, outbox bool) (sealed, error) {
	owner := c.address()
	if owner.InstanceID == "" {
		owner.InstanceID = c.id
	}
	batch := large.Batch(owner)
	if c.notes.Outbox, c.notes.Garbage = nil, nil; outbox {
		c.notes.Outbox = slices.Concat(c.carried, c.send)
	}
	for i := range c.events {
		batch.Offload(&c.events[i].Payload)
	}
	batch.Offload(c.headPayloads()...)

	s := sealed{garbage: append(c.garbage(), c.litter...)}
	if c.whole {
		c.held = append(c.held, c.events[len(c.events)-(c.notes.Held-len(c.held)):]...)
		s.change.Forget = c.seen.forget(c.now)
		c.notes.Floor = ids.Later(c.notes.Floor, s.change.Forget)
	}
	c.seen.add(c.newSeen...)
	c.forgetSent()
	if outbox {
		c.notes.Garbage = s.garbage
	}
	state, err := c.notes.encode()
	if err != nil {
		return sealed{}, err
	}
	if c.inst.Status != "" { // else no incarnation would own the blob
		batch.Offload(&state)
	}
	c.pointAt(state)

	s.blobs, s.change.Events, s.change.Seen = batch.Blobs, c.events, c.newSeen
	s.change.Head = tracking.Head{Revision: c.version, Instance: c.inst, Length: c.length, State: state}
	return s, nil
}

// garbage returns the blobs that the stored record points at and the checkpoint does not.
func (c *checkpoint) garbage() []string {
	before := slices.Clone(c.headBlobs)
	if c.wiped {
		before = slices.AppendSeq(before, maps.Keys(c.historyBlobs))
		c.historyBlobs = nil
	}
	c.noteBlobs(c.events)
	if c.replaced.Incarnation != "" {
		return belongings(c.replaced)
	}

	var unused []string
	if c.stateBlob != "" {
		unused = append(unused, c.stateBlob)
	}
	// Without the history, nothing shows that a blob is not shared with an event.
	if !c.whole || len(before) == 0 {
		return unused
	}
	kept := map[string]bool{}
	for _, p := range c.headPayloads() {
		kept[p.Blob()] = true
	}
	for _, name := range before {
		if !kept[name] && !c.historyBlobs[name] {
			kept[name] = true
			unused = append(unused, name)
		}
	}
	return unused
}

// belongings returns the prefixes of all the blobs of an incarnation.
func belongings(owner history.Address) []string {
	return []string{storage.BlobPrefix(owner), mail.DeadLetters(owner.Incarnation)}
}
