package taskhub_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
)

// waitInMany has callers wait for an instance, and returns the count of those that have seen it complete.
func waitInMany(w *world.World, p *world.Process, id string, callers int) (completed *atomic.Int64, stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	completed = new(atomic.Int64)
	var waiting sync.WaitGroup
	for range callers {
		waiting.Go(func() {
			if in, _ := p.Wait(ctx, id, nil); in.Status == history.Completed {
				completed.Add(1)
			}
		})
	}
	return completed, func() {
		cancel()
		waiting.Wait()
	}
}

func countCalls(p *world.Process, during time.Duration) map[string]int {
	var calls world.Tally
	p.Intercept(func(c faulty.Call, do func() error) error {
		calls.Add(c.Op)
		return do()
	})
	time.Sleep(during)
	return calls.All()
}

func TestWaitingCallersShareOnePollInEachInterval(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		const callers = 20
		world.Main.Register(w.Registry, world.WaitOnce)
		worker, client := w.Serve(), w.Client()
		world.StartMany(worker, world.Main, "a", callers)
		var first *atomic.Int64
		for i := callers - 1; i >= 0; i-- {
			completed, stop := waitInMany(w, client, fmt.Sprint("a", i), 1)
			defer stop()
			first = completed
			time.Sleep(7 * time.Millisecond)
		}
		time.Sleep(2 * time.Second)
		world.Same(w, "calls in two seconds", countCalls(client, 2*time.Second), map[string]int{"Revisions": 8})

		world.Raise(worker, "a0", world.Number, 1)
		time.Sleep(251 * time.Millisecond)
		world.Same(w, "callers that have their result after one interval", first.Load(), 1)
	})
}

func TestCallersBesideTheirWorkerTakeTurnsUntilItStops(t *testing.T) {
	world.Memory.Run(t, func(w *world.World) {
		const callers, interval = 2000, time.Second
		w.Options.MaxPollInterval = interval
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		completed, stop := waitInMany(w, p, "a", callers)
		defer stop()
		time.Sleep(time.Minute)
		if reads := countCalls(p, 20*interval)["Head"]; reads < callers/2 || reads > 20*120 {
			t.Errorf("the callers have made %d reads in 20 intervals", reads)
		}

		w.OK(p.Worker.Stop(w.Ctx()))
		other := w.Serve()
		world.Raise(other, "a", world.Number, 1)
		other.UntilStatus("a", history.Completed)
		time.Sleep(2 * interval)
		world.Same(w, "callers that have seen the end elsewhere", completed.Load(), callers)
	})
}

// lossyNotifier is connected and delivers nothing. It counts the notices of instances.
type lossyNotifier struct{ instances *atomic.Int64 }

func (lossyNotifier) NotifyQueue(storage.QueueNotice) {}

func (n lossyNotifier) NotifyInstance(storage.Digest) { n.instances.Add(1) }

func (lossyNotifier) Listen(ctx context.Context, to storage.Listener) {
	to.SetConnected(true)
	<-ctx.Done()
}

func loseNotices(w *world.World) (sent *atomic.Int64) {
	sent = new(atomic.Int64)
	w.Store = faulty.Altered(w.Store, func(hub *storage.Hub) { hub.Notifier = lossyNotifier{sent} })
	return sent
}

func TestPollsMakeUpForLostNoticesHoweverManyWait(t *testing.T) {
	world.SQLite.Run(t, func(w *world.World) {
		const callers = 2000
		loseNotices(w)
		world.Main.Register(w.Registry, world.WaitOnce)
		client := w.Client()
		world.Start(client, world.Main, "a", 0)
		completed, stop := waitInMany(w, client, "a", callers)
		defer stop()
		var started atomic.Bool
		go func() {
			_, err := client.Wait(w.Context(), "a", &taskhub.WaitOptions{Started: true})
			started.Store(err == nil)
		}()
		time.Sleep(3*time.Second + time.Millisecond)
		worker := w.Serve()
		worker.UntilStatus("a", history.Running)
		time.Sleep(251 * time.Millisecond)
		world.Same(w, "the start, of which no notice tells, is seen in one interval", started.Load(), true)

		time.Sleep(2 * time.Second)
		world.Raise(worker, "a", world.Number, 1)
		time.Sleep(251 * time.Millisecond)
		if n := completed.Load(); n < callers/8 || n > callers/2 {
			t.Errorf("%d callers have had their turn in one of four intervals", n)
		}
		time.Sleep(750 * time.Millisecond)
		world.Same(w, "callers that have their result", completed.Load(), callers)
	})
}

func TestOnlyTheEndOfAYoungInstanceThatIsAwaitedHereGoesWithoutANotice(t *testing.T) {
	world.SQLite.Run(t, func(w *world.World) {
		sent := loseNotices(w)
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		time.Sleep(time.Second)
		for age, want := range map[time.Duration]int64{time.Millisecond: 0, time.Second: 1} {
			run := world.Start(p, world.Main, "", 0)
			time.AfterFunc(age, func() { world.Raise(p, run.ID(), world.Number, 1) })
			world.Result(w, run)
			time.Sleep(time.Millisecond)
			world.Same(w, fmt.Sprint("notices at the age of ", age), sent.Swap(0), want)
		}
	})
}

// billRequests gives the store the poll interval of Azure.
func billRequests(w *world.World) {
	w.Options.MaxPollInterval = 9 * time.Second
	w.Store = faulty.Altered(w.Store, func(hub *storage.Hub) { hub.Traits.BillsRequests = true })
}

func TestBilledStoreIsReadAboutOnceForAQuickRun(t *testing.T) {
	world.Memory.Run(t, func(w *world.World) {
		const runs = 50
		w.Options.Partitions = 1
		w.Options.MaxPollInterval = 50 * time.Millisecond
		w.RegisterSlowDouble(1500 * time.Millisecond)
		world.Main.Register(w.Registry, world.DoubleOnce)
		w.Serve()
		billRequests(w)
		client := w.Client()
		var calls world.Tally
		client.Intercept(func(c faulty.Call, do func() error) error {
			calls.Add(c.Op)
			return do()
		})
		for range runs {
			began := time.Now()
			world.Result(w, world.Start(client, world.Main, "", 1))
			if took := time.Since(began); took > 2500*time.Millisecond {
				t.Fatalf("a result has come after %v", took)
			}
		}
		if reads := calls.All()["Head"]; reads < runs || reads > runs*3/2 {
			t.Errorf("%d runs took %d reads", runs, reads)
		}
	})
}

func TestBilledQueueIsNotPolledRightAfterItWasEmptied(t *testing.T) {
	world.Memory.Run(t, func(w *world.World) {
		const moment = 10 * time.Millisecond
		billRequests(w)
		world.Main.Register(w.Registry, world.WaitOnce)
		worker, client := w.Serve(), w.Client()
		time.Sleep(36*time.Second - moment)
		idlePolls := countCalls(worker, 2*moment)["Queues.Receive"]
		time.Sleep(9*time.Second - 2*moment)
		world.Start(client, world.Main, "a", 0)
		world.Same(w, "polls on the beat that finds a start", countCalls(worker, 2*moment)["Queues.Receive"], idlePolls)
		world.Same(w, "status", client.StatusOf("a").Status, history.Running)

		world.Raise(client, "a", world.Number, 1)
		time.Sleep(100 * time.Millisecond)
		world.Same(w, "status after the shortest pause", client.StatusOf("a").Status, history.Completed)
	})
}
