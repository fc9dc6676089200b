package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// A hub on Azure may hold what the Durable Task Framework has written: whole
// instances, and its clients' messages and status rows. All that is called
// foreign, and is told from ours by naming no incarnation.
//
// Reading a foreign instance changes nothing, and our first commit makes it ours.
// A foreign client reserves no ID: it enqueues a start, and then announces it by
// writing a Pending row.

func isForeign(in tracking.Instance) bool { return in.Status != "" && in.Incarnation == "" }

func isForeignStart(m history.Message) bool {
	return m.Event.Kind == history.ExecutionStarted && m.To.Incarnation == "" && m.From.InstanceID == ""
}

// incarnationOf returns the incarnation that a start begins.
func incarnationOf(start history.Message) string {
	return cmp.Or(start.To.Incarnation, start.To.ExecutionID, start.ID)
}

// adopt gives a foreign record what the next commit is to store with it.
func (r *record) adopt(now time.Time) {
	r.foreign, r.notes.Foreign = true, true
	r.inst.Incarnation = cmp.Or(r.inst.ExecutionID, ids.Derive(r.id))
	if r.inst.Status == history.Pending {
		// With no stored record to be the version of, only a tombstone can refuse a
		// worker that commits this after a purge.
		r.notes.Unaddressed = now
	}
}

// announces reports whether a row stands for a foreign start that may yet replace
// inst. Such a row is left alone until its start has run, or is dismissed.
func (r *record) announces(row, inst tracking.Instance) bool {
	return isForeign(row) && row.Status == history.Pending &&
		!slices.Contains([]string{inst.ExecutionID, inst.Incarnation, r.dismissed}, row.ExecutionID) &&
		(!inst.Status.Live() || !row.CreatedAt.Before(inst.CreatedAt)) // or it is from before a continue-as-new of theirs
}

// dismiss has the next settling overwrite the announcement.
func (r *record) dismiss() {
	r.dismissed, r.announced, r.owed.published = r.announced.ExecutionID, tracking.Instance{}, false
}

// foreignStart judges a foreign client's start. It waits for its row, which is
// written after it, and for the end of an instance that the client may have just terminated.
func (j *judge) foreignStart(a arrival) verdict {
	if !j.inst.Status.Live() && j.announced.Status != "" && a.To.ExecutionID == j.announced.ExecutionID {
		return verdict{fate: begin}
	}
	if j.seen.has(a.ID) {
		return verdict{discard, duplicate}
	}
	return patience(a, verdict{bury, unannounced})
}

// announcementGrace is how long an announcement is safe from a purge of its ID.
const announcementGrace = time.Minute

// clearForeign has a purge remove the foreign blobs of the ID too. They name no
// incarnation, so they are spared while an announced start may need one.
func (c *checkpoint) clearForeign() {
	if c.notes.Foreign && c.announced.Status == "" {
		c.litter, c.notes.Foreign = storage.ForeignBlobs(c.id), false
	}
}
