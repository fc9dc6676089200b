package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/tracking"
)

// An entity takes in every message as it comes, since one that was put back could be overtaken. What
// its queue has no room for goes to the overflow, in pages that are stored as blobs. So the
// head and a worker's memory stay bounded however far behind the entity is, and the order is kept.

// A page is closed once it has either of these.
const (
	pageMessages = 1000
	pageBytes    = 1 << 20
)

// overflow holds the messages that follow an entity's queue. Its JSON form is stored.
//
//json:label stored/entity-overflow
type overflow struct {
	Pages []page `json:"pages,omitzero"`
	// Tail is the page that is still open.
	Tail []history.Message `json:"tail,omitzero"`
	// Withdrawn lists the sections whose requests for the lock are in the overflow, and are void.
	Withdrawn []holder `json:"withdrawn,omitzero"`
}

// page is a run of messages.
//
//json:label stored/overflow-page
type page struct {
	// Messages is their JSON form. Blobs lists the references among their payloads, which must not be deleted yet.
	Messages history.Payload   `json:"messages"`
	Blobs    []history.Payload `json:"blobs,omitzero"`
	Count    int               `json:"count"`
	// Failure, if set, is the outcome of its operations: the entity was terminated while they waited.
	Failure *history.Failure `json:"failure,omitzero"`
}

func (d *desk) isFull() bool { return len(d.Queue) >= deskMessages || d.queueBytes >= deskBytes }

// overflows reports whether a message must wait behind the queue. What the lock's holder sends
// never does, since all the others wait for it.
func (d *desk) overflows(m history.Message) bool {
	fromHolder := d.Holder != nil && *d.Holder == holderOf(m)
	return !fromHolder && (d.Overflow != nil || d.isFull())
}

// needsRefill reports whether the queue has room for a page of the overflow.
func (d *desk) needsRefill() bool {
	return d.Overflow != nil && len(d.Queue) <= deskMessages-pageMessages && bytesOf(d.Queue) < deskBytes
}

// spill adds a message to the overflow. A release must not wait there, since its request may be granted first.
func (d *desk) spill(m history.Message) {
	if d.Overflow == nil {
		d.Overflow = new(overflow)
	}
	o := d.Overflow
	if m.Event.Kind == history.LockReleased {
		o.Withdrawn = append(o.Withdrawn, holderOf(m))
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
	p := page{Messages: history.TextPayload(string(text)), Count: len(o.Tail)}
	for _, m := range o.Tail {
		if m.Event.Payload.Blob() != "" {
			p.Blobs = append(p.Blobs, m.Event.Payload)
		}
	}
	o.Pages, o.Tail = append(o.Pages, p), nil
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
	n := len(o.Tail)
	for _, p := range o.Pages {
		n += p.Count
	}
	return n
}

// payloads returns those that the head holds for the overflow, which may be nil.
func (o *overflow) payloads() []*history.Payload {
	if o == nil {
		return nil
	}
	all := payloadsOf(o.Tail)
	for i := range o.Pages {
		p := &o.Pages[i]
		all = append(all, &p.Messages)
		for j := range p.Blobs {
			all = append(all, &p.Blobs[j])
		}
	}
	return all
}

// refill moves the first page of an entity's overflow to its queue, if that has room.
func (l *Ledger) refill(ctx context.Context, c *checkpoint) error {
	d := c.notes.Desk
	if !d.needsRefill() {
		return nil
	}
	o := d.Overflow
	if len(o.Pages) == 0 {
		c.takeOverflow(o.Tail, nil)
		d.Overflow = nil
		return nil
	}
	first := o.Pages[0]
	messages, err := l.readPage(ctx, c.record, first)
	// A terminate is the way past a page that cannot be read.
	if err != nil && (first.Failure == nil || !errors.Is(err, tracking.ErrCorrupt)) {
		return err
	}
	c.takeOverflow(messages, first.Failure)
	o.Pages = o.Pages[1:]
	return nil
}

func (l *Ledger) readPage(ctx context.Context, r *record, p page) ([]history.Message, error) {
	if err := l.explainLoss(ctx, r, l.large.ResolveState(ctx, &p.Messages)); err != nil {
		return nil, err
	}
	var messages []history.Message
	if err := json.Unmarshal([]byte(p.Messages.Text()), &messages); err != nil {
		return nil, fmt.Errorf("%w: a page of its waiting operations cannot be decoded", tracking.ErrCorrupt)
	}
	return messages, nil
}

// takeOverflow adds messages of the overflow to the queue. With a failure, it fails the operations instead.
func (c *checkpoint) takeOverflow(messages []history.Message, failure *history.Failure) {
	d := c.notes.Desk
	for _, m := range messages {
		switch {
		case m.Event.Kind == history.LockRequested && slices.Contains(d.Overflow.Withdrawn, holderOf(m)):
			i := slices.Index(d.Overflow.Withdrawn, holderOf(m))
			d.Overflow.Withdrawn = slices.Delete(d.Overflow.Withdrawn, i, i+1)
		case isOperation(m) && failure != nil:
			c.answer(m, executor.Result{Failure: failure})
		default:
			d.Queue = append(d.Queue, m)
		}
	}
	c.touch()
	c.advance()
}
