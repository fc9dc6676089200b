// Package trackingtest tells whether a [tracking.Store] keeps its contract:
//
//	func TestStore(t *testing.T) {
//		trackingtest.Run(t, func(t *testing.T) tracking.Store { return newEmptyStore(t) })
//	}
//
// It cannot test that a write survives a power cut. That is for you to make sure of.
package trackingtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// Run tests a store. Each subtest calls open once, and needs an empty store from it.
func Run(t *testing.T, open func(t *testing.T) tracking.Store) {
	t.Helper()
	for _, c := range []struct {
		name string
		test func(suite)
	}{
		{"what is missing reads as zero", suite.missing},
		{"every field survives", suite.roundTrip},
		{"IDs compare byte for byte", suite.ids},
		{"a commit needs the stored version", suite.revisions},
		{"a version never comes back", suite.freshRevisions},
		{"one of racing commits wins", suite.race},
		{"a commit appends, rewrites the tail or replaces", suite.splice},
		{"a commit can be large", suite.large},
		{"a load is a snapshot", suite.snapshot},
		{"seen IDs are kept until forgotten", suite.seen},
		{"a delete removes the whole record", suite.deletion},
		{"records without an instance are listed", suite.vacant},
		{"a row needs the stored version", suite.rowRevisions},
		{"one of racing rows wins", suite.rowRace},
		{"rows and records are independent", suite.independence},
		{"queries select", suite.queries},
		{"pages cover every row once", suite.paging},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(suite{t, open(t)}) })
	}
}

type suite struct {
	t     *testing.T
	store tracking.Store
}

var epoch = time.Date(2030, 1, 2, 3, 4, 5, 678901000, time.UTC)

// awkward has characters that SQL, URLs, JSON or patterns treat specially.
const awkward = "'\"\\/ %_*?#^<&>\u2028 é 订单 😀"

func instance(id string) tracking.Instance {
	return tracking.Instance{
		ID:          id,
		Name:        "N",
		Status:      history.Running,
		Incarnation: "i",
		ExecutionID: "x",
		CreatedAt:   epoch,
		UpdatedAt:   epoch,
	}
}

// events returns n events that can be told from all with another label.
func events(label string, n int) []history.Event {
	list := make([]history.Event, n)
	for i := range list {
		list[i] = history.Event{Kind: history.EventRaised, Time: epoch, Name: fmt.Sprint(label, i)}
	}
	return list
}

// change keeps some events of revision v, and adds others.
func change(id string, v tracking.Revision, keep int, add []history.Event) tracking.Change {
	head := tracking.Head{Revision: v, Instance: instance(id), Length: keep + len(add)}
	return tracking.Change{Head: head, Events: add}
}

func (s suite) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s suite) conflict(what string, err error) {
	s.t.Helper()
	if !errors.Is(err, tracking.ErrConflict) {
		s.t.Fatalf("%s: error = %v, want one that wraps ErrConflict", what, err)
	}
}

