package storagetest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

var work = storage.WorkItems

func reader(n int64) storage.Lock { return storage.Lock{Reader: n, For: 10 * time.Second} }

// send takes each body as a label, and wraps it in an envelope, since a back end may order messages by their envelopes.
func (s suite) send(hub *storage.Hub, out ...storage.Outgoing) []storage.Item {
	s.Helper()
	for i, o := range out {
		m := history.Message{
			ID:    ids.New(),
			To:    history.Address{InstanceID: "a"},
			Event: history.Event{Kind: history.EventRaised, Name: string(o.Body)},
		}
		if o.Delay > 0 {
			m.Due = ids.Now().Add(o.Delay)
		}
		var err error
		out[i].Body, err = hub.EnvelopeFormat.Encode(storage.Envelope{Message: m})
		s.is(err, nil)
	}
	items, err := hub.Queues.Send(s.Context(), out)
	s.is(err, nil)
	same(s, "number of items sent", len(items), len(out))
	return items
}

func (s suite) label(hub *storage.Hub, item storage.Item) string {
	e, err := hub.EnvelopeFormat.Decode(item.Body)
	if err != nil {
		s.Error(err)
	}
	return e.Event.Name
}

func (s suite) relabel(hub *storage.Hub, item *storage.Item, label string) {
	e, err := hub.EnvelopeFormat.Decode(item.Body)
	s.is(err, nil)
	e.Event.Name = label
	item.Body, err = hub.EnvelopeFormat.Encode(e)
	s.is(err, nil)
}

func (s suite) sendAll(hub *storage.Hub, q storage.Queue, bodies string) {
	s.Helper()
	for body := range strings.FieldsSeq(bodies) {
		s.send(hub, storage.Outgoing{Queue: q, Body: []byte(body)})
	}
}

// expect receives up to limit messages, and checks their bodies.
func (s suite) expect(hub *storage.Hub, q storage.Queue, lock storage.Lock, limit int, want string) []storage.Item {
	s.Helper()
	items, err := hub.Queues.Receive(s.Context(), q, lock, limit, storage.Filter{})
	s.is(err, nil)
	same(s, "messages received from "+q.String(), s.labels(hub, items), want)
	return items
}

func (s suite) labels(hub *storage.Hub, items []storage.Item) string {
	var labels []string
	for _, item := range items {
		labels = append(labels, s.label(hub, item))
	}
	return strings.Join(labels, " ")
}

func (s suite) count(hub *storage.Hub, q storage.Queue) int {
	s.Helper()
	n, err := hub.Queues.Count(s.Context(), q)
	s.is(err, nil)
	return n
}

func (s suite) update(hub *storage.Hub, u storage.Update, want error) storage.Item {
	s.Helper()
	updated := hub.Queues.Update(s.Context(), []storage.Update{u})[0]
	s.is(updated.Err, want)
	u.Item.Receipt = updated.Receipt
	return u.Item
}

func (s suite) order() {
	hub := s.open("hub")
	s.sendAll(hub, storage.Control(0), "a b c d e")
	s.sendAll(hub, storage.Control(1), "other")
	s.expect(hub, work, reader(1), 9, "")
	first := s.expect(hub, storage.Control(0), reader(1), 2, "a b")
	s.expect(hub, storage.Control(0), reader(1), 9, "c d e")
	s.expect(hub, storage.Control(0), reader(1), 9, "")
	for range 2 {
		s.is(hub.Queues.Delete(s.Context(), first), nil)
	}
	same(s, "count", s.count(hub, storage.Control(0)), 3)

	// A key that has been deleted never comes to mean another message.
	last := s.expect(hub, storage.Control(1), reader(1), 9, "other")
	s.is(hub.Queues.Delete(s.Context(), last), nil)
	s.sendAll(hub, storage.Control(1), "next")
	s.is(hub.Queues.Delete(s.Context(), last), nil)
	s.expect(hub, storage.Control(1), reader(1), 9, "next")
}

