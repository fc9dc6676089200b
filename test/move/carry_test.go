package move

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	Sleeper  = task.Orchestration[int, int]("Sleeper")
	Race     = task.Orchestration[int, string]("Race")
	Holder   = task.Orchestration[int, int]("Holder")
	Limited  = task.Orchestration[int, string]("Limited")
	Nightly  = task.Orchestration[int, int]("Nightly")
	Key      = task.Activity[string, string]("Key")
	OneByOne = task.Limit("OneByOne")
	Words    = task.Stream[string]("Words")
)

// large needs a blob on every store.
var large = strings.Repeat("größer ", 20_000)

// registerLife registers code that leaves something of every kind in a hub. Key runs only on the queue "late".
func registerLife(w *world.World) {
	reg := w.Registry
	w.RegisterBasics()
	world.RegisterEntities(reg)
	OneByOne.Register(reg, task.Bound{Concurrent: 1})
	world.Main.Register(reg, world.TwoDigits)
	Nightly.Register(reg, world.DoubleOnce)
	Key.Register(reg, func(ctx context.Context, in string) (string, error) {
		return fmt.Sprint(len(in), " ", task.Info(ctx).Key), nil
	})
	Sleeper.Register(reg, func(ctx *task.Context, days int) (int, error) {
		return days, ctx.Sleep(time.Duration(days) * day)
	})
	world.Text.Register(reg, func(ctx *task.Context, in string) (string, error) {
		if err := Words.Send(ctx, "before"); err != nil {
			return "", err
		}
		out, err := world.Echo.Call(ctx, in, task.Queue("late")).Await()
		return out, errors.Join(err, Words.Send(ctx, "after"))
	})
	Limited.Register(reg, func(ctx *task.Context, _ int) (string, error) {
		return Key.Call(ctx, "in", task.Queue("late"), OneByOne.Key("k")).Await()
	})
	Holder.Register(reg, func(ctx *task.Context, _ int) (int, error) {
		unlock, err := task.Lock(ctx, world.Counter.Key("locked"))
		if err != nil {
			return 0, err
		}
		defer unlock()
		n, err := world.Number.Wait(ctx).Await()
		if err != nil {
			return 0, err
		}
		return world.Set.Call(ctx, world.Counter.Key("locked"), n).Await()
	})
}

// firstLife fills a hub, and stops its worker.
func firstLife(w *world.World) {
	ctx := w.Ctx()
	p := w.Serve()
	world.Result(w, world.Start(p, Nightly, "done/é", 21))
	world.Start(p, Sleeper, "sleeper", 30)
	world.Start(p, world.Text, "text", large)
	world.Start(p, Holder, "holder", 0)
	world.Start(p, world.Main, "digits", 0)
	world.Raise(p, "digits", world.Number, 1)
	for _, id := range []string{"limited 1", "limited 2"} {
		world.Start(p, Limited, id, 0)
	}
	later := time.Now().Add(20 * day)
	_, startErr := taskhub.Start(ctx, p.Hub, Nightly, 4, &taskhub.StartOptions{ID: "later", At: later})
	_, limitErr := taskhub.Start(ctx, p.Hub, world.Main, 0, &taskhub.StartOptions{ID: "timed", Timeout: 20 * day})
	signalErr := taskhub.Signal(ctx, p.Hub, world.Append, world.Journal.Key("j"), large,
		&taskhub.SignalOptions{At: later})
	scheduleErr := taskhub.SetSchedule(ctx, p.Hub, "monthly", Nightly, task.Schedule{Cron: "0 0 25 * *"}, 1, nil)
	w.OK(errors.Join(startErr, limitErr, signalErr, scheduleErr))
	w.OK(p.SetLimit(ctx, OneByOne, task.Bound{Concurrent: 1, Rate: 1000, Per: time.Second}, nil))

	p.UntilWaits("holder", "Number")
	world.Signal(p, world.Add, world.Counter.Key("locked"), 5)
	world.Signal(p, world.Add, world.Counter.Key("dead"), -1)
	w.Until("the failed signal is a dead letter", func() bool { return len(p.AllDeadLetters()) == 1 })
	time.Sleep(5 * time.Second)
	p.Stop()

	world.Raise(p, "digits", world.Number, 2)
	world.Start(p, Nightly, "pending", 3)
	for _, letter := range []string{"a", "b", "c"} {
		world.Signal(p, world.Append, world.Journal.Key("j"), letter)
	}
}

