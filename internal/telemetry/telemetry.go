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

const (
	scope = "github.com/taskhub-go/durable"
	// prefix starts the name of every metric.
	prefix = "taskhub."
)

// Recorder records for one hub.
type Recorder struct {
	hub    attribute.KeyValue
	tracer trace.Tracer
	meter  metric.Meter

	orchestrations, activities, requests, jobs timed
	discards, deadLetters, leases              metric.Int64Counter
	asks, streamItems, silences, timeLimits    metric.Int64Counter
	scheduleStarts, scheduleSkips              metric.Int64Counter
	latency                                    metric.Float64Histogram
	gauges                                     gauges
}

// timed is a counter that is labeled by outcome, with a histogram of durations that is not.
type timed struct {
	count    metric.Int64Counter
	duration metric.Float64Histogram
}

var inSeconds = metric.WithUnit("s")

// bounds are the buckets of every histogram, in seconds. They reach from the length of a commit to a month.
var bounds = []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 60, 600, 3600, 86400, 30 * 86400}

// New returns the recorder of a hub.
func New(hub string, traces trace.TracerProvider, metrics metric.MeterProvider) (*Recorder, error) {
	meter := metrics.Meter(scope)
	build := &instruments{meter: meter}
	r := &Recorder{
		hub:    attribute.String("hub", hub),
		tracer: traces.Tracer(scope),
		meter:  meter,

		orchestrations: timed{
			build.counter("orchestration.outcomes", "Orchestrations that have ended."),
			build.histogram("orchestration.duration", "From the creation of an orchestration to its end."),
		},
		activities: timed{
			build.counter("activity.outcomes", "Attempts at activities."),
			build.histogram("activity.duration", "The length of an attempt at an activity."),
		},
		requests: timed{
			build.counter("storage.requests", "Requests to the store."),
			build.histogram("storage.duration", "The length of a request to the store."),
		},
		jobs: timed{
			build.counter("job.outcomes", "Runs of maintenance jobs."),
			build.histogram("job.duration", "The length of a run of a maintenance job."),
		},
		discards:    build.counter("message.discards", "Messages dropped on purpose."),
		deadLetters: build.counter("message.dead_letters", "Messages set aside."),
		leases:      build.counter("lease.changes", "Changes to this process's partition leases."),
		latency:     build.histogram("message.latency", "From when a message was due until a worker had it."),

		asks:        build.counter("request.outcomes", "Requests to instances that have got their outcomes."),
		streamItems: build.counter("stream.items", "Items that have been added to streams."),
		silences:    build.counter("activity.missed_heartbeats", "Attempts that were silent for too long."),
		timeLimits:  build.counter("orchestration.timeouts", "Orchestrations that their time limits have ended."),

		scheduleStarts: build.counter("schedule.starts", "Runs that schedules have started."),
		scheduleSkips:  build.counter("schedule.skips", "Times that schedules have skipped."),

		gauges: newGauges(build),
	}
	r.startAtZero(r.deadLetters)
	return r, build.err
}

// instruments makes the instruments of a meter, and collects the errors.
type instruments struct {
	meter metric.Meter
	err   error
}

func (in *instruments) counter(name, about string) metric.Int64Counter {
	counter, err := in.meter.Int64Counter(prefix+name, metric.WithDescription(about))
	in.err = errors.Join(in.err, err)
	return counter
}

// histogram makes a histogram of durations.
func (in *instruments) histogram(name, about string) metric.Float64Histogram {
	buckets := metric.WithExplicitBucketBoundaries(bounds...)
	histogram, err := in.meter.Float64Histogram(prefix+name, metric.WithDescription(about), inSeconds, buckets)
	in.err = errors.Join(in.err, err)
	return histogram
}

func (in *instruments) gauge(name, about string) metric.Int64ObservableGauge {
	gauge, err := in.meter.Int64ObservableGauge(prefix+name, metric.WithDescription(about))
	in.err = errors.Join(in.err, err)
	return gauge
}

