package world

import (
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
)

// CountLogs counts the lines of the log whose message has a text in it. A worker may log a change after a client has
// seen that change, so CountLogs first lets the workers finish what they are doing.
func (w *World) CountLogs(text string) int {
	time.Sleep(time.Millisecond) // The fake clock moves only once all goroutines wait.
	return w.Logs.FilterMessageSnippet(text).Len()
}

// Discards counts the messages that the log shows as discarded for a reason.
func (w *World) Discards(reason string) int {
	return w.Logs.FilterMessage("message discarded").FilterField(zap.String("reason", reason)).Len()
}

// Metrics returns the value of each series under NAME{LABELS}, without the label "hub". A histogram gives its count.
func (w *World) Metrics(reader sdkmetric.Reader) map[string]float64 {
	var all metricdata.ResourceMetrics
	w.OK(reader.Collect(w.Ctx(), &all))
	series := map[string]float64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				series[seriesName(m.Name, p.Attributes)] = float64(p.Value)
			}
		case metricdata.Gauge[int64]:
			for _, p := range data.DataPoints {
				series[seriesName(m.Name, p.Attributes)] = float64(p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				series[seriesName(m.Name, p.Attributes)] = float64(p.Count)
			}
		}
	}
	return series
}

func seriesName(metric string, labels attribute.Set) string {
	labels, _ = labels.Filter(attribute.NewDenyKeysFilter("hub"))
	return strings.TrimPrefix(metric, "taskhub.") + "{" + labels.Encoded(attribute.DefaultEncoder()) + "}"
}
