package instance

import (
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// A head is unreadable if it is corrupt, or if a later release has stored what this one would mishandle. Nothing
// changes such a record, except an operator who terminates or purges it by its ID. Both first replace the head by a
// readable one, which is made of what is still known of the instance.

// These tell an operator what to do.
const (
	LaterReleaseRemedy = "upgrade taskhub, or terminate and purge the instance"
	corruptRemedy      = "restore the store from a backup, or terminate and purge the instance"
)

// ErrLaterRelease matches tracking.ErrCorrupt, so that whatever passes over a damaged record passes over this one too.
// Only a worker treats it differently: it keeps the instance's messages for a later release.
var ErrLaterRelease error = laterReleaseError{}

type laterReleaseError struct{}

func (laterReleaseError) Error() string {
	return "a later release has stored the instance, and it was left as it is; " + LaterReleaseRemedy
}

func (laterReleaseError) Is(target error) bool { return target == tracking.ErrCorrupt }

// IsUnreadable reports whether an error says that a record is corrupt, or is of a later release.
func IsUnreadable(err error) bool { return errors.Is(err, tracking.ErrCorrupt) }

// IsCorrupt reports whether an error says that no release can read a record.
func IsCorrupt(err error) bool { return IsUnreadable(err) && !errors.Is(err, ErrLaterRelease) }

// WithRemedy adds to the error of a corrupt record what an operator can do.
func WithRemedy(err error) error {
	if IsCorrupt(err) {
		return fmt.Errorf("%w; %s", err, corruptRemedy)
	}
	return err
}

// StatusOf returns the status in a head. No worker can store why an instance with an unreadable state stands still, so
// the reason is added here. A state that lies in a blob is not checked.
func StatusOf(head tracking.Head) tracking.Instance {
	in := head.Instance
	if !in.Status.Live() || head.State.Blob() != "" {
		return in
	}
	if _, err := decodeState(head.State); err != nil {
		in.Stalled = WithRemedy(err).Error()
	}
	return in
}

// Salvaged returns a record of what is still known of an unreadable head. Its state is empty.
func Salvaged(id string, head tracking.Head, conditions Conditions) *Record {
	r := &Record{id: id, revision: head.Revision, instance: head.Instance, length: head.Length}
	r.noteHeadBlobs(head.State)
	if conditions.Redelivers {
		r.state.Unaddressed = conditions.Now // The lost state may have asked for a tombstone.
	}
	return r
}

// TerminateSalvaged terminates the live instance of a salvaged record. An entity keeps its state, if that is known.
func (c *Checkpoint) TerminateSalvaged(request history.Event) {
	request.Time = c.Now
	if c.IsLimit() {
		c.Limit().Reset()
		return
	}
	if c.IsSchedule() {
		c.ClearSchedule()
		return
	}
	if !ids.IsEntity(c.id) {
		// The state that named the instance's place is lost. Most places have the ID of their incarnation.
		if c.instance.Limit != nil {
			c.state.Place = &ownPlace{ID: c.instance.Incarnation, Asked: true}
		}
		c.HandleWithoutCode([]history.Event{request})
		return
	}
	c.state.Inbox = new(entityInbox)
	c.instance.Stalled = ""
	c.touch()
	c.Entity().UpdateStatus()
}

// IgnoreHeldEvents lets an instance whose history cannot be read be terminated. Its held events stay where they are.
func (r *Record) IgnoreHeldEvents() { r.state.Held = 0 }
