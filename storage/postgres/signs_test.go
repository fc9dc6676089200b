package postgres_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
)

// deafListener ignores its notices.
type deafListener struct{}

func (deafListener) SetConnected(bool)           {}
func (deafListener) OnQueue(storage.QueueNotice) {}
func (deafListener) OnInstance(storage.Digest)   {}

// untilSigns waits until the signs are in these states.
func untilSigns(w *world.World, observer *storage.Hub, want ...storage.SignState) {
	w.Helper()
	w.Until(fmt.Sprint("the signs are ", want), func() bool {
		states, err := observer.Signs.List(w.Ctx())
		return err == nil && slices.Equal(slices.Sorted(maps.Values(states)), want)
	})
}

// showAndDisconnect leaves a sign whose connection has ended, although its process is alive.
func showAndDisconnect(w *world.World, hub *storage.Hub) {
	w.Helper()
	ctx, stop := context.WithCancel(w.Ctx())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		hub.Notifier.Listen(ctx, deafListener{})
	}()
	w.Until("the sign is shown", func() bool {
		w.OK(hub.Signs.Show(w.Ctx(), 1))
		states, err := hub.Signs.List(w.Ctx())
		return err == nil && states[1] == storage.Alive
	})
	stop()
	<-stopped
	untilSigns(w, hub, storage.Disconnected)
}

func TestSignIsMissingOnlyIfItsProcessIsKnownToBeGone(t *testing.T) {
	s := newSite(t)
	hub := s.RawHub()
	showAndDisconnect(s.World, hub)
	change := func(fields string) {
		s.db.Exec(`UPDATE taskhub_taskhub.documents
			SET body = (convert_from(body, 'UTF8')::jsonb || '` + fields + `')::text::bytea WHERE kind = 'sign'`)
	}
	// In a container, the process that replaces a worker often has the same ID.
	change(`{"processToken": 1}`)
	untilSigns(s.World, hub, storage.Missing)
	throughProxy := postgres.URL(s.db.Server.URLAt(s.db.Server.NewProxy(t).Address, s.db.Name))
	untilSigns(s.World, storagetest.Open(t, throughProxy, "taskhub"), storage.Disconnected)
	change(`{"host": "another host"}`)
	untilSigns(s.World, hub, storage.Disconnected)

	// Two containers, or two machines, can have the same host name and not see each other's processes.
	hub = s.RawHub()
	showAndDisconnect(s.World, hub)
	change(`{"processToken": 1, "processSpace": "another"}`)
	untilSigns(s.World, hub, storage.Disconnected)

	// A worker that cannot connect again, as at the limit on connections, takes its sign back.
	s.OK(hub.Signs.Show(s.Ctx(), 1))
	untilSigns(s.World, hub)
}

func TestSignsFromBeforeARestartOfTheServerSayNothing(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	w := newWorld(t, postgres.URL(server.URL("postgres")))
	observer := w.RawHub()
	showAndDisconnect(w, observer)
	w.WorkerOptions.LeaseDuration = w.Patience
	w.Serve()
	untilSigns(w, observer, storage.Alive, storage.Disconnected)
	server.Stop()
	w.OK(server.Run())
	untilSigns(w, observer, storage.Outdated, storage.Alive)
}

func TestWorkersOfOneProcessShowSignsOnTheListenersConnectionUntilTheyStop(t *testing.T) {
	s := newSite(t)
	observer := s.RawHub()
	p := s.Serve()
	first := p.Worker
	s.WorkerOptions.ID = "second"
	p.Work()
	untilSigns(s.World, observer, storage.Alive, storage.Alive)
	s.OK(first.Stop(s.Ctx()))
	untilSigns(s.World, observer, storage.Alive)

	const holders = `SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE datname = current_database() AND locktype = 'advisory' AND mode = 'ExclusiveLock'`
	s.Until("the worker listens", func() bool { return s.listeners() == 1 })
	world.Same(t, "sessions that hold a sign", s.sessions("pid IN ("+holders+")"), 1)
	s.db.Exec("SELECT pg_terminate_backend(pid, 60000) FROM (" + holders + ") holders")
	untilSigns(s.World, observer, storage.Alive)
	p.Stop()
	untilSigns(s.World, observer)
}

func TestNoSignGoesThroughAPooler(t *testing.T) {
	s := newSite(t)
	direct := s.db.URL()
	pooled := s.db.Server.URLAt(s.db.Server.NewBouncer(t), s.db.Name)
	notices := func(url string, options ...postgres.Option) bool {
		return storagetest.Open(t, postgres.URL(url, options...), "taskhub").NoticesDeaths()
	}
	world.Same(t, "behind a pooler", notices(pooled), false)
	world.Same(t, "listening through a pooler", notices(direct, postgres.ListenAt(pooled)), false)
	world.Same(t, "without notifications", notices(direct, postgres.WithoutNotifications()), false)

	s.Store = postgres.URL(pooled, postgres.ListenAt(direct))
	showAndDisconnect(s.World, s.RawHub())
}
