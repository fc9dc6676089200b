package tasktest

import (
	"fmt"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
)

func TestKitResetsTheInstance(t *testing.T) {
	kit := kitFor(t, func(ctx *task.Context, _ int) (string, error) {
		doubled, _ := Double.Call(ctx, 1).Await()
		count, _ := Add.Call(ctx, Counter.Key(ctx.NewID()), doubled).Await()
		n, err := Number.Wait(ctx).Await()
		_ = ctx.Sleep(day)
		return fmt.Sprint(count, n), err
	})
	Raise(kit, time.Hour, Number, 7)
	kit.Reset(2*time.Hour, "Add", nil)
	out, err := Run(kit, Main, 0)
	check(t, "error", err, "<nil>")
	check(t, "output", out, "2 7") // The entity is another, since its ID is made after the cut.
	check(t, "steps", kit.Steps(), "[Double Add Add]")
	check(t, "time", kit.Elapsed(), "26h0m0s")
}
