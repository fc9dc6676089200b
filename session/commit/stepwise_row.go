package commit

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// A status row is a copy of an instance's status that queries read.
//
// A row is written only under a revision that was taken before the status was read or committed. So a writer that
// stalls, whatever it has read, cannot put an older status over a newer one. A missing row has no revision to take, so
// it is first inserted as a stub. Readers do not rely on a stub, and check it against the record.

// rowLag is how far a row's UpdatedAt may fall behind, if nothing else has changed. It spares a quick run of steps a
// write for each.
const rowLag = 5 * time.Second

// liveStatus is the part of a status that can change while its instance is live.
type liveStatus struct {
	executionID, stalled string
	status               history.Status
	cancelRequested      bool
	customStatus, input  history.Payload
}

func liveStatusOf(in tracking.Instance) liveStatus {
	return liveStatus{in.ExecutionID, in.Stalled, in.Status, in.CancelRequested, in.CustomStatus, in.Input}
}

// isRowRecentEnough reports whether the row, as it was last written or read, can stand for the status.
func (r *Loaded) isRowRecentEnough() bool {
	if r.row.revision == "" || !r.IsLive() {
		return false
	}
	in, listed := r.Instance(), r.row.instance
	return liveStatusOf(listed) == liveStatusOf(in) && in.UpdatedAt.Sub(listed.UpdatedAt) < rowLag
}

// rowWrite is a status with the revision of the row that it may replace.
type rowWrite struct {
	revision tracking.Revision
	instance tracking.Instance
	// replacesInstance says that the row is known to be that of an instance, and no stub.
	replacesInstance bool
}

// writeRow makes the status row agree with the record. It reports whether it has deleted the row of an instance.
func (p stepwise) writeRow(ctx context.Context, r *Loaded) (deleted bool, _ error) {
	write := rowWrite{revision: r.row.revision, instance: r.Instance()}
	r.row.revision = ""
	r.ForgetAnnouncement()
	for {
		var err error
		if write.revision == "" {
			write, err = p.prepareRowWrite(ctx, r, write.instance)
			if err != nil || write.revision == "" {
				return false, err
			}
		}
		err = p.putOrDeleteRow(ctx, r, write)
		if err == nil {
			deleted = write.replacesInstance && write.instance.Status == ""
			return deleted, nil
		}
		if !isConflict(err) {
			return false, err
		}
		write.revision = ""
	}
}

// prepareRowWrite takes the revision of the row, and then reads the status afresh. Known is the latest status that the
// caller has. The result has no revision if the row must stay as it is.
func (p stepwise) prepareRowWrite(ctx context.Context, r *Loaded, known tracking.Instance) (rowWrite, error) {
	write := rowWrite{instance: known}
	for write.revision == "" {
		row, err := p.Hub.Tracking.Row(ctx, r.ID())
		if err != nil {
			return rowWrite{}, err
		}
		announces := r.NoteRow(row.Instance, known)
		if announces {
			return rowWrite{}, nil
		}
		if isRowOf(row, known) {
			r.row = knownRow{revision: row.Revision, instance: row.Instance}
			return rowWrite{}, nil
		}
		if row.Revision != "" {
			write.revision = row.Revision
			write.replacesInstance = !row.Stub
			break
		}
		write.revision, err = p.insertStub(ctx, known)
		if err != nil {
			return rowWrite{}, err
		}
	}

	head, err := p.Hub.Tracking.Head(ctx, r.ID())
	if err != nil || instance.IsDTFx(head.Instance) {
		return rowWrite{}, err
	}
	write.instance = head.Instance
	return write, nil
}

// isRowOf reports whether a row holds exactly this status. A missing row is that of the zero Instance.
func isRowOf(row tracking.Row, in tracking.Instance) bool {
	return !row.Stub && row.Instance.Incarnation == in.Incarnation && row.Instance.UpdatedAt.Equal(in.UpdatedAt)
}

func (p stepwise) putOrDeleteRow(ctx context.Context, r *Loaded, write rowWrite) error {
	if write.instance.Status == "" {
		return p.Hub.Tracking.DeleteRow(ctx, r.ID(), write.revision)
	}
	revision, err := p.putRow(ctx, tracking.Row{Revision: write.revision, Instance: write.instance})
	if write.instance.Stalled != "" {
		p.Tally.NoteStall() // Even after an error the row may have been written.
	}
	if err != nil {
		return err
	}
	r.row = knownRow{revision: revision, instance: write.instance}
	return nil
}

// insertStub returns the revision of the new row, or "" if there is a row already.
func (p stepwise) insertStub(ctx context.Context, in tracking.Instance) (tracking.Revision, error) {
	revision, err := p.putRow(ctx, tracking.Row{Instance: in, Stub: true})
	if isConflict(err) {
		return "", nil
	}
	return revision, err
}

// putRow notes the time of the write, by which package completions orders the rows of finished instances.
func (s *Store) putRow(ctx context.Context, row tracking.Row) (tracking.Revision, error) {
	if row.Instance.Status.Finished() {
		row.WrittenAt = s.Hub.Now()
	}
	return s.Hub.Tracking.PutRow(ctx, row)
}
