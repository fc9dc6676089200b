package encryption

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestMarkOfATransactionThatIsRolledBackIsMadeAgain(t *testing.T) {
	world.On(t, world.Only(world.PostgreSQL), func(w *world.World) {
		pool := pgtest.New(w.T).FakeClockPool(nil)
		w.Store = postgres.Pool(pool, postgres.WithoutNotifications())
		keyed := open(w, keys("a"))
		startIn := func(p *world.Process, end func(pgx.Tx, context.Context) error) error {
			tx, err := pool.Begin(w.Ctx())
			w.OK(err)
			_, err = taskhub.Start(w.Ctx(), p.Hub, collect, "x", &taskhub.StartOptions{Tx: postgres.Tx(tx)})
			w.OK(end(tx, w.Ctx()))
			return err
		}
		w.OK(startIn(keyed, pgx.Tx.Rollback))
		w.OK(startIn(open(w, nil), pgx.Tx.Commit))
		w.OK(startIn(keyed, pgx.Tx.Commit))
		w.ErrorIs(startIn(open(w, nil), pgx.Tx.Commit), taskhub.ErrNoKey)
	})
}

func TestKeptResultIsDecodedAfterACrash(t *testing.T) {
	world.On(t, world.Only(world.PostgreSQL), func(w *world.World) {
		var runs, refusals atomic.Int64
		postgres.Register(w.Registry, debit, func(context.Context, pgx.Tx, string) (string, error) {
			runs.Add(1)
			return "receipt", nil
		})
		viaTx.Register(w.Registry, func(ctx *task.Context, in string) (string, error) {
			return debit.Call(ctx, in).Await()
		})
		doomed := open(w, keys("a")).Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Commit" && runs.Load() > 0 {
				refusals.Add(1)
				return world.ErrInjected
			}
			return do()
		}).Work()
		world.Start(doomed, viaTx, "t", "")
		w.Until("the result is on its way", func() bool { return refusals.Load() > 0 })
		doomed.Kill()

		world.Same(w, "output", outputOf(open(w, keys("ba")).Work(), "t"), "receipt")
		world.Same(w, "runs", runs.Load(), 1)
	})
}
