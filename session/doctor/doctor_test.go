package doctor_test

import (
	"errors"
	"fmt"
	"maps"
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

// checkFinds checks that exactly these instances have problems, and that each mentions its text.
func checkFinds(p *world.Process, repair bool, want map[string]string) {
	p.World.Helper()
	found := p.Problems(repair)
	world.Same(p.World, fmt.Sprint("instances with problems, of ", found),
		slices.Sorted(maps.Keys(found)),
		slices.Sorted(maps.Keys(want)))
	for id, text := range want {
		p.World.Mentions(found[id], text)
	}
}

// dieAfter has a process die as its nth commit lands.
func dieAfter(p *world.Process, n int64) *world.Process {
	var commits atomic.Int64
	return dieAt(p, func(*tracking.Change) bool { return commits.Add(1) == n })
}

// dieAt has a process die just after the first commit for which fatal returns true.
//
// A parent records its child's result only once that child has written its status row. The two would otherwise race,
// and the doctor cannot find a finished child that has no row, no message and no parent that waits for it.
func dieAt(p *world.Process, fatal func(*tracking.Change) bool) *world.Process {
	return p.Intercept(func(c faulty.Call, do func() error) error {
		if c.Change != nil && hasResultOfChild(c.Change) {
			time.Sleep(time.Millisecond) // The fake clock moves only once the child has nothing left to do.
		}
		err := do()
		if c.Change != nil && fatal(c.Change) {
			p.Dead.Store(true)
			return world.ErrInjected
		}
		return err
	})
}

func hasResultOfChild(c *tracking.Change) bool {
	return slices.ContainsFunc(c.Events, func(e history.Event) bool { return e.Kind == history.ChildCompleted })
}

// delayMessages hides what a dead worker has left in the only control queue.
func delayMessages(w *world.World, d time.Duration) {
	time.Sleep(time.Minute) // for the locks to end
	queues := w.RawHub().Queues
	lock := storage.Lock{Reader: 1, For: time.Minute}
	items, err := queues.Receive(w.Ctx(), storage.Control(0), lock, 32, storage.Filter{})
	w.OK(err)
	for _, item := range items {
		w.OK(queues.Update(w.Ctx(), []storage.Update{{Item: item, Release: true, Hide: d}})[0].Err)
	}
}

// journey takes each kind of step that can be sent again, and returns 4n.
func journey(ctx *task.Context, n int) (int, error) {
	if n >= 0 {
		return world.Main.ContinueAsNew(ctx, -n)
	}
	n, err := world.Double.Call(ctx, -n).Await()
	if err = errors.Join(err, ctx.Sleep(time.Second)); err != nil {
		return 0, err
	}
	return world.Child.Call(ctx, n, task.ID(ctx.InstanceID()+"-child")).Await()
}

func TestDoctorRepairsTheLossOfAllMessagesAfterAnyCommit(t *testing.T) {
	t.Parallel()
	for _, b := range world.Only(world.SQLite, world.Memory) {
		var said string
		for n, struck := int64(0), true; struck; n++ {
			b.Run(t, func(w *world.World) {
				w.RegisterBasics()
				world.Main.Register(w.Registry, journey)
				world.Child.Register(w.Registry, world.DoubleOnce)
				client := w.Client()
				run := world.Start(client, world.Main, "a", 5)
				if n > 0 {
					p := dieAfter(w.Client(), n).Work()
					w.Until("it dies or is done", func() bool {
						return p.Dead.Load() || (client.StatusOf("a").Status.Finished() && client.Queued() == 0)
					})
					struck = p.Dead.Load()
					p.Kill()
				}
				client.CheckHealthy()
				w.LoseMessages()
				found := client.Problems(false)
				if client.StatusOf("a").Status.Live() && len(found) == 0 {
					w.Fatalf("after commit %d nothing was found", n)
				}
				said += fmt.Sprint(found)
				for _, text := range client.Problems(true) {
					w.Mentions(text, "repaired=true")
				}
				client.CheckHealthy()
				world.Same(w, "result", world.Result(w, taskhub.Find(client.Work().Hub, world.Main, run.ID())), 20)
				client.UntilQuiet()
				client.CheckHealthy()
				world.Same(w, "listing",
					client.Statuses(tracking.Query{}),
					map[string]history.Status{"a": history.Completed, "a-child": history.Completed})
			})
		}
		w := world.World{T: t}
		w.Mentions(said,
			"no message will wake it", "activity Double", "its timer", "does not exist", "its outcome is in no queue")
		if b.Stepwise {
			w.Mentions(said, "status row is out of date")
		}
	}
}

// A reply may be all that is left to finish a commit, and a reply that a worker has put back is hidden for a while.
func TestDoctorWaitsForADelayedReply(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			n, err := world.Child.Call(ctx, n).Await()
			if err != nil {
				return 0, err
			}
			return world.Child.Call(ctx, n).Await()
		})
		world.Child.Register(w.Registry, func(_ *task.Context, n int) (int, error) { return 2 * n, nil })
		w.Options.Partitions = 1
		client, dying := w.Client(), w.Client()
		run := world.Start(client, world.Main, "a", 5)
		dieAt(dying, hasResultOfChild).Work()
		w.Until("the second child is recorded", dying.Dead.Load)
		dying.Kill()

		delayMessages(w, 30*time.Second)
		client.CheckHealthy()
		client.Work()
		world.Same(w, "result", world.Result(w, run), 20)
	})
}

