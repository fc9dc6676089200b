// Package telemetry names every metric and span of a hub, and records them through
// the OpenTelemetry API. None of them holds a payload or the text of a user's error.
package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
)

const scope = "github.com/taskhub-go/durable"

// Recorder records for one hub.
type Recorder struct {
	hub    attribute.KeyValue
	tracer trace.Tracer
	meter  metric.Meter

	orchestrations, activities, requests, jobs timed
	discards, deadLetters, leases              metric.Int64Counter
	latency                                    metric.Float64Histogram
	backlog, inProgress                        metric.Int64ObservableGauge
	age                                        metric.Float64ObservableGauge
}

// timed counts something by its outcome, and times it whatever that is.
type timed struct {
	count    metric.Int64Counter
	duration metric.Float64Histogram
}

// bounds are in seconds, from a commit to a month.
var bounds = []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 60, 600, 3600, 86400, 30 * 86400}

// New returns the recorder of a hub.
func New(hub string, traces trace.TracerProvider, metrics metric.MeterProvider) (*Recorder, error) {
	m := metrics.Meter(scope)
	r := &Recorder{hub: attribute.String("hub", hub), tracer: traces.Tracer(scope), meter: m}
	errs := make([]error, 3)
	counter := func(name, about string) metric.Int64Counter {
		c, err := m.Int64Counter("taskhub."+name, metric.WithDescription(about))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, about string) metric.Float64Histogram {
		h, err := m.Float64Histogram("taskhub."+name, metric.WithDescription(about), metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(bounds...))
		errs = append(errs, err)
		return h
	}
	r.orchestrations = timed{counter("orchestration.outcomes", "Orchestrations that have ended."), seconds("orchestration.duration", "From the creation of an orchestration to its end.")}
	r.activities = timed{counter("activity.outcomes", "Attempts at activities."), seconds("activity.duration", "The length of an attempt at an activity.")}
	r.requests = timed{counter("storage.requests", "Requests to the store."), seconds("storage.duration", "The length of a request to the store.")}
	r.jobs = timed{counter("job.outcomes", "Runs of maintenance jobs."), seconds("job.duration", "The length of a run of a maintenance job.")}
	r.discards, r.deadLetters = counter("message.discards", "Messages dropped on purpose."), counter("message.dead_letters", "Messages set aside.")
	r.leases = counter("lease.changes", "Changes to this process's partition leases.")
	r.latency = seconds("message.latency", "From when a message was due until a worker had it.")
	r.backlog, errs[0] = m.Int64ObservableGauge("taskhub.queue.backlog", metric.WithDescription("Messages that are due and not taken."))
	r.inProgress, errs[1] = m.Int64ObservableGauge("taskhub.queue.in_progress", metric.WithDescription("Messages that workers have taken."))
	r.age, errs[2] = m.Float64ObservableGauge("taskhub.queue.oldest", metric.WithDescription("How long the oldest of the backlog has been due."), metric.WithUnit("s"))
	return r, errors.Join(errs...)
}

// Discard returns a recorder that keeps nothing.
func Discard() *Recorder {
	r, _ := New("", tracenoop.NewTracerProvider(), metricnoop.NewMeterProvider()) // these refuse nothing
	return r
}

// anywhere is the context of a measurement, which belongs to no call.
var anywhere = context.Background()

func (r *Recorder) count(c metric.Int64Counter, labels ...attribute.KeyValue) {
	if c.Enabled(anywhere) {
		c.Add(anywhere, 1, metric.WithAttributes(append([]attribute.KeyValue{r.hub}, labels...)...))
	}
}

func (r *Recorder) time(h metric.Float64Histogram, d time.Duration, label attribute.KeyValue) {
	if h.Enabled(anywhere) {
		h.Record(anywhere, max(d, 0).Seconds(), metric.WithAttributes(r.hub, label))
	}
}

func (r *Recorder) ended(t timed, what attribute.KeyValue, outcome string, took time.Duration) {
	r.count(t.count, what, attribute.String("outcome", outcome))
	r.time(t.duration, took, what)
}

// Orchestration records the end of one.
func (r *Recorder) Orchestration(name, status string, took time.Duration) {
	r.ended(r.orchestrations, attribute.String("name", name), status, took)
}

// Request records one to the store.
func (r *Recorder) Request(operation string, failed bool, took time.Duration) {
	r.ended(r.requests, attribute.String("operation", operation), outcome(failed), took)
}

// Job records a run of a maintenance job.
func (r *Recorder) Job(name string, failed bool, took time.Duration) {
	r.ended(r.jobs, attribute.String("name", name), outcome(failed), took)
}

func outcome(failed bool) string {
	if failed {
		return "Failed"
	}
	return "Completed"
}

// Discarded records a message that was dropped. The reason is one of a fixed set.
func (r *Recorder) Discarded(reason string) { r.count(r.discards, attribute.String("reason", reason)) }

// DeadLettered records a dead letter.
func (r *Recorder) DeadLettered() { r.count(r.deadLetters) }

// Lease records a change to one.
func (r *Recorder) Lease(change string) { r.count(r.leases, attribute.String("change", change)) }

// Delivered records how long a message has waited in a kind of queue.
func (r *Recorder) Delivered(kind string, waited time.Duration) {
	r.time(r.latency, waited, attribute.String("queue", kind))
}

// Queue reports the state of one queue to a collection.
type Queue func(name string, backlog, inProgress int, oldest time.Duration)

// Queues has read called at each collection, until stop is.
func (r *Recorder) Queues(read func(context.Context, Queue) error) (stop func() error, _ error) {
	registration, err := r.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		return read(ctx, func(name string, backlog, inProgress int, oldest time.Duration) {
			labels := metric.WithAttributes(r.hub, attribute.String("queue", name))
			o.ObserveInt64(r.backlog, int64(backlog), labels)
			o.ObserveInt64(r.inProgress, int64(inProgress), labels)
			o.ObserveFloat64(r.age, oldest.Seconds(), labels)
		})
	}, r.backlog, r.inProgress, r.age)
	if err != nil {
		return nil, err
	}
	return registration.Unregister, nil
}
