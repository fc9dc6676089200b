package test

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
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

type shortPages struct{ storage.Atomic }

func (s shortPages) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	return s.Atomic.Rows(ctx, q, token, min(limit, 4))
}

type shortTrackedPages struct{ tracking.Store }

func (s shortTrackedPages) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	return s.Store.Rows(ctx, q, token, min(limit, 4))
}

// inShortPages lets a few instances fill many pages.
func (w *world) inShortPages() {
	if w.tracking != nil {
		w.tracking = shortTrackedPages{w.tracking}
	}
	w.wrap = altered(func(hub *storage.Hub) {
		if hub.Atomic != nil {
			hub.Atomic = shortPages{hub.Atomic}
		} else {
			hub.Tracking = shortTrackedPages{hub.Tracking}
		}
	})
}

// failEvery has every nth call of a kind fail.
func (p *process) failEvery(n int64, op string) *process {
	var calls atomic.Int64
	return p.intercept(func(c faulty.Call, do func() error) error {
		if c.Op == op && calls.Add(1)%n == 0 {
			return errInjected
		}
		return do()
	})
}

// resuming calls fn with the token of its last error until it is done, and returns how often it was interrupted.
func (w *world) resuming(fn func(token string) error) (stops int) {
	w.Helper()
	for token := ""; stops < 100; stops++ {
		err := fn(token)
		stopped, ok := errors.AsType[*taskhub.Interrupted](err)
		if !ok {
			w.ok(err)
			return stops
		}
		w.is(err, errInjected)
		token = stopped.Token
	}
	w.Fatal("it never gets to the end")
	return stops
}

func TestExportGoesOnFromWhereItStopped(t *testing.T) {
	onEach(t, func(w *world) {
		w.inShortPages()
		w.options.LargePayloadBytes = 1500
		w.basics()
		Text.Register(w.reg, func(ctx *task.Context, s string) (string, error) { return Echo.Call(ctx, s).Await() })
		p := w.serve()
		var want []string
		for i := range 14 {
			want = append(want, fmt.Sprintf("%02d", i))
			start(p, Text, want[i], strings.Repeat("x", 200*i))
		}
		p.quiet()

		for _, op := range []string{"Rows", "Load"} {
			flaky, got := w.client().failEvery(3, op), []string{}
			stops := w.resuming(func(token string) error {
				for e, err := range flaky.Export(w.ctx(), tracking.Query{}, &taskhub.ExportOptions{History: true, Token: token}) {
					if err != nil {
						return err
					}
					got = append(got, e.Instance.ID)
					size := 2 + 200*slices.Index(want, e.Instance.ID)
					echo := e.History[slices.IndexFunc(e.History, func(e history.Event) bool { return e.Kind == history.TaskCompleted })]
					same(w, "sizes of the payloads", []int{len(e.Instance.Output.Text()), len(echo.Payload.Text())}, []int{size, size})
				}
				return nil
			})
			if w.azure() {
				got = slices.Compact(slices.Sorted(slices.Values(got))) // its pages may end anywhere
			}
			same(w, "exported", slices.Sorted(slices.Values(got)), want)
			same(w, "interrupted", stops > 0, true)
		}

		// A reader that takes one at a time, and purges as it goes, misses none.
		var got []string
		for token, more := "", true; more; {
			more = false
			for e, err := range p.Export(w.ctx(), tracking.Query{}, &taskhub.ExportOptions{Token: token}) {
				w.ok(errors.Join(err, p.Purge(w.ctx(), e.Instance.ID, nil)))
				got, token, more = append(got, e.Instance.ID), e.Token(), true
				break
			}
		}
		same(w, "exported and purged", slices.Sorted(slices.Values(got)), want)
	})
}

func TestTerminateAndPurgeByFilterGoOnFromWhereTheyStopped(t *testing.T) {
	onEachQuick(t, func(w *world) {
		w.inShortPages()
		registerEntities(w.reg)
		Main.Register(w.reg, waitOnce)
		Child.Register(w.reg, waitOnce)
		p := w.serve()
		const n = 18
		for i := range n {
			start(p, Main, fmt.Sprint(i), 0)
		}
		start(p, Child, "spared", 0)
		signal(p, Add, Counter.Key("a"), 1)
		p.quiet()
		q, flaky := tracking.Query{Name: string(Main)}, w.client().failEvery(3, "Rows")
		matched, err := p.TerminateAll(w.ctx(), tracking.Query{}, "", &taskhub.TerminateAllOptions{DryRun: true})
		w.ok(err)
		same(w, "matches without a filter, which spares entities", matched, n+1)

		terminated, purged := 0, 0
		stops := w.resuming(func(token string) error {
			count, err := flaky.TerminateAll(w.ctx(), q, "why", &taskhub.TerminateAllOptions{Token: token})
			terminated += count
			return err
		})
		p.quiet()
		same(w, "reason", p.status("0").Output.Text(), "why")
		stops *= w.resuming(func(token string) error {
			count, err := flaky.PurgeAll(w.ctx(), tracking.Query{}, &taskhub.PurgeAllOptions{Token: token})
			purged += count
			return err
		})
		same(w, "counts, and both interrupted", []int{terminated, purged, min(stops, 1)}, []int{n, n, 1})
		same(w, "listing", p.list(tracking.Query{}), map[string]history.Status{"spared": history.Running})
	})
}

