package session

import (
	"cmp"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/largemessage"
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
// inst. One that we find just as inst ends does not: it came while inst was live.
func (r *record) announces(row, inst tracking.Instance) bool {
	return isForeign(row) && row.Status == history.Pending && row.ExecutionID != inst.ExecutionID &&
		(inst.Status == "" || (inst.Status.Finished() && r.owed.inherited))
}

// clearForeign has a purge remove the foreign blobs of the ID too. They name no
// incarnation, so they are spared while an announced start may need one.
func (c *checkpoint) clearForeign(large *largemessage.Store) {
	if c.notes.Foreign && c.announced.Status == "" {
		c.litter, c.notes.Foreign = large.Foreign(c.id), false
	}
}
