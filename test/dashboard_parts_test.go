package test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/stream"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// pages asks a dashboard for its pages without a socket, and so works under the fake clock.
type pages struct {
	*world.World
	server *server.Server
}

func pagesOf(p *world.Process) pages {
	s, err := server.New(p.Hub, &server.Options{Logger: p.World.Options.Logger})
	p.World.OK(err)
	p.World.Cleanup(func() { p.World.OK(s.Close()) })
	return pages{p.World, s}
}

// send posts the form unless that is nil. A tag, if any, makes the request a refresh.
func (d pages) send(address, tag string, form *string) *httptest.ResponseRecorder {
	method, body := http.MethodGet, ""
	if form != nil {
		method, body = http.MethodPost, *form
	}
	r := httptest.NewRequestWithContext(d.Ctx(), method, "http://localhost/"+address, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:1"
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if tag != "" {
		r.Header.Set("X-Refresh", tag)
	}
	reply := httptest.NewRecorder()
	d.server.ServeHTTP(reply, r)
	return reply
}

func (d pages) get(address string) markup {
	d.Helper()
	reply := d.send(address, "", nil)
	if reply.Code != http.StatusOK {
		d.Fatalf("%s: status %d: %s", address, reply.Code, markup(reply.Body.String()).text())
	}
	return markup(reply.Body.String())
}

// markup is a page, or a part of one.
type markup string

var htmlTag = regexp.MustCompile(`<[^>]*>`)

// text returns the words that a person sees.
func (m markup) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(htmlTag.ReplaceAllString(string(m), " "))), " ")
}

// find returns the first group of a pattern, or "".
func (m markup) find(pattern string) string {
	if match := regexp.MustCompile(`(?s)` + pattern).FindStringSubmatch(string(m)); match != nil {
		return match[1]
	}
	return ""
}

func (m markup) section(id string) markup {
	return markup(m.find(`id="` + id + `"[^>]*>(.*?)</section>`))
}
func (m markup) tag() string { return m.find(`data-tag="([^"]*)"`) }

// link returns the address of the first link with a text, or "".
func (m markup) link(text string) string {
	return html.UnescapeString(m.find(`href="([^"#]*)[^>]*>` + text + `</a>`))
}

const (
	printed  = task.Stream[string]("Lines")
	estimate = task.Request[string, string]("Quote")
)

func TestWorkersPageShowsWhatNoneOrOnlySomeCanRun(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return world.Double.Call(ctx, n, task.Queue("gpu")).Await()
		})
		world.Child.Register(w.Registry, world.WaitOnce)
		w.WorkerOptions.ID = "old"
		old := w.Serve()
		world.Start(old, world.Main, "queued", 1)
		old.UntilWaits("queued", "activity Double")
		w.Registry = task.NewRegistry()
		world.Child.Register(w.Registry, world.WaitOnce)
		world.Child.Register(w.Registry, world.WaitOnce, task.Version("2"))
		w.WorkerOptions.ID = "new"
		w.Serve()
		_, err := taskhub.Start(w.Ctx(), old.Hub, world.Child, 0, &taskhub.StartOptions{ID: "lost", Version: "3"})
		w.OK(err)
		old.UntilStalled("lost")

		d := pagesOf(w.Client())
		page := d.get("workers")
		world.Same(w, "missing", strings.Count(string(page.section("missing")), "<li"), 2)
		w.Mentions(page.section("missing").text(),
			"the orchestration Child version 3 · needed by at least 1 instance",
			"the activity Double queue gpu · needed by at least 1 call")
		w.Mentions(page.section("rows").text(),
			"Child version 2 orchestration 1 of 2 not old Main orchestration 1 of 2 not new Child orchestration 2 of 2",
			"Double queue default activity 1 of 1")
		w.Mentions(d.get("hub").section("queues").text(), "gpu Double ×1 No worker serves it")
		world.Same(w, "unlisted workers", page.section("unlisted"), "")
	})
}

