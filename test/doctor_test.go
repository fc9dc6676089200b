package test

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
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// doctor returns the problems by instance, each with its fate in front.
func (p *process) doctor(repair bool) map[string]string {
	p.w.Helper()
	found := map[string]string{}
	_, err := p.Doctor(p.w.ctx(), &taskhub.DoctorOptions{Repair: repair, OnProblem: func(problem taskhub.Problem) {
		found[problem.InstanceID] += fmt.Sprintf("repairable=%v repaired=%v %s;", problem.Repairable, problem.Repaired, problem.Text)
	}})
	p.w.ok(err)
	return found
}

func (p *process) healthy() {
	p.w.Helper()
	same(p.w, "problems", p.doctor(false), nil)
}

// finds checks that exactly these instances have problems, and that each mentions its text.
func (p *process) finds(repair bool, want map[string]string) {
	p.w.Helper()
	found := p.doctor(repair)
	same(p.w, fmt.Sprint("instances with problems, of ", found), slices.Sorted(maps.Keys(found)), slices.Sorted(maps.Keys(want)))
	for id, text := range want {
		p.w.mentions(found[id], text)
	}
}

// dieAfter has a process die as its nth commit lands.
func (p *process) dieAfter(n int64) *process {
	var commits atomic.Int64
	return p.dieAt(func(*tracking.Change) bool { return commits.Add(1) == n })
}

// dieAt has a process die as a commit lands that is fatal.
func (p *process) dieAt(fatal func(*tracking.Change) bool) *process {
	return p.intercept(func(c faulty.Call, do func() error) error {
		err := do()
		if c.Change != nil && fatal(c.Change) {
			p.dead.Store(true)
			return errInjected
		}
		return err
	})
}

// delayMessages hides what a dead worker has left in the only control queue.
func (w *world) delayMessages(d time.Duration) {
	time.Sleep(time.Minute) // for the locks to end
	queues := w.raw().Queues
	items, err := queues.Receive(w.ctx(), 0, storage.Lock{Reader: 1, For: time.Minute}, 32)
	w.ok(err)
	for _, item := range items {
		w.ok(queues.Update(w.ctx(), []storage.Update{{Item: item, Release: true, Hide: d}})[0].Err)
	}
}

// journey takes each kind of step that can be sent again, and makes 4n of n.
func journey(ctx *task.Context, n int) (int, error) {
	if n >= 0 {
		return Main.ContinueAsNew(ctx, -n)
	}
	n, err := Double.Call(ctx, -n).Await()
	if err = errors.Join(err, ctx.Sleep(time.Second)); err != nil {
		return 0, err
	}
	return Child.Call(ctx, n, task.ID(ctx.InstanceID()+"-child")).Await()
}

func TestDoctorRepairsTheLossOfAllMessagesAfterAnyCommit(t *testing.T) {
	t.Parallel()
	for _, b := range backEnds[:2] {
		var said string
		for n, struck := int64(0), true; struck; n++ {
			b.run(t, func(w *world) {
				w.basics()
				Main.Register(w.reg, journey)
				Child.Register(w.reg, doubleOnce)
				client := w.client()
				run := start(client, Main, "a", 5)
				if n > 0 {
					p := w.client().dieAfter(n).work()
					w.until("it dies or is done", func() bool { return p.dead.Load() || (client.status("a").Status.Finished() && client.queued() == 0) })
					struck = p.dead.Load()
					p.kill()
				}
				client.healthy()
				w.loseMessages()
				found := client.doctor(false)
				if client.status("a").Status.Live() && len(found) == 0 {
					w.Fatalf("after commit %d nothing was found", n)
				}
				said += fmt.Sprint(found)
				for _, text := range client.doctor(true) {
					w.mentions(text, "repaired=true")
				}
				client.healthy()
				same(w, "result", result(w, taskhub.Find(client.work().Hub, Main, run.ID())), 20)
				client.quiet()
				client.healthy()
				same(w, "listing", client.list(tracking.Query{}), map[string]history.Status{"a": history.Completed, "a-child": history.Completed})
			})
		}
		w := world{T: t}
		w.mentions(said, "no message will wake it", "activity Double", "its timer", "does not exist", "its outcome is in no queue")
		if b.stepwise {
			w.mentions(said, "status row is out of date")
		}
	}
}

