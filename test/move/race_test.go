package move

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These tests have another process write to the source just before or after it gets its fence.

var fromAzure = []route{{world.Azure, world.SQLite}}

// dieAfterCommit fails every call after a commit, as a fence does that the process notices just then.
func dieAfterCommit(p *world.Process) *world.Process {
	return p.Intercept(func(c faulty.Call, do func() error) error {
		err := do()
		if c.Op == "Commit" {
			p.Dead.Store(true)
		}
		return err
	})
}

func TestOvertakenMoveHidesNoMessageFromItsRival(t *testing.T) {
	on(t, fromAzure, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		other := from.Elsewhere(world.SQLite)
		overtaken := make(chan error)
		go func() { overtaken <- move(from, other) }()
		time.Sleep(20 * time.Second)
		mustMove(from, to, taskhub.MoveOptions{})
		from.ErrorIs(<-overtaken, nil, "another move or undo")
		finishSmallHub(to)
	})
}

func TestWorkerWithLongLocksThatStartsLateStopsTheMove(t *testing.T) {
	on(t, fromAzure, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		from.WorkerOptions.ID = "late"
		from.WorkerOptions.LockDuration = 5 * time.Minute
		late := from.Client().Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Commit" {
				time.Sleep(10 * time.Second) // The turn is under way when the fence comes.
			}
			return do()
		})
		startWorker := func(taskhub.MoveProgress) {
			if late.Worker == nil {
				late.Work()
				time.Sleep(2 * time.Second)
			}
		}
		_, err := tryMove(from, to, taskhub.MoveOptions{OnProgress: startWorker})
		from.ErrorIs(err, taskhub.ErrInvalid, "live workers: late")
		from.ErrorIs(late.Worker.Wait(), taskhub.ErrMoved)
		finishSmallHub(from)
	})
}

func TestScheduleThatIsSetAsTheFenceComesIsCarried(t *testing.T) {
	on(t, fromAzure, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		client := from.Client()
		set := func(name string) {
			from.OK(taskhub.SetSchedule(from.Ctx(), client.Hub, name, Nightly, task.Schedule{Every: day}, 1, nil))
		}
		set("first")
		time.Sleep(2 * time.Minute)
		client.StatusOf("digits") // The client now relies on having seen no fence.
		dieAfterCommit(client)
		setLate := func(p taskhub.MoveProgress) {
			if p.Stage == "Waiting" && p.Done == 20 && !client.Dead.Load() {
				set("late")
			}
		}
		world.Same(from, "schedules", mustMove(from, to, taskhub.MoveOptions{OnProgress: setLate}).Schedules, 2)
	})
}

func TestResetThatWasCutOffIsCarried(t *testing.T) {
	on(t, fromAzure, func(from, to *world.World) {
		useKeys("a", from, to)
		from.RegisterBasics()
		world.Text.Register(from.Registry, func(ctx *task.Context, in string) (string, error) {
			timer := ctx.Timer(3 * day)
			out, err := world.Echoes(ctx, in, "!")
			if err != nil {
				return "", err
			}
			_, err = timer.Await()
			return out, err
		})
		p := from.Serve()
		world.Start(p, world.Text, "a", large)
		time.Sleep(10 * time.Second)
		p.Stop()
		second := p.Events("a", history.TaskScheduled)[1].Step
		from.OK(dieAfterCommit(from.Client()).Reset(from.Ctx(), "a", second, &taskhub.ResetOptions{ID: "copy"}))
		from.OK(dieAfterCommit(from.Client()).Reset(from.Ctx(), "a", second, nil))

		mustMove(from, to, taskhub.MoveOptions{})
		time.Sleep(4 * day)
		p = to.Serve()
		for _, id := range []string{"a", "copy"} {
			world.Same(to, id, world.Result(to, taskhub.Find(p.Hub, world.Text, id)), large+"!")
		}
		p.CheckHealthy()
	})
}
