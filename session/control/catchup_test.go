package control_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

type textFunc = func(*task.Context) (string, error)

// together runs functions as branches, and joins their errors.
func together(ctx *task.Context, fns ...textFunc) (string, error) {
	var branches []*task.Future[string]
	for _, fn := range fns {
		branches = append(branches, task.Go(ctx, fn))
	}
	_, err := task.All(branches...)
	return "", err
}

func echoing(inputs ...string) textFunc {
	return func(ctx *task.Context) (string, error) { return world.Echoes(ctx, inputs...) }
}

// stamped makes an input differ whenever the clock or the IDs do.
func stamped(ctx *task.Context, word string) string {
	return fmt.Sprint(word, " ", ctx.Now().UnixNano(), ctx.NewID())
}

// Each case fails while "down" does, and completes after one rewind with these runs of its activities.
func TestRewindDecidesAsBeforeWhatDidNotDependOnTheFailure(t *testing.T) {
	t.Parallel()
	k := world.Counter.Key("k")
	for name, c := range map[string]struct {
		fn   textFunc
		runs map[string]int
	}{
		"the clock and IDs of another branch": {func(ctx *task.Context) (string, error) {
			order := func(first, pay string) textFunc {
				return func(ctx *task.Context) (string, error) {
					if _, err := world.Echoes(ctx, first); err != nil {
						return "", err
					}
					_ = ctx.Sleep(time.Second)
					return world.Echoes(ctx, stamped(ctx, pay))
				}
			}
			return together(ctx, order("down", "pay0"), order("slow", "pay1"))
		}, map[string]int{"down": 2, "slow": 1, "pay0": 1, "pay1": 1}},

		"a race with a deadline": {func(ctx *task.Context) (string, error) {
			deadline := ctx.Timer(10 * time.Second)
			return together(ctx, echoing("down"), func(ctx *task.Context) (string, error) {
				_, _ = world.Echoes(ctx, "slow")
				if first, _ := task.First(ctx, world.Echo.Call(ctx, "card"), deadline); first == deadline {
					return world.Echoes(ctx, "invoice")
				}
				return "", ctx.Sleep(20 * time.Second)
			})
		}, map[string]int{"down": 2, "slow": 1, "card": 1}},

		"sections on one entity": {func(ctx *task.Context) (string, error) {
			section := func(pay, then string) textFunc {
				return func(ctx *task.Context) (string, error) {
					_, _ = task.Lock(ctx, k)
					if _, err := world.Echoes(ctx, stamped(ctx, pay), then); err != nil {
						return "", err
					}
					_, err := world.Add.Call(ctx, k, 1).Await()
					return "", err
				}
			}
			_, err := together(ctx, section("pay0", "down"), section("pay1", "fine"), section("pay2", "down2"))
			if err == nil {
				if n, _ := world.Add.Call(ctx, k, 0).Await(); n != 3 {
					err = fmt.Errorf("the count is %d", n)
				}
			}
			return "", err
		}, map[string]int{"pay0": 1, "pay1": 1, "pay2": 1, "fine": 1, "down": 2, "down2": 2}},

		"a loop that collects its errors": {func(ctx *task.Context) (_ string, errs error) {
			for i, first := range []string{"one", "down", "three"} {
				_, err := world.Echoes(ctx, first, "ship"+strconv.Itoa(i))
				errs = errors.Join(errs, err)
			}
			return "", errs
		}, map[string]int{"one": 1, "down": 2, "three": 1, "ship0": 1, "ship1": 1, "ship2": 1}},

		"a child that was retried after the cut": {func(ctx *task.Context) (string, error) {
			return together(ctx, echoing("down"), func(ctx *task.Context) (string, error) {
				_, _ = world.Echoes(ctx, "slow")
				return world.TextChild.Call(ctx, "pay down2", task.Retry{MaxAttempts: 2}).Await()
			})
		}, map[string]int{"down": 2, "slow": 1, "pay": 2, "down2": 3}},

		"a child whose ID looks made up": {func(ctx *task.Context) (string, error) {
			return together(ctx, echoing("down"), func(ctx *task.Context) (string, error) {
				_, _ = world.Echoes(ctx, "slow")
				return world.TextChild.Call(ctx, "pay", task.ID(strings.Repeat("a", 32)+":2")).Await()
			})
		}, map[string]int{"down": 2, "slow": 1, "pay": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
				world.RegisterEntities(w.Registry)
				o := w.RegisterOutage("down down2")
				world.TextChild.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
					return world.Echoes(ctx, strings.Fields(s)...)
				})
				world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) { return c.fn(ctx) })
				w.WorkerOptions.CacheSize = -1 // so that what the rewind writes is replayed
				p := w.Serve()
				run := world.Start(p, world.Text, "a", "")
				w.ErrorIs(world.Failure(w, run), nil, "is down")
				time.Sleep(time.Minute)
				o.SetDown("")
				p.MustRewind("a")
				world.Result(w, run)
				p.UntilQuiet()
				world.Same(w, "runs", o.Runs.All(), c.runs)
				world.Same(w, "dead letters", len(p.AllDeadLetters()), 0)
			})
		})
	}
}

