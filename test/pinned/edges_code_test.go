package pinned

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/task"
)

// Edge runs the case that its input names. Most cases do one thing that today's
// defaults would decide in another way, and then wait for a word.
const (
	Edge orchestration = "Edge"

	Refuse = task.Activity[string, string]("Refuse") // always fails
	Book   = task.Activity[history.Payload, string]("Book")
	Notify = task.Activity[string, string]("Notify") // only the second life has it

	Count = task.Entity[int]("Count")
	Next  = task.Operation[int, string, int]("Next") // fails unless it comes in order
)

// edges is the code of the hubs in format1-edges. Ran is told of each run of an activity.
func edges(first bool, ran func(what string)) *task.Registry {
	reg := task.NewRegistry()
	Copy.Register(reg, func(_ context.Context, s string) (string, error) { return s, nil })
	Refuse.Register(reg, func(ctx context.Context, s string) (string, error) {
		ran("refuse " + s)
		return "", fmt.Errorf("attempt %d", task.Info(ctx).Attempt)
	})
	Book.Register(reg, func(_ context.Context, in history.Payload) (string, error) {
		ran("book " + in.Text())
		if first && strings.Contains(in.Text(), "ship") {
			return "", Down
		}
		return "", nil
	})
	if !first {
		Notify.Register(reg, func(_ context.Context, s string) (string, error) {
			ran("notify " + s)
			return s, nil
		})
	}
	Next.Register(reg, Count, func(_ *task.EntityContext, count *int, s string) (int, error) {
		if !strings.HasPrefix(s, fmt.Sprint(*count, " ")) {
			return 0, errors.New("out of order")
		}
		*count++
		return *count, nil
	})
	Echo.Register(reg, func(_ *task.Context, s string) (string, error) { return s, nil })
	Edge.Register(reg, func(ctx *task.Context, name string) (string, error) {
		switch name {
		case "unawaited":
			Notify.Call(ctx, "early")
			_, err := Copy.Call(ctx, "").Await()
			Notify.Call(ctx, "last")
			return "", err
		case "orders":
			return "", orders(ctx, first)
		}
		said := edge(ctx, name, first)
		word, err := Word.Wait(ctx).Await()
		return said + word, err
	})
	return reg
}

func edge(ctx *task.Context, name string, first bool) string {
	switch name {
	case "gave up":
		_, err := Refuse.Call(ctx, name, task.Retry{MaxElapsed: 14 * day}).Await()
		return fmt.Sprint(err, ctx.Sleep(time.Second))
	case "backing off":
		_, err := Refuse.Call(ctx, name, task.Retry{FirstDelay: 2 * time.Hour, Backoff: 3}).Await()
		return fmt.Sprint(err)
	case "no value", "wrong type":
		yes, err := task.Event[bool]("Approved").Wait(ctx).Await()
		return fmt.Sprint(yes, err != nil)
	case "bytes":
		text, err := Copy.Call(ctx, "caf\xe9").Await()
		return fmt.Sprint(text, err)
	case "wrong result":
		n, err := task.Activity[string, int](Copy).Call(ctx, "text").Await()
		return fmt.Sprint(n, err != nil)
	case "far":
		_, timer := ctx.TimerAt(time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)).Await()
		signal := Next.Signal(ctx, Count.Key("far"), "0 ", task.At(time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)))
		return fmt.Sprint(timer != nil, signal != nil)
	case "patched":
		return fmt.Sprint(!first || ctx.Patched("removed since"))
	case "tags":
		_, err := Echo.Call(ctx, "", task.Tags{"child": strings.Repeat("c", 100<<10)}).Await()
		return fmt.Sprint(err)
	case "dead timer":
		ctx.Timer(300 * day).Cancel()
		return ""
	case "holder":
		_, err := task.Lock(ctx, Count.Key("full"))
		return fmt.Sprint(err)
	default:
		count, _ := strconv.Atoi(strings.TrimPrefix(name, "flood "))
		for n := range count {
			_ = Next.Signal(ctx, Count.Key("full"), fmt.Sprint(n, " "))
		}
		return ""
	}
}

// orders charges and ships two orders. The second life's inputs have one more field.
func orders(ctx *task.Context, first bool) (errs error) {
	for _, step := range []string{"charge0", "ship0", "charge1", "ship1"} {
		in := map[string]string{"step": step}
		if !first {
			in["currency"] = "EUR"
		}
		_, err := task.Activity[map[string]string, string](Book).Call(ctx, in).Await()
		errs = errors.Join(errs, err)
	}
	return errs
}
