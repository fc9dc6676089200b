package task

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

var cancelRequest = history.Event{Kind: history.CancelRequested, Payload: history.TextPayload("why")}

func twice(ctx *Context, n int) (int, error) {
	n, err := work.Call(ctx, n).Await()
	if err != nil {
		return 0, err
	}
	return work.Call(ctx, n).Await()
}

func TestBranchesGoOnSideBySide(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		branch := func(ctx *Context) (int, error) { return twice(ctx, 0) }
		got, err := All(Go(ctx, branch), Go(ctx, branch))
		return fmt.Sprint(got), err
	}).expect("0 activity Work; 1 activity Work").
		play(done(1, 0)).expect("2 activity Work").
		play(done(2, 7), done(0, 0)).expect("3 activity Work").
		play(done(3, 8)).expect("Completed [8 7]")
}

func TestBranchesTakeEventsInTheOrderOfWaiting(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		branch := func(ctx *Context) (int, error) { return ping.Wait(ctx).Await() }
		got, err := All(Go(ctx, branch), Go(ctx, branch), Go(ctx, branch))
		return fmt.Sprint(got), err
	}).play(raised(ping, "1")).play(raised(ping, "2"), raised(ping, "3")).expect("Completed [1 2 3]")
}

func TestBranchThatPanicsOrExitsFailsTheOrchestration(t *testing.T) {
	for want, end := range map[string]func(){
		"boom": func() { panic("boom") },
		"the orchestration called runtime.Goexit": runtime.Goexit,
	} {
		drive(t, func(ctx *Context) (string, error) {
			Go(ctx, func(ctx *Context) (int, error) { return ping.Wait(ctx).Await() })
			Go(ctx, func(*Context) (int, error) {
				end()
				return 0, nil
			})
			_, err := work.Call(ctx, 0).Await()
			return "went on", err
		}).expect("Failed Panic: " + want)
	}
}

func TestMapKeepsItsLimitAndYieldsInTheOrderOfFinishing(t *testing.T) {
	drive(t, func(ctx *Context) (order string, _ error) {
		for i, f := range Map(ctx, make([]int, 9), 2, twice) {
			n, err := f.Await()
			order += fmt.Sprintf("%d=%d ", i, n)
			if err != nil {
				break
			}
		}
		return order, ctx.Sleep(0)
	}).expect("0 activity Work; 1 activity Work").
		play(done(1, 0)).play(done(2, 5)).expect("3 activity Work").
		play(failed(3)).expect("4 a timer").
		play(done(0, 0)).expect(""). // The branch of this call was canceled.
		play(fired(4)).expect("Completed 1=5 2=0 ")
}

func TestBranchesAreBounded(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		for _, f := range Map(ctx, []int{1}, 0, twice) {
			if _, err := f.Await(); err == nil || !strings.Contains(err.Error(), "allow at least 1") {
				return "", err
			}
		}
		const tooMany = limit.Branches + 1
		waitForPing := func(ctx *Context, _ int) (int, error) { return ping.Wait(ctx).Await() }
		for i, f := range Map(ctx, make([]int, tooMany), tooMany, waitForPing) {
			_, err := f.Await()
			return fmt.Sprint(i, strings.Contains(err.Error(), "use task.Map with a limit")), nil
		}
		return "", nil
	}).expect("Completed 10000 true")
}

func TestCancelOfABranchReachesWhatItWaitsFor(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		outer := Go(ctx, func(ctx *Context) (int, error) {
			_, err := Go(ctx, func(ctx *Context) (int, error) { return 0, ctx.Sleep(time.Hour) }).Await()
			n, _ := work.Call(ctx.WithoutCancel(), 0).Await()
			return n, err
		})
		outer.Cancel()
		n, err := outer.Await()
		return fmt.Sprint(n, errors.Is(err, ErrCanceled), ctx.Err()), nil
	}).expect("0 a timer; 1 activity Work").play(done(1, 3)).expect("Completed 3 true <nil>")
}