// Each case is a child that fails while "down" does. Its rewind stalls, and when forced completes.
func TestRewindStopsWhereItCouldRepeatAStepOrActOnAnOldRead(t *testing.T) {
	t.Parallel()
	k := world.Counter.Key("k")
	readUnderLock := func(ctx *task.Context) {
		_, _ = task.Lock(ctx, k)
		_, _ = world.Add.Call(ctx, k, 0).Await()
	}
	for name, c := range map[string]struct {
		fn     textFunc
		reason string
	}{
		"an input with the clock": {func(ctx *task.Context) (string, error) {
			_, err := world.Echoes(ctx, "down")
			_, _ = world.Echoes(ctx, stamped(ctx, "pay"))
			return "", err
		}, "another input"},

		"a race after a collected failure": {func(ctx *task.Context) (string, error) {
			_, err := world.Echoes(ctx, "down")
			slow := world.Echo.Call(ctx, "slow")
			if first, _ := task.First(ctx, slow, ctx.Timer(time.Second)); first == slow {
				_, _ = world.Echoes(ctx, "pay")
			}
			_, _ = slow.Await()
			return "", err
		}, "a race could now end the other way"},

		"a failure under a lock": {func(ctx *task.Context) (string, error) {
			readUnderLock(ctx)
			if _, err := world.Echoes(ctx, "down"); err != nil {
				return "", err
			}
			return world.Echoes(ctx, "pay")
		}, "lost its lock"},

		"a lock after the cut": {func(ctx *task.Context) (string, error) {
			down := world.Echo.Call(ctx, "down")
			_, _ = world.Echoes(ctx, "slow")
			readUnderLock(ctx)
			if _, err := down.Await(); err != nil {
				return "", err
			}
			_, err := world.TextChild.Start(ctx, "pay")
			return "", err
		}, "lost its lock"},

		"last signals": {func(ctx *task.Context) (string, error) {
			down := world.Echo.Call(ctx, "down")
			_, _ = task.Lock(ctx, k)
			if _, err := down.Await(); err != nil {
				return "", err
			}
			_, err := world.TextChild.Start(ctx, "pay")
			return "", errors.Join(err, world.Add.Signal(ctx, k, 1))
		}, "before it has its locks again"},

		"a child that finished late and was purged": {func(ctx *task.Context) (string, error) {
			late := world.TextChild.Call(ctx, "slow pay", task.ID("late"), task.Retry{})
			_ = ctx.Sleep(time.Millisecond) // so that the child has begun
			if _, err := world.Echoes(ctx, "down"); err != nil {
				return "", err
			}
			return late.Await()
		}, `child "late" has been purged`},
	} {
		t.Run(name, func(t *testing.T) {
			world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
				world.RegisterEntities(w.Registry)
				o := w.RegisterOutage("down")
				world.TextChild.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
					if s != "" {
						return world.Echoes(ctx, strings.Fields(s)...)
					}
					return c.fn(ctx)
				})
				world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
					retry := task.Retry{MaxAttempts: 2, MaxElapsed: 1}
					return world.TextChild.Call(ctx, "", task.ID("child"), retry).Await()
				})
				p := w.Serve()
				run := world.Start(p, world.Text, "a", "")
				w.ErrorIs(world.Failure(w, run), nil, "is down")
				time.Sleep(10 * time.Second)
				_ = p.Purge(w.Ctx(), "late", nil) // only one case has it
				paid := o.Runs.All()["pay"]
				o.SetDown("")
				p.MustRewind("a")
				p.UntilWaits("a", c.reason)
				time.Sleep(time.Minute)
				world.Same(w, "payments before force", o.Runs.All()["pay"], paid)
				w.ErrorIs(p.Rewind(w.Ctx(), "child", "", nil), taskhub.ErrNotRewindable, "Running")
				w.OK(p.Rewind(w.Ctx(), "child", "", &taskhub.RewindOptions{Force: true}))
				world.Result(w, run)
				p.UntilQuiet()
				world.Same(w, "payments", o.Runs.All()["pay"], paid+1)
			})
		})
	}
}

func TestSecondRewindStillDoubtsWhatTheFirstHasKept(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		world.RegisterEntities(w.Registry)
		o, stock := w.RegisterOutage("down"), world.Counter.Key("stock")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, err := world.Echoes(ctx, "down")
			payment := stamped(ctx, "pay")
			if err == nil {
				if _, err := world.Add.Call(ctx, stock, -1).Await(); err != nil {
					return "", err
				}
			}
			_, _ = world.Echoes(ctx, payment)
			return "", err
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		w.ErrorIs(world.Failure(w, run), nil, "is down")
		time.Sleep(time.Second)
		o.SetDown("")
		w.OK(p.Rewind(w.Ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
		w.ErrorIs(world.Failure(w, run), world.Negative)
		world.Signal(p, world.Add, stock, 1)
		p.UntilQuiet()
		p.MustRewind("a")
		w.Mentions(p.UntilStalled("a"), "another input")
		world.Same(w, "payments", o.Runs.All()["pay"], 1)
	})
}

