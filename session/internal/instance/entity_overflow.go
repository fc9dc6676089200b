package instance

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/tracking"
)

// An entity takes in every message as it comes, since one that was put back could be overtaken. What its queue has no
// room for goes to the overflow, in pages that are stored as blobs. So the head and a worker's memory stay bounded
// however far behind the entity is, and the order is kept.

// A page is closed once it has reached either of these.
const (
	pageMessages = 1000
	pageBytes    = 1 << 20
)

// overflow holds the messages that follow an entity's queue. Its JSON form is stored.
//
//json:label stored/entity-overflow
type overflow struct {
	Pages []overflowPage `json:"pages,omitzero"`
	// Tail is the page that is still open.
	Tail []history.Message `json:"tail,omitzero"`
	// Withdrawn lists the sections that have given up while their requests for the lock were in the overflow.
	Withdrawn []LockHolder `json:"withdrawn,omitzero"`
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
	// Failure, if set, is the outcome of the page's operations, because the entity was terminated while they waited.
	Failure *history.Failure `json:"failure,omitzero"`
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
	if len(o.Tail) >= pageMessages || bytesOf(o.Tail) >= pageBytes {
		o.closePage()
	}
}

func (o *overflow) closePage() {
	if len(o.Tail) == 0 {
		return
	}
	text, _ := json.Marshal(o.Tail) // Each message has been stored in this form before.
	page := overflowPage{Messages: history.TextPayload(string(text)), Count: len(o.Tail)}
	for _, m := range o.Tail {
		if m.Event.Payload.Blob() != "" {
			page.Blobs = append(page.Blobs, m.Event.Payload)
		}
	}
	o.Pages = append(o.Pages, page)
	o.Tail = nil
}

// terminate has the operations in the overflow, which may be nil, fail as they come up.
func (o *overflow) terminate(reason string) {
	if o == nil {
		return
	}
	o.closePage()
	for i := range o.Pages {
		o.Pages[i].Failure = executor.Termination(reason)
	}
}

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

// NextPage reports whether the queue has room for the next page of the overflow. It then returns the payload whose text
// [EntityTurn.Refill] needs. That payload is zero for the open page, which the head holds.
func (t EntityTurn) NextPage() (stored history.Payload, due bool) {
	inbox := t.inbox()
	if inbox.Overflow == nil || len(inbox.Queue) > maxQueued-pageMessages || bytesOf(inbox.Queue) >= MaxQueuedBytes {
		return history.Payload{}, false
	}
	if pages := inbox.Overflow.Pages; len(pages) > 0 {
		stored = pages[0].Messages
	}
	return stored, true
}

// Refill moves the next page of the overflow to the queue, given its text. It fails with tracking.ErrCorrupt.
func (t EntityTurn) Refill(text history.Payload) error {
	inbox := t.inbox()
	if len(inbox.Overflow.Pages) == 0 {
		t.takeFromOverflow(inbox.Overflow.Tail, nil)
		inbox.Overflow = nil
		return nil
	}
	var messages []history.Message
	if err := json.Unmarshal([]byte(text.Text()), &messages); err != nil {
		return fmt.Errorf("%w: a page of its waiting operations cannot be decoded", tracking.ErrCorrupt)
	}
	t.takeFirstPage(messages)
	return nil
}

// SkipPageIfTerminated drops the next page, which cannot be read, if the entity was terminated while that page waited.
// A terminate is the operator's way past such a page.
func (t EntityTurn) SkipPageIfTerminated() (skipped bool) {
	if t.inbox().Overflow.Pages[0].Failure == nil {
		return false
	}
	t.takeFirstPage(nil)
	return true
}

func (t EntityTurn) takeFirstPage(messages []history.Message) {
	o := t.inbox().Overflow
	t.takeFromOverflow(messages, o.Pages[0].Failure)
	o.Pages = o.Pages[1:]
}

// takeFromOverflow adds messages to the queue. With a failure, it fails the operations among them instead.
func (t EntityTurn) takeFromOverflow(messages []history.Message, failure *history.Failure) {
	inbox := t.inbox()
	o := inbox.Overflow
	for _, m := range messages {
		withdrawal := -1
		if m.Event.Kind == history.LockRequested {
			withdrawal = slices.Index(o.Withdrawn, senderOf(m))
		}
		switch {
		case withdrawal >= 0:
			o.Withdrawn = slices.Delete(o.Withdrawn, withdrawal, withdrawal+1)
		case isOperation(m) && failure != nil:
			t.fail(m, failure)
		default:
			inbox.Queue = append(inbox.Queue, m)
		}
	}
	t.checkpoint.touch()
	t.advanceLock()
}
