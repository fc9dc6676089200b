package task

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// randomProgram is an orchestration whose branches wait for two events in every way that there is. They share one
// source of random numbers, so a change in the order of their running changes all that they do afterwards.
type randomProgram struct {
	random *rand.Rand
	log    io.Writer
	// shared holds futures that any branch may await or cancel.
	shared []*Future[int]
}

func (p *randomProgram) run(ctx *Context, _ storedValue) (storedValue, error) {
	branches := make([]*Future[int], 2+p.random.IntN(8))
	for i := range branches {
		branches[i] = Go(ctx, func(ctx *Context) (int, error) {
			for range 1 + p.random.IntN(12) {
				value, err := p.waitSomehow(ctx)
				fmt.Fprintln(p.log, i, ctx.HistoryLen(), value, err != nil)
			}
			return i, nil
		})
		p.shared = append(p.shared, branches[i])
	}
	_, _ = All(branches...)
	return storedValue{}, nil
}

func (p *randomProgram) event() Event[int] { return []Event[int]{ping, ping, pong}[p.random.IntN(3)] }

func (p *randomProgram) future(ctx *Context) *Future[int] {
	switch kind := p.random.IntN(8); {
	case kind == 0:
		return work.Call(ctx, 0)
	case kind == 1:
		return p.event().Wait(ctx, Timeout(time.Hour))
	case kind == 2 && len(p.shared) > 0:
		return p.shared[p.random.IntN(len(p.shared))]
	case kind == 3:
		p.shared = append(p.shared, p.event().Wait(ctx))
		return p.shared[len(p.shared)-1]
	default:
		return p.event().Wait(ctx)
	}
}

func (p *randomProgram) waitSomehow(ctx *Context) (int, error) {
	switch p.random.IntN(10) {
	case 0:
		value, _, err := p.event().Poll(ctx)
		return value, err
	case 1:
		p.future(ctx).Cancel()
		return 0, nil
	case 2, 3, 4:
		first, err := First(ctx, p.future(ctx), p.future(ctx), p.future(ctx))
		if err != nil {
			return 0, err
		}
		return first.(*Future[int]).Await()
	default:
		return p.future(ctx).Await()
	}
}

// playRandomly runs a random program on random episodes, and logs what its branches get and what it is blocked on.
func playRandomly(t *testing.T, seed uint64, log io.Writer) {
	program := &randomProgram{random: rand.New(rand.NewPCG(seed, 1)), log: log}
	x := newExecution(program.run, zap.NewNop())
	defer x.Close()
	random := rand.New(rand.NewPCG(seed, 2))
	var replies []history.Event
	events := []history.Event{{Kind: history.ExecutionStarted}}
	for episode := range 30 {
		out := runEpisode(t, x, events...)
		if out.End != nil {
			return
		}
		fmt.Fprintln(log, out.Awaits.Events, out.Awaits.Timers)
		for _, step := range out.Steps {
			if step.Kind == history.TimerCreated {
				replies = append(replies, fired(step.Step))
			} else {
				replies = append(replies, done(step.Step, step.Step))
			}
		}
		events = nil
		for i := range 1 + random.IntN(4) {
			if len(replies) > 0 && random.IntN(3) == 0 {
				events = append(events, replies[0])
				replies = replies[1:]
				continue
			}
			name := []Event[int]{ping, pong}[random.IntN(2)]
			events = append(events, raised(name, fmt.Sprint(10*episode+i)))
		}
	}
}

