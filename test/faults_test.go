package test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// fault is one way for a storage call to go wrong.
type fault struct {
	name string
	// lands says that the call takes effect all the same, and fatal that the process dies at the call.
	lands, fatal bool
}

var faults = []fault{
	{"error", false, false},
	{"lost reply", true, false},
	{"crash before", false, true},
	{"crash after", true, true},
}

// sweep runs a test once for each storage call of the process that it arms, and
// for each fault, until the calls run out. Polls and leases do not count. On Azurite,
// which is slow, the faults take turns at the calls unless the run is a soak.
func sweep(t *testing.T, test func(w *world.World, arm func(*world.Process) *world.Process)) {
	sweepOn(t, world.SoakOnly(world.Custom), test)
}

func sweepOn(t *testing.T, some []world.BackEnd, test func(w *world.World, arm func(*world.Process) *world.Process)) {
	t.Parallel()
	for _, b := range some {
		for i, f := range faults {
			t.Run(b.Name+"/"+f.name, func(t *testing.T) {
				t.Parallel()
				first, stride := int64(1), int64(1)
				if b.IsAzure() && !world.Soak {
					first, stride = int64(1+i), int64(len(faults))
				}
				for n, struck := first, true; struck; n += stride {
					var calls atomic.Int64
					b.Run(t, func(w *world.World) {
						w.Options.Partitions = 1
						test(w, func(p *world.Process) *world.Process { return f.arm(p, n, &calls) })
					})
					struck = calls.Load() >= n
					if !struck && n == 1 {
						t.Fatal("no storage call was made")
					}
				}
			})
		}
	}
}

// arm makes the nth call of a process go wrong. On Azure that is the nth request, below the SDK's retries.
func (f fault) arm(p *world.Process, n int64, calls *atomic.Int64) *world.Process {
	inject := func(op string, write, background bool, do func() error) error {
		if background || (f.lands && !write) {
			return do()
		}
		call := calls.Add(1)
		if call != n {
			return do()
		}
		p.World.Cleanup(func() {
			if p.World.Failed() {
				p.World.Logf("the fault struck call %d, %s", n, op)
			}
		})
		if f.lands {
			_ = do()
		}
		p.Dead.Store(f.fatal)
		return world.ErrInjected
	}
	if p.World.IsAzure() {
		p.World.Account.SetFaults(azurite.Faults{Reorder: true}) // so that the nth request is the same in each run
		p.RequestHook.Store(new(azurite.Hook(func(r azurite.Request, do func() error) error {
			return inject(r.Op, r.Write, leaseResource.MatchString(r.Resource) || r.Op == "queue receive", do)
		})))
		return p
	}
	return p.Intercept(func(c faulty.Call, do func() error) error {
		isLease := strings.HasPrefix(c.Op, "Leases.") || strings.HasPrefix(c.Op, "TimedLeases.")
		isPoll := c.Op == "Queues.Receive" || c.Op == "Queues.Reveal"
		return inject(c.Op, c.Write, isLease || isPoll, do)
	})
}

var leaseResource = regexp.MustCompile(`(partitions|-applease|-leases)$`)

