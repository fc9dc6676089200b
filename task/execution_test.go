package task

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testFlow = Orchestration[int, string]("Flow")
	work     = Activity[int, int]("Work")
	ping     = Event[int]("Ping")
	pong     = Event[int]("Pong")
)

// driver plays each episode twice: on a warm execution, which has stayed in memory, and on a cold one, which has just
// replayed the history. It fails the test unless the two agree.
type driver struct {
	*testing.T
	open executor.Orchestration
	warm executor.Execution
	past [][]history.Event
	last executor.Outcome
}

func drive(t *testing.T, fn func(*Context) (string, error)) *driver {
	reg := NewRegistry()
	testFlow.Register(reg, func(ctx *Context, _ int) (string, error) { return fn(ctx) })
	d := &driver{T: t}
	d.open, _ = reg.table().Orchestration(string(testFlow), "")
	d.warm = d.open(zap.NewNop())
	t.Cleanup(d.warm.Close)
	return d.play(history.Event{
		Kind:   history.ExecutionStarted,
		Name:   string(testFlow),
		Target: history.Address{InstanceID: "a", ExecutionID: "x"},
	})
}

// play runs a new episode with these events, a minute after the last one.
func (d *driver) play(events ...history.Event) *driver {
	d.Helper()
	now := time.Unix(int64(60*len(d.past)), 0).UTC()
	events = slices.Insert(events, 0, history.Event{Kind: history.OrchestratorStarted, Time: now, Strict: true})
	cold := d.open(zap.NewNop())
	defer cold.Close()
	for _, episode := range d.past {
		if err := cold.Replay(episode); err != nil {
			d.Fatal(err)
		}
	}
	d.last, _ = d.warm.Run(d.Context(), events)
	replayed, _ := cold.Run(d.Context(), events)
	if diff := cmp.Diff(d.last, replayed, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(Failure{}, "Stack")); diff != "" {
		d.Fatalf("the replay differs (-warm +replayed):\n%s", diff)
	}
	closing := history.Event{
		Kind:       history.OrchestratorCompleted,
		CalledOff:  d.last.CalledOff,
		PassedOver: d.last.PassedOver,
	}
	d.past = append(d.past, slices.Concat(events, d.last.Steps, []history.Event{closing}))
	return d
}

// expect checks the last episode: its steps, and then how it ended.
func (d *driver) expect(want string) *driver {
	d.Helper()
	var got []string
	for _, s := range d.last.Steps {
		got = append(got, fmt.Sprint(s.Step, " ", describe(s)))
	}
	if end := d.last.End; end != nil && end.Failure != nil {
		got = append(got, "Failed "+end.Failure.Message)
	} else if end != nil {
		got = append(got, string(end.Status)+" "+strings.Trim(end.Payload.Text(), `"`))
	}
	if got := strings.Join(got, "; "); got != want {
		d.Fatalf("episode %d: got %q, want %q", len(d.past), got, want)
	}
	return d
}

func done(step, n int) history.Event {
	return history.Event{Kind: history.TaskCompleted, Step: step, Payload: history.TextPayload(fmt.Sprint(n))}
}

func failed(step int) history.Event {
	return history.Event{Kind: history.TaskFailed, Step: step, Failure: &Failure{Message: fmt.Sprint("no ", step)}}
}

func fired(step int) history.Event { return history.Event{Kind: history.TimerFired, Step: step} }

func raised(e Event[int], text string) history.Event {
	return history.Event{Kind: history.EventRaised, Name: string(e), Payload: history.TextPayload(text)}
}

func TestFirstIsTheEarliestInHistory(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		left := []Awaitable{work.Call(ctx, 0), ctx.Timer(time.Hour), ping.Wait(ctx)}
		all := slices.Clone(left)
		_, err := pong.Wait(ctx).Await() // All three are done by then.
		order := ""
		for len(left) > 0 {
			first, _ := First(ctx, left...)
			order += fmt.Sprint(slices.Index(all, first))
			left = slices.DeleteFunc(left, func(f Awaitable) bool { return f == first })
		}
		return order, err
	}).play(fired(1)).play(raised(ping, "0"), done(0, 0)).play(raised(pong, "0")).expect("Completed 120")
}

