package move

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// The target gets every record settled, so that it does not matter how the target commits. Where the source commits in
// steps, a commit that was cut off has always left a message for its instance in a queue, which the move has waited to
// see. So only a record that has such a message can lack its status row, or have an outbox that is not sent. The record
// of an ID without an instance is carried only if it reserves the ID for a start that is in a queue.

const (
	// rowPage is how many status rows are listed at a time.
	rowPage = 1000
	// loadsAtOnce bounds the records that are being read, whose sizes are not known yet.
	loadsAtOnce = 8
	// bytesInHand bounds the records that are being written. Many of those share one of the target's commits.
	bytesInHand = 16 << 20
	// eventBytes is about what an event takes in memory beside its payload, and recordBytes the same for a head.
	eventBytes  = 1 << 10
	recordBytes = 32 << 10
)

// allRows yields the status rows of a hub's orchestrations, entities and own records, and stops after an error.
func allRows(ctx context.Context, hub *storage.Hub) iter.Seq2[tracking.Row, error] {
	return func(yield func(tracking.Row, error) bool) {
		listing := codec.WithPlaceholders(ctx) // Whoever then reads a record without its key can name that record.
		for _, prefix := range []string{"", "@", ids.HubPrefix} {
			token := ""
			for isFirst := true; isFirst || token != ""; isFirst = false {
				page, err := hub.Instances().Rows(listing, tracking.Query{IDPrefix: prefix}, token, rowPage)
				if err != nil {
					yield(tracking.Row{}, fmt.Errorf("list the instances: %w", err))
					return
				}
				// A page begins with the newest instance, and a disk reads faster in the order of writing.
				for _, row := range slices.Backward(page.Rows) {
					// Where heads double as rows, an ID that is only reserved has an empty one.
					if row.Instance.ID != "" && !yield(row, nil) {
						return
					}
				}
				token = page.Next
			}
		}
	}
}

func (d *digest) addRow(row tracking.Row) {
	d.add(row.Instance.ID + " " + row.Instance.UpdatedAt.String())
}

// recordCopier copies many records side by side.
type recordCopier struct {
	*pass
	group         *errgroup.Group
	loads, inHand *semaphore.Weighted
}

func (p *pass) newRecordCopier(ctx context.Context) (*recordCopier, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	return &recordCopier{p, group, semaphore.NewWeighted(loadsAtOnce), semaphore.NewWeighted(bytesInHand)}, ctx
}

func (p *pass) copyRecords(ctx context.Context) error {
	if err := p.copyListedRecords(ctx); err != nil {
		return err
	}
	return p.copyUnlistedRecords(ctx)
}

func (p *pass) copyListedRecords(ctx context.Context) error {
	c, ctx := p.newRecordCopier(ctx)
	for row, err := range allRows(ctx, p.source.Hub) {
		if err == nil {
			err = c.begin(ctx, row.Instance.ID)
		}
		if err != nil {
			return firstError(c.group, err)
		}
		if p.source.Hub.Traits.FenceDelay > 0 {
			p.listed.addRow(row)
		}
	}
	return c.group.Wait()
}

// copyUnlistedRecords copies the records that have messages, and that the listing has not had.
func (p *pass) copyUnlistedRecords(ctx context.Context) error {
	c, ctx := p.newRecordCopier(ctx)
	for id, isCopied := range maps.Clone(p.queued.receivers) {
		if isCopied {
			continue
		}
		if err := c.begin(ctx, id); err != nil {
			return firstError(c.group, err)
		}
	}
	return c.group.Wait()
}

// begin starts to copy a record, once there is room for it.
func (c *recordCopier) begin(ctx context.Context, id string) error {
	if err := c.loads.Acquire(ctx, 1); err != nil {
		return err
	}
	c.group.Go(func() error {
		r, err := c.load(ctx, id)
		if err == nil {
			err = c.inHand.Acquire(ctx, r.size)
		}
		c.loads.Release(1)
		if err != nil {
			return err
		}
		defer c.inHand.Release(r.size)
		return c.copyRecord(ctx, r)
	})
	return nil
}

// sourceRecord is a record that is being copied.
type sourceRecord struct {
	*commit.Loaded
	stored tracking.Record
	// size is what the record counts against bytesInHand.
	size int64
}

func (p *pass) load(ctx context.Context, id string) (*sourceRecord, error) {
	r, stored, err := p.source.LoadWithStored(ctx, id)
	if err != nil {
		return nil, unreadableRecord(id, err)
	}
	if r.IsStoredByDTFx() && r.Status() == history.Pending {
		return nil, pendingInDTFx(id)
	}
	size := recordBytes + len(stored.Head.State.Text())
	for i := range stored.History {
		size += eventBytes + limit.EventSize(stored.History[i])
	}
	return &sourceRecord{Loaded: r, stored: stored, size: int64(min(size, bytesInHand))}, nil
}

// pendingInDTFx refuses a start whose message and status row only work together on Azure.
func pendingInDTFx(id string) error {
	return limit.Refuse(fmt.Sprintf("a client of the Durable Task Framework has started %q, which has not run yet; "+
		"run a worker until it has, or terminate it", id))
}

