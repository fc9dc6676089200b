package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestOneTraceCrossesProcessesAndReplayAddsNothing(t *testing.T) {
	onEach(t, func(w *world) {
		spans := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		tracer := provider.Tracer("user")
		w.options.TracerProvider, w.worker.CacheSize = provider, -1 // so every turn replays
		registerEntities(w.reg)
		Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
			_, own := tracer.Start(ctx, "query")
			own.End()
			if task.Info(ctx).Attempt == 1 && n == 1 {
				return 0, errors.New("hunter2")
			}
			return 2 * n, nil
		})
		Child.Register(w.reg, doubleOnce)
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			n, err := Double.Call(ctx, n, task.Retry{MaxAttempts: 2, FirstDelay: time.Second}).Await()
			_, waitErr := waitOnce(ctx, 0)
			n, childErr := Child.Call(ctx, n).Await()
			n, addErr := Add.Call(ctx, Counter.Key("a"), n).Await()
			return n, errors.Join(err, waitErr, childErr, addErr)
		})
		client, first := w.client(), w.serve()
		ctx, request := tracer.Start(w.ctx(), "request")
		run, err := taskhub.Start(ctx, client.Hub, Main, 1, &taskhub.StartOptions{ID: "a"})
		w.ok(err)
		client.untilWaits("a", "event")
		client.quiet()
		first.kill()
		w.serve()
		ctx, approval := tracer.Start(w.ctx(), "approval")
		w.ok(taskhub.Raise(ctx, client.Hub, "a", Number, 0, nil))
		same(w, "result", result(w, run), 4)
		client.quiet()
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
		same(w, "spans", paths, map[string]int{
			"request": 1, "request > start Main": 1,
			main: 6, main + " on approval": 1,
			main + " > activity Double failed": 1, main + " > activity Double": 1, main + " > activity Double > query": 2,
			child: 2, child + " > activity Double": 1, child + " > activity Double > query": 1,
			main + " > operation Add": 1,
		})
	})
}

// collect returns each series as NAME{LABELS}, without the hub. A histogram gives its count.
func (w *world) collect(reader sdkmetric.Reader) map[string]float64 {
	var all metricdata.ResourceMetrics
	w.ok(reader.Collect(w.ctx(), &all))
	series := map[string]float64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		put := func(labels attribute.Set, v float64) {
			labels, _ = labels.Filter(attribute.NewDenyKeysFilter("hub"))
			series[strings.TrimPrefix(m.Name, "taskhub.")+"{"+labels.Encoded(attribute.DefaultEncoder())+"}"] = v
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				put(p.Attributes, float64(p.Value))
			}
		case metricdata.Gauge[int64]:
			for _, p := range data.DataPoints {
				put(p.Attributes, float64(p.Value))
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				put(p.Attributes, float64(p.Count))
			}
		}
	}
	return series
}

func TestMetricsCountWhatHappened(t *testing.T) {
	onEach(t, func(w *world) {
		reader := sdkmetric.NewManualReader()
		w.options.MeterProvider, w.options.Partitions = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), 1
		Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
			if n < 0 {
				return 0, Negative
			}
			return 2 * n, sleep(ctx, time.Duration(n)*time.Second)
		})
		Main.Register(w.reg, doubleOnce)
		p := w.client()
		for i, n := range []int{0, 0, -1, 5} {
			start(p, Main, fmt.Sprint(i), n)
		}
		same(w, "backlog", w.collect(reader)["queue.backlog{queue=control-00}"], 4)
		p.work().untilWaits("3", "Double")
		time.Sleep(time.Second)
		same(w, "in progress", w.collect(reader)["queue.in_progress{queue=workitems}"], 1)
		w.ok(p.Terminate(w.ctx(), "3", "", nil))
		p.quiet()
		p.runJob(taskhub.RepairJob)
		p.stop()

		got := w.collect(reader)
		for series, want := range map[string]float64{
			"orchestration.outcomes{name=Main,outcome=Completed}": 2, "orchestration.outcomes{name=Main,outcome=Failed}": 1,
			"orchestration.outcomes{name=Main,outcome=Terminated}": 1, "orchestration.duration{name=Main}": 4,
			"activity.outcomes{name=Double,outcome=Failed}": 1, "activity.outcomes{name=Double,outcome=Canceled}": 1,
			"activity.duration{name=Double}": 4, "message.discards{reason=instance has finished}": 1,
			"job.outcomes{name=repair,outcome=Completed}": 1, "lease.changes{change=acquired}": 1, "lease.changes{change=released}": 1,
			"queue.backlog{queue=control-00}": 0,
		} {
			if v, found := got[series]; !found || v != want {
				w.Errorf("%s = %v, want %v, in %v", series, v, want, got)
			}
		}
		w.mentions(fmt.Sprint(got), "message.latency{")
		if w.name != "memory" {
			w.mentions(fmt.Sprint(got), "storage.requests{", "storage.duration{")
		}
	})
}