func TestWaitTakesItsEventOnlyWhenUsed(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		loser, canceled := ping.Wait(ctx), ping.Wait(ctx)
		canceled.Cancel()
		_, _ = First(ctx, loser, ctx.Timer(0))
		got, err := All(ping.Wait(ctx), loser, canceled, loser)
		return fmt.Sprint(got, errors.Is(err, ErrCanceled)), nil
	}).play(fired(0), raised(ping, "1"), raised("PING", "2")).expect("Completed [1 2 0 2] true")
}

func TestEventOfTheWrongTypeIsPassedOverForOneThatFits(t *testing.T) {
	d := drive(t, func(ctx *Context) (string, error) {
		got, err := All(ping.Wait(ctx), ping.Wait(ctx))
		return fmt.Sprint(got), err
	}).play(raised(ping, `"one"`), raised(ping, "2")).play(raised(ping, "3")).expect("Completed [2 3]")
	if d.last.Unread["Ping"] != 1 {
		t.Errorf("unread: %v", d.last.Unread)
	}
}

func TestFirstOfTwoTypesOfOneEventHasNoFalseWinner(t *testing.T) {
	d := drive(t, func(ctx *Context) (string, error) {
		work.Call(ctx, 0)
		asNumber := ping.Wait(ctx)
		asNumbers := Event[[]int](ping).Wait(ctx)
		winner, _ := First(ctx, asNumber, asNumbers, pong.Wait(ctx))
		return fmt.Sprint(winner == asNumber || winner == asNumbers), nil
	})
	// Each Ping fits one of the waits, and the other wait passes over it.
	d.play(raised(ping, "1"), raised(ping, "[2]"), raised(ping, "3"), raised(pong, "4")).expect("Completed false")
}

func TestStallOnAnEventSaysWhatIsWrongWithItsValue(t *testing.T) {
	fromGo := func(e history.Event) history.Event {
		e.Typed = true
		return e
	}
	const (
		wrongType = "event Ping cannot be read as the Go type int: it is a JSON string that int cannot hold; "
		noValue   = "event Ping came with null or with no value, but the code waits for a Go type that needs a value; "
		deploy    = "deploy code that can read it"
	)
	for want, e := range map[string]history.Event{
		wrongType + "raise it again with a value that fits, or " + deploy: raised(ping, `"one"`),
		wrongType + deploy: fromGo(raised(ping, `"one"`)),
		noValue + deploy:   fromGo(raised(ping, "null")),
	} {
		d := drive(t, func(ctx *Context) (string, error) {
			_, err := ping.Wait(ctx).Await()
			return "", err
		})
		_, err := d.warm.Run(t.Context(), []history.Event{{Kind: history.OrchestratorStarted, Strict: true}, e})
		if err == nil || err.Error() != want {
			t.Errorf("error = %v, want %s", err, want)
		}
	}
}

func TestAllWaitsForEveryOne(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		got, err := All(work.Call(ctx, 0), work.Call(ctx, 0), work.Call(ctx, 0))
		return "", fmt.Errorf("%v %w", got, err)
	}).play(failed(2), failed(0)).expect("").
		play(done(1, 5)).expect("Failed [0 5 0] activity Work: no 0\nactivity Work: no 2")
}

func TestRetriesRunSideBySideAndStopOnCancel(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		a, b := work.Call(ctx, 0, Retry{}), work.Call(ctx, 0, Retry{})
		_, _ = ping.Wait(ctx).Await()
		a.Cancel()
		b.Cancel()
		got, err := All(a, b)
		return fmt.Sprint(got, err), nil
	}).play(failed(1), failed(0)).expect("2 a timer; 3 a timer").
		play(fired(2)).expect("4 activity Work").
		play(raised(ping, "0"), fired(3)).expect("").
		play(done(4, 7)).expect("Completed [0 7] activity Work: no 0 (not retried: Canceled)")
}

