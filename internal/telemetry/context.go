package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/taskhub-go/durable/history"
)

// These are the names of the W3C headers.
const (
	parentKey = "traceparent"
	stateKey  = "tracestate"
)

// StoredSpan returns the span of ctx in its stored form, or nil if it has none.
func StoredSpan(ctx context.Context) *history.Trace {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return nil
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return &history.Trace{Parent: carrier[parentKey], State: carrier[stateKey]}
}

// WithStoredSpan returns a context whose span is the stored one. It returns ctx if the stored span is nil or invalid.
func WithStoredSpan(ctx context.Context, t *history.Trace) context.Context {
	if t == nil {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{parentKey: t.Parent, stateKey: t.State})
}