func (in *instruments) secondsGauge(name, about string) metric.Float64ObservableGauge {
	gauge, err := in.meter.Float64ObservableGauge(prefix+name, metric.WithDescription(about), inSeconds)
	in.err = errors.Join(in.err, err)
	return gauge
}

// Discard returns a recorder that keeps nothing.
func Discard() *Recorder {
	r, _ := New("", tracenoop.NewTracerProvider(), metricnoop.NewMeterProvider()) // These providers never fail.
	return r
}

// noCall is the context of a measurement or a span that belongs to no caller.
var noCall = context.Background()

func (r *Recorder) count(c metric.Int64Counter, labels ...attribute.KeyValue) { r.add(c, 1, labels...) }

func (r *Recorder) add(c metric.Int64Counter, n int64, labels ...attribute.KeyValue) {
	if c.Enabled(noCall) {
		all := append([]attribute.KeyValue{r.hub}, labels...)
		c.Add(noCall, n, metric.WithAttributes(all...))
	}
}

func (r *Recorder) time(h metric.Float64Histogram, d time.Duration, label attribute.KeyValue) {
	if h.Enabled(noCall) {
		h.Record(noCall, max(d, 0).Seconds(), metric.WithAttributes(r.hub, label))
	}
}

func (r *Recorder) ended(t timed, what attribute.KeyValue, outcome string, took time.Duration) {
	r.count(t.count, what, attribute.String("outcome", outcome))
	r.time(t.duration, took, what)
}

// Orchestration records the end of an orchestration.
func (r *Recorder) Orchestration(name, status string, took time.Duration) {
	r.expectOrchestration(name) // An SDK's worker may not have named it before.
	r.ended(r.orchestrations, attribute.String("name", name), status, took)
}

// Request records a request to the store.
func (r *Recorder) Request(operation string, failed bool, took time.Duration) {
	label := attribute.String("operation", operation)
	r.startAtZero(r.requests.count, label, failedOutcome)
	r.ended(r.requests, label, outcome(failed), took)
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

// Asked records the outcome of a request to an instance.
func (r *Recorder) Asked(name, outcome string) {
	r.count(r.asks, attribute.String("name", name), attribute.String("outcome", outcome))
}

// Streamed records what a commit has added to streams.
func (r *Recorder) Streamed(values, resets int) {
	add := func(kind string, n int) {
		if n > 0 {
			r.streamItems.Add(noCall, int64(n), metric.WithAttributes(r.hub, attribute.String("kind", kind)))
		}
	}
	add("value", values)
	add("reset", resets)
}

// HeartbeatMissed records an attempt of an activity that was silent for too long.
func (r *Recorder) HeartbeatMissed(name string) { r.count(r.silences, attribute.String("name", name)) }

// TimeLimitPassed records an orchestration that its time limit has ended.
func (r *Recorder) TimeLimitPassed(name string) {
	r.count(r.timeLimits, attribute.String("name", name))
}

// ScheduleStarted records a run that a schedule of an orchestration has started.
func (r *Recorder) ScheduleStarted(name, cause string) {
	r.count(r.scheduleStarts, attribute.String("name", name), attribute.String("cause", cause))
}

// ScheduleSkipped records times that a schedule of an orchestration has skipped.
func (r *Recorder) ScheduleSkipped(name, reason string, count int) {
	labels := metric.WithAttributes(r.hub, attribute.String("name", name), attribute.String("reason", reason))
	r.scheduleSkips.Add(noCall, int64(count), labels)
}

// DeadLettered records a dead letter.
func (r *Recorder) DeadLettered() { r.count(r.deadLetters) }

// Lease records a change to a lease.
func (r *Recorder) Lease(change string) { r.count(r.leases, attribute.String("change", change)) }

// Delivered records how long a message has waited in a kind of queue.
func (r *Recorder) Delivered(kind string, waited time.Duration) {
	r.time(r.latency, waited, attribute.String("queue", kind))
}
