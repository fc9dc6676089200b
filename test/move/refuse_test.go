package move

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

var fromEachStore = []route{
	{world.SQLite, world.Memory}, {world.PostgreSQL, world.Memory}, {world.Azure, world.Memory},
}

// checkRefused checks that a move and its dry run are refused, and that neither has written anything.
func checkRefused(from, to *world.World, texts ...string) {
	from.Helper()
	readOnly := func(w *world.World) *world.World {
		seen := *w
		seen.Store = faulty.Store(w.Store, func(c faulty.Call, do func() error) error {
			if c.Write {
				w.Errorf("the move has called %s", c.Op)
			}
			return do()
		})
		return &seen
	}
	for _, dryRun := range []bool{true, false} {
		_, err := tryMove(readOnly(from), readOnly(to), taskhub.MoveOptions{DryRun: dryRun})
		from.ErrorIs(err, taskhub.ErrInvalid, texts...)
	}
}

func TestMoveNamesTheLiveWorkers(t *testing.T) {
	on(t, fromEachStore, func(from, to *world.World) {
		from.RegisterBasics()
		from.WorkerOptions.ID = "only-activities"
		activities := from.Serve()
		from.Registry = task.NewRegistry()
		world.Main.Register(from.Registry, world.DoubleOnce)
		from.WorkerOptions.ID = "orchestrator"
		orchestrator := from.Serve()
		time.Sleep(3 * time.Minute)

		checkRefused(from, to, "live workers: only-activities, orchestrator;")
		orchestrator.Stop()
		checkRefused(from, to, "live workers: only-activities;")
		activities.Stop()
		mustMove(from, to, taskhub.MoveOptions{DryRun: true})

		activities.Work()
		time.Sleep(time.Second)
		activities.Kill()
		time.Sleep(2 * time.Minute)
		mustMove(from, to, taskhub.MoveOptions{})
	})
}

func TestProcessThatHasTheSourceOpenLosesNothing(t *testing.T) {
	on(t, fromEachStore, func(from, to *world.World) {
		world.Main.Register(from.Registry, world.WaitOnce)
		client := from.Client()
		run := world.Start(client, world.Main, "awaited", 0)
		waitErr := make(chan error, 1)
		go func() {
			_, err := run.Result(from.Within(time.Hour))
			waitErr <- err
		}()

		// A worker starts once the move has looked for workers, and the client starts instances for as long as it can.
		started := 1
		late := from.Client()
		onProgress := func(p taskhub.MoveProgress) {
			if late.Worker == nil {
				late.Work()
			}
			if p.Stage == "Checking" || (p.Stage == "Waiting" && p.Done%5 != 0) {
				return
			}
			if _, err := taskhub.Start(from.Ctx(), client.Hub, world.Main, 0, nil); err == nil {
				started++
			}
		}
		report := mustMove(from, to, taskhub.MoveOptions{OnProgress: onProgress})
		world.Same(from, "the instances that were moved", report.Instances, started)
		from.ErrorIs(late.Worker.Wait(), taskhub.ErrMoved)
		from.ErrorIs(<-waitErr, taskhub.ErrMoved)
		raiseErr := taskhub.Raise(from.Ctx(), client.Hub, "awaited", world.Number, 1, nil)
		from.ErrorIs(raiseErr, taskhub.ErrMoved, "has moved")
	})
}

func TestTargetMustBeMissingOrEmpty(t *testing.T) {
	routes := []route{{world.Memory, world.SQLite}, {world.Memory, world.PostgreSQL}, {world.Memory, world.Azure}}
	on(t, routes, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		time.Sleep(time.Second)
		to.Options.Partitions = 2
		to.WorkerOptions.ID = "early"
		p := to.Serve()
		world.Result(to, world.Start(p, Nightly, "a", 1))
		checkRefused(from, to, "the target has live workers: early")
		p.UntilQuiet()
		p.Stop()
		checkRefused(from, to, "is not empty")

		to.OK(p.Purge(to.Ctx(), "a", nil))
		_, err := tryMove(from, to, taskhub.MoveOptions{TargetPartitions: 3})
		from.ErrorIs(err, taskhub.ErrInvalid, "2 partitions, not 3")
		world.Same(to, "partitions", mustMove(from, to, taskhub.MoveOptions{}).Partitions, 2)
		finishSmallHub(to)
	})
}

func TestTargetThatCannotBeCreatedLeavesTheSourceOpen(t *testing.T) {
	on(t, []route{{world.SQLite, world.Memory}}, func(from, to *world.World) {
		from.Client()
		inner := to.Store
		to.Store = storage.NewStore(func(ctx context.Context, spec storage.Spec) (*storage.Hub, error) {
			if spec.Create {
				return nil, world.ErrInjected
			}
			return storage.Open(ctx, inner, spec)
		})
		from.ErrorIs(move(from, to), taskhub.ErrInvalid, "cannot be created", world.ErrInjected.Error())
		from.OK(tryOpen(from))
	})
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	on(t, []route{{world.SQLite, world.Memory}}, func(from, to *world.World) {
		ctx, raw := from.Ctx(), from.RawHub()
		sent, err := raw.Queues.Send(ctx, []storage.Outgoing{{Queue: storage.Control(1), Body: []byte("no message")}})
		from.OK(err)
		checkRefused(from, to, "control-01", "dead letter")
		from.OK(raw.Queues.Delete(ctx, sent))

		damaged := tracking.Head{
			Instance: tracking.Instance{ID: "damaged", Status: history.Completed, Incarnation: "i"},
			State:    history.TextPayload("{"),
		}
		change := &tracking.Change{Head: damaged}
		_, err = raw.Atomic.Apply(ctx, storage.Transaction{Instance: "damaged", Change: change})
		from.OK(err)
		checkRefused(from, to, `"damaged" cannot be read`, "purge")
	})
}

