package instance

import (
	"cmp"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// A hub on Azure may hold what the Durable Task Framework (DTFx) has written: whole instances, and the messages and
// status rows of its clients. All of those differ from ours in that they name no incarnation.
//
// Reading an instance of DTFx changes nothing, and our first commit makes it ours.
//
// A client of DTFx reserves no ID. It enqueues a start, and then announces that start by writing a Pending status row.

// announcementGrace is how long an announcement is safe from a purge of its ID.
const announcementGrace = time.Minute

// dtfxState is what a record knows of DTFx's writes. None of it is stored.
type dtfxState struct {
	// adopted says that DTFx has stored the instance, and that we have not committed to it yet.
	adopted bool
	// announced is the status row of a start that may yet take the ID.
	announced tracking.Instance
	// dismissed is the execution of an announcement whose start will never run.
	dismissed string
}

// IsDTFx reports whether DTFx has written a status.
func IsDTFx(in tracking.Instance) bool { return in.Status != "" && in.Incarnation == "" }

// IsDTFxStart reports whether a message is the start of a client of DTFx.
func IsDTFxStart(m history.Message) bool {
	return m.Event.Kind == history.ExecutionStarted && m.To.Incarnation == "" && isFromClient(m)
}

// IsStoredByDTFx reports whether DTFx has stored the instance, and we have not committed to it yet.
func (r *Record) IsStoredByDTFx() bool { return r.dtfx.adopted }

// MayHaveDTFxBlobs reports whether DTFx has ever used the ID, and may have left blobs under it.
func (r *Record) MayHaveDTFxBlobs() bool { return r.state.DTFxBlobs }

// adoptFromDTFx gives the record what our first commit is to store with it.
func (r *Record) adoptFromDTFx(now time.Time) {
	r.dtfx.adopted = true
	r.state.DTFxBlobs = true
	r.instance.Incarnation = cmp.Or(r.instance.ExecutionID, ids.Derive(r.id))
	if r.instance.Status == history.Pending {
		// A pending instance has only a row, and so no revision. If it is purged, only a tombstone can refuse a worker
		// that goes on to commit this record.
		r.state.Unaddressed = now
	}
}

// TakeOverFromDTFx has the checkpoint commit an instance of DTFx as ours, with no other change.
func (c *Checkpoint) TakeOverFromDTFx() { c.changed = c.changed || c.dtfx.adopted }

// NoteRow takes note of the ID's status row, and reports whether that announces a start that may yet replace the
// current instance. Such a row must be left alone until its start has run, or is dismissed.
func (r *Record) NoteRow(row, current tracking.Instance) (announces bool) {
	isKnownRun := slices.Contains([]string{current.ExecutionID, current.Incarnation, r.dtfx.dismissed}, row.ExecutionID)
	// An older row of a live instance is from before DTFx continued that instance as new.
	isOutdated := current.Status.Live() && row.CreatedAt.Before(current.CreatedAt)
	announces = IsDTFx(row) && row.Status == history.Pending && !isKnownRun && !isOutdated
	if announces {
		r.dtfx.announced = row
	}
	return announces
}

// ForgetAnnouncement is called before the status row is read again.
func (r *Record) ForgetAnnouncement() { r.dtfx.announced = tracking.Instance{} }

// IsAnnounced reports whether a client of DTFx has announced a start of the ID.
func (r *Record) IsAnnounced() bool { return r.dtfx.announced.Status != "" }

// IsAnnouncedStart reports whether a message is the start that the announcement stands for.
func (r *Record) IsAnnouncedStart(m history.Message) bool {
	return IsDTFxStart(m) && m.To.ExecutionID == r.dtfx.announced.ExecutionID
}

// IsAnnouncementRecent reports whether the announced start may well be on its way.
func (r *Record) IsAnnouncementRecent(now time.Time) bool {
	row := r.dtfx.announced
	return now.Sub(ids.Later(row.CreatedAt, row.StartAt)) < announcementGrace
}

// DismissAnnouncement lets the row of the announcement be overwritten.
func (r *Record) DismissAnnouncement() {
	r.dtfx.dismissed = r.dtfx.announced.ExecutionID
	r.ForgetAnnouncement()
}

// dtfxStart judges the start of a client of DTFx. The start waits for its row, which is written after it. It also waits
// for the end of an instance that the client may have just terminated.
func (t *triager) dtfxStart(a Arrival) Verdict {
	if !t.IsLive() && t.IsAnnounced() && t.IsAnnouncedStart(a.Message) {
		return Verdict{Action: Begin}
	}
	if t.seen.has(a.ID) {
		return Verdict{Discard, reasonDuplicate}
	}
	return retryThen(a, Verdict{DeadLetter, reasonUnannounced})
}

// purgeDTFxBlobs has a purge remove the blobs that DTFx has left under the ID. They name no incarnation, so they are
// spared while an announced start may need one of them.
func (c *Checkpoint) purgeDTFxBlobs() {
	if c.state.DTFxBlobs && !c.IsAnnounced() {
		c.extraGarbage = storage.DTFxBlobs(c.id)
		c.state.DTFxBlobs = false
	}
}