// A reply may be all that is left to finish a commit, and one that was shed lies delayed.
func TestDoctorWaitsForADelayedReply(t *testing.T) {
	on(t, backEnds[1:2], func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			n, err := Child.Call(ctx, n).Await()
			if err != nil {
				return 0, err
			}
			return Child.Call(ctx, n).Await()
		})
		Child.Register(w.reg, func(_ *task.Context, n int) (int, error) { return 2 * n, nil })
		w.options.Partitions = 1
		client, dying := w.client(), w.client()
		run := start(client, Main, "a", 5)
		dying.dieAt(func(c *tracking.Change) bool {
			return slices.ContainsFunc(c.Events, func(e history.Event) bool { return e.Kind == history.ChildCompleted })
		}).work()
		w.until("the second child is recorded", dying.dead.Load)
		dying.kill()

		w.delayMessages(30 * time.Second)
		client.healthy()
		client.work()
		same(w, "result", result(w, run), 20)
	})
}

// A worker that thaws may commit after its successor has deleted the message that it holds.
// All that is left to finish that commit is the successor's copy of an activity, which lies delayed.
func TestDoctorWaitsForAResentActivity(t *testing.T) {
	on(t, backEnds[1:2], func(w *world) {
		w.basics()
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			n, err := Double.Call(ctx, n).Await()
			if err != nil {
				return 0, err
			}
			return Double.Call(ctx, n).Await()
		})
		w.options.Partitions = 1
		client, old, successor := w.client(), w.client(), w.client()
		var frozen atomic.Bool
		thaw := make(chan struct{})
		old.intercept(func(c faulty.Call, do func() error) error {
			if c.Change != nil && c.Change.Keep() > 0 {
				frozen.Store(true)
				<-thaw
				_ = do()
				old.dead.Store(true)
			} else if !frozen.Load() {
				return do()
			}
			return errInjected
		}).work()
		time.Sleep(time.Second) // an activity is lent only to a worker that is waiting for one
		run := start(client, Main, "a", 5)
		w.until("the first result is about to be recorded", frozen.Load)
		successor.intercept(func(c faulty.Call, do func() error) error {
			err := do()
			if c.Op == "Queues.Delete" {
				successor.dead.Store(true)
				close(thaw)
			}
			return err
		}).work()
		<-thaw
		time.Sleep(100 * time.Millisecond)

		same(w, "whether the thawed worker has committed", old.dead.Load(), true)
		same(w, "messages", client.queued(), 1)
		client.healthy()
		old.kill()
		successor.kill()
		client.work()
		same(w, "result", result(w, run), 20)
	})
}

// A worker with a slower clock hides a timer again that another has already recorded.
func TestDoctorWaitsForATimerThatHasFiredEarly(t *testing.T) {
	on(t, backEnds[1:2], func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) { return n, ctx.Sleep(time.Second) })
		w.options.Partitions = 1
		client := w.client()
		start(client, Main, "a", 5)
		w.wrap = altered(func(hub *storage.Hub) { hub.Skew = time.Hour })
		fast := w.client().dieAt(func(c *tracking.Change) bool { return c.Head.Instance.Status.Finished() }).work()
		w.until("the end is recorded", fast.dead.Load)
		fast.kill()
		w.delayMessages(time.Hour)
		client.healthy()
		time.Sleep(time.Hour)
		w.loseMessages()
		client.finds(false, map[string]string{"a": "status row is out of date"})
	})
}

func TestTimerThatIsNotDueHidesNoLoss(t *testing.T) {
	on(t, backEnds[:2], func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			ctx.Timer(time.Hour)
			return Double.Call(ctx, n).Await() // which no worker has
		})
		w.options.LargePayloadBytes = 1 // even the timer lies in a blob
		p := w.serve()
		start(p, Main, "a", 5)
		p.stalled("a")
		time.Sleep(time.Second)
		p.kill()
		time.Sleep(time.Minute)
		queues := w.raw().Queues
		items, err := queues.Receive(w.ctx(), storage.WorkItems, storage.Lock{Reader: 1, For: time.Minute}, 32)
		w.ok(errors.Join(err, queues.Delete(w.ctx(), items)))
		w.client().finds(false, map[string]string{"a": "activity Double"})
	})
}