func TestCancelIsStickyButForWithoutCancel(t *testing.T) {
	d := drive(t, func(ctx *Context) (string, error) {
		running := work.Call(ctx, 0, Retry{})
		shielded := ctx.WithoutCancel().Timer(time.Hour)
		left, _ := Go(ctx, func(ctx *Context) (*Future[int], error) { return ping.Wait(ctx), nil }).Await()
		_, first := First(ctx, running, shielded)
		_, wait := left.Await()
		_, call := work.Call(ctx, 0).Await()
		_, next := testFlow.ContinueAsNew(ctx, 0)
		for _, err := range []error{first, wait, call, next, ctx.Sleep(0), ping.Send(ctx, "b", 0), ctx.Err()} {
			if !errors.Is(err, ErrCanceled) {
				return "", fmt.Errorf("not canceled: %w", err)
			}
		}
		_, outcome := running.Await()
		_, err := shielded.Await()
		return "", errors.Join(first, outcome, err)
	}).play(cancelRequest).expect("").
		play(failed(0)).expect("").
		play(fired(1)).expect("Failed Canceled: why\nactivity Work: no 0")
	if end := d.last.End; end.Status != history.Canceled || !end.Failure.NonRetriable {
		t.Errorf("it ended as %+v", end)
	}
}

func TestCanceledTimerAloneIsAFailure(t *testing.T) {
	d := drive(t, func(ctx *Context) (string, error) {
		timer := ctx.Timer(time.Hour)
		timer.Cancel()
		_, err := timer.Await()
		return "", err
	})
	if d.last.End.Status != history.Failed {
		t.Errorf("it ended as %s", d.last.End.Status)
	}
}

func TestCanceledTimerRaisesNoAlarmOnReplay(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		ctx.Timer(time.Hour).Cancel()
		got, err := All(work.Call(ctx, 1), work.Call(ctx, 2))
		return fmt.Sprint(got), err
	}).play(done(1, 10)).expect("").play(fired(0)).expect("").play(done(2, 20)).expect("Completed [10 20]")
}

func TestTimeoutTakesOnlyAnEventThatCameInTime(t *testing.T) {
	flow := func(ctx *Context) (string, error) {
		limited := ping.Wait(ctx, Timeout(time.Second))
		_ = ctx.Sleep(2 * time.Second)
		got, err := All(limited, ping.Wait(ctx))
		return fmt.Sprint(got, errors.Is(err, ErrTimeout)), nil
	}
	drive(t, flow).play(raised(ping, "1"), fired(0), fired(1)).play(raised(ping, "2")).expect("Completed [1 2] false")
	drive(t, flow).play(fired(0), raised(ping, "1"), fired(1)).expect("Completed [0 1] true")
}

func TestPatchTellsOldExecutionsFromNew(t *testing.T) {
	patched := false
	flow := func(ctx *Context) (string, error) {
		taken := patched && ctx.Patched("a")
		if taken {
			work.Call(ctx, 0)
		}
		_, err := ping.Wait(ctx).Await()
		return fmt.Sprint(taken, patched && ctx.Patched("a"), patched && ctx.Patched("b")), err
	}
	old := drive(t, flow)
	patched = true
	old.warm = old.open(zap.NewNop())
	if err := old.warm.Replay(old.past[0]); err != nil {
		t.Fatal(err)
	}
	out, _ := old.warm.Run(t.Context(), []history.Event{{Kind: history.OrchestratorStarted}, raised(ping, "0")})
	if out.End.Payload.Text() != `"false false true"` {
		t.Errorf("the old execution gave %s", out.End.Payload.Text())
	}
	out = drive(t, flow).play(raised(ping, "0")).last
	if out.End.Payload.Text() != `"true true true"` || len(out.Steps) != 1 {
		t.Errorf("the new execution gave %+v", out)
	}
}