func (s suite) locks() {
	hub := s.open("hub")
	item := s.send(hub, storage.Outgoing{Queue: work, Body: []byte("a"), Lock: reader(1)})[0]
	s.expect(hub, work, reader(2), 9, "")
	time.Sleep(8 * time.Second)
	s.relabel(hub, &item, "b")
	item = s.update(hub, storage.Update{Item: item, Hide: 10 * time.Second}, nil)
	time.Sleep(9 * time.Second)
	s.expect(hub, work, reader(2), 9, "")
	time.Sleep(time.Second)

	second := s.expect(hub, work, reader(2), 9, "b")[0]
	same(s, "key on redelivery", second.Key, item.Key)
	wantDeliveries := 2
	if s.lacks.LockedWrites {
		wantDeliveries = 1
	}
	same(s, "deliveries", second.Deliveries, wantDeliveries)
	s.update(hub, storage.Update{Item: item, Hide: time.Hour}, storage.ErrLockLost)
	s.update(hub, storage.Update{Item: item, Release: true}, storage.ErrLockLost)
	time.Sleep(10 * time.Second)
	third := s.expect(hub, work, reader(3), 9, "b")
	same(s, "deliveries", third[0].Deliveries, second.Deliveries+1)

	// A lock that has run out can be renewed while nobody else has taken it.
	time.Sleep(time.Minute)
	third[0] = s.update(hub, storage.Update{Item: third[0], Hide: time.Second}, nil)
	s.is(hub.Queues.Delete(s.Context(), third), nil)
	s.update(hub, storage.Update{Item: third[0], Hide: time.Second}, storage.ErrLockLost)
}

func (s suite) delays() {
	hub := s.open("hub")
	s.send(hub,
		storage.Outgoing{Body: []byte("late"), Delay: 3 * time.Hour},
		storage.Outgoing{Body: []byte("timer"), Delay: time.Hour})
	same(s, "count", s.count(hub, storage.Control(0)), 2)
	time.Sleep(time.Hour - time.Microsecond)
	s.expect(hub, storage.Control(0), reader(1), 9, "")
	s.sendAll(hub, storage.Control(0), "before")
	time.Sleep(time.Hour)
	s.sendAll(hub, storage.Control(0), "after")
	time.Sleep(30 * 24 * time.Hour)
	s.expect(hub, storage.Control(0), reader(1), 9, "before timer after late")
}

func (s suite) release() {
	hub := s.open("hub")
	s.send(hub, storage.Outgoing{Queue: work, Body: []byte("timer"), Delay: time.Hour})
	s.sendAll(hub, work, "a b c d")
	items := s.expect(hub, work, reader(1), 3, "a b c")
	s.relabel(hub, &items[0], "A")
	s.update(hub, storage.Update{Item: items[0], Release: true}, nil)
	s.update(hub, storage.Update{Item: items[1], Release: true, Hide: time.Second}, nil)
	s.update(hub, storage.Update{Item: items[2], Release: true, Hide: time.Minute}, nil)
	s.expect(hub, work, reader(2), 9, "A d")
	time.Sleep(time.Second)
	s.expect(hub, work, reader(2), 9, "b")
	s.is(hub.Queues.Reveal(s.Context(), work), nil)
	if s.lacks.Reveal {
		s.expect(hub, work, reader(2), 9, "")
		time.Sleep(time.Minute)
		s.expect(hub, work, reader(2), 9, "A b c d")
		return
	}
	s.expect(hub, work, reader(2), 9, "c")
}

