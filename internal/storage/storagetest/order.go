package storagetest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// sendItems sends one work item for each label of the form ACTIVITY:GROUP or ACTIVITY:GROUP:PRIORITY. Only the first
// letter of a group counts, so that digits can number its items.
func (s suite) sendItems(hub *storage.Hub, labels string) {
	s.Helper()
	var out []storage.Outgoing
	for label := range strings.FieldsSeq(labels) {
		parts := append(strings.Split(label, ":"), "0")
		priority, err := strconv.Atoi(parts[2])
		s.is(err, nil)
		group := parts[1][:1]
		out = append(out, storage.Outgoing{
			Queue: work, Body: []byte(parts[1]), Instance: group, Activity: parts[0], Group: group, Priority: priority,
		})
	}
	s.send(hub, out...)
}

func (s suite) expectFiltered(hub *storage.Hub, filter storage.Filter, limit int, want string) []storage.Item {
	s.Helper()
	items, err := hub.Queues.Receive(s.Context(), work, reader(1), limit, filter)
	s.is(err, nil)
	same(s, "work items received", s.labels(hub, items), want)
	return items
}

func (s suite) openSorting() *storage.Hub {
	hub := s.open("hub")
	same(s, "whether the back end sorts", hub.Traits.Sorts, !s.lacks.Sorts)
	return hub
}

func (s suite) namedQueues() {
	hub := s.open("hub")
	gpu, longest := storage.Named("gpu"), storage.Named(strings.Repeat("x", limit.QueueChars))
	s.expect(hub, gpu, reader(1), 9, "")
	same(s, "count of a queue without a message", s.count(hub, gpu), 0)

	s.sendAll(hub, longest, "x")
	s.sendAll(hub, gpu, "a b")
	s.sendAll(hub, work, "c")
	named, err := hub.Queues.List(s.Context())
	s.is(err, nil)
	same(s, "named queues", named, []storage.Queue{gpu, longest})
	named, err = s.open("hub2").Queues.List(s.Context())
	s.is(err, nil)
	same(s, "named queues of another hub", named, nil)

	s.expect(hub, work, reader(1), 9, "c")
	items := s.expect(hub, gpu, reader(1), 9, "a b")
	same(s, "queue of an item", items[0].Queue, gpu)
	s.update(hub, storage.Update{Item: items[0], Release: true}, nil)
	s.is(hub.Queues.Delete(s.Context(), items[1:]), nil)
	s.expect(hub, gpu, reader(2), 9, "a")

	s.is(hub.Delete(s.Context()), nil)
	same(s, "count in a hub that was created again", s.count(s.open("hub"), longest), 0)
}

func (s suite) lines() {
	hub := s.openSorting()
	if s.lacks.Sorts {
		return
	}
	s.sendItems(hub, "A:a1 A:a2 A:a3 A:a4 A:a5")
	s.sendItems(hub, "A:a6")
	s.expect(hub, work, reader(1), 1, "a1")
	s.sendItems(hub, "A:b1 A:b2")
	s.sendItems(hub, "A:c1 A:d1:5 A:e1:-1 A:f1:9")

	found, _, err := hub.Queues.Find(s.Context(), work, "b", "", 9)
	s.is(err, nil)
	ahead, err := hub.Queues.CountAhead(s.Context(), found[0])
	s.is(err, nil)
	same(s, "number ahead of "+s.labels(hub, found[:1]), ahead, 4)
	s.expect(hub, work, reader(1), 99, "f1 d1 a2 a3 b1 c1 a4 b2 a5 a6 e1")

	// The lines take turns, from one receive to the next too.
	s.sendItems(hub, "B:b1 B:b2 B:b3 C:c1 C:c2 D:d1 D:e1:1")
	s.expectFiltered(hub, storage.Filter{After: "B"}, 3, "e1 c1 d1")
	s.expectFiltered(hub, storage.Filter{After: "D"}, 9, "b1 c2 b2 b3")
}

func (s suite) filters() {
	hub := s.openSorting()
	if s.lacks.Sorts {
		return
	}
	s.sendItems(hub, "A:a1 A:a2 A:a3 B:b1 C:c1 C:c2")
	s.expectFiltered(hub, storage.Filter{Room: map[string]int{}}, 9, "")
	s.expectFiltered(hub, storage.Filter{Room: map[string]int{"A": 2}}, 9, "a1 a2")
	s.expectFiltered(hub, storage.Filter{Room: map[string]int{"A": 0}, OtherRoom: 1}, 9, "b1 c1")
	s.expectFiltered(hub, storage.Filter{MinWait: time.Hour}, 9, "")
	s.expectFiltered(hub, storage.Filter{}, 9, "a3 c2")

	// A work item without a name passes every filter, until a release names it.
	s.sendItems(hub, ":n1")
	onlyA := storage.Filter{Room: map[string]int{"A": 9}}
	item := s.expectFiltered(hub, onlyA, 9, "n1")[0]
	s.update(hub, storage.Update{Item: item, Release: true, Activity: "N"}, nil)
	s.expectFiltered(hub, onlyA, 9, "")
	s.expectFiltered(hub, storage.Filter{Room: map[string]int{"N": 1}}, 9, "n1")
}

func (s suite) newcomers() {
	hub, q := s.openSorting(), storage.Control(0)
	sendTo := func(group string, priority int, labels ...string) {
		var out []storage.Outgoing
		for _, label := range labels {
			out = append(out, storage.Outgoing{Queue: q, Body: []byte(label), Group: group, Priority: priority})
		}
		s.send(hub, out...)
	}
	newcomers := func() []string {
		groups, err := hub.Queues.Newcomers(s.Context(), q, reader(1), 9)
		s.is(err, nil)
		return slices.Compact(slices.Sorted(slices.Values(groups)))
	}
	if s.lacks.Sorts {
		sendTo("a", 0, "a1")
		same(s, "newcomers", newcomers(), nil)
		return
	}

	sendTo("urgent", 1, "u1")
	sendTo("early", 0, "e1")
	sendTo("late", 0, "l1")
	sendTo("flood", 0, slices.Repeat([]string{"f"}, storage.NewcomerWindow)...)
	sendTo("late", 0, "l2", "l3")
	s.send(hub, storage.Outgoing{Queue: q, Body: []byte("t"), Group: "timer", Delay: time.Hour})
	same(s, "newcomers", newcomers(), []string{"flood", "late", "urgent"})

	items, err := hub.Queues.ReceiveGroups(s.Context(), q, reader(1), []string{"late", "timer", "urgent"}, 2)
	s.is(err, nil)
	same(s, "first messages of the groups", slices.Sorted(strings.FieldsSeq(s.labels(hub, items))),
		[]string{"l1", "l2", "u1"})
	same(s, "newcomers once their messages are locked", newcomers(), []string{"flood", "late"})
	s.expect(hub, q, reader(1), 2, "e1 f")
}

func (s suite) format() {
	hub, other := s.open("hub"), s.open("hub")
	if hub.Format == nil {
		return // No release has stored such a hub in an earlier format.
	}
	version := func(of *storage.Hub) int {
		v, err := of.Format.Version(s.Context())
		s.is(err, nil)
		return v
	}
	s.fill(hub)
	same(s, "version of a new hub", version(other), storage.FirstFormat)
	for range 2 {
		s.is(hub.Format.Raise(s.Context()), nil)
	}
	same(s, "version that another process sees", version(other), storage.LatestFormat)
	same(s, "version after reopening", version(s.open("hub")), storage.LatestFormat)
	same(s, "contents", s.contents(s.open("hub")), 3)
}