func TestMessageThatKeepsBeingPutBackHidesNoLoss(t *testing.T) {
	on(t, backEnds[1:2], func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			if n == 0 {
				return Double.Call(ctx, n).Await() // which no worker has
			}
			return Main.Call(ctx, 0, task.ID("child")).Await()
		})
		client := w.client()
		start(client, Main, "a", 5)
		dying := w.client().dieAfter(1).work()
		w.until("the child is recorded", dying.dead.Load)
		dying.kill()
		w.loseMessages()
		start(client, Main, "child", 0)
		client.work().stalled("child")
		time.Sleep(2 * time.Minute)
		w.until("the loss is found", func() bool { return strings.Contains(client.doctor(false)["a"], "does not exist") })
	})
}

// What is left lies below a child whose ID has been used again.
func TestWhatACutOffPurgeLeavesIsFoundAndRemoved(t *testing.T) {
	for name, remove := range map[string]func(*process){
		"repair": func(p *process) { p.finds(true, map[string]string{"a+1+2": "repaired=true"}) },
		"by ID":  func(p *process) { p.w.ok(p.Purge(p.w.ctx(), "a+1+2", nil)) },
		"again":  func(p *process) { p.w.ok(p.Purge(p.w.ctx(), "a", &taskhub.PurgeOptions{Recursive: true})) },
		"by filter": func(p *process) {
			_, err := p.PurgeAll(p.w.ctx(), tracking.Query{IDPrefix: "a+1+"}, nil)
			p.w.ok(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, backEnds[1:2], func(w *world) {
				Main.Register(w.reg, func(ctx *task.Context, depth int) (int, error) {
					if depth > 2 {
						return depth, nil
					}
					return Main.Call(ctx, depth+1, task.ID(fmt.Sprint(ctx.InstanceID(), "+", depth))).Await()
				})
				p := w.serve()
				result(w, start(p, Main, "a", 1))
				p.quiet()
				recursive := &taskhub.PurgeOptions{Recursive: true}
				w.is(w.client().dieAfter(1).Purge(w.ctx(), "a", recursive), errInjected)
				run, err := taskhub.Start(w.ctx(), p.Hub, Main, 3, &taskhub.StartOptions{ID: "a+1", IfExists: taskhub.Replace})
				w.ok(err)
				result(w, run)
				p.quiet()

				p.finds(false, map[string]string{"a+1+2": "a purge was cut off"})
				remove(p)
				p.healthy()
				same(w, "listing", p.list(tracking.Query{IDPrefix: "a+"}), map[string]history.Status{"a+1": history.Completed})
			})
		})
	}
}

func TestDoctorOnAzureJudgesOnlyWhatMustHaveShown(t *testing.T) {
	on(t, []backEnd{onAzurite}, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, minutes int) (int, error) {
			return minutes, ctx.Sleep(time.Duration(minutes) * time.Minute)
		})
		w.options.Partitions = 1
		p := w.serve()
		start(p, Main, "asleep", 600)
		p.untilWaits("asleep", "timer")
		p.stop()
		lost, queues := start(p, Main, "lost", 0), w.raw().Queues
		items, err := queues.Receive(w.ctx(), 0, storage.Lock{Reader: 1, For: time.Minute}, 32)
		w.ok(errors.Join(err, queues.Delete(w.ctx(), items)))
		p.healthy() // a worker may have the message in hand
		time.Sleep(11 * time.Minute)
		p.finds(true, map[string]string{"lost": "repaired=true it has code to run"})
		report, err := p.Doctor(w.ctx(), nil)
		w.ok(err)
		same(w, "report", report, taskhub.DoctorReport{Checked: 2, Unverified: 1})
		p.work()
		result(w, lost)
	})
}

