package test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

var laterNotes = history.TextPayload(`{"needs":3,"held":"in a new form"}`)

func headOf(w *world.World, id string) tracking.Head {
	w.Helper()
	head, err := w.RawHub().Instances().Head(w.Ctx(), id)
	w.OK(err)
	return head
}

// replaceNotes overwrites the engine's notes on an instance, and returns the old ones.
func replaceNotes(w *world.World, id string, notes history.Payload) (old history.Payload) {
	w.Helper()
	change := tracking.Change{Head: headOf(w, id)}
	old, change.Head.State = change.Head.State, notes
	var err error
	if w.BackEnd.Stepwise {
		_, err = w.RawHub().Tracking.Commit(w.Ctx(), id, change)
	} else {
		_, err = w.RawHub().Atomic.Apply(w.Ctx(), storage.Transaction{Instance: id, Change: &change})
	}
	w.OK(err)
	return old
}

// problemLines returns the doctor's findings as lines.
func problemLines(p *world.Process) (lines string) {
	p.World.Helper()
	_, err := p.Doctor(p.World.Ctx(), &taskhub.DoctorOptions{Repair: true, OnProblem: func(found taskhub.Problem) {
		lines += found.InstanceID + ": " + found.Text + "\n"
	}})
	p.World.OK(err)
	return lines
}

// inOrder takes n events, and returns how many of them came at their own position.
func inOrder(ctx *task.Context, n int) (right int, _ error) {
	for i := range n {
		got, err := world.Number.Wait(ctx).Await()
		if err != nil {
			return 0, err
		}
		if got == i {
			right++
		}
	}
	return right, nil
}

// flood leaves the instance "a" with all but one of its events in the queue, and no worker. They are more than
// a worker holds, except on the emulator, which is slow.
func flood(w *world.World) (p *world.Process, run *taskhub.Run[int], last int) {
	w.UseLongLeases()
	last = 2100
	if w.IsAzure() && !world.Soak {
		last = 60
	}
	w.Options.Partitions = 1
	w.RegisterBasics()
	world.Main.Register(w.Registry, inOrder)
	world.Child.Register(w.Registry, world.DoubleOnce)
	p = w.Serve()
	run = world.Start(p, world.Main, "a", last+1)
	p.UntilWaits("a", "event")
	p.Stop()
	raw, to := w.RawHub(), history.Address{InstanceID: "a", Incarnation: p.StatusOf("a").Incarnation}
	var events []storage.Outgoing
	for i := range last {
		e := history.Event{Kind: history.EventRaised, Name: string(world.Number), Time: raw.Now()}
		e.Payload = history.TextPayload(fmt.Sprint(i))
		body, err := raw.EnvelopeFormat.Encode(storage.Envelope{Message: history.Message{
			ID:    ids.New(),
			To:    to,
			Event: e,
		}})
		w.OK(err)
		events = append(events, storage.Outgoing{Body: body, Group: to.InstanceID})
	}
	batch := last
	if w.IsAzure() {
		// Azure keeps no order within a batch.
		batch = 1
	}
	for some := range slices.Chunk(events, batch) {
		_, err := raw.Queues.Send(w.Ctx(), some)
		w.OK(err)
	}
	return p, run, last
}

func TestInstanceThatNeedsALaterReleaseIsLeftAsItIs(t *testing.T) {
	for name, upgrade := range map[string]bool{"until a later worker comes": true, "until it can be read": false} {
		t.Run(name, func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				p, run, last := flood(w)
				notes := replaceNotes(w, "a", laterNotes)
				before := headOf(w, "a")
				// If each of these stops counted as a crash, the messages would become suspects.
				for range 3 {
					p.Work()
					world.Same(w, "another's result", world.Result(w, world.Start(p, world.Child, "", 1)), 2)
					p.Stop()
				}
				p.Work()
				world.Same(w, "another's result", world.Result(w, world.Start(p, world.Child, "", 1)), 2)
				w.Mentions(p.StatusOf("a").Stalled, "later release", "upgrade taskhub")
				w.Mentions(problemLines(p), "a: a later release")
				w.Mentions(browse(w, p.Hub)("instance?id=a"), "later release")
				world.Same(w, "errors in the log", w.Logs.FilterMessageSnippet("needs a later release").Len(), 4)
				w.ErrorIs(p.Suspend(w.Ctx(), "a", "", nil), nil, "upgrade taskhub")
				_, err := p.TerminateAll(w.Ctx(), tracking.Query{IDPrefix: "a", Name: string(world.Main)}, "", nil)
				w.ErrorIs(err, nil, "upgrade taskhub")
				world.Same(w, "the head", headOf(w, "a"), before)

				if upgrade {
					p.Stop()
				}
				replaceNotes(w, "a", notes)
				// The last event must not overtake those that have waited.
				world.Raise(p, "a", world.Number, last)
				if upgrade {
					p.Work()
				}
				w.Patience = time.Minute
				world.Same(w, "events in their order", world.Result(w, run), last+1)
				world.Same(w, "dead letters", p.AllDeadLetters(), nil)
			})
		})
	}
}