func TestFaultAtEachCallOfAWorker(t *testing.T) {
	const Word = task.Event[string]("Word")
	sweep(t, func(w *world.World, arm func(*world.Process) *world.Process) {
		w.Options.LargePayloadBytes = 1500
		large := strings.Repeat("x", 2000)
		var children world.Tally
		w.RegisterBasics()
		world.TextChild.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			return world.Echo.Call(ctx, s+"c").Await()
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			word, err := Word.Wait(ctx).Await()
			if s == "" {
				return world.Text.ContinueAsNew(ctx, large+word)
			}
			s, childErr := world.TextChild.Call(ctx, s+word, task.ID("child")).Await()
			return s, errors.Join(err, childErr, ctx.Sleep(time.Millisecond))
		})
		client := w.Client()
		run := world.Start(client, world.Text, "a", "")
		world.Raise(client, "a", Word, "1")
		world.Raise(client, "a", Word, "2")

		p, brief := arm(w.Client()).Work(), &taskhub.StatusOptions{OmitPayloads: true}
		w.Until("it has finished", func() bool {
			synctest.Wait()
			if p.Dead.Load() {
				p.Kill()
				if !w.IsAzure() {
					client.CheckHealthy() // no crash leaves anything for a repair
				}
				p = w.Serve()
			}
			if child, err := client.Status(w.Ctx(), "child", brief); err == nil {
				children.Add(child.Incarnation)
			}
			in, err := client.Status(w.Ctx(), "a", brief)
			w.OK(err)
			return in.Status.Finished() && client.Queued() == 0
		})
		p.Hook.Store(nil)
		p.RequestHook.Store(nil)
		world.Same(w, "result", strings.TrimPrefix(world.Result(w, run), large), "12c")
		world.Same(w, "runs of the child", len(children.All()), 1)
		world.Same(w, "listing",
			client.Statuses(tracking.Query{}),
			map[string]history.Status{"a": history.Completed, "child": history.Completed})
		for kind, id := range map[history.Kind]string{
			history.EventRaised:    "a",
			history.ChildCompleted: "a",
			history.TimerFired:     "a",
			history.TaskCompleted:  "child",
		} {
			world.Same(w, string(kind)+" events", len(client.Events(id, kind)), 1)
		}
		w.OK(client.Purge(w.Ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		client.CheckEmpty("a", "child")
	})
}

func TestFaultAtEachCallOfAStart(t *testing.T) {
	for _, reuse := range []bool{false, true} {
		t.Run(fmt.Sprint("reuse=", reuse), func(t *testing.T) {
			sweep(t, func(w *world.World, arm func(*world.Process) *world.Process) {
				world.Main.Register(w.Registry, func(_ *task.Context, n int) (int, error) { return n, nil })
				p, before := w.Serve(), map[string]history.Status{}
				if reuse {
					before["a"] = history.Completed
					world.Result(w, world.Start(p, world.Main, "a", 1))
				}
				p.Stop()
				options := &taskhub.StartOptions{ID: "a", IfExists: taskhub.Replace}
				_, startErr := taskhub.Start(w.Ctx(), arm(w.Client()).Hub, world.Main, 2, options)

				// The instance either runs or does not exist, and either way its ID stays usable.
				p.Work().UntilQuiet()
				if in, err := p.Status(w.Ctx(), "a", nil); err == nil && in.Input.Text() == "2" {
					world.Same(w, "listing",
						p.Statuses(tracking.Query{}),
						map[string]history.Status{"a": history.Completed})
				} else {
					cause := world.ErrInjected.Error()
					if w.IsAzure() {
						cause = ".invalid"
					}
					w.ErrorIs(startErr, nil, cause)
					world.Same(w, "listing", p.Statuses(tracking.Query{}), before)
				}
				run, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 3, options)
				w.OK(err)
				world.Same(w, "result", world.Result(w, run), 3)
				w.OK(p.Purge(w.Ctx(), "a", nil))
				p.CheckEmpty("a")
			})
		})
	}
}

func TestStartThatReplacesARunFirstSendsWhatThatLeftUnsent(t *testing.T) {
	world.On(t, world.Stepwise(world.SoakOnly(world.Custom)), func(w *world.World) {
		world.RegisterEntities(w.Registry)
		counter := world.Counter.Key("a")
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return n, world.Add.Signal(ctx, counter, n)
		})
		client, doomed := w.Client(), w.Client()
		world.Start(client, world.Main, "a", 1)
		doomed.Intercept(func(c faulty.Call, do func() error) error {
			if isEpisode(c) {
				defer doomed.Dead.Store(true)
			}
			return do()
		}).Work()
		w.Until("the worker has died after its commit", doomed.Dead.Load)
		doomed.Kill()

		options := &taskhub.StartOptions{ID: "a", IfExists: taskhub.Replace}
		_, err := taskhub.Start(w.Ctx(), client.Hub, world.Main, 10, options)
		w.OK(err)
		w.Serve().UntilQuiet()
		world.Same(w, "count", world.State(client, counter), 11)
	})
}