func runEpisode(t *testing.T, x *execution, events ...history.Event) executor.Outcome {
	t.Helper()
	opening := history.Event{Kind: history.OrchestratorStarted, Strict: true}
	out, err := x.Run(t.Context(), append([]history.Event{opening}, events...))
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Stored histories replay only if the branches run in the order in which they first ran. So the digest must never
// change.
func TestBranchesRunInTheOrderThatHistoriesHave(t *testing.T) {
	const want = "aa2d3001e93c604f"
	log := sha256.New()
	for seed := range uint64(1000) {
		playRandomly(t, seed, log)
	}
	if got := fmt.Sprintf("%x", log.Sum(nil)[:8]); got != want {
		t.Errorf("the digest of what the branches did is %s, want %s", got, want)
	}
}

func TestEventResumesOnlyTheBranchThatTakesIt(t *testing.T) {
	const count = 200
	x := newExecution(func(ctx *Context, _ storedValue) (storedValue, error) {
		for range count {
			Go(ctx, func(ctx *Context) (int, error) { return ping.Wait(ctx).Await() })
		}
		_, err := pong.Wait(ctx).Await()
		return storedValue{}, err
	}, zap.NewNop())
	defer x.Close()
	runEpisode(t, x, history.Event{Kind: history.ExecutionStarted})
	resumes := 0
	for _, b := range x.branches {
		resume := b.resume
		b.resume = func() (struct{}, bool) {
			resumes++
			return resume()
		}
	}
	for range count {
		runEpisode(t, x, raised(ping, "1"))
	}
	// A branch that takes its event also wakes itself, as a waiter of its own future.
	if resumes > 2*count || len(x.branches) != 1 {
		t.Errorf("%d events resumed a branch %d times, and left %d branches", count, resumes, len(x.branches))
	}
}

func TestFirstInALoopAllocatesNothingForEachFuture(t *testing.T) {
	const count = 2000
	x := newExecution(func(ctx *Context, _ storedValue) (storedValue, error) {
		open := make([]Awaitable, count)
		for i := range open {
			open[i] = ctx.Timer(time.Hour)
		}
		for ; len(open) > 0; open = open[1:] {
			if _, err := First(ctx, open...); err != nil {
				return storedValue{}, err
			}
		}
		return storedValue{}, nil
	}, zap.NewNop())
	defer x.Close()
	runEpisode(t, x, history.Event{Kind: history.ExecutionStarted})
	events := make([]history.Event, count)
	for i := range events {
		events[i] = fired(i)
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	out := runEpisode(t, x, events...)
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / count; each > count || out.End == nil {
		t.Errorf("each call allocated %d bytes, and the code has ended: %v", each, out.End != nil)
	}
}

// A waiter that something else wakes before its turn at an event has only that turn, and so is woken anew afterwards.
func TestWaiterThatIsWokenBeforeItsTurnRunsOnce(t *testing.T) {
	var order []string
	d := drive(t, func(ctx *Context) (string, error) {
		order = nil
		a, b, c, last := pong.Wait(ctx), pong.Wait(ctx), pong.Wait(ctx), pong.Wait(ctx)
		start := func(fn func()) *Future[int] {
			return Go(ctx, func(*Context) (int, error) {
				fn()
				return 0, nil
			})
		}
		_, err := All(
			start(func() {
				_, _ = ping.Wait(ctx).Await()
				a.Cancel()
				b.Cancel()
				c.Cancel()
			}),
			start(func() {
				_, _ = First(ctx, ping.Wait(ctx), a)
				_, _ = last.Await()
				order = append(order, "woken twice")
			}),
			start(func() {
				_, _ = b.Await()
				order = append(order, "woken once")
			}),
			start(func() {
				_, _ = First(ctx, ping.Wait(ctx), c)
				last.Cancel()
			}),
		)
		return fmt.Sprint(order[len(order)-2:]), err
	})
	d.play(raised(ping, "1")).expect("Completed [woken once woken twice]")
}

func TestExecutionThatStopsEarlyLeavesTheLaterEventsAlone(t *testing.T) {
	x := newExecution(func(ctx *Context, _ storedValue) (storedValue, error) {
		_, _, _ = ping.Poll(ctx)
		_, err := testFlow.ContinueAsNew(ctx, 0)
		return storedValue{}, err
	}, zap.NewNop())
	x.StopAtContinueAsNew()
	start := history.Event{Kind: history.ExecutionStarted, Name: string(testFlow)}
	out := runEpisode(t, x, start, raised(pong, "1"), raised(ping, "2"), raised(ping, "3"), raised(pong, "4"))
	if out.Unplayed != 2 || len(out.Carry) != 1 || out.Carry[0].Payload.Text() != "1" {
		t.Errorf("%d events are unplayed, and %d are carried", out.Unplayed, len(out.Carry))
	}
}