func TestInstanceThatKeepsFailingLeavesRoomAndKeepsItsOrder(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		p, run, last := flood(w)
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Change != nil && c.Change.Head.Instance.ID == "a" {
				return world.ErrInjected
			}
			return do()
		}).Work()
		world.Same(w, "another's result", world.Result(w, world.Start(p, world.Child, "", 1)), 2)
		p.Hook.Store(nil)
		world.Raise(p, "a", world.Number, last)
		world.Same(w, "events in their order", world.Result(w, run), last+1)
	})
}

// waysToDamage returns the ways in which a head can be unreadable on the world's store. A test must call it before it
// starts a process.
func waysToDamage(w *world.World) map[string]func(id string) {
	ways := map[string]func(string){
		"later": func(id string) { replaceNotes(w, id, laterNotes) },
		"notes": func(id string) { replaceNotes(w, id, history.TextPayload("{")) },
	}
	switch {
	case w.IsAzure():
		for _, column := range []string{"Extra", "Commit"} {
			ways[column] = func(id string) { w.Account.SetColumn("taskhubHistory", id, "sentinel", column, "{") }
		}
	case !w.BackEnd.Stepwise:
		path := filepath.Join(w.TempDir(), "hub.db")
		w.Store = sqlite.File(path)
		ways["head"] = func(id string) {
			db, err := sqlite3.Open(path)
			w.OK(err)
			w.OK(errors.Join(db.Exec(fmt.Sprintf("UPDATE instances SET head = '{' WHERE id = '%s'", id)), db.Close()))
		}
	}
	return ways
}

func TestUnreadableInstanceIsNamedAndCanBeRemoved(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		damages := waysToDamage(w)
		w.UseLongLeases()
		w.RegisterBasics()
		world.Child.Register(w.Registry, world.DoubleOnce)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, err := world.Number.Wait(ctx).Await()
			return "", err
		})
		p := w.Serve()
		var damaged []string
		for way := range damages {
			for _, id := range []string{"live-" + way, "ended-" + way} {
				world.Start(p, world.Text, id, strings.Repeat("so large that it needs a blob ", 2000))
				p.UntilWaits(id, "event")
				damaged = append(damaged, id)
			}
			w.OK(p.Terminate(w.Ctx(), "ended-"+way, "", nil))
		}
		p.UntilQuiet()
		p.Stop()
		for way, damage := range damages {
			world.Raise(p, "live-"+way, world.Number, 1)
			damage("live-" + way)
			damage("ended-" + way)
		}

		p.Work()
		world.Same(w, "another's result", world.Result(w, world.Start(p, world.Child, "healthy", 1)), 2)
		problems, listed := problemLines(p), map[string]history.Status{}
		for in, err := range p.List(w.Ctx(), tracking.Query{}, &taskhub.ListOptions{OmitPayloads: true}) {
			w.OK(err)
			listed[in.ID] = in.Status
		}
		for _, id := range damaged {
			w.Mentions(problems, id+": ")
			world.Same(w, id+" is listed as live", listed[id].Live(), strings.HasPrefix(id, "live"))
		}
		for way := range damages {
			in, err := p.Status(w.Ctx(), "live-"+way, nil)
			w.Mentions(fmt.Sprint(in.Stalled, err), "terminate and purge the instance")
		}
		if w.IsAzure() {
			// The dashboard reads only a few pages, so several short ones in a row would leave instances out.
			w.Account.SetFaults(azurite.Faults{Reorder: true})
		}
		w.Mentions(browse(w, p.Hub)(""), damaged...)
		w.OK(p.RunJob(w.Ctx(), taskhub.RepairJob, nil))
		w.Mentions(p.UntilJobRan(taskhub.RepairJob, time.Time{}).Error, fmt.Sprint("need an operator: ", len(damages)))
		p.MustRunJob(taskhub.OrphansJob)

		for way := range damages {
			live, ended := "live-"+way, "ended-"+way
			w.ErrorIs(p.Purge(w.Ctx(), live, nil), taskhub.ErrLive)
			w.OK(p.Terminate(w.Ctx(), live, "damaged", nil))
			world.Same(w, "status", p.StatusOf(live).Status, history.Terminated)
			w.OK(p.Purge(w.Ctx(), live, nil))
			w.ErrorIs(p.Terminate(w.Ctx(), ended, "", nil), taskhub.ErrFinished)
			otherRun := &taskhub.TerminateOptions{Recursive: true, Expect: taskhub.Expected{Incarnation: "another"}}
			w.ErrorIs(p.Terminate(w.Ctx(), ended, "", otherRun), taskhub.ErrInvalid)
			if way == "later" { // only a purge by ID takes what a later release has stored
				w.OK(p.Purge(w.Ctx(), ended, nil))
			}
		}
		purged, err := p.PurgeAll(w.Ctx(), tracking.Query{}, nil)
		w.OK(err)
		world.Same(w, "purged by filter: the healthy one, and the corrupt ones", purged, len(damages))
		p.CheckEmpty(damaged...)
		world.Same(w, "result of a new run of the ID", world.Result(w, world.Start(p, world.Child, "live-later", 2)), 4)
	})
}

