package talk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/stream"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// say writes words a second apart.
func say(ctx context.Context, words string) error {
	for word := range strings.FieldsSeq(words) {
		if err := errors.Join(Words.Write(ctx, word), world.Sleep(ctx, time.Second)); err != nil {
			return err
		}
	}
	return nil
}

func TestReadFollowsAnInstanceToItsEnd(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		metrics := recordMetrics(w)
		w.WorkerOptions.CacheSize = -1
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) { return 0, say(ctx, "a b") })
		world.Main.Register(w.Registry, func(ctx *task.Context, round int) (int, error) {
			err1 := Words.Send(ctx, "before")
			_, err2 := Speak.Call(ctx, 0).Await()
			err3 := Words.Send(ctx, "after")
			if round == 0 {
				return world.Main.ContinueAsNew(ctx, 1)
			}
			return 0, errors.Join(err1, err2, err3)
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		elsewhere := make(chan []item)
		client := w.Client()
		go func() { elsewhere <- readAll(client, "a", taskhub.ReadOptions{}) }()

		const want = "before a b after before a b after"
		items := readAll(p, "a", taskhub.ReadOptions{})
		world.Same(w, "items", raw(items), want)
		world.Same(w, "items elsewhere", <-elsewhere, items)
		world.Same(w, "writers", []bool{items[0].Writer == "", items[1].Writer == items[5].Writer}, []bool{true, false})
		world.Same(w, "from an offset", raw(readAll(p, "a", taskhub.ReadOptions{From: 6})), "b after")
		world.Same(w, "past the end", raw(readAll(p, "a", taskhub.ReadOptions{From: 99})), "")
		world.Same(w, "items in the history", len(p.Events("a", history.StreamWritten)), 0)
		world.Same(w, "items counted", metrics()["stream.items{kind=value}"], 8)
		streams, err := p.Streams(w.Ctx(), "a", nil)
		w.OK(err)
		world.Same(w, "streams", streams, []tracking.Stream{{Name: "Words", Length: 8}})
		checkPurgeLeavesNothing(p, "a")
	})
}

func TestItemsArriveWhileTheActivityRuns(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		heard := make(chan struct{})
		Speak.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			for i := range n {
				if err := Words.Write(ctx, strconv.Itoa(i)); err != nil {
					return 0, err
				}
				<-heard
			}
			return n, nil
		})
		callSpeak(w)
		run := world.Start(w.Serve(), world.Main, "a", 3)
		for _, err := range taskhub.Read(w.Ctx(), w.Client().Hub, "a", Words, nil) {
			w.OK(err)
			heard <- struct{}{}
		}
		world.Same(w, "result", world.Result(w, run), 3)
	})
}

func TestRetryResetsOnlyItsOwnItems(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		Speak.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			switch attempt := task.Info(ctx).Attempt; {
			case n == 0:
				return 0, say(ctx, "other")
			case attempt == 1:
				return 0, errors.Join(say(ctx, "a b"), errors.New("cut off"))
			case attempt == 2:
				return 0, errors.New("no connection")
			default:
				return 0, say(ctx, "x y")
			}
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			if _, err := Speak.Call(ctx, 0).Await(); err != nil {
				return 0, err
			}
			return Speak.Call(ctx, 1, task.Retry{MaxAttempts: 3}).Await()
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		items := readAll(p, "a", taskhub.ReadOptions{})
		world.Same(w, "items", raw(items), "other a b | x y")
		world.Same(w, "items that count", standing(items), "other x y")
	})
}

func TestCrashInMidStreamResetsIt(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var runs atomic.Int64
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			if runs.Add(1) == 1 {
				return 0, errors.Join(say(ctx, "a b"), world.Sleep(ctx, time.Hour))
			}
			return 0, say(ctx, "a b c")
		})
		callSpeak(w)
		p, client := w.Serve(), w.Client()
		world.Start(client, world.Main, "a", 0)
		untilItems(client, "a", "a b")
		p.Kill()
		w.WorkerOptions.ID = "next"
		client.Work()
		items := readAll(client, "a", taskhub.ReadOptions{})
		world.Same(w, "first items", raw(items[:3]), "a b |")
		world.Same(w, "items that count", standing(items), "a b c")
	})
}

