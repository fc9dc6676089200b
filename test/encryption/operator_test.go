package encryption

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// afterWorkload leaves a hub with every kind of value under key a, and with no worker. It returns a client with that
// key.
func afterWorkload(w *world.World) *world.Process {
	w.UseLongLeases()
	registerWorkload(w.Registry)
	p := open(w, keys("a")).Work()
	runWorkload(w, p)
	p.Stop()
	return p
}

func TestOperatorWithoutTheKeySeesPlaceholders(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		afterWorkload(w)
		for _, lacking := range []taskhub.Codec{nil, keys("b")} {
			p := open(w, lacking)
			in := p.StatusOf("holder")
			world.Same(w, "large input", in.Input.Text(), placeholder)
			world.Same(w, "marked as such", in.Input.Encrypted(), true)
			world.Same(w, "failure", p.StatusOf("failing").Failure.Message, placeholder)
			world.Same(w, "request", p.Events("everything", history.RequestReceived)[0].Payload.Text(), placeholder)
			world.Same(w, "dead letter", p.AllDeadLetters()[0].Reason, placeholder)
			world.Same(w, "instances", len(p.Statuses(tracking.Query{})), 6)
			w.Mentions(p.Waits("misread"), "activity Fussy")
			limits, err := p.Limits(w.Ctx(), nil)
			w.OK(err)
			world.Same(w, "waiting under the limit", limits[0].Waiting, 1)
			checkPages(p)

			_, entityErr := taskhub.GetEntity(w.Ctx(), p.Hub, world.Journal.Key("locked"), nil)
			_, resultErr := taskhub.Find(p.Hub, everything, "everything").Result(w.Ctx())
			for _, err := range []error{
				entityErr, resultErr, p.Restart(w.Ctx(), "everything", nil), p.Rewind(w.Ctx(), "failing", "", nil),
			} {
				w.ErrorIs(err, taskhub.ErrNoKey, idOfA)
			}
		}
	})
}

// checkPages checks what the HTTP API and the dashboard show.
func checkPages(p *world.Process) {
	w := p.World
	s, err := server.New(p.Hub, &server.Options{Logger: w.Options.Logger})
	w.OK(err)
	defer s.Close()
	get := func(path string) string {
		request := httptest.NewRequestWithContext(w.Ctx(), http.MethodGet, "http://localhost"+path, nil)
		request.RemoteAddr = "127.0.0.1:1"
		reply := httptest.NewRecorder()
		s.ServeHTTP(reply, request)
		body, _ := io.ReadAll(reply.Body) // A buffer has no errors.
		if reply.Code != http.StatusOK || strings.Contains(string(body), "SECRET") {
			w.Fatalf("%s: %d %.500s", path, reply.Code, body)
		}
		return string(body)
	}
	const api = "/runtime/webhooks/durabletask"
	for _, path := range []string{
		api + "/instances", api + "/instances/everything?showHistory=true", "/instance?id=everything",
		"/instance?id=failing", "/payload?id=holder&part=input", "/dead-letters", "/schedule?name=made",
	} {
		w.Mentions(get(path), placeholder)
	}
	for _, path := range []string{"/", "/entities", "/schedules", "/hub", "/instance?id=holder", "/history?id=holder"} {
		get(path)
	}
}

func TestTerminateWithoutTheKeyLosesNothing(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		keyed := afterWorkload(w)
		locked := world.Journal.Key("locked")
		p := open(w, nil)
		w.OK(p.Terminate(w.Ctx(), "holder", marker("reason"), nil))
		in := keyed.StatusOf("holder")
		world.Same(w, "status", in.Status, history.Terminated)
		w.Mentions(in.Output.Text(), "the reason was not stored")
		world.Same(w, "input", in.Input.Text(), `"`+large("inputblob")+`"`)
		w.Mentions(keyed.Events("holder", history.EventRaised)[0].Payload.Text(), marker("event"))

		keyed.Work()
		w.Until("the lock is free, and the operations have run", func() bool {
			in := keyed.StatusOf(string(locked))
			return in.LockedBy == "" && in.Backlog == 0
		})
		w.Mentions(world.State(keyed, locked), marker("state")+marker("waiting")+marker("waitingblob"))
	})
}

func TestEntityThatIsTerminatedWithoutTheKeyKeepsItsStateAndSignals(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		keyed := afterWorkload(w)
		locked := world.Journal.Key("locked")
		w.OK(open(w, nil).Terminate(w.Ctx(), string(locked), "", nil))
		world.Same(w, "holder", keyed.StatusOf(string(locked)).LockedBy, "")
		world.Same(w, "state", world.State(keyed, locked), marker("state"))

		keyed.Work()
		w.Until("the signals are dead letters", func() bool { return len(keyed.AllDeadLetters()) == 14 })
		hasSignal := func(d taskhub.DeadLetter) bool { return strings.Contains(string(d.Body), marker("waiting")) }
		world.Same(w, "a letter has the signal", slices.ContainsFunc(keyed.AllDeadLetters(), hasSignal), true)
	})
}

