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
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

var laterNotes = history.TextPayload(`{"needs":3,"held":"in a new form"}`)

func (w *world) head(id string) tracking.Head {
	w.Helper()
	head, err := w.raw().Instances().Head(w.ctx(), id)
	w.ok(err)
	return head
}

// replaceNotes overwrites the engine's notes on an instance, and returns the old ones.
func (w *world) replaceNotes(id string, notes history.Payload) (old history.Payload) {
	w.Helper()
	change := tracking.Change{Head: w.head(id)}
	old, change.Head.State = change.Head.State, notes
	var err error
	if w.stepwise {
		_, err = w.raw().Tracking.Commit(w.ctx(), id, change)
	} else {
		_, err = w.raw().Atomic.Apply(w.ctx(), storage.Transaction{Instance: id, Change: &change})
	}
	w.ok(err)
	return old
}

// problems returns the doctor's findings as lines.
func (p *process) problems() (lines string) {
	p.w.Helper()
	_, err := p.Doctor(p.w.ctx(), &taskhub.DoctorOptions{Repair: true, OnProblem: func(found taskhub.Problem) {
		lines += found.InstanceID + ": " + found.Text + "\n"
	}})
	p.w.ok(err)
	return lines
}

// inOrder takes n events, and returns how many of them came at their own position.
func inOrder(ctx *task.Context, n int) (right int, _ error) {
	for i := range n {
		got, err := Number.Wait(ctx).Await()
		if err != nil {
			return 0, err
		}
		if got == i {
			right++
		}
	}
	return right, nil
}

// flooded leaves the instance "a" with all but one of its events in the queue, and no worker. They are more than
// a worker holds, except on the emulator, which is slow.
func (w *world) flooded() (p *process, run *taskhub.Run[int], last int) {
	w.unhurried()
	last = 2100
	if w.azure() && !soak {
		last = 60
	}
	w.options.Partitions = 1
	w.basics()
	Main.Register(w.reg, inOrder)
	Child.Register(w.reg, doubleOnce)
	p = w.serve()
	run = start(p, Main, "a", last+1)
	p.untilWaits("a", "event")
	p.stop()
	raw, to := w.raw(), history.Address{InstanceID: "a", Incarnation: p.status("a").Incarnation}
	var events []storage.Outgoing
	for i := range last {
		e := history.Event{Kind: history.EventRaised, Name: string(Number), Time: raw.Now()}
		e.Payload = history.TextPayload(fmt.Sprint(i))
		body, err := raw.EnvelopeFormat.Encode(storage.Envelope{Message: history.Message{ID: ids.New(), To: to, Event: e}})
		w.ok(err)
		events = append(events, storage.Outgoing{Body: body})
	}
	batch := last
	if w.azure() {
		batch = 1 // it keeps no order within one
	}
	for some := range slices.Chunk(events, batch) {
		_, err := raw.Queues.Send(w.ctx(), some)
		w.ok(err)
	}
	return p, run, last
}

func TestInstanceThatNeedsALaterReleaseIsLeftAsItIs(t *testing.T) {
	for name, upgrade := range map[string]bool{"until a later worker comes": true, "until it can be read": false} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(w *world) {
				p, run, last := w.flooded()
				notes := w.replaceNotes("a", laterNotes)
				before := w.head("a")
				for range 3 { // so many workers would make suspects of the messages, if each counted as a death
					p.work()
					same(w, "another's result", result(w, start(p, Child, "", 1)), 2)
					p.stop()
				}
				p.work()
				same(w, "another's result", result(w, start(p, Child, "", 1)), 2)
				w.mentions(p.status("a").Stalled, "later release", "upgrade taskhub")
				w.mentions(p.problems(), "a: a later release")
				w.mentions(browse(w, p.Hub)("instance?id=a"), "later release")
				same(w, "errors in the log", w.logs.FilterMessageSnippet("needs a later release").Len(), 4)
				w.is(p.Suspend(w.ctx(), "a", "", nil), nil, "upgrade taskhub")
				_, err := p.TerminateAll(w.ctx(), tracking.Query{IDPrefix: "a", Name: string(Main)}, "", nil)
				w.is(err, nil, "upgrade taskhub")
				same(w, "the head", w.head("a"), before)

				if upgrade {
					p.stop()
				}
				w.replaceNotes("a", notes)
				raise(p, "a", Number, last) // it must not pass those that have waited
				if upgrade {
					p.work()
				}
				w.patience = time.Minute
				same(w, "events in their order", result(w, run), last+1)
				same(w, "dead letters", p.deadLetters(), nil)
			})
		})
	}
}

