package doctor_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// In these tests a worker records the result of Double from memory, and dies before it has sent that commit's outbox.
// All that is left to finish the commit is the work item of Double, and the next worker does not have that activity.

var counter = world.Counter.Key("c")

// afterDouble holds orchestrations that call Double, and then have something to send. Each returns 2n.
var afterDouble = map[string]func(*task.Context, int) (int, error){
	"a timer": func(ctx *task.Context, n int) (int, error) {
		n, _ = world.DoubleOnce(ctx, n)
		return n, ctx.Sleep(time.Second)
	},
	"a call of an entity": func(ctx *task.Context, n int) (int, error) {
		n, _ = world.DoubleOnce(ctx, n)
		return world.Add.Call(ctx, counter, n).Await()
	},
	"a call of an entity by the next execution": func(ctx *task.Context, n int) (int, error) {
		if n < 0 {
			return world.Add.Call(ctx, counter, -n).Await()
		}
		n, _ = world.DoubleOnce(ctx, n)
		return world.Main.ContinueAsNew(ctx, -n)
	},
	"the outcome of a child": func(ctx *task.Context, n int) (int, error) {
		return world.Child.Call(ctx, n).Await()
	},
	"a signal to an entity and the release of its lock": func(ctx *task.Context, n int) (int, error) {
		_, _ = task.Lock(ctx, counter)
		n, _ = world.DoubleOnce(ctx, n)
		return n, world.Add.Signal(ctx, counter, n)
	},
}

// leaveWorkItem runs an orchestration with the input 5 until its worker dies, and returns a client. Later workers have
// all the code but Double.
func leaveWorkItem(w *world.World, code func(*task.Context, int) (int, error)) (*world.Process, *taskhub.Run[int]) {
	register := func() {
		w.Registry = task.NewRegistry()
		world.RegisterEntities(w.Registry)
		world.Main.Register(w.Registry, code)
		world.Child.Register(w.Registry, world.DoubleOnce)
	}
	w.Patience = time.Hour
	w.Options.Partitions = 1
	register()
	w.RegisterSlowDouble(3 * time.Second) // A quicker activity would never be in the queue.
	client := w.Client()
	run := world.Start(client, world.Main, "a", 5)
	dying := dieAt(w.Client(), followsDouble).Work()
	w.Until("the result is recorded", dying.Dead.Load)
	dying.Kill()
	world.Same(w, "messages", client.Queued(), 1)
	register()
	return w.Client(), run
}

// followsDouble reports whether a commit records the result of Double, or continues as new because of it.
func followsDouble(c *tracking.Change) bool {
	in := c.Head.Instance
	hasResult := slices.ContainsFunc(c.Events, func(e history.Event) bool { return e.Kind == history.TaskCompleted })
	return hasResult || in.ExecutionID != in.Incarnation
}

func TestDoctorWaitsForALeftoverActivityThatKeepsBeingPutBack(t *testing.T) {
	t.Parallel()
	for what, code := range afterDouble {
		t.Run(what, func(t *testing.T) {
			world.Memory.Run(t, func(w *world.World) {
				p, run := leaveWorkItem(w, code)
				p.Work()
				for range 300 {
					p.CheckHealthy()
					time.Sleep(time.Second)
				}
				world.Same(w, "result", world.Result(w, run), 10)
			})
		})
	}
}

func TestDoctorFinishesACommitThatHasWaitedTooLongForALeftoverActivity(t *testing.T) {
	t.Parallel()
	for what, code := range afterDouble {
		t.Run(what, func(t *testing.T) {
			world.Memory.Run(t, func(w *world.World) {
				p, run := leaveWorkItem(w, code)
				holdBackWorkItem(w)
				time.Sleep(11 * time.Minute)
				found := p.Problems(true)
				world.Same(w, "instances with problems", len(found), 1)
				for _, text := range found {
					w.Mentions(text, "repaired=true")
				}

				p.Work()
				world.Same(w, "result", world.Result(w, run), 10)
				time.Sleep(time.Minute)
				if strings.Contains(what, "entity") {
					world.Same(w, "count", world.State(p, counter), 10)
				}
				p.CheckHealthy()
				for _, dead := range p.AllDeadLetters() {
					world.Same(w, "the name in a dead letter", dead.Name, string(world.Double))
				}
			})
		})
	}
}

// holdBackWorkItem hides the only work item for a day, as one that has had many tries.
func holdBackWorkItem(w *world.World) {
	time.Sleep(time.Minute) // for its lock to end
	raw := w.RawHub()
	lock := storage.Lock{Reader: 1, For: time.Minute}
	items, err := raw.Queues.Receive(w.Ctx(), storage.WorkItems, lock, 1, storage.Filter{})
	w.OK(err)
	envelope, err := raw.EnvelopeFormat.Decode(items[0].Body)
	w.OK(err)
	envelope.Tries = 10
	body, err := raw.EnvelopeFormat.Encode(envelope)
	w.OK(err)
	items[0].Body = body
	update := storage.Update{Item: items[0], Release: true, Hide: 24 * time.Hour}
	w.OK(raw.Queues.Update(w.Ctx(), []storage.Update{update})[0].Err)
}

