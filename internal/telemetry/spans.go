package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/taskhub-go/durable/history"
)

// No span outlives a process, so an orchestration has a span for each turn, and none for its whole life. Stored trace
// contexts tie the spans together: an instance keeps the span that started it, and each step keeps the span of the turn
// that took it. A replay takes no step, and so reports none again.

// Span is a span in progress. One that is never ended is never reported.
type Span struct {
	span trace.Span
	// Stored is the form of the span that its children keep, or nil if nothing is being traced.
	Stored *history.Trace
}

func (r *Recorder) start(
	ctx context.Context, verb, name, instanceID string, kind trace.SpanKind,
) (context.Context, Span) {
	ctx, span := r.tracer.Start(ctx, verb+" "+name, trace.WithSpanKind(kind))
	if span.IsRecording() {
		span.SetAttributes(
			attribute.String("taskhub.hub", r.hub.Value.AsString()),
			attribute.String("taskhub.name", name),
			attribute.String("taskhub.instance_id", instanceID),
		)
	}
	return ctx, Span{span: span}
}

// Call begins a client's call, such as a start.
func (r *Recorder) Call(ctx context.Context, verb, name, instanceID string) Span {
	ctx, s := r.start(ctx, verb, name, instanceID, trace.SpanKindProducer)
	s.Stored = StoredSpan(ctx)
	return s
}

// Turn begins a turn of an orchestration or an operation of an entity. It links to the senders of the events.
func (r *Recorder) Turn(parent *history.Trace, verb, name, instanceID string, events []history.Event) Span {
	ctx, s := r.start(WithStoredSpan(noCall, parent), verb, name, instanceID, trace.SpanKindConsumer)
	for _, e := range events {
		if e.Trace != nil {
			s.span.AddLink(trace.LinkFromContext(WithStoredSpan(noCall, e.Trace)))
		}
	}
	s.Stored = StoredSpan(ctx)
	return s
}

// Fail marks the span as failed. It takes only the kind of failure, since the text may quote a payload.
func (s Span) Fail(kind string) {
	s.span.SetStatus(codes.Error, kind)
	s.span.SetAttributes(attribute.String("error.type", kind))
}

// End reports the span.
func (s Span) End() { s.span.End() }

// Activity begins an attempt of an activity. Call end with the attempt's outcome, and its failure if it has one.
func (r *Recorder) Activity(
	ctx context.Context, m history.Message,
) (_ context.Context, end func(outcome string, f *history.Failure)) {
	began := time.Now()
	// The closure takes only these, so that it does not keep the message and its payload in memory.
	name := m.Event.Name
	step := m.Event.Step
	attempt := max(m.Event.Attempt, 1)
	r.expectActivity(name) // An SDK's worker may not have named it before.
	ctx, s := r.start(WithStoredSpan(ctx, m.Event.Trace), "activity", name, m.To.InstanceID, trace.SpanKindConsumer)
	return ctx, func(outcome string, f *history.Failure) {
		if s.span.IsRecording() {
			s.span.SetAttributes(
				attribute.Int("taskhub.step", step),
				attribute.Int("taskhub.attempt", attempt),
				attribute.String("taskhub.outcome", outcome),
			)
		}
		if f != nil {
			s.Fail(f.Type)
		}
		s.End()
		r.ended(r.activities, attribute.String("name", name), outcome, time.Since(began))
	}
}