func TestWorkersPageNamesAWorkerThatOnlyItsLeasesShow(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		w.WorkerOptions.ID = "old"
		p := w.Serve()
		time.Sleep(time.Second)
		// A worker of the previous release has no blob.
		present, err := presence.List(w.Ctx(), w.RawHub())
		w.OK(err)
		w.OK(presence.Remove(w.Ctx(), w.RawHub(), present[0].Sign))

		page := pagesOf(p).get("workers")
		w.Mentions(page.section("unlisted").text(), "leaves out their code: old .")
		w.Mentions(page.section("workers").text(), "No worker is listed.")
	})
}

func TestPageListsOpenRequestsAndUnreadEventsWithTheirValues(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			first, err1 := estimate.Wait(ctx).Await()
			_, err2 := estimate.Wait(ctx).Await()
			err3 := first.Reply("ok", nil)
			_, err4 := world.Number.Wait(ctx).Await()
			return 0, errors.Join(err1, err2, err3, err4, ctx.Sleep(time.Hour))
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		for _, input := range []string{"answered", "taken", "waiting"} {
			_, _ = taskhub.Ask(w.Within(time.Second), p.Hub, "a", estimate, input, nil) // None is answered in time.
		}
		untyped := task.Event[history.Payload]("Number")
		for _, value := range []string{"null", "11", "22"} {
			world.Raise(p, "a", untyped, history.TextPayload(value))
		}
		world.Raise(p, "a", task.Event[string]("Large"), strings.Repeat("x", 100_000))
		w.Until("all has arrived", func() bool { return p.StatusOf("a").Unread["Large"] == 1 })

		d := pagesOf(p)
		page := d.get("instance?id=a")
		ages := regexp.MustCompile(` · (just now|\d s ago)`)
		requests := ages.ReplaceAllString(page.section("requests").text(), "")
		world.Same(w, "requests", requests, "Requests without a reply "+
			`Quote "taken" Its code has taken it, and has yet to reply. Quote "waiting" Its code has not taken it yet.`)
		w.Mentions(ages.ReplaceAllString(page.section("unread").text(), ""),
			"events Number null Its code could not read this value, and went on without it. Number 22 Large ")
		w.Mentions(d.get(page.section("unread").link("View it whole")).text(), "xxxx")
	})
}

func TestStreamPagesShowEveryItemOnceAtABoundedCost(t *testing.T) {
	const items = 700
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (_ int, err error) {
			for i := range items {
				err = errors.Join(err, printed.Send(ctx, fmt.Sprintf("#%d %s", i, strings.Repeat("-", 150))))
			}
			return 0, errors.Join(err, printed.Send(ctx, strings.Repeat("x", 20_000)+"end"))
		})
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "a", 0))
		var calls world.Tally
		d := pagesOf(w.Client().Intercept(func(c faulty.Call, do func() error) error {
			calls.Add(c.Op)
			return do()
		}))
		preview := d.get("instance?id=a")
		w.Mentions(preview.text(), "Stream Lines 701 items")
		world.Same(w, "the preview has read more than two pages", calls.All()["Blobs.Get"] > 3, false)
		w.Mentions(d.get(preview.link("View it whole")).text(), "Item 700")

		latest := preview.link("All items")
		oldest := d.get(latest).link("First")
		for _, walk := range []struct{ start, link string }{{latest, "Previous"}, {oldest, "Next"}} {
			var seen world.Tally
			visits := 0
			for address := walk.start; address != ""; visits++ {
				page := d.get(address)
				for _, number := range regexp.MustCompile(`#\d+ `).FindAllString(page.text(), -1) {
					world.Same(w, "times that "+number+"is shown", seen.Add(number), 1)
				}
				address = page.link(walk.link)
			}
			world.Same(w, "items by "+walk.link, len(seen.All()), items)
			world.Same(w, "the stream takes several pages", visits > 3, true)
		}
		world.Same(w, "status of a refresh", d.send(latest, d.get(latest).tag(), nil).Code, http.StatusNoContent)
		w.OK(p.Restart(w.Ctx(), "a", nil))
		world.Same(w, "status for a run that is replaced", d.send(latest, "", nil).Code, http.StatusNotFound)
	})
}