func TestHubWithACustomTrackingStoreIsRefused(t *testing.T) {
	on(t, []route{{world.Custom, world.Memory}}, func(from, to *world.World) {
		from.Client()
		from.Options.Tracking = from.Tracking
		checkRefused(from, to, "custom tracking store")
	})
}

func TestHiddenMessagesThatMayBeOldSignalsAreRefused(t *testing.T) {
	on(t, []route{{world.Azure, world.SQLite}}, func(from, to *world.World) {
		Race.Register(from.Registry, func(ctx *task.Context, _ int) (string, error) {
			_, err := world.Number.Wait(ctx, task.Timeout(30*day)).Await()
			return "", err
		})
		p := from.Serve()
		run := world.Start(p, Race, "a", 0)
		p.UntilWaits("a", "Number")
		world.Raise(p, "a", world.Number, 1)
		world.Result(from, run)
		time.Sleep(5 * time.Second)
		p.Stop()
		from.Store = faulty.Altered(from.Store, func(hub *storage.Hub) { hub.MayLackCopies = true })
		// The history still accounts for the timer that has lost its race.
		mustMove(from, to, taskhub.MoveOptions{DryRun: true})
		from.OK(p.Purge(from.Ctx(), "a", nil))
		checkRefused(from, to, "1 delayed or locked message that nothing accounts for")

		// With more messages due than a peek shows, only the copy can tell. It then undoes the move.
		world.StartMany(p, world.Main, "many", 4*40)
		from.ErrorIs(move(from, to), taskhub.ErrInvalid, "1 delayed or locked message")
		from.OK(tryOpen(from))
		from.ErrorIs(tryOpen(to), taskhub.ErrNoHub)

		report := mustMove(from, to, taskhub.MoveOptions{DropHidden: true})
		world.Same(from, "dropped and carried", []int{report.Dropped, report.Messages}, []int{1, 4 * 40})
	})
}

func TestActivityThatAKilledWorkerHasLockedIsNeverDropped(t *testing.T) {
	on(t, []route{{world.Azure, world.SQLite}}, func(from, to *world.World) {
		from.RegisterSlowDouble(day)
		world.Main.Register(from.Registry, world.DoubleOnce)
		from.WorkerOptions.ID = "slow"
		from.WorkerOptions.LockDuration = time.Hour
		p := from.Serve()
		world.Start(p, world.Main, "a", 1)
		time.Sleep(10 * time.Second)
		p.Kill()
		time.Sleep(time.Minute)
		checkRefused(from, to, "live workers: slow;", "locks")

		// A worker of an earlier release leaves no such note.
		noted, err := presence.List(from.Ctx(), from.RawHub())
		from.OK(err)
		from.OK(presence.Remove(from.Ctx(), from.RawHub(), noted[0].Sign))
		_, err = tryMove(from, to, taskhub.MoveOptions{DropHidden: true})
		from.ErrorIs(err, taskhub.ErrInvalid, "1 work item that a worker has locked")
	})
}

// forgetful is a target that acknowledges some writes and does not make them.
type forgetful struct {
	storage.Atomic
	storage.Queues
	drops string
}

func (f forgetful) Apply(ctx context.Context, tx storage.Transaction) (storage.Applied, error) {
	if f.drops == "event" && len(tx.Change.Events) > 0 {
		tx.Change = new(*tx.Change)
		tx.Change.Events = append([]history.Event{{Kind: history.Wake}}, tx.Change.Events[1:]...)
	}
	return f.Atomic.Apply(ctx, tx)
}

func (f forgetful) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	if f.drops == "message" {
		out = append([]storage.Outgoing{out[1]}, out[1:]...)
	}
	return f.Queues.Send(ctx, out)
}

func TestTargetThatDiffersNeverOpens(t *testing.T) {
	on(t, []route{{world.SQLite, world.SQLite}}, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		for _, drops := range []string{"event", "message"} {
			broken := *to
			broken.Store = faulty.Altered(to.Store, func(hub *storage.Hub) {
				f := forgetful{hub.Atomic, hub.Queues, drops}
				hub.Atomic, hub.Queues = f, f
			})
			err := move(from, &broken)
			world.Same(from, drops+" is noticed", err != nil && strings.Contains(err.Error(), "the copy differs"), true)
			from.ErrorIs(tryOpen(to), taskhub.ErrMoved)
		}
		mustMove(from, to, taskhub.MoveOptions{})
		finishSmallHub(to)
	})
}

func TestEncryptedTargetNeedsTheKey(t *testing.T) {
	on(t, []route{{world.SQLite, world.Memory}}, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		useKeys("a", to)
		p := to.Serve()
		time.Sleep(time.Second)
		p.Stop()
		from.ErrorIs(move(from, to), taskhub.ErrNoKey, "the target")
		from.OK(tryOpen(to))
	})
}
