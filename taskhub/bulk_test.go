package taskhub_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// pageReader is the method Rows of a store, and pageHook stands in for it.
type (
	pageReader func(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error)
	pageHook   func(read pageReader) pageReader
)

type hookedAtomic struct {
	storage.Atomic
	hook pageHook
}

func (s hookedAtomic) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	return s.hook(s.Atomic.Rows)(ctx, q, token, limit)
}

type hookedTracking struct {
	tracking.Store
	hook pageHook
}

func (s hookedTracking) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	return s.hook(s.Store.Rows)(ctx, q, token, limit)
}

// hookPages applies to the processes that are started from now on.
func hookPages(w *world.World, hook pageHook) {
	if w.Tracking != nil {
		w.Tracking = hookedTracking{w.Tracking, hook}
	}
	w.Wrap = world.Altered(func(hub *storage.Hub) {
		if hub.Atomic != nil {
			hub.Atomic = hookedAtomic{hub.Atomic, hook}
		} else {
			hub.Tracking = hookedTracking{hub.Tracking, hook}
		}
	})
}

// useShortPages lets a few instances fill many pages.
func useShortPages(w *world.World) {
	hookPages(w, func(read pageReader) pageReader {
		return func(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
			return read(ctx, q, token, min(limit, 4))
		}
	})
}

// afterPageWith calls act once, when a store has read a page that lists an ID, and before its caller gets that page.
func afterPageWith(w *world.World, id string, act func()) {
	var once sync.Once
	hasID := func(row tracking.Row) bool { return row.Instance.ID == id }
	hookPages(w, func(read pageReader) pageReader {
		return func(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
			page, err := read(ctx, q, token, limit)
			if slices.ContainsFunc(page.Rows, hasID) {
				once.Do(act)
			}
			return page, err
		}
	})
}

// failEvery has every nth call of a kind fail.
func failEvery(p *world.Process, n int64, op string) *world.Process {
	var calls atomic.Int64
	return p.Intercept(func(c faulty.Call, do func() error) error {
		if c.Op != op {
			return do()
		}
		call := calls.Add(1)
		if call%n == 0 {
			return world.ErrInjected
		}
		return do()
	})
}

// resumeUntilDone calls fn with the token of its last error until it is done, and returns how often it was interrupted.
func resumeUntilDone(w *world.World, fn func(token string) error) (stops int) {
	w.Helper()
	for token := ""; stops < 100; stops++ {
		err := fn(token)
		stopped, ok := errors.AsType[*taskhub.Interrupted](err)
		if !ok {
			w.OK(err)
			return stops
		}
		w.ErrorIs(err, world.ErrInjected)
		token = stopped.Token
	}
	w.Fatal("it never gets to the end")
	return stops
}

func TestExportGoesOnFromWhereItStopped(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		useShortPages(w)
		w.Options.LargePayloadBytes = 1500
		w.RegisterBasics()
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			return world.Echo.Call(ctx, s).Await()
		})
		p := w.Serve()
		var want []string
		for i := range 14 {
			want = append(want, fmt.Sprintf("%02d", i))
			world.Start(p, world.Text, want[i], strings.Repeat("x", 200*i))
		}
		p.UntilQuiet()

		for _, op := range []string{"Rows", "Load"} {
			flaky, got := failEvery(w.Client(), 3, op), []string{}
			stops := resumeUntilDone(w, func(token string) error {
				options := &taskhub.ExportOptions{History: true, Token: token}
				for e, err := range flaky.Export(w.Ctx(), tracking.Query{}, options) {
					if err != nil {
						return err
					}
					got = append(got, e.Instance.ID)
					size := 2 + 200*slices.Index(want, e.Instance.ID)
					isResult := func(e history.Event) bool { return e.Kind == history.TaskCompleted }
					echo := e.History[slices.IndexFunc(e.History, isResult)]
					world.Same(w, "sizes of the payloads",
						[]int{len(e.Instance.Output.Text()), len(echo.Payload.Text())},
						[]int{size, size})
				}
				return nil
			})
			if w.IsAzure() {
				// Azure's pages may end anywhere, so an instance can come twice.
				got = slices.Compact(slices.Sorted(slices.Values(got)))
			}
			world.Same(w, "exported", slices.Sorted(slices.Values(got)), want)
			world.Same(w, "interrupted", stops > 0, true)
		}

		// A reader that takes one at a time, and purges as it goes, misses none.
		var got []string
		for token, more := "", true; more; {
			more = false
			for e, err := range p.Export(w.Ctx(), tracking.Query{}, &taskhub.ExportOptions{Token: token}) {
				w.OK(errors.Join(err, p.Purge(w.Ctx(), e.Instance.ID, nil)))
				got, token, more = append(got, e.Instance.ID), e.Token(), true
				break
			}
		}
		world.Same(w, "exported and purged", slices.Sorted(slices.Values(got)), want)
	})
}

