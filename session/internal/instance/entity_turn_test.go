package instance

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
		signal := history.Event{Kind: history.EntitySignaled, Time: now}
		messages = append(messages, history.Message{ID: id, After: after, Event: signal})
	}
	return messages
}

func newEntity() *Checkpoint {
	return NewCheckpoint(Empty("@e@k"), Conditions{Now: now, Redelivers: true})
}

func queued(c *Checkpoint) (order string) {
	for _, m := range c.state.Inbox.nextOperations() {
		order += m.ID
	}
	return order
}

func TestInboxRestoresEachSendersOrder(t *testing.T) {
	c := newEntity()
	for _, step := range []struct {
		later         time.Duration
		arrive, order string
	}{
		{0, "c<b x y<x", "xy"},
		{0, "d<c b<a", "xy"},
		{0, "a", "xyabcd"},
		{0, "e<d g<f h<g", "xyabcde"},
		{longestEarlyWait - 1, "", "xyabcde"},
		{1, "", "xyabcdegh"},
	} {
		c.Now = c.Now.Add(step.later)
		for _, seen := range c.newSeen { // as a commit does
			c.seen.add(seen)
		}
		c.Entity().Receive(signals(step.arrive))
		if queued(c) != step.order {
			t.Fatalf("after %+v the order is %s", step, queued(c))
		}
	}
}

func TestFullInboxOverflowsAllButWhatItsHolderSends(t *testing.T) {
	c := newEntity()
	c.Entity().Receive(nil)
	d, batch := c.state.Inbox, signals("x y z")
	d.Queue = slices.Repeat(signals("old"), maxQueued)
	batch[1].Event.Section = "the holder's"
	d.Holder = new(senderOf(batch[1]))
	c.Entity().Receive(batch)
	if last := d.Queue[len(d.Queue)-1]; last.ID != "y" || len(d.Overflow.Tail) != 2 {
		t.Errorf("the queue ends with %s, and the overflow is %+v", last.ID, d.Overflow)
	}
}
