package test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// fault is one way for a storage call to go wrong.
type fault struct {
	name string
	// lands says that the call takes effect all the same, and fatal that the process dies with it.
	lands, fatal bool
}

var faults = []fault{{"error", false, false}, {"lost reply", true, false}, {"crash before", false, true}, {"crash after", true, true}}

// sweep runs a test once for each storage call of the process that it arms, and
// for each fault, until the calls run out. Polls and leases do not count. On Azurite,
// which is slow, the faults take turns at the calls unless the run is a soak.
func sweep(t *testing.T, test func(w *world, arm func(*process) *process)) {
	sweepOn(t, soakOnly("custom"), test)
}

func sweepOn(t *testing.T, some []backEnd, test func(w *world, arm func(*process) *process)) {
	t.Parallel()
	for _, b := range some {
		for i, f := range faults {
			t.Run(b.name+"/"+f.name, func(t *testing.T) {
				t.Parallel()
				first, stride := int64(1), int64(1)
				if b.azure() && !soak {
					first, stride = int64(1+i), int64(len(faults))
				}
				for n, struck := first, true; struck; n += stride {
					var calls atomic.Int64
					b.run(t, func(w *world) {
						w.options.Partitions = 1
						test(w, func(p *process) *process { return f.arm(p, n, &calls) })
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

// arm has the fault strike the nth call of a process. On Azure that is the nth request, below the SDK's retries.
func (f fault) arm(p *process, n int64, calls *atomic.Int64) *process {
	strike := func(op string, write, background bool, do func() error) error {
		if background || (f.lands && !write) || calls.Add(1) != n {
			return do()
		}
		p.w.Cleanup(func() {
			if p.w.Failed() {
				p.w.Logf("the fault struck call %d, %s", n, op)
			}
		})
		if f.lands {
			_ = do()
		}
		p.dead.Store(f.fatal)
		return errInjected
	}
	if p.w.azure() {
		p.w.account.Play(azurite.Mischief{Reorder: true}) // so that the nth request is the same in each run
		p.wire.Store(new(azurite.Hook(func(r azurite.Request, do func() error) error {
			return strike(r.Op, r.Write, leaseResource.MatchString(r.Resource) || r.Op == "queue receive", do)
		})))
		return p
	}
	return p.intercept(func(c faulty.Call, do func() error) error {
		return strike(c.Op, c.Write, strings.HasPrefix(c.Op, "Leases.") || strings.HasPrefix(c.Op, "TimedLeases.") || c.Op == "Queues.Receive" || c.Op == "Queues.Reveal", do)
	})
}

var leaseResource = regexp.MustCompile(`(partitions|-applease|-leases)$`)

func TestFaultAtEachCallOfAWorker(t *testing.T) {
	const Word = task.Event[string]("Word")
	sweep(t, func(w *world, arm func(*process) *process) {
		w.options.LargePayloadBytes = 1500
		large := strings.Repeat("x", 2000)
		var children tally
		w.basics()
		textChild.Register(w.reg, func(ctx *task.Context, s string) (string, error) {
			return Echo.Call(ctx, s+"c").Await()
		})
		Text.Register(w.reg, func(ctx *task.Context, s string) (string, error) {
			word, err := Word.Wait(ctx).Await()
			if s == "" {
				return Text.ContinueAsNew(ctx, large+word)
			}
			s, childErr := textChild.Call(ctx, s+word, task.ID("child")).Await()
			return s, errors.Join(err, childErr, ctx.Sleep(time.Millisecond))
		})
		client := w.client()
		run := start(client, Text, "a", "")
		raise(client, "a", Word, "1")
		raise(client, "a", Word, "2")

		p, brief := arm(w.client()).work(), &taskhub.StatusOptions{OmitPayloads: true}
		w.until("it has finished", func() bool {
			synctest.Wait()
			if p.dead.Load() {
				p.kill()
				if !w.azure() {
					client.healthy() // no crash leaves anything for a repair
				}
				p = w.serve()
			}
			if child, err := client.Status(w.ctx(), "child", brief); err == nil {
				children.add(child.Incarnation)
			}
			in, err := client.Status(w.ctx(), "a", brief)
			w.ok(err)
			return in.Status.Finished() && client.queued() == 0
		})
		p.hook.Store(nil)
		p.wire.Store(nil)
		same(w, "result", strings.TrimPrefix(result(w, run), large), "12c")
		same(w, "runs of the child", len(children.all()), 1)
		same(w, "listing", client.list(tracking.Query{}), map[string]history.Status{"a": history.Completed, "child": history.Completed})
		for kind, id := range map[history.Kind]string{
			history.EventRaised: "a", history.ChildCompleted: "a", history.TimerFired: "a", history.TaskCompleted: "child",
		} {
			same(w, string(kind)+" events", len(client.events(id, kind)), 1)
		}
		w.ok(client.Purge(w.ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		client.empty("a", "child")
	})
}

func TestFaultAtEachCallOfAStart(t *testing.T) {
	for _, reuse := range []bool{false, true} {
		t.Run(fmt.Sprint("reuse=", reuse), func(t *testing.T) {
			sweep(t, func(w *world, arm func(*process) *process) {
				Main.Register(w.reg, func(_ *task.Context, n int) (int, error) { return n, nil })
				p, before := w.serve(), map[string]history.Status{}
				if reuse {
					before["a"] = history.Completed
					result(w, start(p, Main, "a", 1))
				}
				p.stop()
				options := &taskhub.StartOptions{ID: "a", IfExists: taskhub.Replace}
				_, startErr := taskhub.Start(w.ctx(), arm(w.client()).Hub, Main, 2, options)

				// It runs or it does not exist, and either way the ID stays usable.
				p.work().quiet()
				if in, err := p.Status(w.ctx(), "a", nil); err == nil && in.Input.Text() == "2" {
					same(w, "listing", p.list(tracking.Query{}), map[string]history.Status{"a": history.Completed})
				} else {
					w.is(startErr, nil, map[bool]string{false: errInjected.Error(), true: ".invalid"}[w.azure()])
					same(w, "listing", p.list(tracking.Query{}), before)
				}
				run, err := taskhub.Start(w.ctx(), p.Hub, Main, 3, options)
				w.ok(err)
				same(w, "result", result(w, run), 3)
				w.ok(p.Purge(w.ctx(), "a", nil))
				p.empty("a")
			})
		})
	}
}

func TestFaultAtEachCallOfAPurge(t *testing.T) {
	sweep(t, func(w *world, arm func(*process) *process) {
		Text.Register(w.reg, func(_ *task.Context, s string) (string, error) { return s + s, nil })
		p := w.serve()
		result(w, start(p, Text, "a", strings.Repeat("x", 50_000)))
		p.quiet()
		if _, err := arm(w.client()).PurgeAll(w.ctx(), tracking.Query{}, nil); err != nil {
			_, err = p.PurgeAll(w.ctx(), tracking.Query{}, nil)
			w.ok(err)
		}
		p.empty("a")
	})
}

// Each write of a start in turn lands two seconds late, when the run may be over, or even purged.
func TestSlowStartNeverMovesStatusBack(t *testing.T) {
	for write := range int64(5) {
		for _, purge := range []bool{false, true} {
			t.Run(fmt.Sprint("write=", write, ",purge=", purge), func(t *testing.T) {
				onEach(t, func(w *world) {
					Main.Register(w.reg, func(_ *task.Context, n int) (int, error) { return n, nil })
					p := w.serve()
					var writes atomic.Int64
					slow := w.client().intercept(func(c faulty.Call, do func() error) error {
						if c.Write && writes.Add(1) == write+1 {
							time.Sleep(2 * time.Second)
						}
						return do()
					})
					want, done := map[string]history.Status{"a": history.Completed}, make(chan error)
					go func() {
						_, err := taskhub.Start(w.Context(), slow.Hub, Main, 1, &taskhub.StartOptions{ID: "a"})
						done <- err
					}()
					time.Sleep(time.Second)
					if purge && p.Purge(w.ctx(), "a", nil) == nil {
						want = nil
					}
					if err := <-done; err != nil && want != nil {
						w.Fatal(err)
					}
					p.quiet()
					same(w, "listing", p.list(tracking.Query{}), want)
				})
			})
		}
	}
}

func TestFrozenWorkerCannotRevertAStatus(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		client, a := w.client(), w.client()
		run := start(client, Main, "a", 0)
		frozen, thaw := a.freezeAt(func(c faulty.Call) bool { return c.Op == "PutRow" || (!w.stepwise && isEpisode(c)) })
		a.work()
		w.until("the worker is about to write Running", frozen)
		w.serve()
		raise(client, "a", Number, 1)
		same(w, "result", result(w, run), 1)
		thaw()
		time.Sleep(10 * time.Second)
		same(w, "listing", client.list(tracking.Query{}), map[string]history.Status{"a": history.Completed})
	})
}

func TestInstanceThatLostItsStartMessageCanBeRunOrEnded(t *testing.T) {
	onEach(t, func(w *world) {
		w.options.Partitions = 1
		Main.Register(w.reg, waitOnce)
		p, queues := w.client(), w.raw().Queues
		run, doomed := start(p, Main, "a", 0), start(p, Main, "b", 0)
		items, err := queues.Receive(w.ctx(), 0, storage.Lock{Reader: 1, For: time.Minute}, 9)
		w.ok(errors.Join(err, queues.Delete(w.ctx(), items)))
		same(w, "messages left", p.queued(), 0)

		p.work()
		time.Sleep(time.Second)
		raise(p, "a", Number, 1)
		same(w, "result", result(w, run), 1)
		w.ok(p.Terminate(w.ctx(), "b", "", nil))
		w.is(failure(w, doomed), task.ErrTerminated)
		w.ok(p.Purge(w.ctx(), "b", nil))
	})
}

// A queue without transactions may deliver any message again, at any time.
func TestCopiesOfEveryMessageChangeNothing(t *testing.T) {
	on(t, soakOnly("custom")[1:], func(w *world) {
		tap := &tap{}
		w.wrap = tap.on
		runs := w.basics()
		Main.Register(w.reg, everything)
		Child.Register(w.reg, doubleOnce)
		p := w.serve()
		run := start(p, Main, "a", 10)
		raise(p, "a", task.Event[int]("Other"), 0)
		p.quiet()
		tap.repeat(w, p)
		same(w, "events recorded", len(p.events("a", history.EventRaised)), 1)
		raise(p, "a", Number, 100)
		same(w, "result", result(w, run), 166)
		tap.repeat(w, p)
		w.ok(p.Purge(w.ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		tap.repeat(w, p)
		p.empty("a")
		same(w, "activity runs", runs.all(), map[string]int{"10": 1, "20": 1, "3": 1})
	})
}

func TestFailedCommitRepeatsNoActivity(t *testing.T) {
	onEach(t, func(w *world) {
		var runs tally
		Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
			runs.add(fmt.Sprint(n))
			return 2 * n, sleep(ctx, time.Duration(n)*5*time.Second)
		})
		Main.Register(w.reg, fanOut)
		var refused atomic.Int64
		p := w.client().intercept(func(c faulty.Call, do func() error) error {
			if c.Change != nil && c.Change.Keep() > 0 && refused.Add(1) <= 3 {
				return errInjected
			}
			return do()
		}).work()
		same(w, "result", result(w, start(p, Main, "a", 3)), 6)
		p.quiet()
		same(w, "runs", runs.all(), map[string]int{"0": 1, "1": 1, "2": 1})
	})
}