// secondLife finishes all that firstLife has left.
func secondLife(w *world.World) {
	w.WorkerOptions.Queues = []string{"default", "late"}
	p := w.Serve()
	world.Same(w, "the finished one", world.Result(w, taskhub.Find(p.Hub, Nightly, "done/é")), 42)
	world.Same(w, "the pending one", world.Result(w, taskhub.Find(p.Hub, Nightly, "pending")), 6)
	world.Same(w, "the digits", world.Result(w, taskhub.Find(p.Hub, world.Main, "digits")), 12)
	world.Same(w, "the large text", world.Result(w, taskhub.Find(p.Hub, world.Text, "text")), large)
	var words []string
	for item, err := range taskhub.Read(w.Ctx(), p.Hub, "text", Words, nil) {
		w.OK(err)
		words = append(words, item.Value)
	}
	world.Same(w, "the stream", words, []string{"before", "after"})
	world.Result(w, taskhub.Find(p.Hub, Limited, "limited 1"))
	world.Result(w, taskhub.Find(p.Hub, Limited, "limited 2"))

	world.Same(w, "the holder of the lock", p.StatusOf("@counter@locked").LockedBy, "holder")
	world.Raise(p, "holder", world.Number, 100)
	world.Result(w, taskhub.Find(p.Hub, Holder, "holder"))
	world.Signal(p, world.Set, world.Counter.Key("dead"), 10)
	time.Sleep(2 * time.Second)
	w.OK(p.RetryDeadLetter(w.Ctx(), p.AllDeadLetters()[0].ID, nil))
	time.Sleep(10 * time.Second)
	world.Same(w, "the signal behind the lock", world.State(p, world.Counter.Key("locked")), 105)
	world.Same(w, "the dead letter", world.State(p, world.Counter.Key("dead")), 9)
	world.Same(w, "the signals that were due", world.State(p, world.Journal.Key("j")), "abc")
	for _, id := range []string{"sleeper", "later", "timed"} {
		world.Same(w, id+" is live", p.StatusOf(id).Status.Live(), true)
	}
	p.CheckHealthy()

	p.RestartAfter(31 * day)
	world.Same(w, "the sleeper", world.Result(w, taskhub.Find(p.Hub, Sleeper, "sleeper")), 30)
	world.Same(w, "the delayed start", world.Result(w, taskhub.Find(p.Hub, Nightly, "later")), 8)
	p.UntilStatus("timed", history.Canceled)
	time.Sleep(10 * time.Second)
	world.Same(w, "the delayed signal", world.State(p, world.Journal.Key("j")), "abc"+large)
	world.Same(w, "the runs of the schedule", len(p.Statuses(tracking.Query{IDPrefix: "monthly"})), 1)
	world.Same(w, "the dead letters", p.AllDeadLetters(), nil)
	p.CheckHealthy()
}

func TestHubGoesOnAfterAMove(t *testing.T) {
	on(t, everyRoute(), func(from, to *world.World) {
		registerLife(from)
		firstLife(from)

		dry := mustMove(from, to, taskhub.MoveOptions{TargetPartitions: 7, DryRun: true})
		from.OK(tryOpen(from))
		from.ErrorIs(tryOpen(to), taskhub.ErrNoHub)
		report := mustMove(from, to, taskhub.MoveOptions{TargetPartitions: 7})
		dry.Location = report.Location
		if from.IsAzure() { // A dry run does not wait for the messages that are hidden for a short time.
			dry.Messages, dry.Dropped = report.Messages, report.Dropped
		}
		world.Same(from, "the report of the dry run", dry, report)
		counts := fmt.Sprint(report.Instances, report.Live, report.Entities, report.Schedules, report.DeadLetters)
		world.Same(from, "instances, live ones, entities, schedules and dead letters", counts, "10 9 2 1 1")

		from.ErrorIs(tryOpen(from), taskhub.ErrMoved, "has moved", report.Location)
		world.Same(to, "partitions", len(to.Client().HubInfo().Partitions), 7)
		secondLife(to)
	})
}