func TestTerminateWithoutTheKeyReachesTheSignalsThatWaitInBlobs(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		const earlier, more = 14, 60
		keyed := afterWorkload(w)
		locked := world.Journal.Key("locked")
		backlog := keyed.StatusOf(string(locked)).Backlog
		for range more {
			world.Signal(keyed, world.Append, locked, marker("paged"))
		}
		keyed.Work()
		w.Until("the signals wait", func() bool { return keyed.StatusOf(string(locked)).Backlog == backlog+more })
		keyed.Stop()
		w.OK(open(w, nil).Terminate(w.Ctx(), string(locked), "", nil))
		world.Same(w, "holder", keyed.StatusOf(string(locked)).LockedBy, "")

		keyed.Work()
		w.Until("the signals are dead letters", func() bool { return len(keyed.AllDeadLetters()) == earlier+more })
		lacksSignal := func(d taskhub.DeadLetter) bool { return !strings.Contains(string(d.Body), marker("paged")) }
		world.Same(w, "letters with the signal", len(slices.DeleteFunc(keyed.AllDeadLetters(), lacksSignal)), more)
	})
}

func TestParentHearsOfAChildThatIsTerminatedWithoutTheKey(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const parent = task.Orchestration[string, bool]("Parent")
		registerSamples(w)
		parent.Register(w.Registry, func(ctx *task.Context, in string) (bool, error) {
			_, err := collect.Call(ctx, in, task.ID("child")).Await()
			return errors.Is(err, task.ErrTerminated), nil
		})
		keyed := open(w, keys("a")).Work()
		run := world.Start(keyed, parent, "parent", "x")
		keyed.UntilWaits("parent", "child")
		keyed.UntilQuiet()
		w.OK(open(w, nil).Terminate(w.Ctx(), "child", "", nil))
		world.Same(w, "the parent has heard", world.Result(w, run), true)
	})
}

func TestHubWhoseKeyIsLostCanBeEmptied(t *testing.T) {
	world.On(t, world.SoakOnly(world.Custom, world.PostgreSQL), func(w *world.World) {
		w.UseLongLeases()
		registerSamples(w)
		lost := open(w, keys("a"))
		for _, id := range []string{"one", "two"} {
			world.Start(lost, collect, id, large("input"))
			world.Raise(lost, id, note, "1")
		}
		w.OK(taskhub.SetSchedule(w.Ctx(), lost.Hub, "s", collect, task.Schedule{Every: time.Hour}, "x", nil))
		p := open(w, nil)
		w.OK(p.DeleteSchedule(w.Ctx(), "s", nil))
		_, err := p.GetSchedule(w.Ctx(), "s", nil)
		w.ErrorIs(err, taskhub.ErrNotFound)

		worker := open(w, keys("b")).Work()
		p.UntilStalled("one")
		p.UntilStalled("two")

		w.OK(worker.Terminate(w.Ctx(), "one", "", &taskhub.TerminateOptions{Recursive: true}))
		p.UntilStatus("one", history.Terminated)
		w.OK(worker.Purge(w.Ctx(), "one", &taskhub.PurgeOptions{Recursive: true}))
		terminated, err := p.TerminateAll(w.Ctx(), tracking.Query{}, "", nil)
		w.OK(err)
		p.UntilStatus("two", history.Terminated)
		purged, err := p.PurgeAll(w.Ctx(), tracking.Query{}, nil)
		w.OK(err)
		world.Same(w, "counts", []int{terminated, purged}, []int{1, 1})
		world.Same(w, "instances", p.Statuses(tracking.Query{}), nil)
		world.Same(w, "blobs", w.BlobNames(), []string{codec.MarkName})
		w.Until("only the schedule's wake may be left", func() bool { return p.Queued() <= 1 })
	})
}

func TestMaintenanceWithoutTheKeyRemovesNothing(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		keyed := afterWorkload(w)
		time.Sleep(48 * time.Hour) // The blobs are now old enough to be collected.
		keyed.Work().MustRunJob(taskhub.OrphansJob)
		keyed.Stop()
		before := w.BlobNames()

		w.Mentions(open(w, nil).Problems(true)["holder"], "repairable=false", "cannot be checked", idOfA)
		w.Registry = task.NewRegistry()
		lacking := open(w, keys("b")).Work()
		asked := time.Now()
		w.OK(lacking.RunJob(w.Ctx(), taskhub.OrphansJob, nil))
		world.Same(w, "error of the job", lacking.UntilJobRan(taskhub.OrphansJob, asked).Error, "")
		lacking.Problems(true)
		world.Same(w, "blobs", w.BlobNames(), before)
		open(w, keys("ab")).CheckHealthy()
	})
}
