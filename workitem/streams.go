package workitem

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/stream"
)

const (
	// batchPause is the time between two batches of an activity's items, unless a batch is full sooner. Each batch
	// costs two commits.
	batchPause = 50 * time.Millisecond
	// batchBytes is the size from which a batch is full. Its writer then waits until the batch before it is stored.
	batchBytes = 64 << 10
)

// streamSender sends the items that one delivery of an activity writes to its instance's streams.
type streamSender struct {
	item  *Item
	pacer *pacer
	// next numbers the next batch, and hasLostItems says that a batch may not have been stored. Only the pacer uses
	// these two, until it has finished.
	next         history.Batch
	hasLostItems bool

	mu      sync.Mutex
	pending stream.Writes
	bytes   int
	// taken is closed when the pending items leave.
	taken  chan struct{}
	closed bool
}

// Write adds an item to a stream of the activity's instance.
func (it *Item) Write(ctx context.Context, name string, value history.Payload) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	sender, err := it.streamSender(ctx)
	if err != nil {
		return err
	}
	for {
		taken, err := sender.tryAdd(name, value.Text())
		if taken == nil {
			return err
		}
		select {
		case <-taken:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// streamSender starts the sender on first use.
func (it *Item) streamSender(ctx context.Context) (*streamSender, error) {
	if sender := it.reports.sender.Load(); sender != nil {
		return sender, nil
	}
	if err := it.requireLatestFormat(ctx); err != nil {
		return nil, err
	}
	return startOnce(&it.reports, &it.reports.sender, it.newStreamSender)
}

// requireLatestFormat rides out faults of the store, so that those do not fail the activity.
func (it *Item) requireLatestFormat(ctx context.Context) (refusal error) {
	try := func() error {
		err := it.cfg.Runner.RequireLatestFormat(ctx)
		if errors.Is(err, limit.ErrInvalid) {
			refusal = err
			return nil
		}
		return err
	}
	if err := it.retry(ctx, "cannot read the hub's format version; retrying", try); err != nil {
		return context.Cause(ctx)
	}
	return refusal
}

func (it *Item) newStreamSender() *streamSender {
	stored := it.Stored()
	s := &streamSender{
		item:  it,
		next:  history.Batch{Sent: it.Message.Event.Time, WorkItem: stored.Key, Delivery: stored.Deliveries},
		taken: make(chan struct{}),
	}
	s.pacer = startPacer(batchPause, s.sendPending)
	return s
}

// tryAdd adds an item, unless the batch is full. It then returns a channel that is closed once there is room.
func (s *streamSender) tryAdd(name, value string) (taken <-chan struct{}, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, errAttemptOver
	case s.bytes >= batchBytes:
		s.pacer.hurry()
		return s.taken, nil
	}
	s.pending.Add(name, value)
	s.bytes += len(name) + stream.SizeOf(value)
	s.pacer.ask()
	return nil, nil
}

func (s *streamSender) takePending() stream.Writes {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes := s.pending
	s.pending = nil
	s.bytes = 0
	close(s.taken)
	s.taken = make(chan struct{})
	return writes
}

// sendPending tries until the worker has stopped.
func (s *streamSender) sendPending() {
	writes := s.takePending()
	if len(writes) == 0 {
		return
	}
	text, _ := json.Marshal(writes) // Text always encodes.
	it := s.item
	m := it.reply(history.Event{Kind: history.StreamWritten, Payload: history.TextPayload(string(text))})
	m.Batch = new(s.next)
	s.next.Number++
	err := it.retry(it.cleanup, "cannot store the items of a stream; retrying", func() error {
		return it.client().Send(it.cleanup, m)
	})
	if err != nil {
		s.hasLostItems = true
	}
}

// close sends the items that are left, and returns what the outcome must say of them all, or nil if there were none.
func (s *streamSender) close() *history.Batch {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.pacer.finish()
	if s.next.Number == 0 {
		return nil
	}
	return &s.next
}