func (s suite) search() {
	hub := s.open("hub")
	activity := func(body, instance string) storage.Outgoing {
		return storage.Outgoing{Queue: work, Body: []byte(body), Instance: instance}
	}
	s.send(hub, activity("locked", "a"))
	s.expect(hub, work, reader(1), 1, "locked")
	s.send(hub, activity("first", "a"), activity("other", "b"), activity("second", "a"))
	s.send(hub, storage.Outgoing{Body: []byte("timer"), Instance: "a", Delay: time.Hour})
	find := func(q storage.Queue) (all []storage.Item, labels []string) {
		token := ""
		for {
			items, next, err := hub.Queues.Find(s.Context(), q, "a", token, 1)
			s.is(err, nil)
			for _, item := range items {
				all = append(all, item)
				labels = append(labels, s.label(hub, item))
			}
			if next == "" {
				slices.Sort(labels)
				return all, labels
			}
			token = next
		}
	}
	waiting, labels := find(work)
	if s.lacks.Find {
		same(s, "messages found", labels, nil)
		return
	}
	same(s, "messages found", labels, []string{"first", "second"})

	s.expect(hub, work, reader(2), 1, "first")
	taken, err := hub.Queues.Take(s.Context(), waiting, reader(3))
	s.is(err, nil)
	same(s, "messages taken", len(taken), 1)
	same(s, "the one taken", s.label(hub, taken[0]), "second")
	same(s, "its deliveries", taken[0].Deliveries, 1)
	s.expect(hub, work, reader(2), 9, "other")

	timers, _ := find(storage.Control(0))
	s.is(hub.Queues.Delete(s.Context(), timers), nil)
	same(s, "timers left", s.count(hub, storage.Control(0)), 0)
}

func (s suite) takeover() {
	hub := s.open("hub")
	s.sendAll(hub, storage.Control(0), "a b c")
	s.expect(hub, storage.Control(0), reader(1), 2, "a b")
	if s.lacks.Takeover {
		time.Sleep(reader(1).For)
	}
	s.expect(s.open("hub"), storage.Control(0), reader(2), 9, "a b c")
}

func (s suite) race() {
	hub := s.open("hub")
	var want []string
	for i := range 100 {
		want = append(want, fmt.Sprintf("%03d", i))
	}
	s.sendAll(hub, work, strings.Join(want, " "))
	got := make([][]string, 4)
	var wg sync.WaitGroup
	for i := range got {
		own := s.open("hub")
		lock := storage.Lock{Reader: int64(i + 1), For: time.Hour}
		wg.Go(func() {
			for {
				items, err := own.Queues.Receive(s.Context(), work, lock, 3, storage.Filter{})
				if err != nil {
					s.Error(err)
				}
				if len(items) == 0 {
					return
				}
				for _, item := range items {
					got[i] = append(got[i], s.label(own, item))
				}
			}
		})
	}
	wg.Wait()
	same(s, "what racing readers got between them", slices.Sorted(slices.Values(slices.Concat(got...))), want)
}

func (s suite) bodies() {
	hub := s.open("hub")
	for _, body := range []string{
		"plain", "YmFzZQ==", "\xff{\x00", "{\r\n\uFFFE}", " {} ", `{"é订😀":"<&>'"}`,
		"{" + strings.Repeat("😀", hub.Traits.MessageBytes/4),
		"{" + strings.Repeat(`"`, hub.Traits.MessageBytes),
		"{" + strings.Repeat("&", hub.Traits.MessageBytes),
	} {
		_, err := hub.Queues.Send(s.Context(), []storage.Outgoing{{Body: []byte(body)}})
		s.is(err, nil)
		items, err := hub.Queues.Receive(s.Context(), storage.Control(0), reader(1), 9, storage.Filter{})
		s.is(err, nil)
		s.update(hub, storage.Update{Item: items[0], Release: true}, nil)
		items, err = hub.Queues.Receive(s.Context(), storage.Control(0), reader(1), 9, storage.Filter{})
		s.is(err, nil)
		same(s, "body", string(items[0].Body), body)
		s.is(hub.Queues.Delete(s.Context(), items), nil)
	}
}

