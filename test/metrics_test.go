package test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// measured is a process with a provider of metrics of its own.
type measured struct {
	*world.Process
	reader sdkmetric.Reader
}

func newMeasured(w *world.World, reader sdkmetric.Reader) measured {
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	w.Cleanup(func() { w.OK(provider.Shutdown(context.Background())) })
	w.Options.MeterProvider = provider
	defer func() { w.Options.MeterProvider = nil }()
	return measured{w.Client(), reader}
}

// series collects the metrics, and returns the value of each named series, or "none".
func (m measured) series(names ...string) string {
	all := m.World.Metrics(m.reader)
	var values []string
	for _, name := range names {
		text := "none"
		if value, found := all[name]; found {
			text = fmt.Sprint(value)
		}
		values = append(values, text)
	}
	return strings.Join(values, " ")
}

const (
	backlogSeries       = "queue.backlog{queue=workitems}"
	queuesFailingSeries = "gauge.failing{source=queues}"
	stalledSeries       = "instance.stalled{}"
)

// countingExporter counts the exports that arrive with time left to send them.
type countingExporter struct{ exports atomic.Int64 }

func (e *countingExporter) Export(ctx context.Context, _ *metricdata.ResourceMetrics) error {
	if ctx.Err() == nil {
		e.exports.Add(1)
	}
	return ctx.Err()
}

func (*countingExporter) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	return sdkmetric.DefaultTemporalitySelector(kind)
}

func (*countingExporter) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return sdkmetric.DefaultAggregationSelector(kind)
}

func (*countingExporter) ForceFlush(context.Context) error { return nil }
func (*countingExporter) Shutdown(context.Context) error   { return nil }

func TestMetricsAreExportedWhileTheStoreFailsOrHangs(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		exporter := new(countingExporter)
		p := newMeasured(w, sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithTimeout(time.Second)))
		const oneExport = 65 * time.Second

		p.Intercept(func(faulty.Call, func() error) error { return world.ErrInjected })
		time.Sleep(oneExport)
		world.Same(w, "exports while the store fails", exporter.exports.Load(), 1)

		answer := make(chan struct{})
		defer close(answer)
		p.Intercept(func(_ faulty.Call, do func() error) error {
			<-answer
			return do()
		})
		time.Sleep(oneExport)
		world.Same(w, "exports once it hangs", exporter.exports.Load(), 2)
	})
}

func TestFailingGaugesAreMarkedAndHideNoOthers(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		p := newMeasured(w, sdkmetric.NewManualReader())
		collect := func() string { return p.series(backlogSeries, queuesFailingSeries, stalledSeries) }
		onQueues := func(fault func() error) {
			p.Intercept(func(call faulty.Call, do func() error) error {
				if strings.HasPrefix(call.Op, "Queues.") {
					if err := fault(); err != nil {
						return err
					}
				}
				return do()
			})
		}
		world.Same(w, "at first", collect(), "0 0 0")

		onQueues(func() error { return world.ErrInjected })
		world.Same(w, "while the queues fail", collect(), "none 1 0")
		world.Same(w, "while they still fail", collect(), "none 1 0")
		world.Same(w, "warnings", w.Logs.FilterMessageSnippet("cannot read some gauges").Len(), 1)
		onQueues(func() error { return nil })
		world.Same(w, "once they answer", collect(), "0 0 0")

		answer := make(chan struct{})
		defer close(answer)
		var calls atomic.Int64
		onQueues(func() error {
			calls.Add(1)
			<-answer
			return nil
		})
		world.Same(w, "while they are slow", collect(), "0 0 0")
		callsOfOneRead := calls.Load()
		time.Sleep(time.Minute)
		world.Same(w, "while they hang", collect(), "none 1 0")
		world.Same(w, "calls that wait for the store", calls.Load(), callsOfOneRead)
	})
}

func TestCountersOfTroubleStartAtZero(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := newMeasured(w, sdkmetric.NewManualReader())
		p.Work()
		// These two are as an SDK's, whose names the worker does not know at its start.
		const Later, LaterStep = task.Orchestration[int, int]("Later"), task.Activity[int, int]("LaterStep")
		LaterStep.Register(w.Registry, func(context.Context, int) (int, error) { return 0, nil })
		Later.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			return LaterStep.Call(ctx, 0).Await()
		})
		world.Result(w, world.Start(p.Process, Later, "a", 0))
		p.UntilQuiet()
		for _, name := range []string{
			"message.dead_letters{}",
			"lease.changes{change=lapsed}",
			"job.outcomes{name=repair,outcome=Failed}",
			"storage.requests{operation=commit,outcome=Failed}",
			"orchestration.outcomes{name=Main,outcome=Failed}",
			"orchestration.outcomes{name=Later,outcome=Failed}",
			"orchestration.timeouts{name=Main}",
			"activity.outcomes{name=Double,outcome=Failed}",
			"activity.outcomes{name=LaterStep,outcome=Failed}",
			"activity.missed_heartbeats{name=Double}",
		} {
			world.Same(w, name, p.series(name), "0")
		}
	})
}

