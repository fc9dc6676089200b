package flow

import (
	"maps"
	"strings"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
)

func TestMetricsHaveASeriesForEachLimitAndQueueButNotForEachKey(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		reader := sdkmetric.NewManualReader()
		w.Options.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		world.Start(p, Caller, "a", jobs(3, job{Key: "x", Queue: "gpu"}))
		world.Start(p, Caller, "b", jobs(2, job{Key: "y", Queue: "gpu"}))
		untilUse(p, 2, 3)
		w.Until("two are queued", func() bool { return p.HubInfo().WorkItems == 2 })

		got := w.Metrics(reader)
		world.Same(w, "backlog", got["queue.backlog{queue=workitems-gpu}"], 2)
		maps.DeleteFunc(got, func(series string, _ float64) bool { return !strings.HasPrefix(series, "limit.") })
		world.Same(w, "series of limits", got, map[string]float64{
			"limit.in_use{limit=PerTenant}":  2,
			"limit.waiting{limit=PerTenant}": 3,
		})
	})
}