// envelopes checks that every field survives on every kind of event.
func (s suite) envelopes() {
	format := s.open("hub").EnvelopeFormat
	at := time.Date(2030, 1, 2, 3, 4, 5, 6000, time.UTC)
	to := history.Address{InstanceID: "a/b", Incarnation: "i", ExecutionID: "x"}
	failure := &history.Failure{
		Type:         "T",
		Message:      "m",
		Codes:        []history.ErrorCode{"A"},
		Stack:        "s",
		NonRetriable: true,
		Cause:        &history.Failure{},
	}
	for _, kind := range []history.Kind{
		history.ExecutionStarted, history.ExecutionTerminated,
		history.TaskScheduled, history.TaskCompleted, history.TaskFailed, history.TaskStalled,
		history.ChildCompleted, history.ChildFailed,
		history.TimerFired, history.EventRaised, history.Wake, "OfALaterRelease",
	} {
		bare := history.Event{Kind: kind}
		full := history.Event{
			Kind:      kind,
			Time:      at,
			Step:      3,
			Name:      "é<\u2028",
			Version:   "1",
			Payload:   history.TextPayload("\x00\uFFFF"),
			Status:    history.Failed,
			Failure:   failure,
			FireAt:    time.Unix(0, 1).UTC(),
			Target:    to,
			Parent:    &history.Parent{Address: to, Name: "P", Step: 1},
			Tags:      map[string]string{"$type": "t", "k": ""},
			Attempt:   2,
			FirstStep: 1,
			Recursive: true,
		}
		for _, want := range []storage.Envelope{
			{Message: history.Message{ID: ids.New(), To: history.Address{InstanceID: "a"}, Event: bare}},
			{
				Message: history.Message{ID: "m", To: to, From: to, Event: full, Due: at, Keyed: true},
				Counts:  storage.Counts{Returns: 1, Tries: 2, Crashes: 3},
			},
			{Message: history.Message{ID: "m", To: to, Event: bare}, Blob: "b", Counts: storage.Counts{Tries: 1}},
		} {
			body, err := format.Encode(want)
			s.is(err, nil)
			got, err := format.Decode(body)
			s.is(err, nil)
			got.Sequence = 0
			same(s, "envelope", got, want)
		}
	}
}

func (s suite) peekAndGauge() {
	hub := s.open("hub")
	for _, o := range []storage.Outgoing{
		{Body: []byte("a")}, {Body: []byte("b")}, {Body: []byte("delayed"), Delay: time.Minute},
		{Body: []byte("locked"), Lock: storage.Lock{Reader: 1, For: 2 * time.Minute}},
	} {
		o.Queue = storage.Control(1)
		s.send(hub, o)
	}
	wantDelayed := map[string]bool{"a": false, "b": false}
	locked := 0
	if hub.Traits.PeekLimit == 0 {
		wantDelayed["delayed"] = true
		wantDelayed["locked"] = false
		locked = 1
	}
	delayed := map[string]bool{}
	token := ""
	for {
		found, next, err := hub.Queues.Peek(s.Context(), storage.Control(1), token, 3)
		s.is(err, nil)
		for _, peeked := range found {
			e, err := hub.EnvelopeFormat.Decode(peeked.Body)
			s.is(err, nil)
			delayed[e.Event.Name] = peeked.Delayed
		}
		if next == "" {
			break
		}
		token = next
	}
	same(s, "which are delayed", delayed, wantDelayed)

	// The delay ends in the first minute, and the lock in the second.
	for _, want := range []storage.Gauge{
		{Due: 2, Locked: locked},
		{Due: 3, Locked: locked, Oldest: time.Minute},
		{Due: 4, Oldest: 2 * time.Minute},
	} {
		g, err := hub.Queues.Gauge(s.Context(), storage.Control(1))
		s.is(err, nil)
		g.Oldest = g.Oldest.Truncate(time.Minute)
		same(s, "gauge", g, want)
		time.Sleep(62 * time.Second)
	}
}
