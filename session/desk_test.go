package session

import (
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

func TestFullDeskTakesOnlyWhatLetsOthersGoOn(t *testing.T) {
	c := newEntity()
	c.file(signals("b<a"))
	c.notes.Desk.Queue = make([]history.Message, deskMessages)
	var batch []arrival
	for _, m := range signals("x a y z") {
		batch = append(batch, arrival{Message: m})
	}
	batch[2].Event.Section = "the holder's"
	batch[3].Event.Kind = history.LockReleased
	var got []string
	for _, v := range triage(c.record, c.situation, batch) {
		got = append(got, v.String())
	}
	if text := strings.Join(got, ", "); text != "put back, run, run, run" {
		t.Error(text)
	}
}