func TestDoctorSeesToEntities(t *testing.T) {
	onEachQuick(t, func(w *world) {
		w.patience = time.Hour
		registerEntities(w.reg)
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			if _, err := task.Lock(ctx, Counter.Key("a")); err != nil {
				return 0, err
			}
			return waitOnce(ctx, 0)
		})
		Child.Register(w.reg, func(ctx *task.Context, n int) (int, error) { return Add.Call(ctx, Counter.Key("b"), n).Await() })
		p := w.serve()
		start(p, Main, "holder", 0)
		p.untilWaits("holder", "event")
		p.quiet()
		p.healthy()
		p.stop()
		start(p, Child, "caller", 1)
		dying := w.client().dieAfter(1).work()
		w.until("the call is recorded", dying.dead.Load)
		dying.kill()
		time.Sleep(time.Minute) // once the leases have run out, the client itself ends it
		w.ok(p.Terminate(w.ctx(), "holder", "", nil))
		p.healthy()
		w.loseMessages()
		time.Sleep(11 * time.Minute)

		found := p.doctor(true)
		w.mentions(found["@counter@a"], `repaired=true it is locked by "holder", which has ended`)
		w.mentions(found["caller"], `repairable=false repaired=false its request to "@counter@b"`)
		signal(p.work(), Add, Counter.Key("a"), 1)
		w.until("the signal runs", func() bool { return state(p, Counter.Key("a")) == 1 })
	})
}

func TestDoctorFindsAStatusThatHistoryContradicts(t *testing.T) {
	on(t, backEnds[:1], func(w *world) {
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		start(p, Main, "a", 0)
		p.quiet()
		p.stop()
		hub := w.raw()
		head, err := hub.Atomic.Head(w.ctx(), "a")
		w.ok(err)
		head.Instance.Status = history.Completed
		_, err = hub.Atomic.Apply(w.ctx(), storage.Transaction{Instance: "a", Change: &tracking.Change{Head: head}})
		w.ok(err)
		p.finds(true, map[string]string{"a": "repaired=false its status is Completed, and by its history it is Running"})
	})
}

func TestDoctorFindsNothingInABusyHub(t *testing.T) {
	onEachQuick(t, func(w *world) {
		w.slowDouble(30 * time.Millisecond)
		registerEntities(w.reg)
		Main.Register(w.reg, journey)
		Child.Register(w.reg, doubleOnce)
		Transfer.Register(w.reg, transfer)
		// Each read takes a while, so that the hub moves on beneath the check.
		p, slow := w.serve(), w.client().intercept(func(_ faulty.Call, do func() error) error {
			time.Sleep(3 * time.Millisecond)
			return do()
		})
		var checks sync.WaitGroup
		var over atomic.Bool
		defer checks.Wait()
		defer over.Store(true)
		checks.Go(func() {
			for !over.Load() {
				if _, err := slow.Doctor(w.Context(), &taskhub.DoctorOptions{OnProblem: func(p taskhub.Problem) { w.Error(p) }}); err != nil {
					w.Error(err)
				}
			}
		})
		for i := range 20 {
			start(p, Main, fmt.Sprint("m", i), 1+i)
			time.Sleep(37 * time.Millisecond)
		}
		openAccounts(p, 10)()
		p.quiet()
	})
}

func TestRepairOfAParentKeepsWhatItsChildHadStillToSend(t *testing.T) {
	on(t, backEnds[1:2], func(w *world) {
		registerEntities(w.reg)
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) { return Child.Call(ctx, n, task.ID("z")).Await() })
		Child.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			n, err := waitOnce(ctx, 0)
			return n, errors.Join(err, Add.Signal(ctx, Counter.Key("k"), 5))
		})
		p := w.serve()
		run := start(p, Main, "m", 1)
		p.untilWaits("m", "child")
		p.quiet()
		p.stop()
		raise(p, "z", Number, 1)
		dying := w.client().dieAfter(1).work()
		w.until("the child's end is recorded", dying.dead.Load)
		dying.kill()
		w.loseMessages()
		p.doctor(true)
		p.work()
		result(w, run)
		p.quiet()
		same(w, "state", state(p, Counter.Key("k")), 5)
	})
}