func TestContinueAsNewCarriesUnreadEventsInOrder(t *testing.T) {
	d := drive(t, func(ctx *Context) (string, error) {
		ping.Wait(ctx)
		n, _ := pong.Wait(ctx).Await()
		return testFlow.ContinueAsNew(ctx, n)
	}).play(raised(ping, "1")).play(raised(pong, "2"), raised(pong, "3"), raised(ping, "4")).expect("ContinuedAsNew 2")
	want := []history.Event{raised(ping, "1"), raised(pong, "3"), raised(ping, "4")}
	if diff := cmp.Diff(want, d.last.Carry); diff != "" {
		t.Error(diff)
	}
}

func TestTimeIDsAndLengthAreTheSameOnReplay(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		first := ctx.NewID()
		began := ctx.Now()
		err := errors.Join(ctx.Sleep(0), ctx.Sleep(0), SetCustomStatus(ctx, first))
		return fmt.Sprint(ctx.Now().Sub(began), ctx.HistoryLen(), len(first), first != ctx.NewID()), err
	}).play(fired(0)).play(fired(1)).expect("Completed 2m0s 10 36 true")
}

func TestChildWithAnotherIDIsAMismatch(t *testing.T) {
	id := ID("a")
	d := drive(t, func(ctx *Context) (string, error) { return testFlow.Call(ctx, 0, id).Await() })
	id = "b"
	changed := d.open(zap.NewNop())
	defer changed.Close()
	if err := changed.Replay(d.past[0]); err == nil || !strings.Contains(err.Error(), `the ID "b" in place of "a"`) {
		t.Errorf("error = %v", err)
	}
}

func TestGoexitFailsTheOrchestrationAndNotTheWorker(t *testing.T) {
	drive(t, func(*Context) (string, error) {
		runtime.Goexit()
		return "", nil
	}).expect("Failed Panic: the orchestration called runtime.Goexit")
}

func TestCodeCannotSeeAnEviction(t *testing.T) {
	core, logs := observer.New(zap.DebugLevel)
	var seen []string
	x := newExecution(func(ctx *Context, _ storedValue) (storedValue, error) {
		defer func() { panic("even this is not seen") }()
		defer func() {
			seen = append(seen, fmt.Sprint("recovered ", recover()))
			ctx.Logger().Error("compensating")
			_, _ = work.Call(ctx, 0).Await()
			seen = append(seen, "went on after a deferred step")
		}()
		_ = ctx.Sleep(time.Hour)
		seen = append(seen, "went on")
		return storedValue{}, nil
	}, zap.New(core))
	_, _ = x.Run(t.Context(), []history.Event{{Kind: history.OrchestratorStarted}, {Kind: history.ExecutionStarted}})
	x.Close()
	x.Close()
	if !slices.Equal(seen, []string{"recovered <nil>"}) || logs.Len() > 0 {
		t.Errorf("the code saw %q and logged %v", seen, logs.All())
	}
}

func TestRetryDelays(t *testing.T) {
	var c call
	Retry{}.applyToActivity(&c)
	got := []time.Duration{c.retry.delay(1), c.retry.delay(3), c.retry.delay(5000)}
	if want := []time.Duration{time.Second, 4 * time.Second, time.Hour}; !slices.Equal(got, want) || c.invalid != nil {
		t.Errorf("delays = %v, %v; want %v", got, c.invalid, want)
	}
	(Retry{Backoff: 0.5}).applyToActivity(&c)
	if c.invalid == nil {
		t.Error("a shrinking back-off was accepted")
	}
}

func TestFailuresAreBounded(t *testing.T) {
	err := error(&Failure{Message: strings.Repeat("é", (128 << 10))})
	for range 3 * 8 {
		err = toFailure(fmt.Errorf("x: %w", err))
	}
	depth := 0
	for f := toFailure(err); f != nil; f = f.Cause {
		depth++
		if len(f.Message) > (128<<10)+20 {
			t.Errorf("a message of %d bytes", len(f.Message))
		}
	}
	if depth != 8 {
		t.Errorf("depth = %d", depth)
	}
}

func TestRegisteringTwicePanics(t *testing.T) {
	defer func() {
		if r := fmt.Sprint(recover()); !strings.Contains(r, `"Flow" is registered twice`) {
			t.Errorf("panic = %s", r)
		}
	}()
	reg := NewRegistry()
	for range 2 {
		testFlow.Register(reg, func(*Context, int) (string, error) { return "", nil })
	}
}
