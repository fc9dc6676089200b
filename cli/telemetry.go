package cli

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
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

// The protocols of a collector.
const (
	otlpHTTP = "http/protobuf"
	otlpGRPC = "grpc"
)

// startTelemetry gives a hub's options their providers, unless the program has set its own. Only a command with a
// server has metrics, and the server's options then get the handler for them. Stop sends what is left.
func (a *app) startTelemetry(ctx context.Context, o *taskhub.Options, served *server.Options) (stop func(), _ error) {
	c, err := a.collector()
	if err != nil {
		return nil, err
	}
	var shutdowns []func(context.Context) error

	if c.tracesProtocol != "" && otel.GetTracerProvider() == unsetTracerProvider {
		traces, err := a.newTracerProvider(ctx, c)
		if err != nil {
			return nil, err
		}
		o.TracerProvider = traces
		shutdowns = append(shutdowns, traces.Shutdown)
	}

	if served != nil && otel.GetMeterProvider() == unsetMeterProvider {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector())
		registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		metrics, err := a.newMeterProvider(ctx, c, registry)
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

func (a *app) newTracerProvider(ctx context.Context, c otlpCollector) (*sdktrace.TracerProvider, error) {
	exporter, err := c.spanExporter(ctx)
	if err != nil {
		return nil, err
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(a.resource(ctx))), nil
}

// newMeterProvider returns a provider that fills a Prometheus registry, and also sends to the collector if there is
// one.
func (a *app) newMeterProvider(
	ctx context.Context, c otlpCollector, registry *prometheus.Registry,
) (*sdkmetric.MeterProvider, error) {
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(a.resource(ctx)), sdkmetric.WithReader(scraped)}
	if c.metricsProtocol != "" {
		exporter, err := c.metricExporter(ctx)
		if err != nil {
			return nil, err
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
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

// otlpCollector says where to send telemetry. Whatever it leaves open, such as headers and certificates, the exporters
// take from the standard variables.
type otlpCollector struct {
	// baseURL is empty without --otlp.
	baseURL string
	// A protocol is empty for a signal that is not sent.
	tracesProtocol, metricsProtocol string
}

func (a *app) collector() (otlpCollector, error) {
	baseURL := strings.TrimSuffix(a.observe.otlp, "/")
	baseURL = strings.TrimSuffix(baseURL, "/v1/traces")
	if baseURL != "" && !isHTTPURL(baseURL) {
		return otlpCollector{}, limit.Refuse("--otlp is no URL of a collector; give one such as http://localhost:4318")
	}
	metrics, metricsErr := a.protocolFor("METRICS", baseURL)
	traces, tracesErr := a.protocolFor("TRACES", baseURL)
	c := otlpCollector{baseURL: baseURL, tracesProtocol: traces, metricsProtocol: metrics}
	return c, cmp.Or(metricsErr, tracesErr)
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// protocolFor returns "" for a signal that is turned off or has no collector.
func (a *app) protocolFor(signal, baseURL string) (string, error) {
	// setting prefers the signal's own variable to the one for all signals.
	setting := func(name string) string {
		const prefix = "OTEL_EXPORTER_OTLP_"
		return cmp.Or(a.getenv(prefix+signal+"_"+name), a.getenv(prefix+name))
	}
	allOff := strings.EqualFold(a.getenv("OTEL_SDK_DISABLED"), "true")
	signalOff := a.getenv("OTEL_"+signal+"_EXPORTER") == "none"
	hasCollector := baseURL != "" || setting("ENDPOINT") != ""
	if allOff || signalOff || !hasCollector {
		return "", nil
	}
	protocol := cmp.Or(a.observe.otlpProtocol, setting("PROTOCOL"), otlpHTTP)
	if protocol != otlpGRPC && protocol != otlpHTTP {
		return "", refusef("the OTLP protocol is %.40q; use http/protobuf or grpc", protocol)
	}
	return protocol, nil
}

func (c otlpCollector) spanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if c.tracesProtocol == otlpGRPC {
		return otlptracegrpc.New(ctx, endpointOptions(otlptracegrpc.WithEndpointURL, c.baseURL, "")...)
	}
	return otlptracehttp.New(ctx, endpointOptions(otlptracehttp.WithEndpointURL, c.baseURL, "/v1/traces")...)
}

func (c otlpCollector) metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	if c.metricsProtocol == otlpGRPC {
		return otlpmetricgrpc.New(ctx, endpointOptions(otlpmetricgrpc.WithEndpointURL, c.baseURL, "")...)
	}
	return otlpmetrichttp.New(ctx, endpointOptions(otlpmetrichttp.WithEndpointURL, c.baseURL, "/v1/metrics")...)
}

// endpointOptions returns no option without a base URL, so that the exporter reads the standard variables.
func endpointOptions[Option any](withURL func(string) Option, baseURL, path string) []Option {
	if baseURL == "" {
		return nil
	}
	return []Option{withURL(baseURL + path)}
}