// A worker that thaws may commit after its successor has deleted the message that it holds.
// All that is left to finish that commit is the successor's copy of an activity, which lies delayed.
func TestDoctorWaitsForAResentActivity(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			n, err := world.Double.Call(ctx, n).Await()
			if err != nil {
				return 0, err
			}
			return world.Double.Call(ctx, n).Await()
		})
		w.Options.Partitions = 1
		client, old, successor := w.Client(), w.Client(), w.Client()
		var frozen atomic.Bool
		thaw := make(chan struct{})
		old.Intercept(func(c faulty.Call, do func() error) error {
			if c.Change != nil && c.Change.Keep() > 0 {
				frozen.Store(true)
				<-thaw
				_ = do()
				old.Dead.Store(true)
			} else if !frozen.Load() {
				return do()
			}
			return world.ErrInjected
		}).Work()
		// An activity is handed over in memory only to a worker that is waiting for one.
		time.Sleep(time.Second)
		run := world.Start(client, world.Main, "a", 5)
		w.Until("the first result is about to be recorded", frozen.Load)
		successor.Intercept(func(c faulty.Call, do func() error) error {
			err := do()
			if c.Op == "Queues.Delete" {
				successor.Dead.Store(true)
				close(thaw)
			}
			return err
		}).Work()
		<-thaw
		time.Sleep(100 * time.Millisecond)

		world.Same(w, "whether the thawed worker has committed", old.Dead.Load(), true)
		world.Same(w, "messages", client.Queued(), 1)
		client.CheckHealthy()
		old.Kill()
		successor.Kill()
		client.Work()
		world.Same(w, "result", world.Result(w, run), 20)
	})
}

// A worker with a slower clock hides a timer again that another has already recorded.
func TestDoctorWaitsForATimerThatHasFiredEarly(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return n, ctx.Sleep(time.Second)
		})
		w.Options.Partitions = 1
		client := w.Client()
		world.Start(client, world.Main, "a", 5)
		w.Wrap = world.Altered(func(hub *storage.Hub) { faulty.Skew(hub, time.Hour) })
		fast := dieAt(w.Client(), func(c *tracking.Change) bool { return c.Head.Instance.Status.Finished() }).Work()
		w.Until("the end is recorded", fast.Dead.Load)
		fast.Kill()
		delayMessages(w, time.Hour)
		client.CheckHealthy()
		time.Sleep(time.Hour)
		w.LoseMessages()
		checkFinds(client, false, map[string]string{"a": "status row is out of date"})
	})
}

func TestTimerThatIsNotDueHidesNoLoss(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			ctx.Timer(time.Hour)
			// No worker has the activity Double.
			return world.Double.Call(ctx, n).Await()
		})
		w.Options.LargePayloadBytes = 1 // even the timer lies in a blob
		p := w.Serve()
		world.Start(p, world.Main, "a", 5)
		p.UntilStalled("a")
		time.Sleep(time.Second)
		p.Kill()
		time.Sleep(time.Minute)
		queues := w.RawHub().Queues
		lock := storage.Lock{Reader: 1, For: time.Minute}
		items, err := queues.Receive(w.Ctx(), storage.WorkItems, lock, 32, storage.Filter{})
		w.OK(errors.Join(err, queues.Delete(w.Ctx(), items)))
		checkFinds(w.Client(), false, map[string]string{"a": "activity Double"})
	})
}