// The first client's reservation lands, though it hears of a conflict. A rival takes the ID over, and stalls before it
// deletes the blobs of that reservation. The first client then gets the ID after all.
func TestRivalThatStallsDeletesNoBlobOfTheStartThatWins(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		reserved, takenOver, started := make(chan struct{}), make(chan struct{}), make(chan struct{})
		var firstCommit, firstBlobCall sync.Once
		first := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			err := do()
			if c.Op == "Commit" {
				firstCommit.Do(func() {
					close(reserved)
					<-takenOver
					err = tracking.ErrConflict
				})
			}
			return err
		})
		rival := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if strings.HasPrefix(c.Op, "Blobs.") {
				firstBlobCall.Do(func() { close(takenOver) })
				<-started
			}
			return do()
		})
		var rivalry sync.WaitGroup
		rivalry.Go(func() {
			<-reserved
			_, _ = taskhub.Start(w.Ctx(), rival.Hub, world.Text, "", &taskhub.StartOptions{ID: "a"})
		})
		input := strings.Repeat("x", 500_000)
		run := world.Start(first, world.Text, "a", input)
		close(started)
		rivalry.Wait()

		world.Text.Register(w.Registry, func(_ *task.Context, s string) (string, error) { return s, nil })
		w.Serve()
		world.Same(w, "length of the result", len(world.Result(w, run)), len(input))
	})
}

func TestFaultAtEachCallOfAPurge(t *testing.T) {
	sweep(t, func(w *world.World, arm func(*world.Process) *world.Process) {
		world.Text.Register(w.Registry, func(_ *task.Context, s string) (string, error) { return s + s, nil })
		p := w.Serve()
		world.Result(w, world.Start(p, world.Text, "a", strings.Repeat("x", 50_000)))
		p.UntilQuiet()
		if _, err := arm(w.Client()).PurgeAll(w.Ctx(), tracking.Query{}, nil); err != nil {
			_, err = p.PurgeAll(w.Ctx(), tracking.Query{}, nil)
			w.OK(err)
		}
		p.CheckEmpty("a")
	})
}

func TestFaultAtEachCallOfALockedTransferAndItsRewind(t *testing.T) {
	sweepOn(t, world.Only(world.SQLite, world.Memory), func(w *world.World, arm func(*world.Process) *world.Process) {
		world.RegisterEntities(w.Registry)
		o := w.RegisterOutage("pay")
		world.TextChild.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			return world.Echoes(ctx, s)
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			paid := task.Go(ctx, func(ctx *task.Context) (string, error) {
				return world.TextChild.Call(ctx, "pay").Await()
			})
			unlock, err := task.Lock(ctx, world.Account(0), world.Account(1))
			_, callErr := world.Add.Call(ctx, world.Account(0), 1).Await()
			err = errors.Join(err, callErr, world.Add.Signal(ctx, world.Account(1), 1))
			unlock()
			s, payErr := paid.Await()
			return s, errors.Join(err, payErr)
		})
		client := w.Client()
		run, p := world.Start(client, world.Text, "a", ""), arm(w.Client()).Work()
		w.Until("it has completed", func() bool {
			synctest.Wait()
			if p.Dead.Load() {
				p.Kill()
				p = w.Serve()
			}
			status := client.StatusOf("a").Status
			if status == history.Failed {
				o.SetDown("")
				// If the rewind has not taken effect, the next look shows that.
				_ = p.Rewind(w.Ctx(), "a", "", nil)
			}
			return status == history.Completed && client.Queued() == 0
		})
		world.Same(w, "result", world.Result(w, run), "pay")
		world.Same(w, "counts",
			[]int{world.State(client, world.Account(0)), world.State(client, world.Account(1))},
			[]int{1, 1})
		world.Same(w, "locks", client.Waits(string(world.Account(0)))+client.Waits(string(world.Account(1))), "[][]")
		world.Same(w, "dead letters", len(client.AllDeadLetters()), 0)
	})
}