// The first worker freezes at the last item, until its stop has run out of time. A late write could still store the
// outcome.
func TestOutcomeIsNotStoredWithoutItsItems(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) { return 0, say(ctx, "a b") })
		callSpeak(w)
		client := w.Client()
		w.Options.MaxPollInterval = time.Minute // The write then needs no read of whether the hub is encrypted.
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		var sends atomic.Int64
		thawed := make(chan struct{})
		p.Intercept(func(c faulty.Call, do func() error) error {
			isLastItem := c.Op == "Queues.Send" && sends.Add(1) == 2
			if sends.Load() < 2 {
				return do()
			}
			<-thawed
			if isLastItem {
				return world.ErrInjected
			}
			time.Sleep(time.Millisecond) // The worker learns first that the item is lost.
			return do()
		})
		time.Sleep(3 * time.Second) // The activity returns meanwhile.
		time.AfterFunc(5*time.Second, func() { close(thawed) })
		patience, cancel := context.WithTimeout(w.Ctx(), time.Second)
		defer cancel()
		w.ErrorIs(p.Worker.Stop(patience), context.DeadlineExceeded)
		<-thawed
		time.Sleep(time.Second)

		w.WorkerOptions.ID = "next"
		client.Work()
		world.Same(w, "items that count", standing(readAll(client, "a", taskhub.ReadOptions{})), "a b")
	})
}

// The first worker cannot renew its locks, and so does not learn that it has lost the activity. It goes on writing.
func TestEarlierDeliveryIsShutOut(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var runs atomic.Int64
		secondHasWritten, firstHasEnded := make(chan struct{}), make(chan struct{})
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			if runs.Add(1) == 1 {
				defer close(firstHasEnded)
				err := say(ctx, "old")
				<-secondHasWritten
				return 1, errors.Join(err, say(ctx, "late later"))
			}
			err := say(ctx, "new")
			close(secondHasWritten)
			<-firstHasEnded
			return 2, errors.Join(err, world.Sleep(ctx, 10*time.Second), say(ctx, "last"))
		})
		activities := w.Registry
		w.WorkerOptions.MaxActivities = 1
		frozen := w.Serve()
		w.Registry, w.WorkerOptions.ID = task.NewRegistry(), "orchestrations"
		w.WorkerOptions.Queues = []string{"unused"}
		callSpeak(w)
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		untilItems(p, "a", "old")
		frozen.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Queues.Update" {
				return world.ErrInjected
			}
			return do()
		})
		w.Registry, w.WorkerOptions.ID, w.WorkerOptions.Queues = activities, "second", nil
		w.Serve()

		world.Same(w, "result", world.Result(w, run), 2)
		world.Same(w, "items", raw(readAll(p, "a", taskhub.ReadOptions{})), "old | new last")
	})
}

func TestAbandonedAttemptCannotWrite(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		lateErr := make(chan error, 1)
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			if task.Info(ctx).Attempt > 1 {
				return 0, say(ctx, "new")
			}
			err := say(ctx, "old")
			time.Sleep(10 * time.Second)
			lateErr <- Words.Write(context.WithoutCancel(ctx), "late")
			return 0, err
		})
		callSpeak(w, task.Timeout(5*time.Second), task.Retry{MaxAttempts: 2})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		w.ErrorIs(<-lateErr, nil, "the attempt is over")
		world.Same(w, "items", raw(readAll(p, "a", taskhub.ReadOptions{})), "old | new")
	})
}

func writeNumbers(ctx context.Context, n int) (int, error) {
	for i := range n {
		if err := Words.Write(ctx, strconv.Itoa(i)); err != nil {
			return 0, err
		}
	}
	return n, nil
}

func checkNumbers(w *world.World, items []item, from, to int) {
	w.Helper()
	world.Same(w, "items", len(items), to-from)
	for i, it := range items {
		if it.Value != strconv.Itoa(from+i) {
			w.Fatalf("item %d is %+v", from+i, it)
		}
	}
}

