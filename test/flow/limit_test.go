package flow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestEachKeyKeepsItsBoundAcrossWorkers(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 3})
		p := w.Serve()
		w.Serve()
		var runs []*taskhub.Run[int]
		for i := range 4 {
			both := slices.Concat(jobs(3, job{Key: "acme", Seconds: 2}), jobs(2, job{Key: "b@/\\#? ü", Seconds: 2}))
			runs = append(runs, world.Start(p, Caller, fmt.Sprint(i), both))
		}
		for _, run := range runs {
			world.Same(w, "calls done", world.Result(w, run), 5)
		}
		world.Same(w, "most at once", m.peaks(), map[string]int{"acme": 3, "b@/\\#? ü": 3})
		world.Same(w, "runs", len(m.beginnings()), 20)
		checkAtRest(p)
		world.Same(w, "instances that are listed", len(p.Statuses(tracking.Query{})), 4)
	})
}

func TestCallsGoByPriorityAndThenInOrder(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		first := world.Start(p, Caller, "first", []job{{Name: "a", Seconds: 8}})
		m.untilBegun(w, 1)
		rest := world.Start(p, Caller, "rest", []job{
			{Name: "b"}, {Name: "low", Priority: -1}, {Name: "c"}, {Name: "high", Priority: 7}, {Name: "d"},
		})
		untilUse(p, 1, 5)
		w.Mentions(p.Waits("rest"),
			`a place under limit PerTenant, key "", with 1 ahead (first holds a place), for activity Work`,
			"with 4 ahead")
		world.Same(w, "busiest keys", useOf(p).Busiest, []taskhub.KeyUse{{InUse: 1, Waiting: 5}})
		p.CheckHealthy()

		world.Same(w, "calls done", world.Result(w, first)+world.Result(w, rest), 6)
		world.Same(w, "order", m.order(), "a high b c d low")
	})
}

// checkRate checks that no stretch of one period has more beginnings than the bound allows.
func checkRate(w *world.World, began []time.Time, bound task.Bound) {
	w.Helper()
	for i := bound.Rate; i < len(began); i++ {
		if took := began[i].Sub(began[i-bound.Rate]); took < bound.Per {
			w.Fatalf("%d calls began within %v", bound.Rate+1, took)
		}
	}
}

func TestRateHoldsInEveryStretchAndIsReached(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		bound := task.Bound{Rate: 5, Per: 4 * time.Second}
		m := register(w, bound)
		p := w.Serve()
		world.Result(w, world.Start(p, Caller, "quick", jobs(8, job{})))
		world.Result(w, world.Start(p, Caller, "slow", jobs(12, job{Seconds: 6})))
		began := m.beginnings()
		checkRate(w, began, bound)
		if took := began[19].Sub(began[0]); took > 3*(bound.Per+10*w.TimerSlack()) {
			w.Errorf("four periods of calls began within %v", took)
		}
		checkAtRest(p)
	})
}

func TestStatusSaysUntilWhenARateIsUsedUp(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Rate: 2, Per: time.Hour})
		p := w.Serve()
		for _, id := range []string{"first", "second"} {
			world.Result(w, world.Start(p, Caller, id, []job{{}}))
			time.Sleep(5 * time.Second)
		}
		world.Start(p, Caller, "third", []job{{}})
		checkUsedUpUntil := func(want time.Time) {
			w.Helper()
			p.UntilWaits("third", "with 0 ahead (the rate is used up until ")
			waits, err := p.Explain(w.Ctx(), "third", nil)
			w.OK(err)
			if got := waits[0].RateUsedUpUntil; got.Sub(want).Abs() > time.Second {
				w.Errorf("the rate is used up until %v, want %v", got, want)
			}
		}
		began := m.beginnings()
		checkUsedUpUntil(began[0].Add(time.Hour))
		w.OK(p.SetLimit(w.Ctx(), PerTenant, task.Bound{Rate: 1, Per: time.Hour}, nil))
		checkUsedUpUntil(began[1].Add(time.Hour))
	})
}

// The places that were granted while no worker could run them must not all begin at once.
func TestRateHoldsWhenAPoolComesBack(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		bound := task.Bound{Rate: 3, Per: 2 * time.Second}
		m := register(w, bound)
		p := w.Serve()
		run := world.Start(p, Caller, "a", jobs(9, job{Queue: "gpu"}))
		time.Sleep(5 * bound.Per)
		w.WorkerOptions.Queues = []string{"gpu"}
		w.Serve()
		world.Same(w, "calls done", world.Result(w, run), 9)
		checkRate(w, m.beginnings(), bound)
	})
}