func TestStreamPageSaysWhatWasDropped(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		// Each item fills a page.
		item := history.TextPayload(`"` + strings.Repeat("x", stream.PageBytes) + `"`)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (_ int, err error) {
			for i := range stream.KeptPages + 3 {
				err = errors.Join(err, task.Stream[history.Payload]("Lines").Send(ctx, item))
				if i%1000 == 0 {
					err = errors.Join(err, ctx.Sleep(time.Second))
				}
			}
			return 0, err
		})
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "a", 0))
		page := pagesOf(p).get("stream?id=a&stream=Lines&from=0")
		w.Mentions(page.text(), "has dropped its first 3 items", "Offsets 3 to 12,")
	})
}

func TestPagesRefreshForNewEventsAndProgressAndNotOtherwise(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		w.RegisterBasics()
		reports := make(chan string)
		const report = task.Activity[int, int]("Report")
		report.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			for text := range reports {
				w.OK(task.Progress(ctx, text))
			}
			return 0, nil
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			// The page of a history so long is made anew only every 20 s or so.
			if _, err := world.FanOut(ctx, 1000); err != nil {
				return 0, err
			}
			return report.Call(ctx, 0).Await()
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		reports <- "first"
		p.UntilWaits("a", "first")
		d := pagesOf(p)
		// The page is made anew at fixed times. What follows must lie between two of those.
		earlier := d.get("instance?id=a").tag()
		w.Until("the page is made anew", func() bool {
			return d.send("instance?id=a", earlier, nil).Code == http.StatusOK
		})
		overview, events := d.get("instance?id=a").tag(), d.get("history?id=a").tag()
		time.Sleep(3 * time.Second)
		world.Same(w, "status of a refresh", d.send("instance?id=a", overview, nil).Code, http.StatusNoContent)

		reports <- "second"
		p.UntilWaits("a", "second")
		w.Mentions(d.send("instance?id=a", overview, nil).Body.String(), "second")
		world.Same(w, "status of the history", d.send("history?id=a", events, nil).Code, http.StatusNoContent)
		close(reports)
		world.Result(w, run)
		world.Same(w, "status of the history", d.send("history?id=a", events, nil).Code, http.StatusOK)
	})
}

func TestPagesWithoutTheKeyShowPlaceholdersForStreamsAndProgress(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		world.Echo.Register(w.Registry, func(ctx context.Context, text string) (string, error) {
			paged := task.Stream[string]("Paged").Write(ctx, strings.Repeat(text, 2000))
			inTail := printed.Write(ctx, text)
			reported := task.Progress(ctx, text)
			return "", errors.Join(paged, inTail, reported, world.Sleep(ctx, time.Hour))
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, text string) (string, error) {
			return world.Echo.Call(ctx, text).Await()
		})
		var err error
		w.Options.Codec, err = taskhub.Encrypt(slices.Repeat([]byte{7}, 32))
		w.OK(err)
		p := w.Serve()
		world.Start(p, world.Text, "a", "SECRET")
		world.Raise(p, "a", task.Event[string]("Note"), "SECRET")
		_, _ = taskhub.Ask(w.Within(3*time.Second), p.Hub, "a", estimate, "SECRET", nil) // Nothing answers it.
		w.Mentions(pagesOf(p).get("instance?id=a").text(), `All items 0 "SECRET"`, `Progress: "SECRET"`)
		defer p.Kill()

		w.Options.Codec = nil
		d := pagesOf(w.Client())
		const hidden = "(encrypted with key"
		text := d.get("instance?id=a").text()
		w.Mentions(text, "Lines 1 item All items "+hidden, "Paged 1 item All items "+hidden,
			`Progress: "`+hidden, "Note "+hidden, "Quote "+hidden)
		world.Same(w, "the page has a secret", strings.Contains(text, "SECRET"), false)
		w.Mentions(d.get("stream?id=a&stream=Paged").text(), hidden)
		w.Mentions(d.get("workers").text(), "Echo")
	})
}

