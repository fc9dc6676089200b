package move

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/session/commit"
)

// Azure shows no message that is locked or not due, and shows the others only to whoever receives them. A move gets at
// each kind of message in its own way:
//
//   - It waits for a message that is locked or left for a later try, since that shows again within longestHiding.
//   - It receives the messages that are due, and leaves them in their queues.
//   - It makes timers, Wakes and the messages for time limits again from the records.
//   - It reads any other delayed message, such as a signal, from its copy. See package queue.
//
// The queues also count their messages. What is left over is then only timers that nobody waits for, and copies of
// other timers. But a hub that an earlier release has used may lack the copy of a signal. There, a move refuses if the
// queues have more messages than it can account for.

const (
	// longestHiding is how long after the last write a message without a due time can stay hidden, with a margin.
	longestHiding = limit.ShortHiding + dueMargin
	// receiveLock is short, so that a later run of the move waits for what this one has received.
	receiveLock = limit.ShortHiding
	// dueMargin allows for the difference between the clocks of the store and of this machine.
	dueMargin = 5 * time.Second
)

// hiddenCount compares the source's counts of its messages with what a pass has found.
type hiddenCount struct {
	// inQueues counts all the messages of the source.
	inQueues int
	// control and workItems begin as the numbers of messages that the queues have not shown. Control then falls by one
	// for each delayed message that a record or a copy accounts for. It can end below zero if such a message is lost.
	control, workItems int
	// isUnknown says that a pass which only reads could not see all the messages that are due.
	isUnknown bool
	// dueAfter is the time after which a message may have come due without the pass seeing it.
	dueAfter time.Time
}

// awaitQuietSource waits until no client can write to the source any more, and until the messages that it hides only
// for a while have shown.
func (m *mover) awaitQuietSource(ctx context.Context, fencedAt time.Time) error {
	hub := m.Source.Hub
	lastWrite := fencedAt.Add(hub.Traits.FenceDelay)
	if err := m.wait(ctx, lastWrite); err != nil || !hub.HidesMessages() {
		return err
	}
	showsAll, err := showsAllMessages(ctx, hub)
	if err != nil || showsAll {
		return err
	}
	if err := m.wait(ctx, lastWrite.Add(longestHiding)); err != nil {
		return err
	}
	// A worker with longer locks may have started since the move has looked for workers.
	return refuseLiveWorkers(ctx, hub, "the hub")
}

func showsAllMessages(ctx context.Context, hub *storage.Hub) (bool, error) {
	queues, err := hub.AllQueues(ctx)
	if err != nil {
		return false, err
	}
	for _, q := range queues {
		shown, _, err := hub.Queues.Peek(ctx, q, "", hub.Traits.PeekLimit)
		if err != nil {
			return false, err
		}
		count, err := hub.Queues.Count(ctx, q)
		if err != nil || count > len(shown) {
			return false, err
		}
	}
	return true, nil
}

func (p *pass) copyFromHidingQueues(ctx context.Context, queues []storage.Queue) error {
	hub := p.source.Hub
	p.hidden.dueAfter = hub.Now().Add(-dueMargin)
	copyShown := p.copyReceived
	if p.target == nil {
		copyShown = p.copyPeeked
	}
	for _, q := range queues {
		count, err := hub.Queues.Count(ctx, q)
		if err != nil {
			return err
		}
		shown, err := copyShown(ctx, q, count)
		if err != nil {
			return err
		}
		p.hidden.inQueues += count
		if q.IsControl() {
			p.hidden.control += count - shown
		} else {
			p.hidden.workItems += count - shown
		}
	}
	return p.copyDelayedFromCopies(ctx)
}

// copyPeeked goes through the first messages of a queue, and returns how many those were.
func (p *pass) copyPeeked(ctx context.Context, q storage.Queue, count int) (shown int, _ error) {
	hub := p.source.Hub
	page, _, err := hub.Queues.Peek(ctx, q, "", hub.Traits.PeekLimit)
	if err != nil {
		return 0, err
	}
	for _, peeked := range page {
		if err := p.copyQueued(ctx, q, peeked.Body, peeked.Deliveries); err != nil {
			return 0, err
		}
	}
	if len(page) == hub.Traits.PeekLimit && count > len(page) {
		p.hidden.isUnknown = true
	}
	return len(page), nil
}

