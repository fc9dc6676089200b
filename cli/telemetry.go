package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/release"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/taskhub"
)

// These are the global providers as they are before a program has set its own.
var (
	unsetTracerProvider = otel.GetTracerProvider()
	unsetMeterProvider  = otel.GetMeterProvider()
)

// flushTime bounds how long a collector that is down can keep a command from ending.
const flushTime = 3 * time.Second

// startTelemetry gives a hub's options their providers, unless the program has set its own. Only a command with a
// server has metrics, and the server's options then get the handler for them. Stop sends what is left.
func (a *app) startTelemetry(ctx context.Context, o *taskhub.Options, served *server.Options) (stop func(), _ error) {
	settings, err := a.exportSettings()
	if err != nil {
		return nil, err
	}
	var shutdowns []func(context.Context) error

	if otel.GetTracerProvider() == unsetTracerProvider {
		exporters := newExporters(ctx, settings, tracesSignal, autoexport.NewSpanExporter)
		if len(exporters) > 0 {
			traces := a.newTracerProvider(ctx, exporters)
			o.TracerProvider = traces
			shutdowns = append(shutdowns, traces.Shutdown)
		}
	}

	if served != nil && otel.GetMeterProvider() == unsetMeterProvider {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector())
		registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		metrics, err := a.newMeterProvider(ctx, settings, registry)
		if err != nil {
			return nil, err
		}
		o.MeterProvider = metrics
		shutdowns = append(shutdowns, metrics.Shutdown)
		served.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	}

	if a.adoptProviders != nil {
		a.adoptProviders(o, a.log)
	}
	return func() { a.stopTelemetry(ctx, shutdowns) }, nil
}

func (a *app) stopTelemetry(ctx context.Context, shutdowns []func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTime)
	defer cancel()
	var firstErr error
	for _, shutdown := range shutdowns {
		err := shutdown(ctx)
		firstErr = cmp.Or(firstErr, err)
	}
	if firstErr != nil {
		const message = "cannot send the last telemetry; " +
			"check that the collector of --otlp or OTEL_EXPORTER_OTLP_ENDPOINT is up"
		a.log.Warn(message, zap.Error(firstErr))
	}
}

func (a *app) newTracerProvider(ctx context.Context, exporters []sdktrace.SpanExporter) *sdktrace.TracerProvider {
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(a.resource(ctx))}
	for _, exporter := range exporters {
		options = append(options, sdktrace.WithBatcher(exporter))
	}
	return sdktrace.NewTracerProvider(options...)
}

// newMeterProvider returns a provider that fills a Prometheus registry, and also feeds the exporters of the settings.
func (a *app) newMeterProvider(
	ctx context.Context, settings exportSettings, registry *prometheus.Registry,
) (*sdkmetric.MeterProvider, error) {
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(a.resource(ctx)), sdkmetric.WithReader(scraped)}
	for _, reader := range newExporters(ctx, settings, metricsSignal, autoexport.NewMetricReader) {
		options = append(options, sdkmetric.WithReader(reader))
	}
	return sdkmetric.NewMeterProvider(options...), nil
}

// setGlobalProviders makes the hub's providers those of the process, so that what activities record goes the same way.
func setGlobalProviders(o *taskhub.Options, log *zap.Logger) {
	if o.TracerProvider != nil {
		otel.SetTracerProvider(o.TracerProvider)
		if len(otel.GetTextMapPropagator().Fields()) == 0 {
			otel.SetTextMapPropagator(propagation.TraceContext{})
		}
	}
	if o.MeterProvider != nil {
		otel.SetMeterProvider(o.MeterProvider)
	}
	if o.TracerProvider != nil || o.MeterProvider != nil {
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("telemetry failed", zap.Error(err)) }))
	}
}

// resource describes this process. OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES override what it says.
func (a *app) resource(ctx context.Context) *resource.Resource {
	attributes := resource.WithAttributes(
		attribute.String("service.name", a.name),
		attribute.String("service.version", release.Version),
		attribute.String("service.instance.id", ids.New()),
	)
	// After an error the resource still has all that could be read.
	r, _ := resource.New(ctx, resource.WithTelemetrySDK(), attributes, resource.WithFromEnv())
	return r
}
