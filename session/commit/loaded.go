package commit

import (
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// Loaded is a record, with what is left to do to settle it.
type Loaded struct {
	*instance.Record
	unsettled unsettled
	row       knownRow
}

// unsettled is what is left of a record's last commit. It stays empty where commits are atomic.
type unsettled struct {
	// outboxLeft holds the messages of the outbox that have yet to be sent. If the outbox was loaded and not committed
	// here, mayBeSent says that an earlier holder of the record may have sent them.
	outboxLeft []history.Message
	mayBeSent  bool
	// documentsLeft holds the documents that have yet to be stored.
	documentsLeft []instance.Document

	rowWritten, garbageDeleted bool
	// deferred says that all but the sending of messages may wait for a later commit.
	deferred bool
}

// knownRow is the status row as it was last written or read.
type knownRow struct {
	// revision is from a moment before the record's latest commit or read. It is empty if that is not known.
	revision tracking.Revision
	instance tracking.Instance
	// isWholeStub says that the row is the stub of the start that is under way, with all of its status.
	isWholeStub bool
}

func emptyRecord(id string) *Loaded { return &Loaded{Record: instance.Empty(id)} }

// OutboxLeft returns the messages that settling the record will send.
func (r *Loaded) OutboxLeft() []history.Message { return r.unsettled.outboxLeft }

// SkipOutbox notes that the outbox of a record that has just been loaded is known to be sent, and its documents to be
// stored.
func (r *Loaded) SkipOutbox() {
	r.unsettled.outboxLeft = nil
	r.unsettled.documentsLeft = nil
}

// SkipAnswered spares a record that has just been loaded the sending of the steps whose replies are in hand.
func (r *Loaded) SkipAnswered(batch []*queue.Delivery) {
	if len(r.unsettled.outboxLeft) == 0 {
		return
	}
	answers := instance.Answers{}
	for _, d := range batch {
		// The answer of an unsent activity would not come again after a crash, so it does not count.
		if !d.IsUnsent() {
			answers.Note(d.Message)
		}
	}
	r.skipInOutbox(answers.Covers)
}

// skipInOutbox works on a copy, since the record's outbox may share the slice.
func (r *Loaded) skipInOutbox(skipped func(history.Message) bool) {
	r.unsettled.outboxLeft = slices.DeleteFunc(slices.Clone(r.unsettled.outboxLeft), skipped)
}

// TakeOverStub spares a record that has just been loaded the read of its status row, if its start has left a stub. The
// stub's revision was taken before the start's commit, so the row may be written under it.
func (r *Loaded) TakeOverStub() {
	if revision := r.StubLeft(); revision != "" {
		r.row = knownRow{revision: revision}
		r.unsettled.deferred = true
	}
}

// IsSettlingDeferred reports whether the next commit may go ahead without a call of [Store.Settle].
func (r *Loaded) IsSettlingDeferred() bool { return r.unsettled.deferred }

// StopDeferring has the record be settled before it is used again.
func (r *Loaded) StopDeferring() { r.unsettled.deferred = false }

// DismissAnnouncedStart has the next settling overwrite the row that announces a start of the Durable Task Framework.
func (r *Loaded) DismissAnnouncedStart() {
	r.DismissAnnouncement()
	r.unsettled.rowWritten = false
}
