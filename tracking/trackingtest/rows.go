package trackingtest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

func (s suite) putRow(r tracking.Row) tracking.Revision {
	s.t.Helper()
	v, err := s.store.PutRow(s.t.Context(), r)
	s.ok(err)
	if v == "" {
		s.t.Fatal("PutRow returned an empty version")
	}
	return v
}

func (s suite) row(id string) tracking.Row {
	s.t.Helper()
	r, err := s.store.Row(s.t.Context(), id)
	s.ok(err)
	return r
}

// pages visits every row of a listing.
func (s suite) pages(q tracking.Query, limit int, visit func(tracking.Row)) {
	s.t.Helper()
	token := ""
	for n := 0; ; n++ {
		page, err := s.store.Rows(s.t.Context(), q, token, limit)
		s.ok(err)
		if len(page.Rows) > limit || n > 1000 {
			s.t.Fatalf("page %d has %d rows under a limit of %d, or the listing never ends", n, len(page.Rows), limit)
		}
		for _, r := range page.Rows {
			visit(r)
		}
		token = page.Next
		if token == "" {
			return
		}
	}
}

// list returns the sorted IDs of a listing.
func (s suite) list(q tracking.Query, limit int) (ids []string) {
	s.t.Helper()
	s.pages(q, limit, func(r tracking.Row) { ids = append(ids, r.Instance.ID) })
	slices.Sort(ids)
	return ids
}

func (s suite) rowRevisions() {
	ctx := s.t.Context()
	full := instance("a")
	full.Output = history.TextPayload("old")
	full.Tags = map[string]string{"k": "v"}
	first := s.putRow(tracking.Row{Instance: full, Stub: true})
	want := tracking.Row{Revision: first, Instance: instance("a")}
	want.Revision = s.putRow(want)
	for what, v := range map[string]tracking.Revision{"insert over a row": "", "stale version": first} {
		_, err := s.store.PutRow(ctx, tracking.Row{Revision: v, Instance: full})
		s.conflict(what, err)
	}
	s.conflict("stale delete", s.store.DeleteRow(ctx, "a", first))
	same(s, "row, which is replaced and not merged", s.row("a"), want)

	s.ok(s.store.DeleteRow(ctx, "a", want.Revision))
	_, err := s.store.PutRow(ctx, want)
	s.conflict("update of a deleted row", err)
	s.conflict("delete of a deleted row", s.store.DeleteRow(ctx, "a", want.Revision))
	same(s, "deleted row", s.row("a"), tracking.Row{})
}

func (s suite) rowRace() {
	for range 5 {
		v := s.row("a").Revision
		won := s.winner(func(label string) error {
			r := tracking.Row{Revision: v, Instance: instance("a")}
			r.Instance.Name = label
			_, err := s.store.PutRow(s.t.Context(), r)
			return err
		})
		same(s, "the row's writer", s.row("a").Instance.Name, won)
	}
}

func (s suite) independence() {
	v := s.commit("a", change("a", "", 0, nil))
	same(s, "row after a commit", s.row("a"), tracking.Row{})
	rowRevision := s.putRow(tracking.Row{Instance: instance("a")})
	same(s, "record's version after a row was put", s.load("a").Head.Revision, v)
	s.ok(s.store.Delete(s.t.Context(), "a", v))
	same(s, "row's version after the record was deleted", s.row("a").Revision, rowRevision)
}

func (s suite) queries() {
	var all []tracking.Instance
	ids := []string{"a", "a%", "a%b", "a_b", "ab", "Ab", "a/b", "a'b", "a😀", "a\U0010FFFF", "b", "订单"}
	names := []string{"N", "n", awkward}
	statuses := []history.Status{
		history.Pending, history.Running, history.Completed, history.Failed, history.Terminated,
	}
	tags := []map[string]string{nil, {"k": "v"}, {"k": "w", awkward: awkward}, {"k": "v", "e": ""}}
	parents := []*history.Parent{
		nil,
		{Address: history.Address{InstanceID: "p", Incarnation: "root"}},
		{Address: history.Address{InstanceID: "q", Incarnation: "parent"}, Ancestors: "root middle"},
	}
	for i, id := range ids {
		in := instance(id)
		in.Name = names[i%len(names)]
		in.Status = statuses[i%len(statuses)]
		in.Tags = tags[i%len(tags)]
		in.Parent = parents[i%len(parents)]
		in.CreatedAt = epoch.Add(time.Duration(i) * time.Microsecond)
		all = append(all, in)
		s.putRow(tracking.Row{Instance: in})
	}
	for _, q := range []tracking.Query{
		{},
		{Statuses: statuses[:1]}, {Statuses: statuses[2:]},
		{Name: "N"}, {Name: awkward}, {Name: "none"},
		{IDPrefix: "a"}, {IDPrefix: "a%"}, {IDPrefix: "a_"}, {IDPrefix: "a/"}, {IDPrefix: "a'"},
		{IDPrefix: "A"}, {IDPrefix: "订"},
		{Tags: map[string]string{"k": "v"}}, {Tags: map[string]string{"k": "v", "e": ""}},
		{Tags: map[string]string{"e": ""}}, {Tags: map[string]string{awkward: awkward}},
		{Tags: map[string]string{"K": "v"}},
		{Ancestor: "root"}, {Ancestor: "middle"}, {Ancestor: "parent"}, {Ancestor: "roo"},
		{Ancestor: "root", IDPrefix: "a"},
		{Since: all[4].CreatedAt}, {Until: all[4].CreatedAt}, {Since: all[4].CreatedAt, Until: all[4].CreatedAt},
		{Since: all[4].CreatedAt.Add(1)}, {Until: all[4].CreatedAt.Add(-1)},
		{Statuses: statuses[1:], Name: "N", IDPrefix: "a", Tags: map[string]string{"k": "v"}, Since: epoch},
	} {
		var want []string
		for _, in := range all {
			if q.Matches(in) {
				want = append(want, in.ID)
			}
		}
		slices.Sort(want)
		same(s, fmt.Sprintf("rows for %+v", q), s.list(q, 2), want)
	}
}

func (s suite) paging() {
	for _, q := range []tracking.Query{{}, {IDPrefix: "p"}} {
		var want, got []string
		for i := range 25 {
			in := instance(fmt.Sprintf("p%02d", i))
			in.CreatedAt = epoch.Add(time.Duration(i/10) * time.Second) // Many rows share a time.
			s.putRow(tracking.Row{Instance: in})
			want = append(want, in.ID)
		}
		// A purge deletes rows as it lists them.
		s.pages(q, 4, func(r tracking.Row) {
			got = append(got, r.Instance.ID)
			s.ok(s.store.DeleteRow(s.t.Context(), r.Instance.ID, r.Revision))
		})
		slices.Sort(got)
		same(s, "rows listed while they were being deleted", got, want)
	}
	_, err := s.store.Rows(s.t.Context(), tracking.Query{}, "!not a token!", 4)
	if !errors.Is(err, tracking.ErrBadToken) {
		s.t.Fatalf("a made-up token: error = %v, want one that wraps ErrBadToken", err)
	}
}