func TestTerminateAndPurgeByFilterGoOnFromWhereTheyStopped(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		useShortPages(w)
		world.RegisterEntities(w.Registry)
		world.Main.Register(w.Registry, world.WaitOnce)
		world.Child.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		const n = 18
		for i := range n {
			world.Start(p, world.Main, fmt.Sprint(i), 0)
		}
		world.Start(p, world.Child, "spared", 0)
		world.Signal(p, world.Add, world.Counter.Key("a"), 1)
		p.UntilQuiet()
		q, flaky := tracking.Query{Name: string(world.Main)}, failEvery(w.Client(), 3, "Rows")
		matched, err := p.TerminateAll(w.Ctx(), tracking.Query{}, "", &taskhub.TerminateAllOptions{DryRun: true})
		w.OK(err)
		world.Same(w, "matches without a filter, which spares entities", matched, n+1)

		terminated, purged := 0, 0
		stops := resumeUntilDone(w, func(token string) error {
			count, err := flaky.TerminateAll(w.Ctx(), q, "why", &taskhub.TerminateAllOptions{Token: token})
			terminated += count
			return err
		})
		p.UntilQuiet()
		world.Same(w, "reason", p.StatusOf("0").Output.Text(), "why")
		stops *= resumeUntilDone(w, func(token string) error {
			count, err := flaky.PurgeAll(w.Ctx(), tracking.Query{}, &taskhub.PurgeAllOptions{Token: token})
			purged += count
			return err
		})
		world.Same(w, "counts, and both interrupted", []int{terminated, purged, min(stops, 1)}, []int{n, n, 1})
		world.Same(w, "listing", p.Statuses(tracking.Query{}), map[string]history.Status{"spared": history.Running})
	})
}

func TestPurgeByFilterSparesAnIDThatWasReusedSinceItsPage(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return n, ctx.Sleep(time.Duration(n) * time.Hour)
		})
		p := w.Serve()
		for _, id := range []string{"a", "b", "c"} {
			world.Result(w, world.Start(p, world.Main, id, 0))
		}
		p.UntilQuiet()
		afterPageWith(w, "b", func() {
			options := &taskhub.StartOptions{ID: "b", IfExists: taskhub.Replace}
			_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 1, options)
			w.OK(err)
			p.UntilWaits("b", "timer")
		})
		n, err := w.Client().PurgeAll(w.Ctx(), tracking.Query{}, nil)
		w.OK(err)
		world.Same(w, "purged", n, 2)
		world.Same(w, "listing", p.Statuses(tracking.Query{}), map[string]history.Status{"b": history.Running})
	})
}

func TestSlowReadersHarmNobody(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		useShortPages(w)
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		for i := range 30 {
			world.Start(p, world.Main, fmt.Sprint(i), i)
		}
		p.UntilQuiet()
		var pages, stuck atomic.Int64
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Rows" {
				pages.Add(1)
			}
			return do()
		})
		// The readers outnumber both the turns of the pool and the connections of the file.
		const readers = 40
		ctx, hangUp := context.WithCancel(w.Ctx())
		ended := make(chan error, readers)
		for range readers {
			go func() {
				n := 0
				for _, err := range p.Export(ctx, tracking.Query{}, &taskhub.ExportOptions{History: true}) {
					n++
					if n == 5 {
						stuck.Add(1)
						<-ctx.Done()
					} else if err != nil {
						ended <- err
					}
				}
			}()
		}
		w.Until("they are all stuck", func() bool { return stuck.Load() == readers })
		time.Sleep(time.Second)
		world.Same(w, "pages read by each", pages.Load()/readers, 3)
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "live", 21)), 42)
		n, err := p.PurgeAll(w.Ctx(), tracking.Query{}, &taskhub.PurgeAllOptions{Recursive: true})
		w.OK(err)
		world.Same(w, "purged", n, 31)
		hangUp()
		for range readers {
			w.ErrorIs(<-ended, context.Canceled)
		}
	})
}

func TestPurgeByFilterSparesAnInstanceThatWasRewoundSinceItsPage(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		runs := new(world.Tally)
		world.Double.Register(w.Registry, func(context.Context, int) (int, error) {
			nth := runs.Add("double")
			if nth == 1 {
				return 0, world.Negative
			}
			return 1, nil
		})
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 1)
		w.ErrorIs(world.Failure(w, run), world.Negative)
		p.UntilQuiet()
		afterPageWith(w, "a", func() {
			w.OK(p.Rewind(w.Ctx(), "a", "", nil))
			world.Result(w, run)
			p.UntilQuiet()
		})
		n, err := w.Client().PurgeAll(w.Ctx(), tracking.Query{Statuses: []history.Status{history.Failed}}, nil)
		w.OK(err)
		world.Same(w, "purged", n, 0)
		world.Same(w, "status", p.StatusOf("a").Status, history.Completed)
	})
}

// SQLite lists these newest first, since the first 2,000 IDs do not match, until few are left to sort by ID.
func TestResumedExportKeepsItsOrderUnderEveryPlan(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		p := w.Client()
		each := func(form string, from, to int, do func(id string)) {
			var all sync.WaitGroup
			for i := from; i < to; i++ {
				all.Go(func() { do(fmt.Sprintf(form, i)) })
			}
			all.Wait()
			time.Sleep(time.Second)
		}
		each("o-a%04d", 0, 2000, func(id string) { world.Start(p, world.Child, id, 0) })
		each("o-m%04d", 600, 4010, func(id string) { world.Start(p, world.Main, id, 0) })
		each("o-m%04d", 0, 600, func(id string) { world.Start(p, world.Main, id, 0) })
		q, got, token := tracking.Query{IDPrefix: "o-", Name: "Main"}, map[string]bool{}, ""
		for _, most := range []int{10, -1} {
			for e, err := range p.Export(w.Ctx(), q, &taskhub.ExportOptions{Token: token}) {
				w.OK(err)
				got[e.Instance.ID], token = true, e.Token()
				if len(got) == most {
					each("o-m%04d", 3990, 4010, func(id string) {
						w.OK(errors.Join(p.Terminate(w.Ctx(), id, "", nil), p.Purge(w.Ctx(), id, nil)))
					})
					break
				}
			}
		}
		world.Same(w, "exported", len(got), 3990)
	})
}