func TestLongStreamIsReadFromAnyOffset(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const n = 12_000
		Speak.Register(w.Registry, writeNumbers)
		callSpeak(w)
		p := w.Serve()
		run := world.Start(p, world.Main, "a", n)

		// This reader takes one item, and then nothing until the instance has finished.
		var slow []item
		for it, err := range taskhub.Read(w.Ctx(), p.Hub, "a", Words, nil) {
			w.OK(err)
			if len(slow) == 0 {
				world.Result(w, run)
			}
			slow = append(slow, it)
		}
		checkNumbers(w, slow, 0, n)
		for _, from := range []int{1, 5555, n - 1, n} {
			checkNumbers(w, readAll(p, "a", taskhub.ReadOptions{From: int64(from)}), from, n)
		}
		checkPurgeLeavesNothing(p, "a")
	})
}

// Every third write fails, and every other one of those has taken effect.
func TestItemsSurviveAFaultAtEachKindOfWrite(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const n = 20_000
		Speak.Register(w.Registry, writeNumbers)
		callSpeak(w)
		p, client := w.Serve(), w.Client()
		var writes world.Tally
		p.Intercept(func(c faulty.Call, do func() error) error {
			nth := writes.Add(c.Op)
			if !c.Write || strings.Contains(c.Op, "Leases") || nth%3 != 0 || nth > 30 {
				return do()
			}
			if nth%2 == 0 {
				_ = do()
			}
			return world.ErrInjected
		})
		world.Start(client, world.Main, "a", n)
		want := make([]string, n)
		for i := range want {
			want[i] = strconv.Itoa(i)
		}
		got := standing(readAll(client, "a", taskhub.ReadOptions{}))
		world.Same(w, "the items that count are right", got == strings.Join(want, " "), true)
	})
}

func TestBatchesThatComeAgainAddNothing(t *testing.T) {
	world.On(t, world.Stepwise(world.All()), func(w *world.World) {
		tap := new(world.Tap)
		w.Wrap = tap.Wrap
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) { return 0, say(ctx, "a b c") })
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			if _, err := Speak.Call(ctx, 0).Await(); err != nil {
				return 0, err
			}
			return world.WaitOnce(ctx, 0)
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		p.UntilWaits("a", "event Number")
		tap.Repeat(w, p)
		world.Same(w, "items", raw(readAll(p, "a", taskhub.ReadOptions{NoWait: true})), "a b c")
	})
}

func TestStreamDropsItsOldestItemsPastItsLargestSize(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		const n = stream.KeptPages + 10
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (_ int, err error) {
			for i := 0; i < n && err == nil; i++ {
				err = Words.Write(ctx, fmt.Sprintf("%*d", stream.PageBytes, i))
			}
			return 0, err
		})
		callSpeak(w)
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "a", 0))
		for _, err := range taskhub.Read(w.Ctx(), p.Hub, "a", Words, nil) {
			trimmed, _ := errors.AsType[*tracking.TrimmedError](err)
			world.Same(w, "error", trimmed, &tracking.TrimmedError{Oldest: 10})
		}
		world.Same(w, "items left", len(readAll(p, "a", taskhub.ReadOptions{From: 10})), stream.KeptPages)
		world.Same(w, "pages left", len(w.BlobNames()), stream.KeptPages)
	})
}

func TestStreamsRefuseWhatTheyCannotTake(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (_ int, err error) {
			w.ErrorIs(Words.Write(ctx, strings.Repeat("x", limit.ItemBytes)), taskhub.ErrInvalid, "64 KiB")
			w.ErrorIs(Words.Write(ctx, "\xff"), taskhub.ErrInvalid, "UTF-8")
			w.ErrorIs(Words.Write(context.Background(), "x"), taskhub.ErrInvalid, "not that of an activity")
			err = Words.Write(ctx, "x")
			for i := 0; i < limit.Streams && err == nil; i++ {
				err = task.Stream[int](strconv.Itoa(i)).Write(ctx, i)
			}
			return 0, err
		})
		callSpeak(w)
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "a", 0))
		letters := p.AllDeadLetters()
		world.Same(w, "dead letters", len(letters), 1)
		w.Mentions(letters[0].Reason, "limit of 1000 streams")

		firstError := func(id string, o taskhub.ReadOptions) error {
			for _, err := range taskhub.Read(w.Ctx(), p.Hub, id, task.Stream[int](Words), &o) {
				return err
			}
			return nil
		}
		w.ErrorIs(firstError("a", taskhub.ReadOptions{}), nil, "item 0", "int")
		w.ErrorIs(firstError("a", taskhub.ReadOptions{From: -1}), taskhub.ErrInvalid, "offset")
		w.ErrorIs(firstError("nobody", taskhub.ReadOptions{}), taskhub.ErrNotFound)
	})
}