func TestInstanceThatKeepsFailingLeavesRoomAndKeepsItsOrder(t *testing.T) {
	onEachQuick(t, func(w *world) {
		p, run, last := w.flooded()
		p.intercept(func(c faulty.Call, do func() error) error {
			if c.Change != nil && c.Change.Head.Instance.ID == "a" {
				return errInjected
			}
			return do()
		}).work()
		same(w, "another's result", result(w, start(p, Child, "", 1)), 2)
		p.hook.Store(nil)
		raise(p, "a", Number, last)
		same(w, "events in their order", result(w, run), last+1)
	})
}

// damages returns the ways in which a head can be unreadable on the world's store. It must be called first.
func (w *world) damages() map[string]func(id string) {
	ways := map[string]func(string){
		"later": func(id string) { w.replaceNotes(id, laterNotes) },
		"notes": func(id string) { w.replaceNotes(id, history.TextPayload("{")) },
	}
	switch {
	case w.azure():
		for _, column := range []string{"Extra", "Commit"} {
			ways[column] = func(id string) { w.account.SetColumn("taskhubHistory", id, "sentinel", column, "{") }
		}
	case !w.stepwise:
		path := filepath.Join(w.TempDir(), "hub.db")
		w.store = sqlite.File(path)
		ways["head"] = func(id string) {
			db, err := sqlite3.Open(path)
			w.ok(err)
			w.ok(errors.Join(db.Exec(fmt.Sprintf("UPDATE instances SET head = '{' WHERE id = '%s'", id)), db.Close()))
		}
	}
	return ways
}

func TestUnreadableInstanceIsNamedAndCanBeRemoved(t *testing.T) {
	onEach(t, func(w *world) {
		damages := w.damages()
		w.unhurried()
		w.basics()
		Child.Register(w.reg, doubleOnce)
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			_, err := Number.Wait(ctx).Await()
			return "", err
		})
		p := w.serve()
		var damaged []string
		for way := range damages {
			for _, id := range []string{"live-" + way, "ended-" + way} {
				start(p, Text, id, strings.Repeat("so large that it needs a blob ", 2000))
				p.untilWaits(id, "event")
				damaged = append(damaged, id)
			}
			w.ok(p.Terminate(w.ctx(), "ended-"+way, "", nil))
		}
		p.quiet()
		p.stop()
		for way, damage := range damages {
			raise(p, "live-"+way, Number, 1)
			damage("live-" + way)
			damage("ended-" + way)
		}

		p.work()
		same(w, "another's result", result(w, start(p, Child, "healthy", 1)), 2)
		problems, listed := p.problems(), map[string]history.Status{}
		for in, err := range p.List(w.ctx(), tracking.Query{}, &taskhub.ListOptions{OmitPayloads: true}) {
			w.ok(err)
			listed[in.ID] = in.Status
		}
		for _, id := range damaged {
			w.mentions(problems, id+": ")
			same(w, id+" is listed as live", listed[id].Live(), strings.HasPrefix(id, "live"))
		}
		for way := range damages {
			in, err := p.Status(w.ctx(), "live-"+way, nil)
			w.mentions(fmt.Sprint(in.Stalled, err), "terminate and purge the instance")
		}
		w.mentions(browse(w, p.Hub)(""), damaged...)
		w.ok(p.RunJob(w.ctx(), taskhub.RepairJob, nil))
		w.mentions(p.ran(taskhub.RepairJob, time.Time{}).Error, fmt.Sprint("need an operator: ", len(damages)))
		p.runJob(taskhub.OrphansJob)

		for way := range damages {
			live, ended := "live-"+way, "ended-"+way
			w.is(p.Purge(w.ctx(), live, nil), taskhub.ErrLive)
			w.ok(p.Terminate(w.ctx(), live, "damaged", nil))
			same(w, "status", p.status(live).Status, history.Terminated)
			w.ok(p.Purge(w.ctx(), live, nil))
			w.is(p.Terminate(w.ctx(), ended, "", nil), taskhub.ErrFinished)
			if way == "later" { // only a purge by ID takes what a later release has stored
				w.ok(p.Purge(w.ctx(), ended, nil))
			}
		}
		purged, err := p.PurgeAll(w.ctx(), tracking.Query{}, nil)
		w.ok(err)
		same(w, "purged by filter: the healthy one, and the corrupt ones", purged, len(damages))
		p.empty(damaged...)
		same(w, "result of a new run of the ID", result(w, start(p, Child, "live-later", 2)), 4)
	})
}

