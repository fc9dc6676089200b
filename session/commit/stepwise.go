package commit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// stepwise is the protocol of stores that cannot change a history and the queues together. The process may die, or
// stall for any time, between any two of these steps:
//
//  1. Commit the record under its revision. Its head holds the messages to send, and its seen set the IDs of the
//     consumed messages. This is the commit point.
//  2. Store the documents that the head holds, and send that outbox.
//  3. Bring the status row up to date, and delete the blobs that are now unused.
//  4. Delete the consumed messages.
//
// Steps 2 and 3 settle the record, and whoever loads the record does them again. No message of the instance is deleted
// before that, not even a duplicate, since it may be the last thing that can wake the instance. Receivers drop what is
// sent twice.
//
// After a commit that fails in any way, the record is dropped and loaded again, and nothing is sent from memory. The
// write may yet land, or another write may have won.
type stepwise struct {
	*Store
}

const (
	// maxSendBatch bounds the messages that are sent again after a failed send.
	maxSendBatch = 256
	// resendDelay holds back the activities of a loaded outbox until step 4 is done. One of them may be what killed the
	// last worker. If it did so again before step 4, every restart would send another copy.
	resendDelay = time.Second
)

func (p stepwise) commit(ctx context.Context, r *Loaded, c *instance.Checkpoint, _ []*queue.Delivery) error {
	if err := p.Hub.AdmitWrite(ctx); err != nil {
		return err
	}
	blobs := p.Large.Batch(c.BlobOwner())
	encoded, err := c.Encode(blobs, true)
	if err != nil {
		return err
	}
	for _, blob := range blobs.Blobs {
		if err := p.Hub.Blobs.Put(ctx, blob); err != nil {
			return fmt.Errorf("store a large payload: %w", err)
		}
	}
	revision, err := p.Hub.Tracking.Commit(ctx, c.ID(), encoded.Change)
	if err != nil {
		return err
	}
	c.Committed(revision)
	r.unsettled = unsettled{outboxLeft: c.Outgoing(), documentsLeft: c.NewDocuments()}
	return nil
}

func (p stepwise) settle(ctx context.Context, r *Loaded) error {
	if r.IsStoredByDTFx() {
		return nil // It has no outbox, and its row may be all there is of it.
	}
	if r.IsPurging() {
		return p.finishPurge(ctx, r)
	}
	if err := p.sendOutbox(ctx, r); err != nil {
		return err
	}
	if !r.unsettled.rowWritten && !r.isRowRecentEnough() {
		if _, err := p.writeRow(ctx, r); err != nil {
			return fmt.Errorf("update the status row: %w", err)
		}
		r.unsettled.rowWritten = true
	}
	if !r.unsettled.garbageDeleted {
		if err := p.Large.Remove(ctx, r.Garbage()); err != nil {
			return err
		}
		r.unsettled.garbageDeleted = true
	}
	return nil
}

// sendOutbox is step 2. After an error it goes on where it has stopped.
func (s *Store) sendOutbox(ctx context.Context, r *Loaded) error {
	if err := s.storeDocuments(ctx, r.unsettled.documentsLeft); err != nil {
		return err
	}
	r.unsettled.documentsLeft = nil
	for len(r.unsettled.outboxLeft) > 0 {
		batch := slices.Clone(nextSendBatch(r.unsettled.outboxLeft))
		if err := s.Resolve(ctx, r.Record, instance.MessagePayloads(batch)...); err != nil {
			return err
		}
		routed := s.routeAll(r.Record, batch)
		for i := range routed {
			if r.unsettled.mayBeSent && isActivity(batch[i]) {
				routed[i].Route.Delay = resendDelay
				routed[i].Route.Resent = true
			}
		}
		if err := s.Queues.Send(ctx, routed...); err != nil {
			return err
		}
		r.unsettled.outboxLeft = r.unsettled.outboxLeft[len(batch):]
	}
	r.unsettled.outboxLeft = nil
	return nil
}

// storeDocuments can be repeated, since a document never changes.
func (s *Store) storeDocuments(ctx context.Context, documents []instance.Document) error {
	if len(documents) == 0 {
		return nil
	}
	const atOnce = 16
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, document := range documents {
		group.Go(func() error { return s.Hub.Blobs.Put(ctx, document.Blob()) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("store a reply or a page of a stream: %w", err)
	}
	return nil
}

// nextSendBatch returns the first messages that may be sent together. A back end need not keep the order within a
// batch, so no two of them are events for one instance, or messages for one key of a limit.
func nextSendBatch(left []history.Message) []history.Message {
	var hasOrdered map[string]bool
	left = left[:min(len(left), maxSendBatch)]
	for i, m := range left {
		if m.Event.Kind != history.EventRaised && !kinds.Of(m.Event.Kind).ForLimit {
			continue
		}
		if hasOrdered[m.To.InstanceID] {
			return left[:i]
		}
		lazy.Put(&hasOrdered, m.To.InstanceID, true)
	}
	return left
}

// CountActivitiesLeft counts the activities that settling the record would send.
func (r *Loaded) CountActivitiesLeft() (count int) {
	for _, m := range r.unsettled.outboxLeft {
		if isActivity(m) {
			count++
		}
	}
	return count
}

// RunUnsent hands the activities of the last commit to the worker in this process, in place of sending them. It returns
// those that the worker had room for, and reports whether they are all. Later commits must carry those in the outbox.
func (s *Store) RunUnsent(r *Loaded) (running []queue.UnsentActivity, all bool) {
	// Only the queues can put activities in the order of their priorities.
	usesFlow := func(m history.Message) bool { return isActivity(m) && flow.IsUsedBy(&m.Event) }
	if slices.ContainsFunc(r.unsettled.outboxLeft, usesFlow) {
		return nil, false
	}
	all = true
	var left []history.Message
	for _, m := range r.unsettled.outboxLeft {
		if all && isActivity(m) {
			var activity queue.UnsentActivity
			activity, all = s.Queues.RunUnsent(s.route(r.Record, m))
			if all {
				running = append(running, activity)
				continue
			}
		}
		left = append(left, m)
	}
	r.unsettled.outboxLeft = left
	return running, all
}

// SendAndDefer sends the outbox of a record, and leaves the rest of its settling for later.
func (s *Store) SendAndDefer(ctx context.Context, r *Loaded) error {
	err := s.sendOutbox(ctx, r)
	r.unsettled.deferred = err == nil
	return err
}

// ClearOutbox is for a settled record, most often one that leaves memory. Every load sends the outbox again, and two
// instances could keep waking each other that way, so one more commit clears it. A child's report to its parent is not
// worth that commit, since a report only travels upwards. If the commit fails, the next load sends copies, which do no
// harm.
func (s *Store) ClearOutbox(ctx context.Context, r *Loaded) {
	isNoReport := func(m history.Message) bool { return m.Event.Kind.Answers() != history.ChildCreated }
	isWorthClearing := slices.ContainsFunc(r.Outbox(), isNoReport) || len(r.Documents()) > 0
	if !r.unsettled.garbageDeleted || !isWorthClearing {
		return
	}
	if err := s.protocol.commit(ctx, r, s.NewCheckpoint(r), nil); err != nil {
		return
	}
	r.unsettled.rowWritten = true // The status is as it was.
	_ = s.protocol.settle(ctx, r)
}
