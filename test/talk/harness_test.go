package talk

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestMain(m *testing.M) { world.RunTests(m) }

const (
	// Adder answers each Add with its new total.
	Adder = task.Orchestration[int, int]("Adder")
	Add   = task.Request[int, int]("Add")

	Words = task.Stream[string]("Words")
	// Speak is for each test to register.
	Speak = task.Activity[int, int]("Speak")
)

// These inputs of Add have a meaning of their own. Any other below zero is refused with world.Negative.
const (
	replyAndEnd = -1 - iota
	replyAndContinue
	endWithoutReply
	continueWithoutReply
	refused
)

func adder(ctx *task.Context, total int) (int, error) {
	for {
		request, err := Add.Wait(ctx).Await()
		if err != nil {
			return total, err
		}
		switch request.Input {
		case replyAndEnd:
			return total, request.Reply(total, nil)
		case replyAndContinue:
			if err := request.Reply(total, nil); err != nil {
				return total, err
			}
			return Adder.ContinueAsNew(ctx, total)
		case endWithoutReply:
			return total, nil
		case continueWithoutReply:
			return Adder.ContinueAsNew(ctx, total)
		case refused:
			err = request.Reply(0, fmt.Errorf("cannot add that: %w", world.Negative))
		default:
			total += request.Input
			err = request.Reply(total, nil)
		}
		if err != nil {
			return total, err
		}
	}
}

func tryAsk(p *world.Process, id, key string, n int) (int, error) {
	return taskhub.Ask(p.World.Ctx(), p.Hub, id, Add, n, &taskhub.AskOptions{Key: key})
}

// ask sends Add to the instance "a".
func ask(p *world.Process, key string, n int) int {
	p.World.Helper()
	total, err := tryAsk(p, "a", key, n)
	p.World.OK(err)
	return total
}

type answer struct {
	total int
	err   error
}

func askInBackground(p *world.Process, key string, n int) <-chan answer {
	answers := make(chan answer, 1)
	go func() {
		total, err := tryAsk(p, "a", key, n)
		answers <- answer{total, err}
	}()
	return answers
}

type item = taskhub.Item[string]

// readAll reads Words, and checks that the offsets have no gaps.
func readAll(p *world.Process, id string, o taskhub.ReadOptions) (items []item) {
	p.World.Helper()
	for it, err := range taskhub.Read(p.World.Ctx(), p.Hub, id, Words, &o) {
		p.World.OK(err)
		world.Same(p.World, "offset", it.Offset, o.From+int64(len(items)))
		items = append(items, it)
	}
	return items
}

// raw shows every item, with a | for a reset.
func raw(items []item) string {
	var parts []string
	for _, it := range items {
		if it.Reset {
			it.Value = "|"
		}
		parts = append(parts, it.Value)
	}
	return strings.Join(parts, " ")
}

// standing shows the items that count, as a reader would.
func standing(items []item) string {
	var kept []item
	for _, it := range items {
		if it.Reset {
			kept = slices.DeleteFunc(kept, func(earlier item) bool { return earlier.Writer == it.Writer })
		} else {
			kept = append(kept, it)
		}
	}
	return raw(kept)
}

func untilItems(p *world.Process, id, want string) {
	p.World.Helper()
	soFar := taskhub.ReadOptions{NoWait: true}
	p.World.Until("the stream is "+want, func() bool { return raw(readAll(p, id, soFar)) == want })
}

// callSpeak has world.Main make one call of Speak.
func callSpeak(w *world.World, options ...task.ActivityOption) {
	world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
		return Speak.Call(ctx, n, options...).Await()
	})
}

func recordMetrics(w *world.World) func() map[string]float64 {
	reader := sdkmetric.NewManualReader()
	w.Options.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	return func() map[string]float64 { return w.Metrics(reader) }
}

// checkPurgeLeavesNothing is the end of a test of finished instances.
func checkPurgeLeavesNothing(p *world.Process, ids ...string) {
	p.World.Helper()
	p.UntilQuiet()
	p.CheckHealthy()
	for _, id := range ids {
		p.World.OK(p.Purge(p.World.Ctx(), id, nil))
	}
	p.CheckEmpty(ids...)
}