func TestPurgeByFilterSparesAnIDThatWasReusedSinceItsPage(t *testing.T) {
	onEachQuick(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) { return n, ctx.Sleep(time.Duration(n) * time.Hour) })
		p := w.serve()
		for _, id := range []string{"a", "b", "c"} {
			result(w, start(p, Main, id, 0))
		}
		p.quiet()
		n, err := w.client().intercept(func(c faulty.Call, do func() error) error {
			err := do()
			if c.Op == "Rows" {
				_, err = taskhub.Start(w.ctx(), p.Hub, Main, 1, &taskhub.StartOptions{ID: "b", IfExists: taskhub.Replace})
				p.untilWaits("b", "timer")
			}
			return err
		}).PurgeAll(w.ctx(), tracking.Query{}, nil)
		w.ok(err)
		same(w, "purged", n, 2)
		same(w, "listing", p.list(tracking.Query{}), map[string]history.Status{"b": history.Running})
	})
}

func TestSlowReadersHarmNobody(t *testing.T) {
	on(t, backEnds[:1], func(w *world) {
		w.inShortPages()
		w.basics()
		Main.Register(w.reg, doubleOnce)
		p := w.serve()
		for i := range 30 {
			start(p, Main, fmt.Sprint(i), i)
		}
		p.quiet()
		var pages, stuck atomic.Int64
		p.intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Rows" {
				pages.Add(1)
			}
			return do()
		})
		// These are more than the pool has turns, and the file has connections.
		const readers = 40
		ctx, hangUp := context.WithCancel(w.ctx())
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
		w.until("they are all stuck", func() bool { return stuck.Load() == readers })
		time.Sleep(time.Second)
		same(w, "pages read by each", pages.Load()/readers, 3)
		same(w, "result", result(w, start(p, Main, "live", 21)), 42)
		n, err := p.PurgeAll(w.ctx(), tracking.Query{}, &taskhub.PurgeAllOptions{Recursive: true})
		w.ok(err)
		same(w, "purged", n, 31)
		hangUp()
		for range readers {
			w.is(<-ended, context.Canceled)
		}
	})
}

func TestPurgeByFilterSparesAnInstanceThatWasRewoundSinceItsPage(t *testing.T) {
	onEachQuick(t, func(w *world) {
		runs := new(tally)
		Double.Register(w.reg, func(context.Context, int) (int, error) {
			if runs.add("double") == 1 {
				return 0, Negative
			}
			return 1, nil
		})
		Main.Register(w.reg, doubleOnce)
		p := w.serve()
		run := start(p, Main, "a", 1)
		w.is(failure(w, run), Negative)
		p.quiet()
		n, err := w.client().intercept(func(c faulty.Call, do func() error) error {
			err := do()
			if c.Op == "Rows" {
				w.ok(p.Rewind(w.ctx(), "a", "", nil))
				result(w, run)
				p.quiet()
			}
			return err
		}).PurgeAll(w.ctx(), tracking.Query{Statuses: []history.Status{history.Failed}}, nil)
		w.ok(err)
		same(w, "purged", n, 0)
	})
}

// SQLite lists these newest first, since the first 2,000 IDs do not match, until few are left to sort by ID.
func TestResumedExportKeepsItsOrderUnderEveryPlan(t *testing.T) {
	on(t, backEnds[:1], func(w *world) {
		p := w.client()
		each := func(form string, from, to int, do func(id string)) {
			var all sync.WaitGroup
			for i := from; i < to; i++ {
				all.Go(func() { do(fmt.Sprintf(form, i)) })
			}
			all.Wait()
			time.Sleep(time.Second)
		}
		each("o-a%04d", 0, 2000, func(id string) { start(p, Child, id, 0) })
		each("o-m%04d", 600, 4010, func(id string) { start(p, Main, id, 0) })
		each("o-m%04d", 0, 600, func(id string) { start(p, Main, id, 0) })
		q, got, token := tracking.Query{IDPrefix: "o-", Name: "Main"}, map[string]bool{}, ""
		for _, most := range []int{10, -1} {
			for e, err := range p.Export(w.ctx(), q, &taskhub.ExportOptions{Token: token}) {
				w.ok(err)
				got[e.Instance.ID], token = true, e.Token()
				if len(got) == most {
					each("o-m%04d", 3990, 4010, func(id string) { w.ok(errors.Join(p.Terminate(w.ctx(), id, "", nil), p.Purge(w.ctx(), id, nil))) })
					break
				}
			}
		}
		same(w, "exported", len(got), 3990)
	})
}