// copyReceived receives the messages of a queue until it shows no more, and returns how many those were.
func (p *pass) copyReceived(ctx context.Context, q storage.Queue, count int) (shown int, _ error) {
	hub := p.source.Hub.AsStored() // A codec must not encode the messages of a source that has had none.
	received := map[string]bool{}
	lastNew := time.Now()
	for len(received) < count {
		// A run that has been overtaken must not hide messages from the one that has taken over.
		if err := p.checkOwnFence(ctx); err != nil {
			return 0, err
		}
		lock := storage.Lock{Reader: 1, For: receiveLock}
		items, err := hub.Queues.Receive(ctx, q, lock, hub.Traits.ReceiveBatch, storage.Filter{})
		if err != nil || len(items) == 0 {
			return len(received), err
		}
		if err := countAsReleased(ctx, hub, items); err != nil {
			return 0, err
		}
		for _, item := range items {
			if received[item.Key] {
				continue // Its lock has run out.
			}
			received[item.Key] = true
			lastNew = time.Now()
			if err := p.copyQueued(ctx, q, item.Body, item.Deliveries-1); err != nil {
				return 0, err
			}
		}
		if time.Since(lastNew) > receiveLock {
			return 0, limit.Refuse(fmt.Sprintf("queue %s has more messages due than can be read "+
				"while they are locked; let the workers catch up first", q))
		}
	}
	return len(received), nil
}

// countAsReleased notes in messages that have just been received that no code has run for this delivery. Otherwise it
// would count as a crash, in a later attempt or after an undo.
func countAsReleased(ctx context.Context, hub *storage.Hub, items []storage.Item) error {
	var updates []storage.Update
	for _, item := range items {
		e, err := hub.EnvelopeFormat.Decode(item.Body)
		if err != nil {
			continue // The pass is about to refuse this message.
		}
		e.Returns++
		e.Tries++
		item.Body, err = hub.EnvelopeFormat.Encode(e)
		if err != nil {
			return err
		}
		updates = append(updates, storage.Update{Item: item, Hide: receiveLock})
	}
	for _, updated := range hub.Queues.Update(ctx, updates) {
		if updated.Err != nil {
			return updated.Err
		}
	}
	return nil
}

func (p *pass) copyDelayedFromCopies(ctx context.Context) error {
	for m, err := range p.source.Queues.DelayedCopies(ctx, p.hidden.dueAfter.Add(-longestHiding)) {
		if err != nil {
			return fmt.Errorf("read the copy of a delayed message: %w", err)
		}
		if p.queued.has(m.ID) {
			continue
		}
		p.explainHidden(&m)
		if err := p.carry(ctx, carried{Message: m}); err != nil {
			return err
		}
	}
	return nil
}

// explainHidden notes a delayed message that the queues have not shown.
func (p *pass) explainHidden(m *history.Message) {
	if m.Due.After(p.hidden.dueAfter) {
		p.hidden.control--
	}
}

// hiddenMessagesOf returns the delayed messages that a record counts on, and that the queues have not shown.
// It needs p.mu.
func (p *pass) hiddenMessagesOf(r *commit.Loaded) (missing []history.Message) {
	hub := p.source.Hub
	if !hub.HidesMessages() {
		return nil
	}
	now := hub.Now()
	p.hidden.control -= r.CountNeedlessDelayed(p.hidden.dueAfter, hub.CreatedAt, now.Add(-hub.Traits.MaxDelay))
	for _, m := range r.DelayedMessages(now) {
		if !p.queued.delayed[delayedMessageOf(&m)] && !p.queued.answers.Covers(m) {
			p.explainHidden(&m)
			missing = append(missing, m)
		}
	}
	return missing
}

// errHidden matches the refusals for messages that the source hides.
var errHidden = errors.New("the hub has messages that Azure does not show")

type hiddenRefusal struct{ error }

func (r hiddenRefusal) Unwrap() []error { return []error{r.error, errHidden} }

func refuseHidden(text string) error {
	return hiddenRefusal{limit.Refuse(errHidden.Error() + ": " + text)}
}

// checkHidden ends a pass.
func (p *pass) checkHidden() error {
	switch h := p.hidden; {
	case h.isUnknown:
		return nil // The pass that copies will tell.
	case h.workItems > 0:
		return refuseHidden(words.Plural(h.workItems, "work item") + " that a worker has locked; " +
			"stop that worker, or if it was killed, wait until its locks have ended")
	case h.control > 0 && p.source.Hub.MayLackCopies && !p.dropHidden:
		return refuseHidden(words.Plural(h.control, "delayed or locked message") + " that nothing accounts for. " +
			"Most such messages are timers that no instance waits for. But release 1.0 has used this hub, " +
			"so they may be its delayed signals, of which it kept no copies. If it has sent none, or if workers of " +
			"only this release have run for the last seven days, give --drop-hidden, or DropHidden in Go")
	case p.target != nil: // Only that pass has waited for the messages that are hidden for a short time.
		p.counts.Dropped = max(h.control, 0)
	}
	return nil
}
