package test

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
	return func(ctx *task.Context) (string, error) { return echoes(ctx, inputs...) }
}

// stamped makes an input differ whenever the clock or the IDs do.
func stamped(ctx *task.Context, word string) string {
	return fmt.Sprint(word, " ", ctx.Now().UnixNano(), ctx.NewID())
}

// Each case fails while "down" does, and completes after one rewind with these runs of its activities.
func TestRewindDecidesAsBeforeWhatDidNotDependOnTheFailure(t *testing.T) {
	t.Parallel()
	k := Counter.Key("k")
	for name, c := range map[string]struct {
		fn   textFunc
		runs map[string]int
	}{
		"the clock and IDs of another branch": {func(ctx *task.Context) (string, error) {
			order := func(first, pay string) textFunc {
				return func(ctx *task.Context) (string, error) {
					if _, err := echoes(ctx, first); err != nil {
						return "", err
					}
					_ = ctx.Sleep(time.Second)
					return echoes(ctx, stamped(ctx, pay))
				}
			}
			return together(ctx, order("down", "pay0"), order("slow", "pay1"))
		}, map[string]int{"down": 2, "slow": 1, "pay0": 1, "pay1": 1}},

		"a race with a deadline": {func(ctx *task.Context) (string, error) {
			deadline := ctx.Timer(10 * time.Second)
			return together(ctx, echoing("down"), func(ctx *task.Context) (string, error) {
				_, _ = echoes(ctx, "slow")
				if first, _ := task.First(ctx, Echo.Call(ctx, "card"), deadline); first == deadline {
					return echoes(ctx, "invoice")
				}
				return "", ctx.Sleep(20 * time.Second)
			})
		}, map[string]int{"down": 2, "slow": 1, "card": 1}},

		"sections on one entity": {func(ctx *task.Context) (string, error) {
			section := func(pay, then string) textFunc {
				return func(ctx *task.Context) (string, error) {
					_, _ = task.Lock(ctx, k)
					if _, err := echoes(ctx, stamped(ctx, pay), then); err != nil {
						return "", err
					}
					_, err := Add.Call(ctx, k, 1).Await()
					return "", err
				}
			}
			_, err := together(ctx, section("pay0", "down"), section("pay1", "fine"), section("pay2", "down2"))
			if err == nil {
				if n, _ := Add.Call(ctx, k, 0).Await(); n != 3 {
					err = fmt.Errorf("the count is %d", n)
				}
			}
			return "", err
		}, map[string]int{"pay0": 1, "pay1": 1, "pay2": 1, "fine": 1, "down": 2, "down2": 2}},

		"a loop that collects its errors": {func(ctx *task.Context) (_ string, errs error) {
			for i, first := range []string{"one", "down", "three"} {
				_, err := echoes(ctx, first, "ship"+strconv.Itoa(i))
				errs = errors.Join(errs, err)
			}
			return "", errs
		}, map[string]int{"one": 1, "down": 2, "three": 1, "ship0": 1, "ship1": 1, "ship2": 1}},

		"a child that was retried after the cut": {func(ctx *task.Context) (string, error) {
			return together(ctx, echoing("down"), func(ctx *task.Context) (string, error) {
				_, _ = echoes(ctx, "slow")
				return textChild.Call(ctx, "pay down2", task.Retry{MaxAttempts: 2}).Await()
			})
		}, map[string]int{"down": 2, "slow": 1, "pay": 2, "down2": 3}},

		"a child whose ID looks made up": {func(ctx *task.Context) (string, error) {
			return together(ctx, echoing("down"), func(ctx *task.Context) (string, error) {
				_, _ = echoes(ctx, "slow")
				return textChild.Call(ctx, "pay", task.ID(strings.Repeat("a", 32)+":2")).Await()
			})
		}, map[string]int{"down": 2, "slow": 1, "pay": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, backEnds[:2], func(w *world) {
				registerEntities(w.reg)
				o := w.outage("down down2")
				textChild.Register(w.reg, func(ctx *task.Context, s string) (string, error) { return echoes(ctx, strings.Fields(s)...) })
				Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) { return c.fn(ctx) })
				w.worker.CacheSize = -1 // so that what the rewind writes is replayed
				p := w.serve()
				run := start(p, Text, "a", "")
				w.is(failure(w, run), nil, "is down")
				time.Sleep(time.Minute)
				o.fail("")
				p.rewind()
				result(w, run)
				p.quiet()
				same(w, "runs", o.runs.all(), c.runs)
				same(w, "dead letters", len(p.deadLetters()), 0)
			})
		})
	}
}