func TestTerminateAndPurgeReachAChildThatARewindHasKept(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterOutage("down")
		world.Child.Register(w.Registry, world.WaitOnce)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, err := world.Echoes(ctx, "down")
			world.Child.Call(ctx.WithoutCancel(), 0, task.ID("child"))
			return "", err
		})
		p := w.Serve()
		_ = world.Failure(w, world.Start(p, world.Text, "a", ""))
		p.UntilQuiet()
		p.Stop()
		p.MustRewind("a")
		w.OK(p.Terminate(w.Ctx(), "a", "", &taskhub.TerminateOptions{Recursive: true}))
		world.Same(w, "child", p.StatusOf("child").Status, history.Terminated)
		p.Work().UntilQuiet()
		w.OK(p.Purge(w.Ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		p.CheckEmpty("a", "child")
	})
}

func TestRewindRetriesACompensationAndKeepsTheVersion(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		o := w.RegisterOutage("refund")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			if _, err := task.Lock(ctx, world.Counter.Key("k")); err != nil {
				return "", err
			}
			_, _ = world.WaitOnce(ctx, 0)
			if _, err := world.Echoes(ctx.WithoutCancel(), "refund"); err != nil {
				return "", err
			}
			return "", ctx.Err()
		})
		world.Main.Register(w.Registry, func(*task.Context, int) (int, error) { return 0, world.Negative })
		p := w.Serve()
		run, first := world.Start(p, world.Text, "a", ""), world.Start(p, world.Main, "first", 0)
		p.UntilWaits("a", "event Number")
		w.OK(p.Cancel(w.Ctx(), "a", "", nil))
		w.ErrorIs(world.Failure(w, run), nil, "refund is down")
		o.SetDown("")
		p.MustRewind("a")
		w.ErrorIs(world.Failure(w, run), task.ErrCanceled)
		o.Check(w, map[string]int{"refund": 2})

		world.Main.Register(w.Registry, func(*task.Context, int) (int, error) { return 0, nil }, task.Version("2"))
		w.OK(p.Rewind(w.Ctx(), "first", "", nil))
		w.ErrorIs(world.Failure(w, first), world.Negative)
	})
}

func TestRewindOntoBadCodeLosesNothingForTheNext(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("down card")
		var bad, patched atomic.Bool
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			return together(ctx, echoing("down"), func(ctx *task.Context) (string, error) {
				_, _ = world.Echoes(ctx, "slow", "card")
				invoice := world.Echo.Call(ctx, stamped(ctx, "invoice"))
				if bad.Load() {
					panic("a bad deploy")
				}
				_, _ = invoice.Await()
				if n, _ := world.WaitOnce(ctx, 0); n != 7 || (patched.Load() && ctx.Patched("other")) {
					return world.Echoes(ctx, "other")
				}
				return world.Echoes(ctx, stamped(ctx, "ship"))
			})
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "event Number")
		world.Raise(p, "a", world.Number, 7)
		w.ErrorIs(world.Failure(w, run), nil, "down is down")
		o.SetDown("")
		bad.Store(true)
		p.MustRewind("a")
		w.ErrorIs(world.Failure(w, run), task.ErrPanic)
		bad.Store(false)
		patched.Store(true)
		time.Sleep(time.Second)
		p.MustRewind("a")
		world.Result(w, run)
		o.Check(w, map[string]int{"down": 2, "slow": 1, "card": 1, "invoice": 1, "ship": 1})
	})
}

func TestRewindWaitsForAChildWhoseStartIsStillQueued(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		o := w.RegisterOutage("")
		var fixed atomic.Bool
		world.TextChild.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			return world.Echoes(ctx, "pay")
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			if child := world.TextChild.Call(ctx, ""); fixed.Load() {
				return child.Await()
			}
			return "", errors.New("a bug")
		})
		client, p := w.Client(), w.Client()
		p.Intercept(func(call faulty.Call, do func() error) error {
			err := do()
			if call.Change != nil && call.Change.Head.Instance.Status == history.Failed {
				p.Dead.Store(true)
			}
			return err
		})
		run := world.Start(client, world.Text, "a", "")
		p.Work()
		w.Until("the worker dies", p.Dead.Load)
		p.Kill()
		fixed.Store(true)
		client.MustRewind("a")
		w.Serve()
		world.Same(w, "result", world.Result(w, run), "pay")
		client.UntilQuiet()
		o.Check(w, map[string]int{"pay": 1})
	})
}
