package instance

import (
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// These are the decisions of a purge on a store that cannot commit atomically. Package commit has the order of the
// steps.

// IsPurging reports whether a purge has removed the instance, and has yet to remove its blobs and its record.
func (r *Record) IsPurging() bool { return r.state.Purging }

// BeginPurge removes the instance, and lists its blobs as garbage. A client's reservation of the ID stays.
func (c *Checkpoint) BeginPurge() {
	// A copy of a schedule's start may have waited in the queue through a long downtime, and must find a tombstone.
	if c.scheduleName() != "" {
		c.state.Unaddressed = ids.Later(c.state.Unaddressed, c.Now)
	}
	before := c.state
	c.removeIncarnation()
	c.purgeDTFxBlobs()
	c.endSeries()
	c.state.Purging = true
	c.state.Reserved = before.Reserved
	c.state.ReservedAt = before.ReservedAt
}

// BeginPurgeOfReservation removes a reservation that its client has abandoned, and lists its blobs as garbage.
func (c *Checkpoint) BeginPurgeOfReservation() {
	c.extraGarbage = append(c.extraGarbage, c.dropReservation()...)
	c.state.Purging = true
}

// BeginPurgeOfTombstone has the next settling remove the record of an ID without an instance. It needs no commit.
func (r *Record) BeginPurgeOfTombstone() {
	r.state.Garbage = append(r.state.Garbage, r.dropReservation()...)
	r.state.Purging = true
}

// NeedsTombstone reports whether the record must outlast a purge: because it holds a reservation, or because a copy of
// a message in its seen set could still come and start something.
func (r *Record) NeedsTombstone(now time.Time) bool {
	return r.IsReserved(now) || now.Sub(r.state.Unaddressed) < limit.DuplicateWindow
}

// LeaveTombstone ends a purge whose record must stay.
func (c *Checkpoint) LeaveTombstone() { c.state.Purging = false }

// NoteDeleted ends a purge whose record has been deleted.
func (r *Record) NoteDeleted() { *r = Record{id: r.id, whole: r.whole} }

// IsSpentTombstone reports whether a record is stored for an ID without an instance, and has served its time.
func (r *Record) IsSpentTombstone(now time.Time) bool {
	lastUse := ids.Later(r.state.Unaddressed, r.state.ReservedAt)
	return r.revision != "" && !r.Exists() && now.Sub(lastUse) >= limit.DuplicateWindow
}