func TestReleaseOfAnOrphanedLockLetsItsHoldersUnsentSignalGoFirst(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		journal := world.Journal.Key("j")
		p, _ := leaveWorkItem(w, func(ctx *task.Context, n int) (int, error) {
			_, _ = task.Lock(ctx, journal)
			n, _ = world.DoubleOnce(ctx, n)
			return n, world.Append.Signal(ctx, journal, "holder,")
		})
		w.LoseMessages()
		world.Signal(p, world.Append, journal, "other")
		delayMessagesWith(w, "holder,", time.Minute)
		asked, err := control.ReleaseOrphanedLock(w.Ctx(), *inside.Of(w.Client().Hub), string(journal))
		w.OK(err)
		world.Same(w, "asked to release", asked, true)
		p.Work().UntilQuiet()
		world.Same(w, "journal", world.State(p, journal), "holder,other")
	})
}

func TestDoctorSeesALossBesideALeftoverActivityThatRunsForLong(t *testing.T) {
	world.On(t, world.Only(world.Memory, world.SQLite), func(w *world.World) {
		w.Patience = time.Hour
		w.Options.Partitions = 1
		w.RegisterSlowDouble(24 * time.Hour)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			if n == 0 {
				world.Double.Call(ctx.WithoutCancel(), 1)
				return world.Main.ContinueAsNew(ctx, 1)
			}
			return 0, ctx.Sleep(time.Minute)
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		time.Sleep(10 * time.Second)
		p.Kill()
		loseControlMessages(w)
		if w.BackEnd.Stepwise { // Only there can an outbox be waiting for the activity.
			time.Sleep(11 * time.Minute)
		}
		checkFinds(w.Client(), false, map[string]string{"a": "its timer"})
	})
}

// loseControlMessages empties the only control queue, once its messages are due and their locks have ended.
func loseControlMessages(w *world.World) {
	time.Sleep(2 * time.Minute)
	queues := w.RawHub().Queues
	lock := storage.Lock{Reader: 1, For: time.Minute}
	items, err := queues.Receive(w.Ctx(), storage.Control(0), lock, 32, storage.Filter{})
	w.OK(err)
	w.OK(queues.Delete(w.Ctx(), items))
}

// The request comes so late that the entity has dropped its release by then.
func TestOrphanedLockIsFreedAlthoughTheEntityHasSeenItsRelease(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		w.Patience = time.Hour
		delayMessagesWith(w, string(history.LockRequested), 90*time.Minute)
		world.RegisterEntities(w.Registry)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, err := task.Lock(ctx, counter)
			return 0, err
		})
		// Every commit after the holder's end fails, so its outbox is never cleared.
		var hasEnded atomic.Bool
		p := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			isOfEndedHolder := c.Change != nil && c.Change.Head.Instance.Status == history.Terminated
			if isOfEndedHolder && hasEnded.Swap(true) {
				return world.ErrInjected
			}
			return do()
		}).Work()
		world.Start(p, world.Main, "a", 0)
		time.Sleep(time.Minute)
		w.OK(p.Terminate(w.Ctx(), "a", "", nil))
		time.Sleep(92 * time.Minute)

		w.Mentions(p.Problems(true)[string(counter)], `repaired=true it is locked by "a"`)
		time.Sleep(time.Minute)
		world.Same(w, "holder", p.StatusOf(string(counter)).LockedBy, "")
	})
}

// delayMessagesWith has the processes that are opened from now on delay the messages that hold a text.
func delayMessagesWith(w *world.World, text string, by time.Duration) {
	w.Wrap = world.Altered(func(hub *storage.Hub) { hub.Queues = delayingQueues{hub.Queues, text, by} })
}

type delayingQueues struct {
	storage.Queues
	text string
	by   time.Duration
}

func (q delayingQueues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	out = slices.Clone(out)
	for i := range out {
		if bytes.Contains(out[i].Body, []byte(q.text)) {
			out[i].Delay = q.by
		}
	}
	return q.Queues.Send(ctx, out)
}

func TestDoctorSeesALostTimeLimitBesideAnActivityThatRunsForLong(t *testing.T) {
	world.On(t, world.Only(world.Memory, world.SQLite), func(w *world.World) {
		w.Patience = time.Hour
		w.Options.Partitions = 1
		w.RegisterSlowDouble(24 * time.Hour)
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 1, &taskhub.StartOptions{ID: "a", Timeout: time.Minute})
		w.OK(err)
		time.Sleep(10 * time.Second)
		p.Kill()
		loseControlMessages(w)
		time.Sleep(11 * time.Minute)
		checkFinds(w.Client(), false, map[string]string{"a": "its time limit"})
	})
}