// Each case is a child that fails while "down" does. Its rewind stalls, and when forced completes.
func TestRewindStopsWhereItCouldRepeatAStepOrActOnAnOldRead(t *testing.T) {
	t.Parallel()
	k := Counter.Key("k")
	readUnderLock := func(ctx *task.Context) {
		_, _ = task.Lock(ctx, k)
		_, _ = Add.Call(ctx, k, 0).Await()
	}
	for name, c := range map[string]struct {
		fn     textFunc
		reason string
	}{
		"an input with the clock": {func(ctx *task.Context) (string, error) {
			_, err := echoes(ctx, "down")
			_, _ = echoes(ctx, stamped(ctx, "pay"))
			return "", err
		}, "another input"},

		"a race after a collected failure": {func(ctx *task.Context) (string, error) {
			_, err := echoes(ctx, "down")
			slow := Echo.Call(ctx, "slow")
			if first, _ := task.First(ctx, slow, ctx.Timer(time.Second)); first == slow {
				_, _ = echoes(ctx, "pay")
			}
			_, _ = slow.Await()
			return "", err
		}, "a race could now end the other way"},

		"a failure under a lock": {func(ctx *task.Context) (string, error) {
			readUnderLock(ctx)
			if _, err := echoes(ctx, "down"); err != nil {
				return "", err
			}
			return echoes(ctx, "pay")
		}, "lost its lock"},

		"a lock after the cut": {func(ctx *task.Context) (string, error) {
			down := Echo.Call(ctx, "down")
			_, _ = echoes(ctx, "slow")
			readUnderLock(ctx)
			if _, err := down.Await(); err != nil {
				return "", err
			}
			_, err := textChild.Start(ctx, "pay")
			return "", err
		}, "lost its lock"},

		"last signals": {func(ctx *task.Context) (string, error) {
			down := Echo.Call(ctx, "down")
			_, _ = task.Lock(ctx, k)
			if _, err := down.Await(); err != nil {
				return "", err
			}
			_, err := textChild.Start(ctx, "pay")
			return "", errors.Join(err, Add.Signal(ctx, k, 1))
		}, "before it has its locks again"},

		"a child that finished late and was purged": {func(ctx *task.Context) (string, error) {
			late := textChild.Call(ctx, "slow pay", task.ID("late"), task.Retry{})
			_ = ctx.Sleep(time.Millisecond) // so that the child has begun
			if _, err := echoes(ctx, "down"); err != nil {
				return "", err
			}
			return late.Await()
		}, `child "late" has been purged`},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, backEnds[:2], func(w *world) {
				registerEntities(w.reg)
				o := w.outage("down")
				textChild.Register(w.reg, func(ctx *task.Context, s string) (string, error) {
					if s != "" {
						return echoes(ctx, strings.Fields(s)...)
					}
					return c.fn(ctx)
				})
				Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
					return textChild.Call(ctx, "", task.ID("child"), task.Retry{MaxAttempts: 2, MaxElapsed: 1}).Await()
				})
				p := w.serve()
				run := start(p, Text, "a", "")
				w.is(failure(w, run), nil, "is down")
				time.Sleep(10 * time.Second)
				_ = p.Purge(w.ctx(), "late", nil) // only one case has it
				paid := o.runs.all()["pay"]
				o.fail("")
				p.rewind()
				p.untilWaits("a", c.reason)
				time.Sleep(time.Minute)
				same(w, "payments before force", o.runs.all()["pay"], paid)
				w.is(p.Rewind(w.ctx(), "child", "", nil), taskhub.ErrNotRewindable, "Running")
				w.ok(p.Rewind(w.ctx(), "child", "", &taskhub.RewindOptions{Force: true}))
				result(w, run)
				p.quiet()
				same(w, "payments", o.runs.all()["pay"], paid+1)
			})
		})
	}
}

func TestSecondRewindStillDoubtsWhatTheFirstHasKept(t *testing.T) {
	on(t, backEnds[:1], func(w *world) {
		registerEntities(w.reg)
		o, stock := w.outage("down"), Counter.Key("stock")
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			_, err := echoes(ctx, "down")
			payment := stamped(ctx, "pay")
			if err == nil {
				if _, err := Add.Call(ctx, stock, -1).Await(); err != nil {
					return "", err
				}
			}
			_, _ = echoes(ctx, payment)
			return "", err
		})
		p := w.serve()
		run := start(p, Text, "a", "")
		w.is(failure(w, run), nil, "is down")
		time.Sleep(time.Second)
		o.fail("")
		w.ok(p.Rewind(w.ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
		w.is(failure(w, run), Negative)
		signal(p, Add, stock, 1)
		p.quiet()
		p.rewind()
		w.mentions(p.stalled("a"), "another input")
		same(w, "payments", o.runs.all()["pay"], 1)
	})
}