func TestTerminatingAnUnreadableInstanceTellsItsParentAndKeepsAnEntitysState(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		world.Child.Register(w.Registry, world.WaitOnce)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			if _, err := world.Add.Call(ctx, world.Counter.Key("c"), 5).Await(); err != nil {
				return 0, err
			}
			if _, err := world.Child.Call(ctx, 0, task.ID("child")).Await(); !errors.Is(err, task.ErrTerminated) {
				return 0, err
			}
			return world.Add.Call(ctx, world.Counter.Key("c"), 1).Await()
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "parent", 0)
		p.UntilWaits("parent", "child")
		p.UntilQuiet()
		p.Stop()
		for _, id := range []string{"@counter@c", "child"} {
			replaceNotes(w, id, laterNotes)
			w.OK(p.Terminate(w.Ctx(), id, "", nil))
		}
		p.Work()
		world.Same(w, "result", world.Result(w, run), 6)
	})
}

func TestRetentionPassesOverAnInstanceOfALaterRelease(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			// This call fails, and leaves an entity without state.
			_, _ = world.Add.Call(ctx, world.Counter.Key("c"), -1).Await()
			return 0, nil
		})
		p := w.Serve()
		for _, id := range []string{"a", "b"} {
			world.Result(w, world.Start(p, world.Main, id, 0))
		}
		p.UntilQuiet()
		p.Stop()
		replaceNotes(w, "a", laterNotes)
		w.OK(p.SetRetention(w.Ctx(), time.Hour, nil))
		p.UntilJobRan(taskhub.RetentionJob, p.RestartAfter(25*time.Hour))
		for _, id := range []string{"b", "@counter@c"} {
			_, err := p.Status(w.Ctx(), id, nil)
			w.ErrorIs(err, taskhub.ErrNotFound)
		}
	})
}

func TestUnreadableDeadLetterHidesNoOtherAndCanBeDropped(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := w.Serve()
		sound := `{"queue":0,"reason":"sound","time":"2020-01-01T00:00:00Z"}`
		for i, data := range []string{"{", "null", `{"queue":99,"reason":"no such queue"}`, sound} {
			blob := storage.Blob{Name: fmt.Sprint(deadletter.BlobPrefix("x"), i), Data: []byte(data)}
			w.OK(w.RawHub().Blobs.Put(w.Ctx(), blob))
		}
		dead := p.AllDeadLetters()
		world.Same(w, "dead letters", len(dead), 4)
		w.Mentions(browse(w, p.Hub)("dead-letters"), "cannot be read", "sound")
		p.MustRunJob(taskhub.OrphansJob)
		problems := problemLines(p)
		for _, d := range slices.DeleteFunc(dead, func(d taskhub.DeadLetter) bool { return d.Reason == "sound" }) {
			w.Mentions(problems, "dead letter "+d.ID+" cannot be read")
			w.ErrorIs(p.RetryDeadLetter(w.Ctx(), d.ID, nil), tracking.ErrCorrupt, "drop it")
			w.OK(p.DropDeadLetter(w.Ctx(), d.ID, nil))
		}
		world.Same(w, "problems at the end", problemLines(p), "")
		world.Same(w, "dead letters at the end", len(p.AllDeadLetters()), 1)
	})
}
