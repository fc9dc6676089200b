package completions_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/completions"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestMain(m *testing.M) { world.RunTests(m) }

var finished = []history.Status{history.Completed, history.Failed, history.Terminated}

// export follows a listing as the SDKs' history export does.
type export struct {
	*world.World
	lister *completions.Lister
	query  completions.Query
}

func newExport(w *world.World, p *world.Process, size int) *export {
	lister := completions.NewLister((*inside.Of(p.Hub)).Hub)
	return &export{w, lister, completions.Query{Statuses: finished, Size: size}}
}

// news reads pages until one is empty, and keeps the last bookmark.
func (e *export) news() (all []string) {
	e.Helper()
	for {
		page, err := e.lister.List(e.Ctx(), e.query)
		e.OK(err)
		world.Same(e, "whether the page has a bookmark", page.Bookmark != "", len(page.IDs) > 0)
		if len(page.IDs) == 0 {
			return all
		}
		world.Same(e, "whether the page is within its size", len(page.IDs) <= e.query.Size, true)
		all = append(all, page.IDs...)
		e.query.Bookmark = page.Bookmark
	}
}

func (e *export) gets(want ...string) {
	e.Helper()
	world.Same(e, "new IDs", e.news(), want)
}

// finish ends instances that wait for an event, one after the other.
func finish(p *world.Process, ids ...string) {
	for _, id := range ids {
		time.Sleep(time.Second)
		world.Raise(p, id, world.Number, 0)
		p.UntilStatus(id, history.Completed)
		p.UntilQuiet()
	}
}

func TestExportGetsEachEndOnceAndInOrder(t *testing.T) {
	world.On(t, world.All(), func(w *world.World) {
		w.UseLongLeases()
		const Wait = task.Orchestration[int, int]("Wait")
		Wait.Register(w.Registry, world.WaitOnce)
		o := w.RegisterOutage("x")
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			return world.Echoes(ctx, s)
		})
		p := w.Serve()
		e := newExport(w, p, 2)
		e.gets()

		for _, id := range []string{"a", "b", "c", "d", "live"} {
			world.Start(p, Wait, id, 0)
		}
		finish(p, "c", "a", "d")
		e.gets("c", "a", "d")
		e.gets()

		finish(p, "b")
		_ = world.Failure(w, world.Start(p, world.Text, "rewound", "x"))
		p.UntilQuiet()
		w.OK(p.Purge(w.Ctx(), "d", nil)) // The bookmark names this instance.
		e.gets("b", "rewound")

		o.SetDown("")
		p.MustRewind("rewound")
		p.UntilStatus("rewound", history.Completed)
		p.UntilQuiet()
		_, err := taskhub.Start(w.Ctx(), p.Hub, Wait, 0, &taskhub.StartOptions{ID: "c", IfExists: taskhub.Replace})
		w.OK(err)
		finish(p, "c")
		e.gets("rewound", "c")

		within := newExport(w, p, 10)
		within.query.From = p.StatusOf("b").FinishedAt
		within.query.To = p.StatusOf("rewound").FinishedAt
		within.gets("b", "rewound")
		failed := newExport(w, p, 10)
		failed.query.Statuses = []history.Status{history.Failed, history.Running}
		failed.gets()
	})
}

// store puts a finished record into the hub, as a worker does whose clock shows that time.
func store(w *world.World, p *world.Process, id string, finishedAt time.Time) {
	w.Helper()
	at := finishedAt.UTC().Truncate(time.Microsecond)
	in := tracking.Instance{
		ID: id, Name: "N", Incarnation: id, ExecutionID: id, Status: history.Completed,
		CreatedAt: at, UpdatedAt: at, FinishedAt: at,
	}
	w.OK((*inside.Of(p.Hub)).Insert(w.Ctx(), id, tracking.Change{Head: tracking.Head{Instance: in}}))
}

func TestEndThatIsStoredLateIsNotSkipped(t *testing.T) {
	world.On(t, world.All(), func(w *world.World) {
		p := w.Client()
		e := newExport(w, p, 5)
		e.query.From = time.Now().Add(-2 * time.Hour)
		store(w, p, "m", time.Now())
		store(w, p, "@entity@key", time.Now())
		e.gets("m")

		store(w, p, "a", time.Now().Add(-time.Hour))
		store(w, p, "before the range", time.Now().Add(-3*time.Hour))
		e.gets("a")

		store(w, p, "ahead", time.Now().Add(time.Hour))
		e.gets("ahead")
		store(w, p, "after", time.Now())
		e.gets("after")
	})
}