func TestRestartsAndCopiesAreLinkedWithTheirOrigin(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		finish := func(id string, err error) *history.Origin {
			w.OK(err)
			p.UntilStatus(id, history.Completed)
			return p.StatusOf(id).Origin
		}
		world.Result(w, world.Start(p, world.Main, "a", 1))
		ofA := &history.Origin{InstanceID: "a", Incarnation: p.StatusOf("a").Incarnation}
		world.Same(w, "origin", finish("b", p.Restart(w.Ctx(), "a", &taskhub.RestartOptions{ID: "b"})), ofA)
		world.Same(w, "origin after a restart in place", finish("b", p.Restart(w.Ctx(), "b", nil)), ofA)
		for _, pair := range [][2]string{{"b", "c"}, {"c", "d"}} {
			from, to := pair[0], pair[1]
			want := &history.Origin{InstanceID: from, Incarnation: p.StatusOf(from).Incarnation, Copied: true}
			err := p.Reset(w.Ctx(), from, 0, &taskhub.ResetOptions{ID: to})
			world.Same(w, "origin of "+to, finish(to, err), want)
		}

		d := pagesOf(p)
		w.Mentions(d.get("instance?id=a").section("facts").text(), "Restarted as b Completed")
		w.Mentions(d.get("instance?id=b").section("facts").text(), "A restart of a Copied to c Completed")
		w.Mentions(string(d.get("runtime/webhooks/durabletask/instances/b")), `"origin":{"instanceId":"a"`)

		// An instance that only has the ID of a restart is none.
		w.OK(p.Purge(w.Ctx(), "b", nil))
		world.Result(w, world.Start(p, world.Main, "b", 1))
		world.Same(w, "a has a restart", strings.Contains(d.get("instance?id=a").text(), "Restarted as"), false)
		for _, id := range []string{"a", "b", "c", "d"} {
			w.OK(p.Purge(w.Ctx(), id, nil))
		}
		// On Azure a reset also leaves the copy of a delayed message, which is none of an instance's blobs.
		isCopy := func(name string) bool { return strings.HasPrefix(name, "^delayed/") }
		world.Same(w, "blobs", slices.DeleteFunc(w.BlobNames(), isCopy), nil)
	})
}

func TestParentListsItsChildrenWithTheFailedFirst(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		world.Child.Register(w.Registry, world.WaitOnce)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			for i := range n {
				world.Child.Call(ctx, 0, task.ID(fmt.Sprintf("c%02d", i)))
			}
			return world.WaitOnce(ctx, 0)
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 30)
		p.UntilQuiet()
		world.Raise(p, "c00", world.Number, 1)
		w.OK(p.Terminate(w.Ctx(), "c20", "", nil))
		w.OK(p.Suspend(w.Ctx(), "c01", "", nil))
		p.UntilQuiet()
		w.OK(p.Purge(w.Ctx(), "c00", nil))

		d := pagesOf(p)
		children := d.get("instance?id=a").section("children")
		w.Mentions(children.text(), "Status c20 terminated Child Terminated c01 Child Suspended c02 Child Running")
		w.Mentions(d.get(d.get(children.link("All 30")).link("Next")).text(), "c29 Child Running c00 Child Purged")
	})
}

func TestLimitFormRefusesWhatIsNoBound(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		p := w.Client()
		d := pagesOf(p)
		const set = "action?do=set-limit&id=Cards"
		for form, problem := range map[string]string{
			"":                          "gives no bound",
			"concurrent=0":              "at least 1",
			"concurrent=2&unlimited=on": "one or the other",
			"rate=5&per=soon":           "length of time",
			"rate=5":                    "period",
		} {
			reply := d.send(set, "", &form)
			world.Same(w, "status for "+form, reply.Code, http.StatusBadRequest)
			w.Mentions(strings.ToLower(markup(reply.Body.String()).find(`class="problem"[^>]*>([^<]*)`)), problem)
		}
		world.Same(w, "status without a limit", d.send("limit?name=Cards", "", nil).Code, http.StatusNotFound)
		world.Same(w, "status", d.send(set, "", new("concurrent=+2&rate=5&per=1m")).Code, http.StatusSeeOther)
		w.Mentions(d.get("limit?name=Cards").text(), "2 at once, 5 per 1m")
		w.Mentions(d.get(set).text(), "Each key now allows 2 at once, 5 per 1m The code says nothing")
	})
}
