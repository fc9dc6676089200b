package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// raised returns the names and values of the events in an instance's history.
func (p *process) raised(id string) (all []string) {
	for _, e := range p.events(id, history.EventRaised) {
		all = append(all, e.Name+"="+e.Payload.Text())
	}
	return all
}

func TestUnreadEventsShowWhileAnInstanceLivesAndAfterwards(t *testing.T) {
	onEach(t, func(w *world) {
		reader := sdkmetric.NewManualReader()
		w.options.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		run := start(p, Main, "a", 0)
		raise(p, "a", "numbr", 7)
		w.until("it is unread", func() bool { return p.status("a").Unread["numbr"] == 1 })
		w.mentions(p.waits("a"), "event Number")

		w.ok(p.Suspend(w.ctx(), "a", "", nil))
		p.untilIs("a", history.Suspended)
		raise(p, "a", Number, 1)
		w.until("it is held", func() bool { return p.status("a").Unread["Number"] == 1 })
		w.ok(p.Resume(w.ctx(), "a", "", nil))
		result(w, run)
		same(w, "unread", p.status("a").Unread, map[string]int{"numbr": 1})
		same(w, "history", p.raised("a"), []string{"numbr=7", "Number=1"})
		same(w, "warnings", w.logs.FilterMessageSnippet("without reading an event").Len(), 1)
		w.mentions(fmt.Sprint(w.collect(reader)), "event was not read")
	})
}

func TestEventThatLosesARaceWithTheEndIsKept(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		p := w.client()
		start(p, Main, "a", 0)
		w.ok(taskhub.Raise(w.ctx(), p.Hub, "a", Number, 5, &taskhub.RaiseOptions{Key: "k"}))
		w.ok(taskhub.Raise(w.ctx(), p.Hub, "a", Number, 5, &taskhub.RaiseOptions{Key: "k"}))
		w.ok(p.Terminate(w.ctx(), "a", "", nil)) // With no worker, the client ends it before the event is taken in.
		finished := p.status("a").FinishedAt
		p.work().quiet()
		in := p.status("a")
		same(w, "unread", in.Unread, map[string]int{"Number": 1})
		same(w, "history", p.raised("a"), []string{"Number=5"})
		same(w, "its end", fmt.Sprint(in.Status, in.FinishedAt), fmt.Sprint(history.Terminated, finished))
		w.ok(p.Purge(w.ctx(), "a", nil))
		p.empty("a")
	})
}

func TestContinueAsNewKeepsTheCustomStatusAndTakesAnAbsentInput(t *testing.T) {
	onEach(t, func(w *world) {
		const Raw = task.Orchestration[history.Payload, string]("Raw")
		Raw.Register(w.reg, func(ctx *task.Context, in history.Payload) (string, error) {
			if in.IsZero() {
				return "second", ctx.Sleep(time.Second)
			}
			w.ok(task.SetCustomStatus(ctx, "first"))
			return Raw.ContinueAsNew(ctx, history.Payload{})
		})
		p := w.serve()
		same(w, "result", result(w, start(p, Raw, "a", history.TextPayload("1"))), "second")
		same(w, "custom status", p.status("a").CustomStatus.Text(), `"first"`)
	})
}

func TestEarlyEventThatDoesNotFitLetsItsWaitTimeOutAndIsCarriedOver(t *testing.T) {
	type decision struct{ Approved bool }
	for name, value := range map[string]string{"another type": `"yes"`, "a mistyped field": `{"aproved":true}`} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(w *world) {
				const raw = task.Event[json.RawMessage]("Decided")
				Text.Register(w.reg, func(ctx *task.Context, round string) (string, error) {
					if round == "second" {
						carried, err := raw.Wait(ctx).Await()
						return string(carried), err
					}
					_, err := task.Event[decision](raw).Wait(ctx, task.Timeout(time.Second)).Await()
					if !errors.Is(err, task.ErrTimeout) {
						return "taken for an answer", err
					}
					return Text.ContinueAsNew(ctx, "second")
				})
				client := w.client()
				run := start(client, Text, "a", "first")
				w.ok(taskhub.Raise(w.ctx(), client.Hub, "a", raw, json.RawMessage(value), nil))
				w.serve()
				same(w, "result", result(w, run), value)
			})
		})
	}
}