func same[T any](s suite, what string, got, want T) {
	s.t.Helper()
	bySeenID := cmpopts.SortSlices(func(a, b tracking.Seen) bool { return a.MessageID < b.MessageID })
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), bySeenID); diff != "" {
		s.t.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func (s suite) commit(id string, c tracking.Change) tracking.Revision {
	s.t.Helper()
	v, err := s.store.Commit(s.t.Context(), id, c)
	s.ok(err)
	if v == "" {
		s.t.Fatal("Commit returned an empty version")
	}
	return v
}

func (s suite) load(id string) tracking.Record {
	s.t.Helper()
	r, err := s.store.Load(s.t.Context(), id)
	s.ok(err)
	head, err := s.store.Head(s.t.Context(), id)
	s.ok(err)
	same(s, "Head against Load", head, r.Head)
	return r
}

func (s suite) missing() {
	same(s, "record", s.load("none"), tracking.Record{})
	same(s, "row", s.row("none"), tracking.Row{})
	same(s, "listing", s.list(tracking.Query{}, 10), nil)
}

func (s suite) roundTrip() {
	address := history.Address{InstanceID: "p", Incarnation: "pi", ExecutionID: "px"}
	parent := &history.Parent{Address: address, Name: "P", Step: 7}
	failure := &history.Failure{
		Type:         "T",
		Message:      awkward,
		Codes:        []history.ErrorCode{"A", "B"},
		Stack:        "one\n\ttwo",
		NonRetriable: true,
		Cause:        &history.Failure{Type: "U", Message: "cause"},
	}
	in := tracking.Instance{
		ID:           "a",
		Name:         awkward,
		Version:      "2",
		Status:       history.Failed,
		Stalled:      awkward,
		Incarnation:  "i",
		ExecutionID:  "x",
		Input:        history.TextPayload(awkward + "\x00\n"),
		Output:       history.BlobPayload("a/blob"),
		CustomStatus: history.TextPayload(""),
		Failure:      failure,
		Tags:         map[string]string{awkward: awkward, "empty": ""},
		Parent:       parent,
		CreatedAt:    epoch,
		StartAt:      epoch.Add(time.Hour),
		UpdatedAt:    epoch.Add(time.Microsecond),
		FinishedAt:   epoch.AddDate(100, 0, 0),
	}
	want := tracking.Record{
		Head: tracking.Head{Instance: in, Length: 4, State: history.TextPayload(`{"some":"state"}`)},
		History: []history.Event{
			{
				Kind:      history.ChildCreated,
				Time:      epoch,
				Step:      3,
				Name:      awkward,
				Version:   "1",
				Payload:   in.Input,
				Failure:   failure,
				Status:    history.Failed,
				FireAt:    epoch,
				Target:    parent.Address,
				Parent:    parent,
				Tags:      in.Tags,
				Attempt:   2,
				FirstStep: 1,
				Recursive: true,
			},
			{Kind: history.TaskCompleted, Time: epoch},
			{Kind: history.TaskCompleted, Time: epoch, Payload: history.TextPayload("")},
			{Kind: history.TaskCompleted, Time: epoch, Payload: history.BlobPayload("a/blob")},
		},
		Seen: []tracking.Seen{{MessageID: "m", Stamp: epoch}},
	}
	want.Head.Revision = s.commit("a", tracking.Change{Head: want.Head, Events: want.History, Seen: want.Seen})
	same(s, "record", s.load("a"), want)

	bare := tracking.Head{State: history.BlobPayload("b/state")}
	bare.Revision = s.commit("b", tracking.Change{Head: bare})
	same(s, "record without an instance", s.load("b"), tracking.Record{Head: bare})

	row := tracking.Row{Instance: in, Stub: true}
	row.Revision = s.putRow(row)
	same(s, "row", s.row("a"), row)
	page, err := s.store.Rows(s.t.Context(), tracking.Query{}, "", 10)
	s.ok(err)
	same(s, "listed row", page.Rows, []tracking.Row{row})
}

func (s suite) ids() {
	ids := []string{"a", "A", "a ", " a", "a/b", "a^0b", "é", "e\u0301", awkward, strings.Repeat("😀", 256)}
	for _, id := range ids {
		s.commit(id, change(id, "", 0, events(id, 1)))
		s.putRow(tracking.Row{Instance: instance(id)})
	}
	for _, id := range ids {
		same(s, "history of "+id, s.load(id).History, events(id, 1))
		same(s, "row of "+id, s.row(id).Instance.ID, id)
	}
}

func (s suite) revisions() {
	ctx := s.t.Context()
	first := s.commit("a", change("a", "", 0, events("e", 1)))
	s.commit("a", change("a", first, 1, events("f", 1)))
	want := s.load("a")
	for what, v := range map[string]tracking.Revision{"insert over a record": "", "stale version": first} {
		c := change("a", v, 0, events("bad", 3))
		c.Seen = []tracking.Seen{{MessageID: "bad", Stamp: epoch}}
		_, err := s.store.Commit(ctx, "a", c)
		s.conflict(what, err)
	}
	s.conflict("stale delete", s.store.Delete(ctx, "a", first))
	same(s, "record after refused writes", s.load("a"), want)

	_, err := s.store.Commit(ctx, "b", change("b", want.Head.Revision, 0, nil))
	s.conflict("update of a missing record", err)
	s.conflict("delete of a missing record", s.store.Delete(ctx, "b", want.Head.Revision))
}

func (s suite) freshRevisions() {
	records := map[tracking.Revision]bool{}
	rows := map[tracking.Revision]bool{}
	for range 3 {
		var record, row tracking.Revision
		for range 3 {
			record = s.commit("a", change("a", record, 0, nil))
			row = s.putRow(tracking.Row{Revision: row, Instance: instance("a")})
			if records[record] || rows[row] {
				s.t.Fatalf("record version %q or row version %q was used before", record, row)
			}
			records[record] = true
			rows[row] = true
		}
		s.ok(s.store.Delete(s.t.Context(), "a", record))
		s.ok(s.store.DeleteRow(s.t.Context(), "a", row))
	}
}

// winner has several writers try at once, and returns the only one that succeeded.
func (s suite) winner(write func(label string) error) string {
	s.t.Helper()
	errs := make([]error, 8)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { errs[i] = write(fmt.Sprint(i)) })
	}
	wg.Wait()
	var winners []string
	for i, err := range errs {
		if err == nil {
			winners = append(winners, fmt.Sprint(i))
		} else {
			s.conflict("a loser", err)
		}
	}
	if len(winners) != 1 {
		s.t.Fatalf("writers %v all succeeded on one version, want exactly one", winners)
	}
	return winners[0]
}