func TestTerminatingAnUnreadableInstanceTellsItsParentAndKeepsAnEntitysState(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		Child.Register(w.reg, waitOnce)
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			if _, err := Add.Call(ctx, Counter.Key("c"), 5).Await(); err != nil {
				return 0, err
			}
			if _, err := Child.Call(ctx, 0, task.ID("child")).Await(); !errors.Is(err, task.ErrTerminated) {
				return 0, err
			}
			return Add.Call(ctx, Counter.Key("c"), 1).Await()
		})
		p := w.serve()
		run := start(p, Main, "parent", 0)
		p.untilWaits("parent", "child")
		p.quiet()
		p.stop()
		for _, id := range []string{"@counter@c", "child"} {
			w.replaceNotes(id, laterNotes)
			w.ok(p.Terminate(w.ctx(), id, "", nil))
		}
		p.work()
		same(w, "result", result(w, run), 6)
	})
}

func TestRetentionPassesOverAnInstanceOfALaterRelease(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			_, _ = Add.Call(ctx, Counter.Key("c"), -1).Await() // it fails, and leaves an entity without state
			return 0, nil
		})
		p := w.serve()
		for _, id := range []string{"a", "b"} {
			result(w, start(p, Main, id, 0))
		}
		p.quiet()
		p.stop()
		w.replaceNotes("a", laterNotes)
		w.ok(p.SetRetention(w.ctx(), time.Hour, nil))
		p.ran(taskhub.RetentionJob, p.later(25*time.Hour))
		for _, id := range []string{"b", "@counter@c"} {
			_, err := p.Status(w.ctx(), id, nil)
			w.is(err, taskhub.ErrNotFound)
		}
	})
}

func TestUnreadableDeadLetterHidesNoOtherAndCanBeDropped(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.serve()
		sound := `{"queue":0,"reason":"sound","time":"2020-01-01T00:00:00Z"}`
		for i, data := range []string{"{", "null", `{"queue":99,"reason":"no such queue"}`, sound} {
			blob := storage.Blob{Name: fmt.Sprint(deadletter.BlobPrefix("x"), i), Data: []byte(data)}
			w.ok(w.raw().Blobs.Put(w.ctx(), blob))
		}
		dead := p.deadLetters()
		same(w, "dead letters", len(dead), 4)
		w.mentions(browse(w, p.Hub)("dead-letters"), "cannot be read", "sound")
		p.runJob(taskhub.OrphansJob)
		problems := p.problems()
		for _, d := range slices.DeleteFunc(dead, func(d taskhub.DeadLetter) bool { return d.Reason == "sound" }) {
			w.mentions(problems, "dead letter "+d.ID+" cannot be read")
			w.is(p.RetryDeadLetter(w.ctx(), d.ID, nil), tracking.ErrCorrupt, "drop it")
			w.ok(p.DropDeadLetter(w.ctx(), d.ID, nil))
		}
		same(w, "problems at the end", p.problems(), "")
		same(w, "dead letters at the end", len(p.deadLetters()), 1)
	})
}