func TestBlameNamesTheCallsThatTheErrorWrapsOrQuotes(t *testing.T) {
	for verb, want := range map[string][]int{"%w": {1}, "%v": {1}, "%T": nil} {
		d := drive(t, func(ctx *Context) (string, error) {
			_, _ = work.Call(ctx, 0).Await()
			_, err := work.Call(ctx, 0, Retry{MaxAttempts: 2}).Await()
			return "", fmt.Errorf(verb, err)
		}).play(failed(0)).play(failed(1)).play(fired(2)).play(failed(3))
		if diff := cmp.Diff(want, d.last.End.Blame); diff != "" {
			t.Error(verb, diff)
		}
	}
}

func TestBlameTakesEachQuotedTextOnce(t *testing.T) {
	failed := []*callError{
		{"a", 0, &Failure{Message: "no"}},
		{"a", 1, &Failure{Message: "no"}},
		{"a", 2, &Failure{Message: "not now"}},
		{"a", 3, &Failure{Message: "no"}},
	}
	for text, want := range map[string][]int{"a: no": {3}, "a: no, a: no": {1, 3}, "a: not now": {2}} {
		if diff := cmp.Diff(want, blame(nil, &Failure{Message: text}, failed)); diff != "" {
			t.Error(text, diff)
		}
	}
}

func TestRetryEndsAtItsTimeLimitOrOnAFailureThatItDoesNotWant(t *testing.T) {
	with := func(r Retry) *driver {
		return drive(t, func(ctx *Context) (string, error) {
			_, err := work.Call(ctx, 0, r).Await()
			return "", err
		}).play(failed(0)).expect("1 a timer").play(fired(1)).play(failed(2))
	}
	// Each episode takes a minute.
	with(Retry{MaxElapsed: 3*time.Minute + 2*time.Second}).expect("3 a timer")
	with(Retry{MaxElapsed: 3*time.Minute + time.Second}).expect("Failed activity Work: no 2")
	with(Retry{If: func(err error) bool { return err.Error() == "no 0" }}).expect("Failed activity Work: no 2")
}

func TestLockIsRefusedWhileAnEarlierCallCouldWaitForIt(t *testing.T) {
	const add = Operation[int, int, int]("Add")
	childDone := history.Event{Kind: history.ChildCompleted, Step: 1, Payload: history.TextPayload(`""`)}
	drive(t, func(ctx *Context) (string, error) {
		add.Call(ctx, "@counter@a", 0)
		_, other := Lock(ctx, EntityID[int]("@counter@b"))
		child := testFlow.Call(ctx, 0)
		_, withChild := Lock(ctx, EntityID[int]("@counter@a"))
		_, _ = child.Await()
		_, err := Lock(ctx, EntityID[int]("@counter@a"))
		return fmt.Sprint(other != nil, withChild != nil), err
	}).play(childDone).expect("2 a lock on @counter@a").
		play(history.Event{Kind: history.LockGranted, Step: 2}).expect("Completed true true")
}

func TestLockRefusesWhatCouldDeadlockAndEndsWithItsBranch(t *testing.T) {
	const (
		counter = Entity[int]("Counter")
		add     = Operation[int, int, int]("Add")
	)
	a, b := counter.Key("a"), counter.Key("b")
	drive(t, func(ctx *Context) (string, error) {
		return Go(ctx, func(ctx *Context) (string, error) {
			if _, err := Lock(ctx, b, a, b); err != nil {
				return "", err
			}
			_, nested := Lock(ctx, a)
			_, other := add.Call(ctx, counter.Key("c"), 0).Await()
			_, child := Go(ctx, func(ctx *Context) (string, error) { return testFlow.Call(ctx, 0).Await() }).Await()
			add.Call(ctx, a, 0)
			return fmt.Sprint(nested != nil, other != nil, child != nil), add.Signal(ctx, counter.Key("c"), 0)
		}).Await()
	}).expect("0 a lock on @counter@a, @counter@b").play(history.Event{Kind: history.LockGranted}).
		expect("1 operation Add of @counter@a; 2 signal Add to @counter@c; 3 an unlock; Completed true true true")
}
