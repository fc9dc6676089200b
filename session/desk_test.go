package session

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
)

// signals reads words such as "b<a", which is message b that was sent after message a.
func signals(text string) (messages []history.Message) {
	for word := range strings.FieldsSeq(text) {
		id, after, _ := strings.Cut(word, "<")
		messages = append(messages, history.Message{ID: id, After: after, Event: history.Event{Kind: history.EntitySignaled, Time: now}})
	}
	return messages
}

func newEntity() *checkpoint {
	return &checkpoint{record: &record{id: "@e@k", whole: true}, situation: situation{now: now, copies: true}}
}

func queued(c *checkpoint) (order string) {
	for _, m := range c.notes.Desk.next() {
		order += m.ID
	}
	return order
}

func TestDeskRestoresEachSendersOrder(t *testing.T) {
	c := newEntity()
	for _, step := range []struct {
		later         time.Duration
		arrive, order string
	}{
		{0, "c<b x y<x", "xy"},
		{0, "d<c b<a", "xy"},
		{0, "a", "xyabcd"},
		{0, "e<d g<f h<g", "xyabcde"},
		{earlyLimit - 1, "", "xyabcde"},
		{1, "", "xyabcdegh"},
	} {
		c.now = c.now.Add(step.later)
		for _, seen := range c.newSeen { // as a commit does
			c.seen.add(seen)
		}
		if c.file(signals(step.arrive)); queued(c) != step.order {
			t.Fatalf("after %+v the order is %s", step, queued(c))
		}
	}
}

func TestFullDeskSpillsAllButWhatItsHolderSends(t *testing.T) {
	c := newEntity()
	c.file(nil)
	d, batch := c.notes.Desk, signals("x y z")
	d.Queue = slices.Repeat(signals("old"), deskMessages)
	batch[1].Event.Section = "the holder's"
	d.Holder = new(holderOf(batch[1]))
	c.file(batch)
	if last := d.Queue[len(d.Queue)-1]; last.ID != "y" || len(d.Overflow.Tail) != 2 {
		t.Errorf("the queue ends with %s, and the overflow is %+v", last.ID, d.Overflow)
	}
}