func unreadableRecord(id string, err error) error {
	switch {
	case instance.IsCorrupt(err):
		return limit.Refuse(fmt.Sprintf("%q cannot be read (%v); restore the store from a backup, "+
			"or purge that instance, after a terminate if it is live", id, err))
	case instance.IsUnreadable(err):
		return limit.Refuse(fmt.Sprintf("%q cannot be read: %v", id, err))
	default:
		return fmt.Errorf("read %q: %w", id, err)
	}
}

func (p *pass) copyRecord(ctx context.Context, r *sourceRecord) error {
	last := r.TakeLastCommit()
	if err := p.carryMessagesOf(ctx, r.Loaded, last.Outbox); err != nil {
		return err
	}
	p.countRecord(r.Record)
	if p.target == nil {
		return nil
	}
	if !r.Exists() && !p.isAboutToStart(r.Record) {
		return p.target.Large.Remove(ctx, last.Garbage) // A purge may have been cut off.
	}
	if err := p.writeRecord(ctx, r, last); err != nil {
		return fmt.Errorf("copy %q: %w", r.ID(), err)
	}
	return nil
}

// isAboutToStart reports whether a client has reserved an ID, and has sent its start.
func (p *pass) isAboutToStart(r *instance.Record) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return r.Reservation() != "" && p.queued.starts[r.Reservation()]
}

func (p *pass) countRecord(r *instance.Record) {
	c := &p.counts
	switch {
	case !r.Exists():
	case r.IsSchedule():
		p.count(&c.Schedules)
	case r.IsLimit():
		p.count(&c.LimitKeys)
	case ids.IsEntity(r.ID()):
		p.count(&c.Entities)
	case r.IsLive():
		p.count(&c.Instances, &c.Live)
	default:
		p.count(&c.Instances)
	}
}

// carryMessagesOf sends what a record needs beside the messages that the queues have shown.
func (p *pass) carryMessagesOf(ctx context.Context, r *commit.Loaded, outbox []history.Message) error {
	if !p.source.Hub.Redelivers() {
		return nil
	}
	p.mu.Lock()
	var messages []history.Message
	if _, hasMessage := p.queued.receivers[r.ID()]; hasMessage {
		p.queued.receivers[r.ID()] = true
		messages = p.unsentOf(outbox)
	}
	messages = append(messages, p.hiddenMessagesOf(r)...)
	p.mu.Unlock()

	for _, m := range messages {
		if err := p.source.Resolve(ctx, r.Record, &m.Event.Payload); err != nil {
			return unreadableRecord(r.ID(), err)
		}
		if err := p.carry(ctx, carried{Message: m, mayHaveBegun: true}); err != nil {
			return err
		}
	}
	return nil
}

// unsentOf returns the messages of an outbox that may not have been sent. It needs p.mu.
func (p *pass) unsentOf(outbox []history.Message) []history.Message {
	return slices.DeleteFunc(slices.Clone(outbox), func(m history.Message) bool {
		isHidden := p.source.Hub.HidesMessages() && m.Due.After(p.hidden.dueAfter)
		isRebuilt := isHidden && kinds.Of(m.Event.Kind).Rebuildable
		return isRebuilt || p.queued.has(m.ID) || p.queued.answers.Covers(m)
	})
}

// writeRecord stores a record in the target, with what is left of its last commit.
func (p *pass) writeRecord(ctx context.Context, r *sourceRecord, last instance.LastCommit) error {
	if p.source.Hub.Redelivers() {
		r.MarkEarlyAsUnordered()
	}
	if p.losesOrder() {
		r.ForgetSentUnless(p.queued.has)
	}
	events := slices.Clone(r.stored.History)
	payloads := r.HeadPayloads()
	for i := range events {
		payloads = append(payloads, &events[i].Payload)
	}
	blobs := p.target.Large.Batch(history.Address{InstanceID: r.ID(), Incarnation: r.Address().Incarnation})
	for _, payload := range payloads {
		if name := payload.Blob(); name != "" && !p.keepsItsName(name) {
			if err := p.source.Resolve(ctx, r.Record, payload); err != nil {
				return unreadableRecord(r.ID(), err)
			}
		}
		blobs.Offload(payload)
	}

	head, err := r.HeadForNewHub()
	if err != nil {
		return err
	}
	if r.Exists() { // Otherwise no incarnation would own the blob.
		blobs.OffloadState(&head.State)
	}
	if oldState := r.stored.Head.State.Blob(); oldState != "" {
		last.Garbage = append(last.Garbage, oldState)
	}
	for _, document := range last.Documents {
		blobs.Blobs = append(blobs.Blobs, document.Blob())
	}
	if err := p.target.putBlobs(ctx, blobs.Blobs...); err != nil {
		return err
	}
	if err := p.target.Large.Remove(ctx, last.Garbage); err != nil {
		return err
	}
	return p.target.putRecord(ctx, r.ID(), tracking.Change{Head: head, Events: events, Seen: r.stored.Seen})
}