func TestHubCanMoveAgainBeforeItHasRun(t *testing.T) {
	on(t, []route{{world.SQLite, world.Azure}, {world.Azure, world.PostgreSQL}}, func(from, between *world.World) {
		registerLife(from)
		firstLife(from)
		to := from.Elsewhere(from.BackEnd)
		mustMove(from, between, taskhub.MoveOptions{})
		mustMove(between, to, taskhub.MoveOptions{})
		secondLife(to)
	})
}

func TestHubCanChangeItsPartitionsInPlace(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL, world.Azure), func(w *world.World) {
		registerLife(w)
		firstLife(w)
		_, err := tryMove(w, w, taskhub.MoveOptions{TargetPartitions: 1})
		w.ErrorIs(err, taskhub.ErrInvalid, "the hub itself", "another name")
		mustMove(w, w, taskhub.MoveOptions{TargetName: "next", TargetPartitions: 1})
		w.Options.Name = "next"
		secondLife(w)
	})
}

func TestActivityKeepsItsKeyAndItsStreamItems(t *testing.T) {
	on(t, everyRoute(), func(from, to *world.World) {
		var keys world.Tally
		var isSecondLife atomic.Bool
		Key.Register(from.Registry, func(ctx context.Context, _ string) (string, error) {
			keys.Add(task.Info(ctx).Key)
			if isSecondLife.Load() {
				return "", Words.Write(ctx, "second")
			}
			return "", errors.Join(Words.Write(ctx, "first"), world.Sleep(ctx, day))
		})
		world.Text.Register(from.Registry, func(ctx *task.Context, _ string) (string, error) {
			return Key.Call(ctx, "").Await()
		})
		// The deliveries in the source are more than those in the target will be.
		for range 2 {
			p := from.Serve()
			_, _ = taskhub.Start(from.Ctx(), p.Hub, world.Text, "", &taskhub.StartOptions{ID: "a"})
			time.Sleep(10 * time.Second)
			p.Kill()
			time.Sleep(10 * time.Second)
		}
		time.Sleep(20 * time.Second) // A worker that was killed counts as live for up to 30 s.

		mustMove(from, to, taskhub.MoveOptions{})
		isSecondLife.Store(true)
		p := to.Serve()
		to.Patience = 10 * time.Second
		world.Result(to, taskhub.Find(p.Hub, world.Text, "a"))
		var words []string
		for item, err := range taskhub.Read(to.Ctx(), p.Hub, "a", Words, nil) {
			to.OK(err)
			words = append(words, item.Value)
			if item.Reset {
				words = nil
			}
		}
		world.Same(to, "the items that count", words, []string{"second"})
		world.Same(to, "the number of keys", len(keys.All()), 1)
	})
}

func TestEventStillBeatsTheDeadlineThatItBeat(t *testing.T) {
	routes := []route{{world.SQLite, world.PostgreSQL}, {world.PostgreSQL, world.Azure}, {world.Memory, world.SQLite}}
	on(t, routes, func(from, to *world.World) {
		Race.Register(from.Registry, func(ctx *task.Context, _ int) (string, error) {
			_, err := world.Number.Wait(ctx, task.Timeout(time.Hour)).Await()
			if errors.Is(err, task.ErrTimeout) {
				return "deadline", nil
			}
			return "event", err
		})
		p := from.Serve()
		for _, id := range []string{"early", "late"} {
			world.Start(p, Race, id, 0)
			p.UntilWaits(id, "Number")
		}
		p.Stop()
		world.Raise(p, "early", world.Number, 1)
		time.Sleep(2 * time.Hour)
		world.Raise(p, "late", world.Number, 1)

		mustMove(from, to, taskhub.MoveOptions{})
		p = to.Serve()
		world.Same(to, "the early one", world.Result(to, taskhub.Find(p.Hub, Race, "early")), "event")
		world.Same(to, "the late one", world.Result(to, taskhub.Find(p.Hub, Race, "late")), "deadline")
	})
}

