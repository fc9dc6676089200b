package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/task"
)

// Register is [task.Activity.Register] for an activity that writes to the hub's own database. Its writes through tx
// commit together with its result. So they happen exactly once if the call completes, and not at all if it fails,
// whatever workers die and connections break. Only those writes happen once: fn itself may run again.
//
// The hub begins tx at the database's default isolation level, and ends it. An error from fn rolls tx back, and fails
// the attempt. After a deadlock, a serialization failure or a lost connection, fn runs again without spending an
// attempt. Such activities take at most half the connections of the hub's pool at a time.
//
// On any other store, or with a custom tracking store, the activity fails and says so.
func Register[In, Out any](
	reg *task.Registry, a task.Activity[In, Out], fn func(ctx context.Context, tx pgx.Tx, in In) (Out, error),
) {
	if fn == nil {
		panic(fmt.Sprintf("postgres: activity %q is registered with a nil function", a))
	}
	if err := payload.Check[Out](); err != nil {
		panic(fmt.Sprintf("postgres: activity %q: %v", a, err))
	}
	// The result is passed on as text, so that a stored one arrives as it is even if Out has changed since.
	task.Activity[In, history.Payload](a).Register(reg, func(ctx context.Context, in In) (history.Payload, error) {
		return runInTx(ctx, func(tx pgx.Tx) (history.Payload, error) {
			out, err := fn(ctx, tx, in)
			if err != nil {
				return history.Payload{}, err
			}
			result, err := payload.Encode("the result", out)
			return result, task.NonRetriable(err)
		})
	})
}

// activityTx is the transaction that an activity gets. Only the hub may end it.
type activityTx struct{ pgx.Tx }

var errNotYoursToEnd = errors.New("the hub ends an activity's transaction; " +
	"return a result to commit it, or an error to roll it back")

func (activityTx) Commit(context.Context) error   { return errNotYoursToEnd }
func (activityTx) Rollback(context.Context) error { return errNotYoursToEnd }
