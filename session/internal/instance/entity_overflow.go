package instance

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// An entity takes in every message as it comes, since one that was put back could be overtaken. Each commit writes the
// whole head, so the queue there keeps little more than the next turn can use. The other messages wait in the overflow,
// in pages that are stored as blobs. So the cost of a commit and a worker's memory stay small however far behind the
// entity is, and the order is kept.

const (
	// A page ends once it has reached either of these.
	pageMessages = 1000
	pageBytes    = 1 << 20
	// spareQueued is how many messages the queue keeps beyond those that the next turn can use.
	spareQueued = 16
	// leastPage is the number of messages from which a page is worth its blob.
	leastPage = 32
)

// overflow holds the messages that follow an entity's queue. Its JSON form is stored.
//
//json:label stored/entity-overflow
type overflow struct {
	Pages []overflowPage `json:"pages,omitzero"`
	// Tail holds the messages that follow the pages, and are too few for a page.
	Tail []history.Message `json:"tail,omitzero"`
	// Withdrawn lists the sections that have given up while their requests for the lock were in the overflow.
	Withdrawn []LockHolder `json:"withdrawn,omitzero"`
	// Terminated counts the messages at the front that were waiting when the entity was terminated. Failure is the
	// outcome of the operations among those.
	Terminated int              `json:"terminated,omitzero"`
	Failure    *history.Failure `json:"failure,omitzero"`
}

// overflowPage is a run of messages. Its JSON form is stored.
//
//json:label stored/overflow-page
type overflowPage struct {
	// Messages is the JSON form of the messages.
	Messages history.Payload `json:"messages"`
	// Blobs lists the references among the messages' payloads, so that those blobs are not deleted yet.
	Blobs []history.Payload `json:"blobs,omitzero"`
	Count int               `json:"count"`

	// isNew says that no commit has stored the page yet.
	isNew bool
}

// mustOverflow reports whether a message must wait behind the queue. What the lock's holder sends never does, since all
// the other messages wait for it.
func (in *entityInbox) mustOverflow(m history.Message) bool {
	isFull := len(in.Queue) >= maxQueued || in.queueBytes >= MaxQueuedBytes
	return !in.isFromHolder(m) && (in.Overflow != nil || isFull)
}

func (in *entityInbox) addToOverflow(m history.Message) {
	if in.Overflow == nil {
		in.Overflow = new(overflow)
	}
	o := in.Overflow
	// A release must not wait here, since its request could be granted before the release came up.
	if m.Event.Kind == history.LockReleased {
		o.Withdrawn = append(o.Withdrawn, senderOf(m))
		return
	}
	o.Tail = append(o.Tail, m)
}

// MakePages moves to pages the messages that the next turn has no use for, if they are enough.
func (t EntityTurn) MakePages() {
	t.pageEndOfQueue()
	o := t.inbox().Overflow
	if o == nil {
		return
	}
	// The head holds the list of pages and the tail. The tail may grow as long as that list, so that both stay near the
	// square root of the backlog.
	if len(o.Tail) >= max(leastPage, len(o.Pages)) || bytesOf(o.Tail) >= pageBytes {
		o.Pages = append(o.Pages, pagesOf(o.Tail, pageMessages)...)
		o.Tail = nil
		t.checkpoint.changed = true
	}
}

// pageEndOfQueue moves the end of a long queue to the front of the overflow.
func (t EntityTurn) pageEndOfQueue() {
	inbox := t.inbox()
	kept := t.checkpoint.usableQueued() + spareQueued
	if len(inbox.Queue) < kept+leastPage || inbox.Overflow.hasTerminated() {
		return
	}
	end := inbox.Queue[kept:]
	inbox.Queue = slices.Clone(inbox.Queue[:kept])
	var moved []history.Message
	for _, m := range end {
		if inbox.isFromHolder(m) {
			inbox.Queue = append(inbox.Queue, m)
		} else {
			moved = append(moved, m)
		}
	}
	if inbox.Overflow == nil {
		inbox.Overflow = new(overflow)
	}
	inbox.Overflow.Pages = append(pagesOf(moved, max(kept, leastPage)), inbox.Overflow.Pages...)
	t.checkpoint.changed = true
}

// pagesOf divides messages into pages, of which each may hold twice as many as the one before. So the pages are few,
// and yet the one that is needed next is small. A large page is divided again when its turn comes.
func pagesOf(messages []history.Message, firstSize int) (pages []overflowPage) {
	for size := firstSize; len(messages) > 0; size *= 2 {
		size = min(size, pageMessages)
		count, bytes := 0, 0
		for count < min(size, len(messages)) && bytes < pageBytes {
			bytes += limit.EventSize(messages[count].Event)
			count++
		}
		pages = append(pages, newPage(messages[:count]))
		messages = messages[count:]
	}
	return pages
}

func newPage(messages []history.Message) overflowPage {
	text, _ := json.Marshal(messages) // Each message has been stored in this form before.
	page := overflowPage{Messages: history.TextPayload(string(text)), Count: len(messages), isNew: true}
	for _, m := range messages {
		if m.Event.Payload.Blob() != "" {
			page.Blobs = append(page.Blobs, m.Event.Payload)
		}
	}
	return page
}

