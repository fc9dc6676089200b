package talk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// countTo goes on from the last progress, and reports each number after a pause.
func countTo(ctx context.Context, last int, pause time.Duration) (from int, _ error) {
	from, _ = task.LastProgress[int](ctx)
	for n := from + 1; n <= last; n++ {
		if err := world.Sleep(ctx, pause); err != nil {
			return from, err
		}
		if err := task.Progress(ctx, n); err != nil {
			return from, err
		}
	}
	return from, nil
}

func TestSilenceFailsTheAttemptAndTheNextResumes(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		metrics := recordMetrics(w)
		cause := make(chan error, 1)
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			if task.Info(ctx).Attempt > 1 {
				return countTo(ctx, 9, time.Second)
			}
			_, err := countTo(ctx, 5, 2*time.Second)
			time.Sleep(10 * time.Second) // It hangs, and ignores its context.
			cause <- context.Cause(ctx)
			return 0, err
		})
		callSpeak(w, task.Heartbeat(3*time.Second), task.Retry{MaxAttempts: 2, FirstDelay: 20 * time.Second})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		p.UntilWaits("a", "progress 3 at")
		p.UntilWaits("a", "last error: no heartbeat for 3s")
		w.Mentions(p.Waits("a"), "attempt 2 of Speak", "progress 5 at")

		w.ErrorIs(<-cause, task.ErrTimeout)
		world.Same(w, "where the second attempt began", world.Result(w, run), 5)
		world.Same(w, "silences counted", metrics()["activity.missed_heartbeats{name=Speak}"], 1)
		checkPurgeLeavesNothing(p, "a")
	})
}

func TestSilentActivityFailsWithATimeout(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		var lasted time.Duration
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			began := time.Now()
			err := errors.Join(say(ctx, "writes count as heartbeats too"), world.Sleep(ctx, time.Hour))
			lasted = time.Since(began)
			return 0, err
		})
		callSpeak(w, task.Heartbeat(2*time.Second))
		w.ErrorIs(world.Failure(w, world.Start(w.Serve(), world.Main, "a", 0)), task.ErrTimeout, "no heartbeat")
		world.Same(w, "time until its context ended", lasted, 6*time.Second)
	})
}

func TestAnotherWorkerGetsTheProgress(t *testing.T) {
	for name, end := range map[string]func(*world.Process){
		"kill": func(p *world.Process) {
			time.Sleep(2 * time.Second)
			p.Kill()
		},
		"stop": func(p *world.Process) { _ = p.Worker.Stop(p.World.Within(100 * time.Millisecond)) },
	} {
		t.Run(name, func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				var runs atomic.Int64
				counted := make(chan struct{})
				Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
					from, err := countTo(ctx, 50, time.Millisecond)
					if runs.Add(1) > 1 {
						return from, err
					}
					close(counted)
					return 0, world.Sleep(ctx, time.Hour)
				})
				callSpeak(w)
				p, client := w.Serve(), w.Client()
				run := world.Start(client, world.Main, "a", 0)
				<-counted
				end(p)
				w.WorkerOptions.ID = "next"
				client.Work()
				world.Same(w, "where the second delivery began", world.Result(w, run), 50)
			})
		})
	}
}

func TestProgressIsStoredOnceASecondAndGoesWithItsCall(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			w.ErrorIs(task.Progress(ctx, strings.Repeat("x", limit.ProgressBytes)), taskhub.ErrInvalid, "64 KiB")
			return countTo(ctx, 450, 10*time.Millisecond)
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, round int) (int, error) {
			if round > 0 {
				return world.WaitOnce(ctx, 0)
			}
			// Each call has progress of its own.
			first, err1 := Speak.Call(ctx, 0).Await()
			second, err2 := Speak.Call(ctx, 0).Await()
			if err := errors.Join(err1, err2); err != nil || first+second > 0 {
				return 0, fmt.Errorf("they began at %d and %d: %w", first, second, err)
			}
			return world.Main.ContinueAsNew(ctx, 1)
		})
		var calls world.Tally
		p := w.Serve()
		time.Sleep(time.Second) // The worker writes its own blob as it starts, and next after this test.
		p.Intercept(func(c faulty.Call, do func() error) error {
			calls.Add(c.Op)
			return do()
		})
		world.Start(p, world.Main, "a", 0)
		p.UntilWaits("a", "event Number")
		world.Same(w, "writes", calls.All()["Blobs.Put"], 10)
		w.Until("the progress is gone", func() bool { return len(w.BlobNames()) == 0 })
	})
}

func TestSlowStoreIsNoSilence(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		Speak.Register(w.Registry, writeNumbers)
		callSpeak(w, task.Heartbeat(time.Second))
		p := w.Serve().Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Queues.Send" {
				time.Sleep(3 * time.Second)
			}
			return do()
		})
		world.Result(w, world.Start(p, world.Main, "a", 10_000))
		world.Same(w, "failures", len(p.Events("a", history.TaskFailed)), 0)
	})
}

func TestProgressDoesNotOutlastAPurgeElsewhere(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.MaxPollInterval = 5 * time.Second // The worker then stores progress before it learns of the purge.
		returned := make(chan struct{})
		Speak.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			defer close(returned)
			return countTo(ctx, 1e6, 100*time.Millisecond)
		})
		callSpeak(w)
		p, client := w.Serve(), w.Client()
		world.Start(client, world.Main, "a", 0)
		client.UntilWaits("a", "progress")
		w.OK(client.Terminate(w.Ctx(), "a", "", nil))
		client.UntilStatus("a", history.Terminated)
		w.OK(client.Purge(w.Ctx(), "a", nil))
		<-returned
		time.Sleep(time.Second)
		p.UntilQuiet()
		p.CheckEmpty("a")
	})
}

func TestProgressOfAnEarlierExecutionIsCollected(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		Speak.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			return 0, errors.Join(task.Progress(ctx, n), world.Negative)
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, round int) (int, error) {
			if round < 3 {
				_, _ = Speak.Call(ctx, round).Await()
				return world.Main.ContinueAsNew(ctx, round+1)
			}
			return Speak.Call(ctx, round, task.Retry{FirstDelay: 1000 * time.Hour}).Await()
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		p.UntilWaits("a", "attempt 2")
		p.RestartAfter(2 * limit.DuplicateWindow)
		p.MustRunJob(taskhub.OrphansJob)
		world.Same(w, "blobs", len(w.BlobNames()), 1)
		w.Mentions(p.Waits("a"), "progress 3")
	})
}