func TestWaitingSpendsNoTimeoutAttemptOrSlot(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, err := Work.Call(ctx, job{Name: "patient"}, PerTenant.Key(""), task.Timeout(time.Second)).Await()
			return 0, err
		})
		w.WorkerOptions.MaxActivities = 2
		p := w.Serve()
		world.Start(p, Caller, "holder", jobs(3, job{Name: "h", Seconds: 5}))
		m.untilBegun(w, 1)
		patient := world.Start(p, world.Main, "patient", 0)
		untilUse(p, 1, 3)
		world.Result(w, world.Start(p, Caller, "free", []job{{Name: "free", Key: "none"}}))
		world.Result(w, patient)
		world.Same(w, "order", m.order(), "h0 free h1 h2 patient")
	})
}

func TestDelayOfARetryHoldsNoPlace(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		outage := w.RegisterOutage("down")
		world.Text.Register(w.Registry, func(ctx *task.Context, in string) (string, error) {
			retry := task.Retry{MaxAttempts: 2, FirstDelay: 10 * time.Second}
			return world.Echo.Call(ctx, in, PerTenant.Key(""), retry).Await()
		})
		p := w.Serve()
		retried := world.Start(p, world.Text, "retried", "down")
		p.UntilWaits("retried", "attempt 2 of Echo")
		untilUse(p, 0, 0)
		outage.SetDown("")

		world.Start(p, Caller, "holder", []job{{Seconds: 15}})
		m.untilBegun(w, 1)
		p.UntilWaits("retried", "a place under limit PerTenant")
		world.Same(w, "result", world.Result(w, retried), "down")
		outage.Check(w, map[string]int{"down": 2})
	})
}

func TestOperatorChangesABoundWhileCallsWait(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.UseLongLeases()
		code := task.Bound{Concurrent: 1}
		m := register(w, code)
		p, operator := w.Serve(), w.Client()
		run := world.Start(p, Caller, "a", jobs(14, job{Seconds: 10}))
		untilUse(p, 1, 13)

		w.OK(operator.SetLimit(w.Ctx(), PerTenant, task.Bound{Concurrent: 4}, nil))
		untilUse(p, 4, 10)
		p.RestartAfter(0)
		use := useOf(p)
		world.Same(w, "bound after a restart", *use.Bound, task.Bound{Concurrent: 4})
		world.Same(w, "bound in the code", *use.Declared, code)

		w.OK(operator.ClearLimit(w.Ctx(), PerTenant, nil))
		world.Same(w, "whether the bound is overridden", useOf(p).Overridden, false)
		w.Until("one place is in use", func() bool { return useOf(p).InUse == 1 })
		w.Patience = 3 * time.Minute
		world.Same(w, "calls done", world.Result(w, run), 14)
		world.Same(w, "most at once", m.peaks()[""], 4)
	})
}

func TestChangeOfABoundThatIsCutOffStillLetsCallsThrough(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		world.Start(p, Caller, "a", jobs(3, job{Seconds: 3600}))
		untilUse(p, 1, 2)
		time.Sleep(time.Second)

		err := w.Client().SetLimit(w.Within(300*time.Millisecond), PerTenant, task.Bound{Concurrent: 5}, nil)
		w.ErrorIs(err, context.DeadlineExceeded)
		untilUse(p, 3, 0)
	})
}

func TestWorkerThatStartsLastGivesTheBound(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		world.Start(p, Caller, "a", jobs(5, job{Seconds: 30}))
		untilUse(p, 1, 4)

		w.Registry = task.NewRegistry()
		PerTenant.Register(w.Registry, task.Bound{Concurrent: 3})
		w.Serve()
		untilUse(p, 3, 2)
	})
}

func TestCallUnderAnUndefinedLimitWaitsAndSaysSo(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w)
		p := w.Serve()
		run := world.Start(p, Caller, "a", jobs(2, job{Key: "acme"}))
		p.UntilWaits("a", "nobody has defined the limit")
		untilUse(p, 0, 2)
		world.Same(w, "bound", useOf(p).Bound, nil)
		world.Same(w, "what has run", m.order(), "")
		w.ErrorIs(p.ClearLimit(w.Ctx(), PerTenant, nil), taskhub.ErrNotFound, "list the limits")

		w.OK(p.SetLimit(w.Ctx(), PerTenant, task.Bound{}, nil))
		w.Patience = 10 * time.Second
		world.Same(w, "calls done", world.Result(w, run), 2)
	})
}