func TestBoundsAreExactToTheMicrosecond(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL, world.Memory), func(w *world.World) {
		p := w.Client()
		var times []time.Time
		for _, micros := range []int{0, 1, 100_000, 120_000, 999_999, 1_000_000} {
			at := time.Now().Truncate(time.Second).Add(time.Duration(micros)*time.Microsecond - time.Hour)
			times = append(times, at)
			store(w, p, at.String(), at)
		}
		for _, at := range times {
			e := newExport(w, p, 10)
			e.query.From = at.Add(-time.Nanosecond)
			e.query.To = at
			e.gets(at.String())
		}
	})
}

func TestRowThatAScanHasJustPassedIsNotSkipped(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		writer, reader := w.Client(), w.Client()
		store(w, writer, "z", time.Now())
		// This row has an earlier time than the other, and lands just after the first scan.
		late := tracking.Instance{ID: "a", Status: history.Completed, FinishedAt: time.Now().Add(-time.Second)}
		landed := false
		reader.Intercept(func(_ faulty.Call, do func() error) error {
			err := do()
			if !landed {
				landed = true
				rows := w.RawHub().Tracking
				_, err := rows.Commit(w.Ctx(), "a", tracking.Change{Head: tracking.Head{Instance: late}})
				w.OK(err)
				_, err = rows.PutRow(w.Ctx(), tracking.Row{Instance: late, WrittenAt: late.FinishedAt})
				w.OK(err)
			}
			return err
		})
		newExport(w, reader, 5).gets("a", "z")
	})
}

func TestLongListingIsInOrderAndScansOnce(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL, world.Memory), func(w *world.World) {
		p := w.Client()
		var want []string
		const count = 1100 // This is more than one batch of positions.
		for i := range count {
			want = append(want, fmt.Sprint(i*7%count))
		}
		for i, id := range want {
			if w.BackEnd.Name == world.Memory.Name {
				time.Sleep(time.Millisecond)
				store(w, p, id, time.Now())
				continue
			}
			// The SQL stores go by the time of finishing, whatever the order of the writes.
			last := len(want) - 1 - i
			store(w, p, want[last], time.Now().Add(time.Duration(last-count)*1001*time.Microsecond))
		}
		time.Sleep(2 * time.Minute)
		if (*inside.Of(p.Hub)).Hub.HasStatusRows() {
			e := newExport(w, p, 10)
			first, err := e.lister.List(w.Ctx(), e.query)
			w.OK(err)
			w.OK(p.Purge(w.Ctx(), want[10], nil)) // The scan has seen this instance already.
			want = slices.Delete(want, 10, 11)

			var scans world.Tally
			p.Intercept(func(c faulty.Call, do func() error) error {
				scans.Add(c.Op)
				return do()
			})
			e.query.Bookmark = first.Bookmark
			e.gets(want[10:]...)
			world.Same(w, "pages that are read after the first scan", scans.All()["Rows"], 2)
		}
		newExport(w, p, 100).gets(want...)
	})
}

func TestExportsBesideWritersEachGetEveryEnd(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		const writers, each = 4, 25
		var want []string
		var running sync.WaitGroup
		stored := make(chan struct{}, writers*each)
		for writer := range writers {
			p := w.Client()
			for i := range each {
				want = append(want, fmt.Sprint(writer, "-", i))
			}
			own := want[writer*each:]
			running.Go(func() {
				for i, id := range own {
					store(w, p, id, time.Now().Add(time.Duration(i-writer*7)*time.Second)) // The clocks differ.
					stored <- struct{}{}
				}
			})
		}
		var exporting sync.WaitGroup
		for range 2 {
			e := newExport(w, w.Client(), 7)
			exporting.Go(func() {
				var got []string
				for range stored {
					got = append(got, e.news()...)
				}
				got = append(got, e.news()...)
				world.Same(w, "IDs", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
			})
		}
		running.Wait()
		close(stored)
		exporting.Wait()
	})
}

func TestBookmarkOfAnotherHubStartsOver(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		other := w.Elsewhere(w.BackEnd)
		p, q := w.Client(), other.Client()
		store(w, p, "here", time.Now())
		store(other, q, "there", time.Now().Add(-time.Hour))
		e := newExport(w, p, 5)
		e.gets("here")
		moved := newExport(other, q, 5)
		moved.query.Bookmark = e.query.Bookmark
		moved.gets("there")
	})
}