// Each write of a start in turn lands two seconds late, when the run may be over, or even purged.
func TestSlowStartNeverMovesStatusBack(t *testing.T) {
	for write := range int64(5) {
		for _, purge := range []bool{false, true} {
			t.Run(fmt.Sprint("write=", write, ",purge=", purge), func(t *testing.T) {
				world.OnEach(t, func(w *world.World) {
					world.Main.Register(w.Registry, func(_ *task.Context, n int) (int, error) { return n, nil })
					p := w.Serve()
					var writes atomic.Int64
					slow := w.Client().Intercept(func(c faulty.Call, do func() error) error {
						if !c.Write {
							return do()
						}
						nth := writes.Add(1)
						if nth == write+1 {
							time.Sleep(2 * time.Second)
						}
						return do()
					})
					want, done := map[string]history.Status{"a": history.Completed}, make(chan error)
					go func() {
						_, err := taskhub.Start(w.Context(), slow.Hub, world.Main, 1, &taskhub.StartOptions{ID: "a"})
						done <- err
					}()
					time.Sleep(time.Second)
					if purge && p.Purge(w.Ctx(), "a", nil) == nil {
						want = nil
					}
					if err := <-done; err != nil && want != nil {
						w.Fatal(err)
					}
					p.UntilQuiet()
					world.Same(w, "listing", p.Statuses(tracking.Query{}), want)
				})
			})
		}
	}
}

func TestFrozenWorkerCannotRevertAStatus(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		client, a := w.Client(), w.Client()
		run := world.Start(client, world.Main, "a", 0)
		frozen, thaw := freezeAt(a, func(c faulty.Call) bool {
			return c.Op == "PutRow" || (!w.BackEnd.Stepwise && isEpisode(c))
		})
		a.Work()
		w.Until("the worker is about to write Running", frozen)
		w.Serve()
		world.Raise(client, "a", world.Number, 1)
		world.Same(w, "result", world.Result(w, run), 1)
		thaw()
		time.Sleep(10 * time.Second)
		world.Same(w, "listing", client.Statuses(tracking.Query{}), map[string]history.Status{"a": history.Completed})
	})
}

func TestInstanceThatLostItsStartMessageCanBeRunOrEnded(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.Partitions = 1
		world.Main.Register(w.Registry, world.WaitOnce)
		p, queues := w.Client(), w.RawHub().Queues
		run, doomed := world.Start(p, world.Main, "a", 0), world.Start(p, world.Main, "b", 0)
		lock := storage.Lock{Reader: 1, For: time.Minute}
		items, err := queues.Receive(w.Ctx(), storage.Control(0), lock, 9, storage.Filter{})
		w.OK(errors.Join(err, queues.Delete(w.Ctx(), items)))
		world.Same(w, "messages left", p.Queued(), 0)

		p.Work()
		time.Sleep(time.Second)
		world.Raise(p, "a", world.Number, 1)
		world.Same(w, "result", world.Result(w, run), 1)
		w.OK(p.Terminate(w.Ctx(), "b", "", nil))
		w.ErrorIs(world.Failure(w, doomed), task.ErrTerminated)
		w.OK(p.Purge(w.Ctx(), "b", nil))
	})
}

// A queue without transactions may deliver any message again, at any time.
func TestCopiesOfEveryMessageChangeNothing(t *testing.T) {
	world.On(t, world.Stepwise(world.SoakOnly(world.Custom)), func(w *world.World) {
		tap := &world.Tap{}
		w.Wrap = tap.Wrap
		runs := w.RegisterBasics()
		world.Main.Register(w.Registry, everything)
		world.Child.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 10)
		world.Raise(p, "a", task.Event[int]("Other"), 0)
		p.UntilQuiet()
		tap.Repeat(w, p)
		world.Same(w, "events recorded", len(p.Events("a", history.EventRaised)), 1)
		world.Raise(p, "a", world.Number, 100)
		world.Same(w, "result", world.Result(w, run), 166)
		tap.Repeat(w, p)
		w.OK(p.Purge(w.Ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		tap.Repeat(w, p)
		p.CheckEmpty("a")
		world.Same(w, "activity runs", runs.All(), map[string]int{"10": 1, "20": 1, "3": 1})
	})
}

func TestFailedCommitRepeatsNoActivity(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var runs world.Tally
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			runs.Add(fmt.Sprint(n))
			return 2 * n, world.Sleep(ctx, time.Duration(n)*5*time.Second)
		})
		world.Main.Register(w.Registry, world.FanOut)
		var refused atomic.Int64
		p := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if c.Change == nil || c.Change.Keep() <= 0 {
				return do()
			}
			nth := refused.Add(1)
			if nth <= 3 {
				return world.ErrInjected
			}
			return do()
		}).Work()
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 3)), 6)
		p.UntilQuiet()
		world.Same(w, "runs", runs.All(), map[string]int{"0": 1, "1": 1, "2": 1})
	})
}
