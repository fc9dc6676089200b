package session_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// raisedEvents returns the names and values of the events in the history of the instance "a".
func raisedEvents(p *world.Process) (all []string) {
	for _, e := range p.Events("a", history.EventRaised) {
		all = append(all, e.Name+"="+e.Payload.Text())
	}
	return all
}

func TestUnreadEventsShowWhileAnInstanceLivesAndAfterwards(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		reader := sdkmetric.NewManualReader()
		w.Options.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		world.Raise(p, "a", "numbr", 7)
		w.Until("it is unread", func() bool { return p.StatusOf("a").Unread["numbr"] == 1 })
		w.Mentions(p.Waits("a"), "event Number")

		w.OK(p.Suspend(w.Ctx(), "a", "", nil))
		p.UntilStatus("a", history.Suspended)
		world.Raise(p, "a", world.Number, 1)
		w.Until("it is held", func() bool { return p.StatusOf("a").Unread["Number"] == 1 })
		w.OK(p.Resume(w.Ctx(), "a", "", nil))
		world.Result(w, run)
		world.Same(w, "unread", p.StatusOf("a").Unread, map[string]int{"numbr": 1})
		world.Same(w, "history", raisedEvents(p), []string{"numbr=7", "Number=1"})
		world.Same(w, "warnings", w.CountLogs("without reading an event"), 1)
		w.Mentions(fmt.Sprint(w.Metrics(reader)), "event was not read")
	})
}

func TestEventThatLosesARaceWithTheEndIsKept(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Client()
		world.Start(p, world.Main, "a", 0)
		w.OK(taskhub.Raise(w.Ctx(), p.Hub, "a", world.Number, 5, &taskhub.RaiseOptions{Key: "k"}))
		w.OK(taskhub.Raise(w.Ctx(), p.Hub, "a", world.Number, 5, &taskhub.RaiseOptions{Key: "k"}))
		// With no worker, the client ends the instance before the event is taken in.
		w.OK(p.Terminate(w.Ctx(), "a", "", nil))
		finished := p.StatusOf("a").FinishedAt
		p.Work().UntilQuiet()
		in := p.StatusOf("a")
		world.Same(w, "unread", in.Unread, map[string]int{"Number": 1})
		world.Same(w, "history", raisedEvents(p), []string{"Number=5"})
		world.Same(w, "its end", fmt.Sprint(in.Status, in.FinishedAt), fmt.Sprint(history.Terminated, finished))
		w.OK(p.Purge(w.Ctx(), "a", nil))
		p.CheckEmpty("a")
	})
}

func TestContinueAsNewKeepsTheCustomStatusAndTakesAnAbsentInput(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const Raw = task.Orchestration[history.Payload, string]("Raw")
		Raw.Register(w.Registry, func(ctx *task.Context, in history.Payload) (string, error) {
			if in.IsZero() {
				return "second", ctx.Sleep(time.Second)
			}
			w.OK(task.SetCustomStatus(ctx, "first"))
			return Raw.ContinueAsNew(ctx, history.Payload{})
		})
		p := w.Serve()
		world.Same(w, "result", world.Result(w, world.Start(p, Raw, "a", history.TextPayload("1"))), "second")
		world.Same(w, "custom status", p.StatusOf("a").CustomStatus.Text(), `"first"`)
	})
}

func TestEarlyEventThatDoesNotFitLetsItsWaitTimeOutAndIsCarriedOver(t *testing.T) {
	type decision struct{ Approved bool }
	for name, value := range map[string]string{"another type": `"yes"`, "a mistyped field": `{"aproved":true}`} {
		t.Run(name, func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				const raw = task.Event[json.RawMessage]("Decided")
				world.Text.Register(w.Registry, func(ctx *task.Context, round string) (string, error) {
					if round == "second" {
						carried, err := raw.Wait(ctx).Await()
						return string(carried), err
					}
					_, err := task.Event[decision](raw).Wait(ctx, task.Timeout(time.Second)).Await()
					if !errors.Is(err, task.ErrTimeout) {
						return "taken for an answer", err
					}
					return world.Text.ContinueAsNew(ctx, "second")
				})
				client := w.Client()
				run := world.Start(client, world.Text, "a", "first")
				w.OK(taskhub.Raise(w.Ctx(), client.Hub, "a", raw, json.RawMessage(value), nil))
				w.Serve()
				world.Same(w, "result", world.Result(w, run), value)
			})
		})
	}
}
