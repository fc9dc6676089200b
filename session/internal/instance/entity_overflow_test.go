package instance

import (
	"strconv"
	"testing"

	"github.com/taskhub-go/durable/history"
)

// pagedEntity takes an entity through turns, and counts the bytes that its commits would write.
type pagedEntity struct {
	*testing.T
	record  *Record
	pages   []string
	written int
}

func (*pagedEntity) Offload(...*history.Payload) {}

func (e *pagedEntity) OffloadState(state *history.Payload) { e.written += len(state.Text()) }

func (e *pagedEntity) OffloadAnySize(p *history.Payload) {
	e.written += len(p.Text())
	e.pages = append(e.pages, p.Text())
	*p = history.BlobPayload(strconv.Itoa(len(e.pages) - 1))
}

// turn takes in messages, and returns those that the entity sends.
func (e *pagedEntity) turn(messages ...history.Message) []history.Message {
	c := NewCheckpoint(e.record, Conditions{Now: now})
	entity := c.Entity()
	entity.Receive(messages)
	for page, due := entity.NextPage(false); due; page, due = entity.NextPage(false) {
		if i, err := strconv.Atoi(page.Blob()); err == nil {
			page = history.TextPayload(e.pages[i])
		}
		if err := entity.Refill(page); err != nil {
			e.Fatal(err)
		}
	}
	entity.MakePages()
	entity.UpdateStatus()
	if _, err := c.Encode(e, false); err != nil {
		e.Fatal(err)
	}
	return c.Outgoing()
}

func lockMessage(kind history.Kind, sender int) history.Message {
	name := strconv.Itoa(sender)
	e := history.Event{Kind: kind, Section: "s"}
	return history.Message{ID: string(kind) + name, From: history.Address{InstanceID: name}, Event: e}
}

// passLockAround has senders ask for a lock, so many in each turn, and then release it one by one. It returns the bytes
// that are written.
func passLockAround(t *testing.T, senders, perTurn int) int {
	e := &pagedEntity{T: t, record: Empty("@e@k")}
	for first := 0; first < senders; first += perTurn {
		var requests []history.Message
		for i := first; i < min(first+perTurn, senders); i++ {
			requests = append(requests, lockMessage(history.LockRequested, i))
		}
		e.turn(requests...)
	}
	for i := range senders - 1 {
		sent := e.turn(lockMessage(history.LockReleased, i))
		if len(sent) != 1 || sent[0].To.InstanceID != strconv.Itoa(i+1) {
			t.Fatalf("after the release of %d the entity sends %+v", i, sent)
		}
	}
	return e.written
}

func TestBytesWrittenGrowWithTheRequestsForALock(t *testing.T) {
	for _, perTurn := range []int{5, 1000} {
		few, many := passLockAround(t, 100, perTurn), passLockAround(t, 1000, perTurn)
		if many > 12*few {
			t.Errorf("with %d in a turn, 100 requests write %d bytes, and 1,000 write %d", perTurn, few, many)
		}
	}
}

func TestTerminateFailsOnlyTheOperationsThatWereInTheOverflow(t *testing.T) {
	calls := func(first, count int) (messages []history.Message) {
		for i := range count {
			m := lockMessage(history.EntityCalled, first+i)
			m.Event.Section = ""
			messages = append(messages, m)
		}
		return messages
	}
	e := &pagedEntity{T: t, record: Empty("@e@k")}
	e.turn(lockMessage(history.LockRequested, 0), lockMessage(history.LockRequested, 1))
	e.turn(calls(100, 100)...)
	e.turn(calls(200, 5)...)
	c := NewCheckpoint(e.record, Conditions{Now: now})
	c.Entity().Receive([]history.Message{{Event: history.Event{Kind: history.ExecutionTerminated}}})
	if !c.EntityHasWork() {
		t.Fatal("the operations in the overflow wait for the next holder")
	}

	failed := 0
	for _, m := range append(c.Outgoing(), e.turn(calls(300, 7)...)...) {
		if m.Event.Kind == history.EntityFailed {
			failed++
		}
	}
	if backlog := e.record.Instance().Backlog; failed != 105 || backlog != 7 {
		t.Errorf("%d operations have failed, and %d wait", failed, backlog)
	}
}
