package test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestDashboardOffersToTerminateADamagedRecordOfALimit(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		const PerTenant = task.Limit("PerTenant")
		PerTenant.Register(w.Registry, task.Bound{Concurrent: 1})
		world.Child.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		start := func(id string) {
			o := taskhub.StartOptions{ID: id, Limit: PerTenant.Key("acme")}
			_, err := taskhub.Start(w.Ctx(), p.Hub, world.Child, 0, &o)
			w.OK(err)
		}
		srv, err := server.New(w.Client().Hub, &server.Options{Insecure: true})
		w.OK(err)
		defer srv.Close()
		serve := func(method, address string) (int, string) {
			reply := httptest.NewRecorder()
			srv.ServeHTTP(reply, httptest.NewRequestWithContext(w.Ctx(), method, address, http.NoBody))
			return reply.Code, reply.Body.String()
		}
		record := flow.RecordID(&history.LimitKey{Name: string(PerTenant), Key: "acme"})
		id := "id=" + url.QueryEscape(record)

		start("holder")
		p.UntilStatus("holder", history.Running)
		_, page := serve("GET", "/instance?"+id)
		world.Same(w, "a sound record has buttons", strings.Contains(page, "action?"), false)

		p.Stop()
		raw := w.RawHub()
		head, err := raw.Instances().Head(w.Ctx(), record)
		w.OK(err)
		head.State = history.TextPayload(`{"limit": 7}`)
		head.Instance.Stalled = "its record cannot be read"
		_, err = raw.Atomic.Apply(w.Ctx(), storage.Transaction{Instance: record, Change: &tracking.Change{Head: head}})
		w.OK(err)
		_, page = serve("GET", "/instance?"+id)
		w.Mentions(page, "do=terminate-limit-record")
		world.Same(w, "buttons", strings.Count(page, "action?"), 1)
		status, _ := serve("POST", "/action?do=terminate-limit-record&"+id)
		world.Same(w, "status", status, http.StatusSeeOther)
		world.Same(w, "stall", w.Client().StatusOf(record).Stalled, "")
	})
}
