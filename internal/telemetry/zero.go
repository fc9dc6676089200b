package telemetry

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// An alert on a counter compares two samples of one series, so it misses the event that creates the series. Each series
// that counts trouble therefore starts at zero as soon as its labels are known. The other series do not, since a
// provider keeps only so many for each counter.

// Work names what a worker may run.
type Work struct{ Orchestrations, Activities, Jobs []string }

// Expect starts at zero the series that count the troubles of a worker.
func (r *Recorder) Expect(work Work) {
	r.startAtZero(r.leases, attribute.String("change", "lapsed"))
	for _, name := range work.Orchestrations {
		r.expectOrchestration(name)
	}
	for _, name := range work.Activities {
		r.expectActivity(name)
	}
	for _, name := range work.Jobs {
		r.startAtZero(r.jobs.count, attribute.String("name", name), failedOutcome)
	}
}

var failedOutcome = attribute.String("outcome", outcome(true))

func (r *Recorder) expectOrchestration(name string) {
	label := attribute.String("name", name)
	r.startAtZero(r.orchestrations.count, label, failedOutcome)
	r.startAtZero(r.timeLimits, label)
}

func (r *Recorder) expectActivity(name string) {
	label := attribute.String("name", name)
	r.startAtZero(r.activities.count, label, failedOutcome)
	r.startAtZero(r.silences, label)
}

// startAtZero leaves a series that exists as it is.
func (r *Recorder) startAtZero(c metric.Int64Counter, labels ...attribute.KeyValue) {
	r.add(c, 0, labels...)
}