func TestMessageThatKeepsBeingPutBackHidesNoLoss(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			if n == 0 {
				// No worker has the activity Double.
				return world.Double.Call(ctx, n).Await()
			}
			return world.Main.Call(ctx, 0, task.ID("child")).Await()
		})
		client := w.Client()
		world.Start(client, world.Main, "a", 5)
		dying := dieAfter(w.Client(), 1).Work()
		w.Until("the child is recorded", dying.Dead.Load)
		dying.Kill()
		w.LoseMessages()
		world.Start(client, world.Main, "child", 0)
		client.Work().UntilStalled("child")
		time.Sleep(2 * time.Minute)
		w.Until("the loss is found", func() bool {
			return strings.Contains(client.Problems(false)["a"], "does not exist")
		})
	})
}

// What the purge has left is a descendant of a child whose ID has been used again.
func TestWhatACutOffPurgeLeavesIsFoundAndRemoved(t *testing.T) {
	for name, remove := range map[string]func(*world.Process){
		"repair": func(p *world.Process) { checkFinds(p, true, map[string]string{"a+1+2": "repaired=true"}) },
		"by ID":  func(p *world.Process) { p.World.OK(p.Purge(p.World.Ctx(), "a+1+2", nil)) },
		"again": func(p *world.Process) {
			p.World.OK(p.Purge(p.World.Ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		},
		"by filter": func(p *world.Process) {
			_, err := p.PurgeAll(p.World.Ctx(), tracking.Query{IDPrefix: "a+1+"}, nil)
			p.World.OK(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			world.On(t, world.Only(world.Memory), func(w *world.World) {
				world.Main.Register(w.Registry, func(ctx *task.Context, depth int) (int, error) {
					if depth > 2 {
						return depth, nil
					}
					return world.Main.Call(ctx, depth+1, task.ID(fmt.Sprint(ctx.InstanceID(), "+", depth))).Await()
				})
				p := w.Serve()
				world.Result(w, world.Start(p, world.Main, "a", 1))
				p.UntilQuiet()
				recursive := &taskhub.PurgeOptions{Recursive: true}
				w.ErrorIs(dieAfter(w.Client(), 1).Purge(w.Ctx(), "a", recursive), world.ErrInjected)
				run, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 3, &taskhub.StartOptions{
					ID:       "a+1",
					IfExists: taskhub.Replace,
				})
				w.OK(err)
				world.Result(w, run)
				p.UntilQuiet()

				checkFinds(p, false, map[string]string{"a+1+2": "a purge was cut off"})
				remove(p)
				p.CheckHealthy()
				world.Same(w, "listing",
					p.Statuses(tracking.Query{IDPrefix: "a+"}),
					map[string]history.Status{"a+1": history.Completed})
			})
		})
	}
}

func TestDoctorOnAzureJudgesOnlyWhatMustHaveShown(t *testing.T) {
	world.On(t, world.Only(world.Azure), func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, minutes int) (int, error) {
			return minutes, ctx.Sleep(time.Duration(minutes) * time.Minute)
		})
		w.Options.Partitions = 1
		p := w.Serve()
		world.Start(p, world.Main, "asleep", 600)
		p.UntilWaits("asleep", "timer")
		p.Stop()
		lost, queues := world.Start(p, world.Main, "lost", 0), w.RawHub().Queues
		lock := storage.Lock{Reader: 1, For: time.Minute}
		items, err := queues.Receive(w.Ctx(), storage.Control(0), lock, 32, storage.Filter{})
		w.OK(errors.Join(err, queues.Delete(w.Ctx(), items)))
		p.CheckHealthy() // a worker may have the message in hand
		time.Sleep(11 * time.Minute)
		checkFinds(p, true, map[string]string{"lost": "repaired=true it has code to run"})
		report, err := p.Doctor(w.Ctx(), nil)
		w.OK(err)
		world.Same(w, "report", report, taskhub.DoctorReport{Checked: 2, Unverified: 1})
		p.Work()
		world.Result(w, lost)
	})
}