// offloadNewPages gives each new page of an inbox, which may be nil, a blob. A small page would otherwise stay in the
// head.
func (in *entityInbox) offloadNewPages(blobs Offloader) {
	if in == nil || in.Overflow == nil {
		return
	}
	for i := range in.Overflow.Pages {
		if page := &in.Overflow.Pages[i]; page.isNew {
			blobs.OffloadAnySize(&page.Messages)
			page.isNew = false
		}
	}
}

// terminate has the operations in the overflow, which may be nil, fail as they come up.
func (o *overflow) terminate(reason string) {
	if o != nil {
		o.Terminated = o.count()
		o.Failure = executor.Termination(reason)
	}
}

// hasTerminated reports whether the overflow, which may be nil, has messages from before a terminate.
func (o *overflow) hasTerminated() bool { return o != nil && o.Terminated > 0 }

func (o *overflow) count() int {
	count := len(o.Tail)
	for _, page := range o.Pages {
		count += page.Count
	}
	return count
}

// payloads returns those that the head holds for the overflow, which may be nil.
func (o *overflow) payloads() []*history.Payload {
	if o == nil {
		return nil
	}
	all := MessagePayloads(o.Tail)
	for i := range o.Pages {
		page := &o.Pages[i]
		all = append(all, &page.Messages)
		for j := range page.Blobs {
			all = append(all, &page.Blobs[j])
		}
	}
	return all
}

// batchSize returns how many operations an entity's queue is to have ready. A stalled entity needs only one to try.
func (r *Record) batchSize() int {
	if r.state.CodeStalled {
		return 1
	}
	return maxBatch
}

// usableQueued counts the messages at the front of an entity's queue that its next batch can run.
func (r *Record) usableQueued() (count int) {
	inbox := r.state.Inbox
	if inbox.Holder != nil {
		return 0
	}
	for count < min(len(inbox.Queue), r.batchSize()) && isOperation(inbox.Queue[count]) {
		count++
	}
	return count
}

// hasRoomForPage reports whether there is an overflow, and the queue could take its next page.
func (in *entityInbox) hasRoomForPage() bool {
	return in.Overflow != nil && len(in.Queue) <= maxQueued-pageMessages && bytesOf(in.Queue) < MaxQueuedBytes
}

// needsPage reports whether an entity could run or fail the first operation of its overflow in its next turn.
func (r *Record) needsPage() bool {
	inbox := r.state.Inbox
	if !inbox.hasRoomForPage() {
		return false
	}
	queued := len(inbox.Queue)
	batchHasRoom := inbox.Holder == nil && queued < r.batchSize() && r.usableQueued() == queued
	return batchHasRoom || inbox.Overflow.hasTerminated()
}

// NextPage reports whether the next page of the overflow is to join the queue. With fillsQueue set, that is so whenever
// the queue has room. NextPage then returns the payload whose text [EntityTurn.Refill] needs. That payload is zero for
// the tail, which the head holds.
func (t EntityTurn) NextPage(fillsQueue bool) (stored history.Payload, due bool) {
	inbox := t.inbox()
	due = t.checkpoint.needsPage() || (fillsQueue && inbox.hasRoomForPage())
	if due && len(inbox.Overflow.Pages) > 0 {
		stored = inbox.Overflow.Pages[0].Messages
	}
	return stored, due
}

// IsNextPageTerminated reports whether the entity was terminated while the next page of its overflow waited.
func (t EntityTurn) IsNextPageTerminated() bool { return t.inbox().Overflow.hasTerminated() }

// Refill moves the next page of the overflow to the queue, given its text. It fails with tracking.ErrCorrupt.
func (t EntityTurn) Refill(text history.Payload) error {
	inbox := t.inbox()
	if len(inbox.Overflow.Pages) == 0 {
		t.takeFromOverflow(inbox.Overflow.Tail)
		inbox.Overflow = nil
		return nil
	}
	var messages []history.Message
	if err := json.Unmarshal([]byte(text.Text()), &messages); err != nil {
		return fmt.Errorf("%w: a page of its waiting operations cannot be decoded", tracking.ErrCorrupt)
	}
	t.takeFromOverflow(messages)
	inbox.Overflow.Pages = inbox.Overflow.Pages[1:]
	return nil
}

// SkipPage drops the next page, which cannot be read.
func (t EntityTurn) SkipPage() {
	o := t.inbox().Overflow
	o.Terminated = max(o.Terminated-o.Pages[0].Count, 0)
	o.Pages = o.Pages[1:]
	t.checkpoint.touch()
}

// takeFromOverflow adds messages to the queue. It fails the operations that were waiting at a terminate instead.
func (t EntityTurn) takeFromOverflow(messages []history.Message) {
	inbox := t.inbox()
	o := inbox.Overflow
	for i, m := range messages {
		withdrawal := -1
		if m.Event.Kind == history.LockRequested {
			withdrawal = slices.Index(o.Withdrawn, senderOf(m))
		}
		switch {
		case withdrawal >= 0:
			o.Withdrawn = slices.Delete(o.Withdrawn, withdrawal, withdrawal+1)
		case isOperation(m) && i < o.Terminated:
			t.fail(m, o.Failure)
		default:
			inbox.Queue = append(inbox.Queue, m)
		}
	}
	o.Terminated = max(o.Terminated-len(messages), 0)
	t.checkpoint.touch()
	t.advanceLock()
}
