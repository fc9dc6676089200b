package postgres_test

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// apart starts a client, a worker for orchestrations and one for activities. None of them polls within a test's
// patience, so only notifications can take a run from one to the next.
func (s *site) apart() (client *world.Process) {
	s.Options.MaxPollInterval = 1000 * time.Hour
	world.Main.Register(s.Registry, func(ctx *task.Context, _ int) (int, error) {
		n, err := world.Number.Wait(ctx).Await()
		if err != nil {
			return 0, err
		}
		return world.Double.Call(ctx, n).Await()
	})
	s.Serve()
	s.Registry = task.NewRegistry()
	s.RegisterBasics()
	s.Serve()
	client = s.Client()
	s.Until("the workers are idle", func() bool { return client.PartitionsByOwner()[""] == 0 && s.listeners() == 2 })
	return client
}

// runApart makes its event come late, so that its wait has made its first reads by then.
func (s *site) runApart(client *world.Process, id string) {
	s.Helper()
	run := world.Start(client, world.Main, id, 0)
	client.UntilStatus(id, history.Running)
	raised := make(chan error)
	time.AfterFunc(300*time.Millisecond, func() {
		raised <- taskhub.Raise(s.Context(), client.Hub, id, world.Number, 21, nil)
	})
	world.Same(s, "result", world.Result(s.World, run), 42)
	s.OK(<-raised)
}

func TestNotificationsWakeWorkersAndClientsElsewhere(t *testing.T) {
	s := newSite(t)
	client := s.apart()
	s.runApart(client, "a")
	s.runApart(client, "b")
}

func TestNotificationsPassPgBouncerByADirectAddress(t *testing.T) {
	s := newSite(t)
	pooled := s.db.Server.URLAt(s.db.Server.NewBouncer(t), s.db.Name)
	s.Store = postgres.URL(pooled, postgres.ListenAt(s.db.URL()))
	client := s.apart()
	s.runApart(client, "a")
	s.runApart(client, "b")
}

func TestClientThatClosesAtOnceStillNotifies(t *testing.T) {
	s := newSite(t)
	other := s.apart()
	client := s.Client()
	world.Start(client, world.Main, "a", 0)
	s.OK(client.Close())
	other.UntilStatus("a", history.Running)
}

func TestListenerThatReconnectsFindsWhatItHasMissed(t *testing.T) {
	s := newSite(t)
	client := s.apart()
	s.Store = postgres.URL(s.db.URL(), postgres.WithoutNotifications())
	world.Start(s.Client(), world.Main, "missed", 0)
	s.db.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND application_name = 'taskhub'`)
	client.UntilStatus("missed", history.Running)
}

func TestStrangeNotificationDoesNoHarm(t *testing.T) {
	s := newSite(t)
	client := s.apart()
	s.db.Exec(`NOTIFY taskhub_taskhub; NOTIFY taskhub_taskhub, 'x q e qzzzzzzzzzzzzzzzzzzzzz q-9 é  ?1'`)
	s.runApart(client, "a")
}