func TestLargeInputsWaitWhole(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		register(w, task.Bound{Concurrent: 1})
		world.Text.Register(w.Registry, func(ctx *task.Context, in string) (string, error) {
			first := world.Echo.Call(ctx, "1"+in, PerTenant.Key(""))
			second := world.Echo.Call(ctx, "2"+in, PerTenant.Key(""))
			results, err := task.All(first, second)
			return strings.Join(results, ""), err
		})
		w.WorkerOptions.CacheSize = -1
		p := w.Serve()
		holder := world.Start(p, Caller, "holder", []job{{Seconds: 5}})
		untilUse(p, 1, 0)
		var large strings.Builder
		for large.Len() < 300_000 {
			large.WriteString(rand.Text())
		}
		run := world.Start(p, world.Text, "large", large.String())
		untilUse(p, 1, 2)
		want := "1" + large.String() + "2" + large.String()
		world.Same(w, "whether the result is whole", world.Result(w, run) == want, true)

		world.Result(w, holder)
		p.UntilQuiet()
		w.OK(errors.Join(p.Purge(w.Ctx(), "holder", nil), p.Purge(w.Ctx(), "large", nil)))
		world.Same(w, "blobs that are left", w.BlobNames(), nil)
	})
}

func TestIdleKeysAreRemoved(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		world.Result(w, world.Start(p, Caller, "a", []job{{Key: "x"}, {Key: "y"}}))
		p.UntilQuiet()
		w.OK(p.Purge(w.Ctx(), "a", nil))
		countRecords := func() int { return len(p.Statuses(tracking.Query{IDPrefix: flow.RecordPrefix})) }
		world.Same(w, "records", countRecords(), 2)

		p.RestartAfter(25 * time.Hour)
		p.MustRunJob(taskhub.OrphansJob)
		world.Same(w, "records a day later", countRecords(), 0)
		world.Same(w, "calls done afterwards", world.Result(w, world.Start(p, Caller, "b", []job{{Key: "x"}})), 1)
	})
}

func TestBadBoundsAndNamesAreRefused(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		register(w)
		p := w.Serve()
		for bound, want := range map[task.Bound]string{
			{Concurrent: -1}:                "allows -1 at once",
			{Concurrent: limit.Places + 1}:  "use 1 to 10000",
			{Rate: -1, Per: time.Second}:    "the rate -1",
			{Rate: 1}:                       "a rate without a period",
			{Per: time.Second}:              "a period without a rate",
			{Rate: 1, Per: -time.Second}:    "the period -1s",
			{Rate: 1, Per: time.Nanosecond}: "from a millisecond",
		} {
			w.ErrorIs(p.SetLimit(w.Ctx(), PerTenant, bound, nil), taskhub.ErrInvalid, want)
			w.Mentions(panicOf(func() { PerTenant.Register(task.NewRegistry(), bound) }), "PerTenant", want)
		}
		for _, name := range []task.Limit{"", "a@b", "a\x00", task.Limit(strings.Repeat("x", limit.LimitChars+1))} {
			w.ErrorIs(p.SetLimit(w.Ctx(), name, task.Bound{}, nil), taskhub.ErrInvalid, "limit name")
			w.Mentions(panicOf(func() { name.Register(task.NewRegistry(), task.Bound{}) }), "limit name")
		}

		for want, j := range map[string]job{
			"queue name":  {Queue: "GPU"},
			"priority is": {Priority: limit.Priority + 1},
			"limit key":   {Key: strings.Repeat("k", 257)},
		} {
			w.Mentions(world.Failure(w, world.Start(p, Caller, want, []job{j})).Error(), want)
		}
		for want, o := range map[string]taskhub.StartOptions{
			"priority is": {Priority: -limit.Priority - 1},
			"limit name":  {Limit: task.LimitKey{Key: "without a limit"}},
		} {
			_, err := taskhub.Start(w.Ctx(), p.Hub, Session, "", &o)
			w.ErrorIs(err, taskhub.ErrInvalid, want)
		}
		for _, name := range []string{"", "a--b", "-a", "a_b", strings.Repeat("q", limit.QueueChars+1)} {
			_, err := p.StartWorker(w.Ctx(), w.Registry, &taskhub.WorkerOptions{Queues: []string{name}})
			w.ErrorIs(err, taskhub.ErrInvalid, "queue name")
		}
	})
}

func panicOf(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return ""
}
