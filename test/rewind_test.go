package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// outage has Echo fail for some inputs, and counts its runs by their first words.
type outage struct {
	down       atomic.Pointer[string]
	runs, keys tally
}

func (w *world) outage(down string) *outage {
	o := new(outage)
	o.fail(down)
	Echo.Register(w.reg, func(ctx context.Context, s string) (string, error) {
		word, _, _ := strings.Cut(s, " ")
		o.runs.add(word)
		o.keys.add(word + " " + task.Info(ctx).Key)
		if strings.HasPrefix(word, "slow") {
			time.Sleep(2 * time.Second)
		}
		if strings.Contains(" "+*o.down.Load()+" ", " "+word+" ") {
			return "", errors.New(word + " is down")
		}
		return s, nil
	})
	return o
}

func (o *outage) fail(words string) { o.down.Store(&words) }

// check compares the runs, and insists that each call has kept one key throughout.
func (o *outage) check(w *world, runs map[string]int) {
	w.Helper()
	same(w, "runs", o.runs.all(), runs)
	same(w, "idempotency keys", len(o.keys.all()), len(runs))
}

// echoes calls Echo with each input in turn, and joins the results.
func echoes(ctx *task.Context, inputs ...string) (all string, _ error) {
	for _, in := range inputs {
		out, err := Echo.Call(ctx, in).Await()
		all += out
		if err != nil {
			return "", err
		}
	}
	return all, nil
}

// rewind rewinds the instance "a".
func (p *process) rewind() {
	p.w.Helper()
	p.w.ok(p.Rewind(p.w.ctx(), "a", "fixed", nil))
}

// rewindByForce rewinds it after a refusal for this reason.
func (p *process) rewindByForce(reason string) {
	p.w.Helper()
	p.w.is(p.Rewind(p.w.ctx(), "a", "", nil), taskhub.ErrNotRewindable, reason, "force")
	p.w.ok(p.Rewind(p.w.ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
}

func TestRewindRetriesTheFailedStepAndRepeatsNothingElse(t *testing.T) {
	onEach(t, func(w *world) {
		w.options.LargePayloadBytes = 1500
		o, large := w.outage("two"), " "+strings.Repeat("x", 2000)
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			id := ctx.NewID()
			one, _ := echoes(ctx, "one "+id+large)
			two, err := Echo.Call(ctx, "two"+large, task.Retry{MaxAttempts: 3, FirstDelay: time.Millisecond}).Await()
			if err != nil {
				_, _ = echoes(ctx, "alert"+large)
				return "", fmt.Errorf("step two: %w", err)
			}
			return fmt.Sprint(strings.Contains(one, id), len(two)), nil
		})
		p := w.serve()
		run := start(p, Text, "a", "")
		w.is(p.Rewind(w.ctx(), "none", "", nil), taskhub.ErrNotFound)
		_ = failure(w, run)
		force := &taskhub.RewindOptions{Force: true} // The alert might have been a compensation.
		w.ok(p.Rewind(w.ctx(), "a", "", force))
		w.is(failure(w, run), nil, "two is down")
		o.check(w, map[string]int{"one": 1, "two": 6, "alert": 1})

		p.quiet()
		p.stop()
		o.fail("")
		w.ok(p.Rewind(w.ctx(), "a", "", force))
		in := p.status("a")
		same(w, "status", fmt.Sprint(in.Status, in.Failure, in.FinishedAt.IsZero()), "Running<nil> true")
		same(w, "listing", p.list(tracking.Query{}), map[string]history.Status{"a": history.Running})
		p.work()
		same(w, "result", result(w, run), "true 2004")
		o.check(w, map[string]int{"one": 1, "two": 7, "alert": 1})
		same(w, "rewinds", len(p.events("a", history.ExecutionRewound)), 2)
		w.is(p.Rewind(w.ctx(), "a", "", nil), taskhub.ErrNotRewindable, "Completed")
		p.quiet()
		w.ok(p.Purge(w.ctx(), "a", nil))
		p.empty("a")
	})
}

func TestRewindKeepsWhatOtherBranchesDidAfterTheFailure(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		o := w.outage("a1 card")
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			all, err := task.All(
				task.Go(ctx, func(ctx *task.Context) (string, error) { return echoes(ctx, "a1", "a2") }),
				task.Go(ctx, func(ctx *task.Context) (string, error) {
					n, _ := waitOnce(ctx, 0)
					paid, err := echoes(ctx, "card")
					if err != nil {
						paid, _ = echoes(ctx, "invoice") // so the card must not be tried again
					}
					count, err := Add.Call(ctx, Counter.Key("k"), n).Await()
					return fmt.Sprint(paid, count), errors.Join(err, Add.Signal(ctx, Counter.Key("k"), 10))
				}))
			return fmt.Sprint(all), err
		})
		p := w.serve()
		run := start(p, Text, "a", "")
		p.quiet()
		raise(p, "a", Number, 1)
		_ = failure(w, run)
		o.fail("a2")
		p.rewind()
		w.is(failure(w, run), nil, "a2 is down")
		o.fail("")
		p.rewind()
		same(w, "result", result(w, run), "[a1a2 invoice1]")
		o.check(w, map[string]int{"a1": 2, "a2": 2, "card": 1, "invoice": 1})
		p.quiet()
		same(w, "count", state(p, Counter.Key("k")), 11)
	})
}