func TestEveryProcessShowsTheHubsStalledInstancesAndDeadLetters(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		w.Options.Partitions = 1
		w.UseLongLeases()
		observer := newMeasured(w, sdkmetric.NewManualReader())
		shows := func(want string) {
			w.Helper()
			time.Sleep(31 * time.Second) // A store without an index is not counted more often.
			world.Same(w, "stalled instances and dead letters",
				observer.series(stalledSeries, "dead_letter.stored{}"), want)
		}
		shows("0 0")

		// The worker has no metrics, and is gone before they are collected.
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "healthy", 1))
		for _, id := range []string{"a", "b"} {
			world.Start(p, task.Orchestration[int, int]("Unknown"), id, 0)
			p.UntilStalled(id)
		}
		_, err := w.RawHub().Queues.Send(w.Ctx(), []storage.Outgoing{{Queue: storage.WorkItems, Body: []byte("{")}})
		w.OK(err)
		w.Until("there is a dead letter", func() bool { return len(p.AllDeadLetters()) == 1 })
		p.Stop()
		shows("2 1")

		w.OK(p.DropDeadLetter(w.Ctx(), p.AllDeadLetters()[0].ID, nil))
		w.OK(p.Terminate(w.Ctx(), "a", "", nil))
		p.Work()
		w.Until("one has ended", func() bool { return p.StatusOf("a").Status.Finished() })
		p.Stop()
		shows("1 0")
	})
}

// slowStalledRows counts the queries for stalled instances, and has each take five seconds.
type slowStalledRows struct {
	tracking.Store
	queries *atomic.Int64
	fails   *atomic.Bool
}

func (s slowStalledRows) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	if q.Stalled {
		s.queries.Add(1)
		time.Sleep(5 * time.Second)
		if s.fails.Load() {
			return tracking.Page{}, world.ErrInjected
		}
	}
	return s.Store.Rows(ctx, q, token, limit)
}

func TestProcessesShareACountThatReadsEveryRow(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		var queries atomic.Int64
		var fails atomic.Bool
		w.Store = faulty.Altered(w.Store, func(hub *storage.Hub) {
			hub.Tracking = slowStalledRows{hub.Tracking, &queries, &fails}
		})
		world.Main.Register(w.Registry, world.DoubleOnce)
		first := newMeasured(w, sdkmetric.NewManualReader())
		second := newMeasured(w, sdkmetric.NewManualReader())
		scaler := newMeasured(w, sdkmetric.NewManualReader())
		first.Work()
		second.Work()
		scaler.Intercept(func(call faulty.Call, do func() error) error {
			if call.Write {
				w.Errorf("a process without a worker has called %s", call.Op)
			}
			return do()
		})
		// collectFor collects often, and returns what each process shows at the end, and the number of counts.
		collectFor := func(d time.Duration, all ...measured) string {
			var shown []string
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Second) {
				shown = nil
				for _, p := range all {
					shown = append(shown, p.series(stalledSeries))
				}
			}
			return fmt.Sprint(shown, queries.Swap(0))
		}
		world.Same(w, "a healthy hub", collectFor(10*time.Minute, first, second, scaler), "[0 0 0] 1")

		world.Start(first.Process, task.Orchestration[int, int]("Unknown"), "a", 0)
		first.UntilStalled("a")
		time.Sleep(5 * time.Second)
		world.Same(w, "after a stall", collectFor(90*time.Second, first, second, scaler), "[1 1 1] 1")

		w.OK(first.Terminate(w.Ctx(), "a", "", nil))
		first.UntilQuiet()
		first.Stop()
		second.Stop()
		world.Same(w, "with no worker left", collectFor(10*time.Minute, scaler), "[0] 1")
		world.Same(w, "after an hour", collectFor(time.Hour, scaler), "[0] 1")

		fails.Store(true)
		time.Sleep(time.Hour)
		world.Same(w, "while counts fail", collectFor(3*time.Minute, scaler), "[none] 2")
	})
}
