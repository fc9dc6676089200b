package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestOneTraceCrossesProcessesAndReplayAddsNothing(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		spans := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		tracer := provider.Tracer("user")
		w.Options.TracerProvider, w.WorkerOptions.CacheSize = provider, -1 // so every turn replays
		world.RegisterEntities(w.Registry)
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			_, own := tracer.Start(ctx, "query")
			own.End()
			if task.Info(ctx).Attempt == 1 && n == 1 {
				return 0, errors.New("hunter2")
			}
			return 2 * n, nil
		})
		world.Child.Register(w.Registry, world.DoubleOnce)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			n, err := world.Double.Call(ctx, n, task.Retry{MaxAttempts: 2, FirstDelay: time.Second}).Await()
			_, waitErr := world.WaitOnce(ctx, 0)
			n, childErr := world.Child.Call(ctx, n).Await()
			n, addErr := world.Add.Call(ctx, world.Counter.Key("a"), n).Await()
			return n, errors.Join(err, waitErr, childErr, addErr)
		})
		client, first := w.Client(), w.Serve()
		ctx, request := tracer.Start(w.Ctx(), "request")
		run, err := taskhub.Start(ctx, client.Hub, world.Main, 1, &taskhub.StartOptions{ID: "a"})
		w.OK(err)
		client.UntilWaits("a", "event")
		client.UntilQuiet()
		first.Kill()
		w.Serve()
		ctx, approval := tracer.Start(w.Ctx(), "approval")
		w.OK(taskhub.Raise(ctx, client.Hub, "a", world.Number, 0, nil))
		world.Same(w, "result", world.Result(w, run), 4)
		client.UntilQuiet()
		request.End()

		byID := map[trace.SpanID]sdktrace.ReadOnlySpan{}
		for _, s := range spans.Ended() {
			byID[s.SpanContext().SpanID()] = s
		}
		paths := map[string]int{}
		for _, s := range spans.Ended() {
			path := s.Name()
			for parent := byID[s.Parent().SpanID()]; parent != nil; parent = byID[parent.Parent().SpanID()] {
				path = parent.Name() + " > " + path
			}
			if s.Status().Code == codes.Error {
				path += " failed"
			}
			for _, link := range s.Links() {
				if link.SpanContext.TraceID() == approval.SpanContext().TraceID() {
					path += " on approval"
				}
			}
			paths[strings.TrimPrefix(path, "request > start Main > ")]++
			if strings.Contains(fmt.Sprint(s.Attributes(), s.Status(), s.Events()), "hunter2") {
				w.Errorf("%s holds the text of an error", path)
			}
		}
		const main, child = "orchestration Main", "orchestration Main > orchestration Child"
		world.Same(w, "spans", paths, map[string]int{
			"request": 1, "request > start Main": 1,
			main: 6, main + " on approval": 1,
			main + " > activity Double failed":   1,
			main + " > activity Double":          1,
			main + " > activity Double > query":  2,
			child:                                2,
			child + " > activity Double":         1,
			child + " > activity Double > query": 1,
			main + " > operation Add":            1,
		})
	})
}

func TestMetricsCountWhatHappened(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		reader := sdkmetric.NewManualReader()
		w.Options.MeterProvider, w.Options.Partitions = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), 1
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			if n < 0 {
				return 0, world.Negative
			}
			return 2 * n, world.Sleep(ctx, time.Duration(n)*time.Second)
		})
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Client()
		for i, n := range []int{0, 0, -1, 5} {
			world.Start(p, world.Main, fmt.Sprint(i), n)
		}
		world.Same(w, "backlog", w.Metrics(reader)["queue.backlog{queue=control-00}"], 4)
		p.Work().UntilWaits("3", "Double")
		time.Sleep(time.Second)
		world.Same(w, "in progress", w.Metrics(reader)["queue.in_progress{queue=workitems}"], 1)
		w.OK(p.Terminate(w.Ctx(), "3", "", nil))
		p.UntilQuiet()
		p.MustRunJob(taskhub.RepairJob)
		p.Stop()

		got := w.Metrics(reader)
		for series, want := range map[string]float64{
			"orchestration.outcomes{name=Main,outcome=Completed}":  2,
			"orchestration.outcomes{name=Main,outcome=Failed}":     1,
			"orchestration.outcomes{name=Main,outcome=Terminated}": 1, "orchestration.duration{name=Main}": 4,
			"activity.outcomes{name=Double,outcome=Failed}": 1, "activity.outcomes{name=Double,outcome=Canceled}": 1,
			"activity.duration{name=Double}": 4, "message.discards{reason=instance has finished}": 1,
			"job.outcomes{name=repair,outcome=Completed}": 1,
			"lease.changes{change=acquired}":              1,
			"lease.changes{change=released}":              1,
			"queue.backlog{queue=control-00}":             0,
		} {
			if v, found := got[series]; !found || v != want {
				w.Errorf("%s = %v, want %v, in %v", series, v, want, got)
			}
		}
		w.Mentions(fmt.Sprint(got), "message.latency{")
		if w.BackEnd.Name != "memory" {
			w.Mentions(fmt.Sprint(got), "storage.requests{", "storage.duration{")
		}
	})
}