func TestRewindGoesThroughChildren(t *testing.T) {
	onEach(t, func(w *world) {
		o := w.outage("failed2 purged2")
		textChild.Register(w.reg, func(ctx *task.Context, s string) (string, error) {
			if s == "live" {
				_, _ = waitOnce(ctx, 0)
			}
			return echoes(ctx, s+"1", s+"2")
		})
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			child := func(id string) *task.Future[string] { return textChild.Call(ctx, id, task.ID(id)) }
			slow, live := child("slow"), child("live")
			if _, err := task.All(child("done"), child("failed"), child("purged")); err != nil {
				return "", err
			}
			rest, err := task.All(slow, live)
			return fmt.Sprint(rest), err
		})
		p := w.serve()
		run := start(p, Text, "a", "")
		_ = failure(w, run)
		p.quiet()
		w.ok(p.Purge(w.ctx(), "purged", nil))
		o.fail("")
		p.rewindByForce(`child "purged"`)
		p.quiet()
		w.mentions(p.waits("a"), "child "+string(textChild)+" (live)")
		raise(p, "live", Number, 0)
		same(w, "result", result(w, run), "[slow1slow2 live1live2]")
		same(w, "runs", o.runs.all(), map[string]int{
			"done1": 1, "done2": 1, "slow1": 1, "slow2": 1, "live1": 1, "live2": 1, "failed1": 1, "failed2": 2, "purged1": 2, "purged2": 2,
		})
		p.quiet()
		w.ok(p.Purge(w.ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		p.empty("a", "failed", "purged")
	})
}

func TestRewindTakesLocksAgain(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		from, to := Counter.Key("from"), Counter.Key("to")
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			if n == 0 {
				Add.Call(ctx.WithoutCancel(), to, 0)
				return 0, Negative
			}
			unlock, _ := task.Lock(ctx, from, to)
			defer unlock()
			_, _ = Add.Call(ctx, to, n).Await()
			if _, err := Add.Call(ctx, from, -n).Await(); err != nil {
				return 0, err
			}
			return waitOnce(ctx, 0)
		})
		p := w.serve()
		run := start(p, Main, "a", 5)
		w.is(failure(w, run), Negative)
		signal(p, Add, from, 7)
		p.quiet()
		p.rewindByForce("lost its lock on @counter@from, @counter@to")
		p.untilWaits("a", "event Number")
		same(w, "what the entity waits for", p.waits(string(to)), "[a to unlock it]")
		same(w, "balances", []int{state(p, from), state(p, to)}, []int{2, 5})

		_ = failure(w, start(p, Main, "open", 0))
		w.is(p.Rewind(w.ctx(), "open", "", nil), taskhub.ErrNotRewindable, "call to an entity was open")
	})
}

func TestRewindAfterABugInTheOrchestrationIsFixed(t *testing.T) {
	onEach(t, func(w *world) {
		o := w.outage("")
		var bugs atomic.Int32
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			call := Echo.Call(ctx, "one "+ctx.NewID())
			if bugs.Load() == 2 {
				panic("in the first episode")
			}
			if _, err := call.Await(); err != nil || bugs.Load() == 1 {
				panic("later")
			}
			return echoes(ctx, "two")
		})
		bugs.Store(2)
		p := w.serve()
		run := start(p, Text, "a", "")
		for range 2 {
			w.is(failure(w, run), task.ErrPanic)
			p.quiet()
			bugs.Add(-1)
			p.rewind()
		}
		same(w, "result", result(w, run), "two")
		o.check(w, map[string]int{"one": 1, "two": 1}) // the first panic had called it off
	})
}

func TestFaultAtEachCallOfALockedTransferAndItsRewind(t *testing.T) {
	sweepOn(t, backEnds[:2], func(w *world, arm func(*process) *process) {
		registerEntities(w.reg)
		o := w.outage("pay")
		textChild.Register(w.reg, func(ctx *task.Context, s string) (string, error) { return echoes(ctx, s) })
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			paid := task.Go(ctx, func(ctx *task.Context) (string, error) { return textChild.Call(ctx, "pay").Await() })
			unlock, err := task.Lock(ctx, account(0), account(1))
			_, callErr := Add.Call(ctx, account(0), 1).Await()
			err = errors.Join(err, callErr, Add.Signal(ctx, account(1), 1))
			unlock()
			s, payErr := paid.Await()
			return s, errors.Join(err, payErr)
		})
		client := w.client()
		run, p := start(client, Text, "a", ""), arm(w.client()).work()
		w.until("it has completed", func() bool {
			synctest.Wait()
			if p.dead.Load() {
				p.kill()
				p = w.serve()
			}
			status := client.status("a").Status
			if status == history.Failed {
				o.fail("")
				_ = p.Rewind(w.ctx(), "a", "", nil) // if it has not taken effect, the next look shows that
			}
			return status == history.Completed && client.queued() == 0
		})
		same(w, "result", result(w, run), "pay")
		same(w, "counts", []int{state(client, account(0)), state(client, account(1))}, []int{1, 1})
		same(w, "locks", client.waits(string(account(0)))+client.waits(string(account(1))), "[][]")
		same(w, "dead letters", len(client.deadLetters()), 0)
	})
}