func TestTerminateAndPurgeReachAChildThatARewindHasKept(t *testing.T) {
	onEach(t, func(w *world) {
		w.outage("down")
		Child.Register(w.reg, waitOnce)
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			_, err := echoes(ctx, "down")
			Child.Call(ctx.WithoutCancel(), 0, task.ID("child"))
			return "", err
		})
		p := w.serve()
		_ = failure(w, start(p, Text, "a", ""))
		p.quiet()
		p.stop()
		p.rewind()
		w.ok(p.Terminate(w.ctx(), "a", "", &taskhub.TerminateOptions{Recursive: true}))
		same(w, "child", p.status("child").Status, history.Terminated)
		p.work().quiet()
		w.ok(p.Purge(w.ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		p.empty("a", "child")
	})
}

func TestRewindRetriesACompensationAndKeepsTheVersion(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		o := w.outage("refund")
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			if _, err := task.Lock(ctx, Counter.Key("k")); err != nil {
				return "", err
			}
			_, _ = waitOnce(ctx, 0)
			if _, err := echoes(ctx.WithoutCancel(), "refund"); err != nil {
				return "", err
			}
			return "", ctx.Err()
		})
		Main.Register(w.reg, func(*task.Context, int) (int, error) { return 0, Negative })
		p := w.serve()
		run, first := start(p, Text, "a", ""), start(p, Main, "first", 0)
		p.untilWaits("a", "event Number")
		w.ok(p.Cancel(w.ctx(), "a", "", nil))
		w.is(failure(w, run), nil, "refund is down")
		o.fail("")
		p.rewind()
		w.is(failure(w, run), task.ErrCanceled)
		o.check(w, map[string]int{"refund": 2})

		Main.Register(w.reg, func(*task.Context, int) (int, error) { return 0, nil }, task.Version("2"))
		w.ok(p.Rewind(w.ctx(), "first", "", nil))
		w.is(failure(w, first), Negative)
	})
}

func TestRewindOntoBadCodeLosesNothingForTheNext(t *testing.T) {
	onEach(t, func(w *world) {
		o := w.outage("down card")
		var bad, patched atomic.Bool
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			return together(ctx, echoing("down"), func(ctx *task.Context) (string, error) {
				_, _ = echoes(ctx, "slow", "card")
				invoice := Echo.Call(ctx, stamped(ctx, "invoice"))
				if bad.Load() {
					panic("a bad deploy")
				}
				_, _ = invoice.Await()
				if n, _ := waitOnce(ctx, 0); n != 7 || (patched.Load() && ctx.Patched("other")) {
					return echoes(ctx, "other")
				}
				return echoes(ctx, stamped(ctx, "ship"))
			})
		})
		p := w.serve()
		run := start(p, Text, "a", "")
		p.untilWaits("a", "event Number")
		raise(p, "a", Number, 7)
		w.is(failure(w, run), nil, "down is down")
		o.fail("")
		bad.Store(true)
		p.rewind()
		w.is(failure(w, run), task.ErrPanic)
		bad.Store(false)
		patched.Store(true)
		time.Sleep(time.Second)
		p.rewind()
		result(w, run)
		o.check(w, map[string]int{"down": 2, "slow": 1, "card": 1, "invoice": 1, "ship": 1})
	})
}

func TestRewindWaitsForAChildWhoseStartIsStillQueued(t *testing.T) {
	on(t, backEnds[:2], func(w *world) {
		o := w.outage("")
		var fixed atomic.Bool
		textChild.Register(w.reg, func(ctx *task.Context, _ string) (string, error) { return echoes(ctx, "pay") })
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			if child := textChild.Call(ctx, ""); fixed.Load() {
				return child.Await()
			}
			return "", errors.New("a bug")
		})
		client, p := w.client(), w.client()
		p.intercept(func(call faulty.Call, do func() error) error {
			err := do()
			if call.Change != nil && call.Change.Head.Instance.Status == history.Failed {
				p.dead.Store(true)
			}
			return err
		})
		run := start(client, Text, "a", "")
		p.work()
		w.until("the worker dies", p.dead.Load)
		p.kill()
		fixed.Store(true)
		client.rewind()
		w.serve()
		same(w, "result", result(w, run), "pay")
		client.quiet()
		o.check(w, map[string]int{"pay": 1})
	})
}