func (s suite) race() {
	var want []history.Event
	for range 5 {
		v := s.load("a").Head.Revision
		won := s.winner(func(label string) error {
			_, err := s.store.Commit(s.t.Context(), "a", change("a", v, len(want), events(label, 2)))
			return err
		})
		want = append(want, events(won, 2)...)
		same(s, "history", s.load("a").History, want)
	}
}

func (s suite) splice() {
	var want []history.Event
	var v tracking.Revision
	steps := []struct{ keep, add int }{{0, 3}, {3, 4}, {7, 0}, {5, 4}, {3, 1}, {2, 0}, {0, 1}, {0, 0}, {0, 2}}
	for i, step := range steps {
		add := events(fmt.Sprint(i, "-"), step.add)
		v = s.commit("a", change("a", v, step.keep, add))
		want = slices.Concat(want[:step.keep], add)
		same(s, fmt.Sprintf("history after keeping %d and adding %d", step.keep, step.add), s.load("a").History, want)
	}
}

func (s suite) large() {
	want := events("e", 1500)
	for i := 0; i < len(want); i += 10 {
		want[i].Payload = history.TextPayload(strings.Repeat("x", 30<<10))
	}
	v := s.commit("a", change("a", "", 0, want))
	same(s, "history", s.load("a").History, want)
	s.commit("a", change("a", v, 1234, nil))
	same(s, "history after a cut", s.load("a").History, want[:1234])
}

// snapshot loads a record while it is being rewritten. Each head names the events that belong with it.
func (s suite) snapshot() {
	write := func(v tracking.Revision, round int) (tracking.Revision, error) {
		c := change("a", v, 0, events(fmt.Sprint(round, "-"), 1+round*37%150))
		c.Head.Instance.Name = fmt.Sprint(round, "-")
		return s.store.Commit(s.t.Context(), "a", c)
	}
	v, err := write("", 0)
	s.ok(err)
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for round := 1; round <= 30 && err == nil; round++ {
			v, err = write(v, round)
		}
	}()
	for {
		r, loadErr := s.store.Load(s.t.Context(), "a")
		s.ok(loadErr)
		same(s, "history against its own head", r.History, events(r.Head.Instance.Name, r.Head.Length))
		select {
		case <-done:
			s.ok(err)
			return
		default:
		}
	}
}

func (s suite) seen() {
	entry := func(n int) tracking.Seen {
		return tracking.Seen{MessageID: fmt.Sprint("m", n), Stamp: epoch.Add(time.Duration(n) * time.Microsecond)}
	}
	c := change("a", "", 0, events("e", 2))
	c.Seen = []tracking.Seen{entry(3), entry(1)}
	v := s.commit("a", c)
	c = change("a", v, 0, nil)
	c.Seen = []tracking.Seen{entry(2)}
	v = s.commit("a", c)
	want := []tracking.Seen{entry(1), entry(2), entry(3)}
	same(s, "seen set after the history was replaced", s.load("a").Seen, want)

	c = change("a", v, 0, nil)
	c.Forget = entry(2).Stamp
	c.Seen = []tracking.Seen{entry(0)}
	s.commit("a", c)
	same(s, "seen set after forgetting", s.load("a").Seen, []tracking.Seen{entry(0), entry(3)})
}

func (s suite) deletion() {
	for _, id := range []string{"job10", "job1"} {
		c := change(id, "", 0, events(id, 3))
		c.Seen = []tracking.Seen{{MessageID: "m", Stamp: epoch}}
		s.commit(id, c)
	}
	neighbour := s.load("job10")
	s.ok(s.store.Delete(s.t.Context(), "job1", s.load("job1").Head.Revision))
	same(s, "deleted record", s.load("job1"), tracking.Record{})
	same(s, "its neighbour", s.load("job10"), neighbour)

	c := change("job1", "", 0, nil)
	c.Head.Revision = s.commit("job1", c)
	same(s, "record made again", s.load("job1"), tracking.Record{Head: c.Head})
}

func (s suite) vacant() {
	var want, got []string
	for i := range 6 {
		id := fmt.Sprint(`'"\/ %?#^ 订单 `, i)
		v := s.commit(id, change(id, "", 0, events(id, 2)))
		if i%2 == 0 {
			s.commit(id, tracking.Change{Head: tracking.Head{Revision: v, State: history.TextPayload("{}")}})
			want = append(want, id)
		}
	}
	token := ""
	for {
		ids, next, err := s.store.Vacant(s.t.Context(), token, 2)
		s.ok(err)
		got = append(got, ids...)
		if next == "" {
			break
		}
		token = next
	}
	same(s, "vacant IDs", slices.Sorted(slices.Values(got)), want)
}