func TestReaderFinishesARunThatIsReplaced(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const n = 2000
		Speak.Register(w.Registry, writeNumbers)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			if err := Words.Send(ctx, "hello"); err != nil {
				return 0, err
			}
			count, err := world.WaitOnce(ctx, 0)
			if err != nil {
				return 0, err
			}
			return Speak.Call(ctx, count).Await()
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		first := taskhub.ReadOptions{Expect: taskhub.Expected{Incarnation: p.StatusOf("a").Incarnation}}
		var items []item
		for it, err := range taskhub.Read(w.Ctx(), p.Hub, "a", Words, nil) {
			w.OK(err)
			if len(items) == 0 {
				world.Raise(p, "a", world.Number, n)
				world.Result(w, run)
				w.OK(p.Restart(w.Ctx(), "a", nil))
			}
			items = append(items, it)
		}
		checkNumbers(w, items[1:], 0, n)
		world.Same(w, "the earlier run's items", len(readAll(p, "a", first)), n+1)
		untilItems(p, "a", "hello")

		world.Raise(p, "a", world.Number, n)
		p.UntilStatus("a", history.Completed)
		if !w.IsAzure() { // The emulator stamps its blobs with the real time.
			p.RestartAfter(2 * limit.DuplicateWindow)
			p.MustRunJob(taskhub.OrphansJob)
			for _, err := range taskhub.Read(w.Ctx(), p.Hub, "a", Words, &first) {
				w.ErrorIs(err, taskhub.ErrNotFound, "replaced")
			}
		}
		world.Same(w, "the current run's items", len(readAll(p, "a", taskhub.ReadOptions{})), n+1)
		checkPurgeLeavesNothing(p, "a")
	})
}

func TestRewindSendsWhatTheFailedExecutionLeftOut(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		outage := w.RegisterOutage("a")
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			var failure error
			var branches []*task.Future[int]
			for _, word := range []string{"a", "slow"} {
				branches = append(branches, task.Go(ctx, func(ctx *task.Context) (int, error) {
					_, err := world.Echo.Call(ctx, word).Await()
					failure = cmp.Or(failure, err)
					if failure == nil {
						w.OK(Words.Send(ctx, word))
					}
					return 0, nil
				}))
			}
			_, err := task.All(branches...)
			return 0, cmp.Or(failure, err)
		})
		p := w.Serve()
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "a", 0)), nil)
		outage.SetDown("")
		p.MustRewind("a")
		p.UntilStatus("a", history.Completed)
		world.Same(w, "items", raw(readAll(p, "a", taskhub.ReadOptions{})), "slow a")
	})
}

func TestRewindResetsTheItemsOfTheFailedCall(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var isFixed atomic.Bool
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			if isFixed.Load() {
				return 0, say(ctx, "a b")
			}
			return 0, errors.Join(say(ctx, "a"), errors.New("cut off"))
		})
		callSpeak(w)
		p := w.Serve()
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "a", 0)), nil, "cut off")
		isFixed.Store(true)
		p.MustRewind("a")
		p.UntilStatus("a", history.Completed)
		world.Same(w, "items", raw(readAll(p, "a", taskhub.ReadOptions{})), "a | a b")
	})
}

func TestIdleReadersShareTheirPolls(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		const readers = 100
		client := w.Client()
		world.StartMany(client, world.Main, "a", readers)
		ctx, stop := context.WithCancel(w.Ctx())
		defer stop()
		for i := range 2 * readers {
			go func() {
				for range taskhub.Read(ctx, client.Hub, fmt.Sprint("a", i%readers), Words, nil) {
					return
				}
			}()
		}
		time.Sleep(5 * time.Second)
		var calls world.Tally
		client.Intercept(func(c faulty.Call, do func() error) error {
			calls.Add(c.Op)
			return do()
		})
		time.Sleep(10 * time.Second)
		if all := calls.All(); len(all) != 1 || all["Revisions"] < 100 || all["Revisions"] > 160 {
			t.Errorf("the calls in ten seconds: %v", all)
		}
	})
}