func TestEntityDoesNotWaitForASignalThatItHadBeforeTheMove(t *testing.T) {
	on(t, []route{{world.SQLite, world.Memory}}, func(from, to *world.World) {
		world.RegisterEntities(from.Registry)
		world.Main.Register(from.Registry, func(ctx *task.Context, _ int) (int, error) {
			if err := world.Append.Signal(ctx, world.Journal.Key("j"), "a"); err != nil {
				return 0, err
			}
			if _, err := world.Number.Wait(ctx).Await(); err != nil {
				return 0, err
			}
			return world.Append.Call(ctx, world.Journal.Key("j"), "b").Await()
		})
		p := from.Serve()
		world.Start(p, world.Main, "a", 0)
		p.UntilQuiet()
		p.Stop()

		mustMove(from, to, taskhub.MoveOptions{})
		p = to.Serve()
		world.Raise(p, "a", world.Number, 0)
		world.Same(to, "the length of the journal", world.Result(to, taskhub.Find(p.Hub, world.Main, "a")), 2)
	})
}

func TestCopyOfAMessageIsNotCarried(t *testing.T) {
	on(t, []route{{world.Memory, world.SQLite}}, func(from, to *world.World) {
		var tap world.Tap
		from.Wrap = tap.Wrap
		world.RegisterEntities(from.Registry)
		p := from.Serve()
		for _, key := range []string{"purged before", "purged after"} {
			world.Signal(p, world.Add, world.Counter.Key(key), 1)
		}
		p.UntilQuiet()
		p.Stop()
		withState := &taskhub.PurgeOptions{EntityState: true}
		from.OK(p.Purge(from.Ctx(), "@counter@purged before", withState))
		_, err := from.RawHub().Queues.Send(from.Ctx(), tap.Sent)
		from.OK(err)

		mustMove(from, to, taskhub.MoveOptions{})
		p = to.Client()
		to.OK(p.Purge(to.Ctx(), "@counter@purged after", withState))
		p.Work().UntilQuiet()
		world.Same(to, "entities", p.Statuses(tracking.Query{IDPrefix: "@"}), nil)
	})
}

// reversing holds back the signals that are sent together, and then delivers them last first.
type reversing struct{ storage.Queues }

func (q reversing) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	out = slices.Clone(out)
	for i := range out {
		if len(out) > 1 {
			out[i].Delay = time.Hour - time.Duration(i)*time.Second
		}
	}
	return q.Queues.Send(ctx, out)
}

func TestSignalsThatAreOutOfOrderInTheSourceRunInOrder(t *testing.T) {
	on(t, []route{{world.Memory, world.SQLite}}, func(from, to *world.World) {
		const signals = 250 // A worker receives fewer at a time.
		var want strings.Builder
		for i := range signals {
			fmt.Fprint(&want, i, " ")
		}
		world.RegisterEntities(from.Registry)
		world.Main.Register(from.Registry, func(ctx *task.Context, _ int) (_ int, err error) {
			for i := range signals {
				err = errors.Join(err, world.Append.Signal(ctx, world.Journal.Key("j"), fmt.Sprint(i, " ")))
			}
			return 0, err
		})
		from.Wrap = world.Altered(func(hub *storage.Hub) { hub.Queues = reversing{hub.Queues} })
		p := from.Serve()
		world.Result(from, world.Start(p, world.Main, "a", 0))
		p.Stop()

		mustMove(from, to, taskhub.MoveOptions{})
		p = to.Client().Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Queues.Receive" {
				time.Sleep(100 * time.Millisecond) // Each batch gets a turn of its own.
			}
			return do()
		})
		p.Work().UntilQuiet()
		world.Same(to, "the journal", world.State(p, world.Journal.Key("j")), want.String())
	})
}
