package move

import (
	"context"
	"fmt"
	"sync"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/workitem"
)

// These bound the messages that are sent together.
const (
	batchMessages = 256
	batchBytes    = 4 << 20
)

// writer stores what a pass gives it in the target, and checks that the target has it. It is safe for concurrent use.
type writer struct {
	*commit.Store

	// mu guards the rest. It is held while messages are sent, so that they keep their order.
	mu sync.Mutex
	// unsent is the next batch, and unsentBytes is the size of its payloads. Receivers has the receivers of its control
	// messages.
	unsent      []queue.Routed
	unsentBytes int
	receivers   map[string]bool
	// records and messages sum up the IDs of all that has been written.
	records, messages digest
}

func newWriter(target *commit.Store) *writer {
	return &writer{Store: target, receivers: map[string]bool{}}
}

// putBlobs stores blobs, and reads them back.
func (w *writer) putBlobs(ctx context.Context, blobs ...storage.Blob) error {
	for _, blob := range blobs {
		if err := w.Hub.Blobs.Put(ctx, blob); err != nil {
			return fmt.Errorf("store blob %q: %w", blob.Name, err)
		}
		data, err := w.Hub.Blobs.Get(ctx, blob.Name)
		if err != nil {
			return fmt.Errorf("read blob %q back: %w", blob.Name, err)
		}
		if !isSameBlob(data, blob.Data) {
			return differs(fmt.Sprintf("blob %q has other content", blob.Name))
		}
	}
	return nil
}

// putRecord stores a new record, and reads it back.
func (w *writer) putRecord(ctx context.Context, id string, change tracking.Change) error {
	if err := w.Insert(ctx, id, change); err != nil {
		return err
	}
	back, err := w.Hub.Instances().Load(ctx, id)
	if err != nil {
		return err
	}
	if !isSameRecord(back, tracking.Record{Head: change.Head, History: change.Events, Seen: change.Seen}) {
		return differs("the record has other content")
	}
	if change.Head.Instance.Status != "" {
		w.mu.Lock()
		w.records.add(id)
		w.mu.Unlock()
	}
	return nil
}

func (w *writer) sendControl(ctx context.Context, m carried) error {
	routed := controlqueue.Route(w.Hub, m.Message)
	routed.Route.Crashes = m.crashes
	return w.send(ctx, routed)
}

func (w *writer) sendActivity(ctx context.Context, m carried, family flow.Family) error {
	routed := workitem.Route(m.Message, family)
	routed.Route.Resent = m.mayHaveBegun
	routed.Route.Crashes = m.crashes
	return w.send(ctx, routed)
}

// send adds a message to the next batch. A store that does not keep the order within a batch gets no two messages for
// one instance in one batch.
func (w *writer) send(ctx context.Context, m queue.Routed) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	mustKeepOrder := !w.Hub.KeepsOrder() && m.Route.Queue.IsControl() && m.Route.Delay == 0
	isFull := len(w.unsent) == batchMessages || w.unsentBytes >= batchBytes
	if isFull || (mustKeepOrder && w.receivers[m.To.InstanceID]) {
		if err := w.sendBatch(ctx); err != nil {
			return err
		}
	}
	if mustKeepOrder {
		w.receivers[m.To.InstanceID] = true
	}
	w.unsent = append(w.unsent, m)
	w.unsentBytes += limit.EventSize(m.Event)
	w.messages.add(m.ID)
	return nil
}

// sendBatch needs w.mu.
func (w *writer) sendBatch(ctx context.Context) error {
	if len(w.unsent) == 0 {
		return nil
	}
	err := w.Queues.Send(ctx, w.unsent...)
	w.unsent = nil
	w.unsentBytes = 0
	clear(w.receivers)
	return err
}

func (w *writer) flush(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sendBatch(ctx)
}

// sendAsItIs sends the envelope of a work item that cannot be opened.
func (w *writer) sendAsItIs(ctx context.Context, q storage.Queue, e storage.Envelope) error {
	body, err := w.Hub.EnvelopeFormat.Encode(e)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.messages.add(e.ID)
	_, err = w.Hub.Queues.Send(ctx, []storage.Outgoing{{Queue: q, Body: body}})
	return err
}

// verifyMessages compares the messages in the target's queues with those that were sent. Where the queues hide
// messages it can only count them, and a send that was tried twice may have left a copy.
func (w *writer) verifyMessages(ctx context.Context) error {
	if w.Hub.HidesMessages() {
		count, err := countMessages(ctx, w.Hub)
		if err == nil && count < w.messages.count {
			return differs(fmt.Sprintf("it has %d messages in place of %d", count, w.messages.count))
		}
		return err
	}
	queues, err := w.Hub.AllQueues(ctx)
	if err != nil {
		return err
	}
	var found digest
	for _, q := range queues {
		for peeked, err := range storage.PeekAll(ctx, w.Hub.Queues, q) {
			if err != nil {
				return err
			}
			e, err := w.Hub.EnvelopeFormat.Decode(peeked.Body)
			if err != nil {
				return differs("a message cannot be read")
			}
			found.add(e.ID)
		}
	}
	if found != w.messages {
		return differs(fmt.Sprintf("it has %d messages in place of %d, or others", found.count, w.messages.count))
	}
	return nil
}