func TestDoctorSeesToEntities(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.Patience = time.Hour
		world.RegisterEntities(w.Registry)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			if _, err := task.Lock(ctx, world.Counter.Key("a")); err != nil {
				return 0, err
			}
			return world.WaitOnce(ctx, 0)
		})
		world.Child.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return world.Add.Call(ctx, world.Counter.Key("b"), n).Await()
		})
		p := w.Serve()
		world.Start(p, world.Main, "holder", 0)
		p.UntilWaits("holder", "event")
		p.UntilQuiet()
		p.CheckHealthy()
		p.Stop()
		world.Start(p, world.Child, "caller", 1)
		dying := dieAfter(w.Client(), 1).Work()
		w.Until("the call is recorded", dying.Dead.Load)
		dying.Kill()
		// Once the leases have run out, the client itself ends the instance.
		time.Sleep(time.Minute)
		w.OK(p.Terminate(w.Ctx(), "holder", "", nil))
		p.CheckHealthy()
		w.LoseMessages()
		time.Sleep(11 * time.Minute)

		found := p.Problems(true)
		w.Mentions(found["@counter@a"], `repaired=true it is locked by "holder", which has ended`)
		w.Mentions(found["caller"], `repairable=false repaired=false its request to "@counter@b"`)
		world.Signal(p.Work(), world.Add, world.Counter.Key("a"), 1)
		w.Until("the signal runs", func() bool { return world.State(p, world.Counter.Key("a")) == 1 })
	})
}

func TestDoctorFindsAStatusThatHistoryContradicts(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		p.UntilQuiet()
		p.Stop()
		hub := w.RawHub()
		head, err := hub.Atomic.Head(w.Ctx(), "a")
		w.OK(err)
		head.Instance.Status = history.Completed
		_, err = hub.Atomic.Apply(w.Ctx(), storage.Transaction{Instance: "a", Change: &tracking.Change{Head: head}})
		w.OK(err)
		const contradiction = "its status is Completed, and by its history it is Running"
		checkFinds(p, true, map[string]string{"a": "repaired=false " + contradiction})
	})
}

func TestDoctorFindsNothingInABusyHub(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterSlowDouble(30 * time.Millisecond)
		world.RegisterEntities(w.Registry)
		world.Main.Register(w.Registry, journey)
		world.Child.Register(w.Registry, world.DoubleOnce)
		world.Transfer.Register(w.Registry, world.RunTransfer)
		// Each read takes a while, so that the hub moves on beneath the check.
		p, slow := w.Serve(), w.Client().Intercept(func(_ faulty.Call, do func() error) error {
			time.Sleep(3 * time.Millisecond)
			return do()
		})
		var checks sync.WaitGroup
		var over atomic.Bool
		defer checks.Wait()
		defer over.Store(true)
		checks.Go(func() {
			for !over.Load() {
				options := &taskhub.DoctorOptions{OnProblem: func(p taskhub.Problem) { w.Error(p) }}
				if _, err := slow.Doctor(w.Context(), options); err != nil {
					w.Error(err)
				}
			}
		})
		for i := range 20 {
			world.Start(p, world.Main, fmt.Sprint("m", i), 1+i)
			time.Sleep(37 * time.Millisecond)
		}
		world.OpenAccounts(p, 10)()
		p.UntilQuiet()
	})
}

func TestRepairOfAParentKeepsWhatItsChildHadStillToSend(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		world.RegisterEntities(w.Registry)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return world.Child.Call(ctx, n, task.ID("z")).Await()
		})
		world.Child.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			n, err := world.WaitOnce(ctx, 0)
			return n, errors.Join(err, world.Add.Signal(ctx, world.Counter.Key("k"), 5))
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "m", 1)
		p.UntilWaits("m", "child")
		p.UntilQuiet()
		p.Stop()
		world.Raise(p, "z", world.Number, 1)
		dying := dieAfter(w.Client(), 1).Work()
		w.Until("the child's end is recorded", dying.Dead.Load)
		dying.Kill()
		w.LoseMessages()
		p.Problems(true)
		p.Work()
		world.Result(w, run)
		p.UntilQuiet()
		world.Same(w, "state", world.State(p, world.Counter.Key("k")), 5)
	})
}
