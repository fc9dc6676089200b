package tasktest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Twice = task.Request[int, int]("Twice")
	Notes = task.Stream[string]("Notes")
)

func TestKitAsksWithoutHoldingUpLaterActions(t *testing.T) {
	kit := kitFor(t, func(ctx *task.Context, _ int) (string, error) {
		request, err := Twice.Wait(ctx).Await()
		if err != nil {
			return "", err
		}
		n, err := Number.Wait(ctx).Await()
		return "", request.Reply(n*request.Input, err)
	})
	first := Ask(kit, time.Hour, Twice, 21)
	untaken := Ask(kit, 2*time.Hour, Twice, 1)
	Raise(kit, 3*time.Hour, Number, 2)
	late := Ask(kit, day, Twice, 1)
	_, err := Run(kit, Main, 0)
	check(t, "error", err, "<nil>")
	check(t, "first answer", *first, "{42 <nil> 3h0m0s}")
	check(t, "the untaken has ErrFinished", errors.Is(untaken.Err, taskhub.ErrFinished), "true")
	check(t, "the late has ErrFinished", errors.Is(late.Err, taskhub.ErrFinished), "true")
}

func TestKitReadsStreamsAndStartsAtAChosenTime(t *testing.T) {
	kit := kitFor(t, func(ctx *task.Context, _ int) (string, error) {
		if err := Notes.Send(ctx, ctx.Now().Format(time.DateTime)); err != nil {
			return "", err
		}
		_, err := Double.Call(ctx, 0, task.Retry{}).Await()
		return "", err
	})
	Fake(kit, Double, func(ctx context.Context, _ int) (int, error) {
		if task.Info(ctx).Attempt == 1 {
			return 0, errors.Join(Notes.Write(ctx, "draft"), errors.New("cut off"))
		}
		return 0, Notes.Write(ctx, "final")
	})
	kit.StartTime = time.Date(2028, 2, 29, 23, 30, 0, 0, time.UTC)
	_, err := Run(kit, Main, 0)
	check(t, "error", err, "<nil>")
	check(t, "items", len(Items(kit, Notes)), "4")
	check(t, "values", Values(kit, Notes), "[2028-02-29 23:30:00 final]")
}

func TestKitRefusesATimeThatItsClockCannotShow(t *testing.T) {
	kit := kitFor(t, func(*task.Context, int) (string, error) { return "", nil })
	kit.StartTime = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)
	_, problem := run(kit, Main, 0)
	check(t, "problem", problem, "StartTime is 1999-01-01 00:00:00 +0000 UTC; choose one from 2000 to 2199")
}
