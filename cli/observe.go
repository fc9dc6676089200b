package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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
	"go.uber.org/zap/zapcore"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/release"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/taskhub"
)

// serving marks the commands that run until they are stopped, and so have more to log.
var serving = map[string]string{"serving": "true"}

// observeFlags say what every command reports of itself.
type observeFlags struct{ logLevel, logFormat, otlp, otlpProtocol string }

func (f *observeFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.logLevel, "log-level", "", "the least `LEVEL` to log: debug, info, warn or error (default warn; for worker and scaler info)")
	flags.StringVar(&f.logFormat, "log-format", "", "the `FORMAT` of logs: text or json (default text; under --json, json)")
	flags.StringVar(&f.otlp, "otlp", "", "send traces and metrics to the collector at this `URL` (default: OTEL_EXPORTER_OTLP_ENDPOINT)")
	flags.StringVar(&f.otlpProtocol, "otlp-protocol", "", "the collector's `PROTOCOL`: http/protobuf or grpc (default: OTEL_EXPORTER_OTLP_PROTOCOL, or http/protobuf)")
}

func (a *app) newLogger(cmd *cobra.Command) (*zap.Logger, error) {
	f, usual := a.observe, "warn"
	if cmd.Annotations["serving"] != "" {
		usual = "info"
	}
	level, err := zapcore.ParseLevel(cmp.Or(f.logLevel, usual))
	if err != nil {
		return nil, fmt.Errorf("--log-level is %.40q; use debug, info, warn or error", f.logLevel)
	}
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime, config.EncodeDuration = zapcore.RFC3339TimeEncoder, zapcore.StringDurationEncoder
	var encoder zapcore.Encoder
	switch {
	case f.logFormat == "json", f.logFormat == "" && a.json:
		encoder = zapcore.NewJSONEncoder(config)
	case f.logFormat == "text", f.logFormat == "":
		config.EncodeLevel, config.ConsoleSeparator, config.NameKey = zapcore.CapitalLevelEncoder, " ", ""
		encoder = zapcore.NewConsoleEncoder(config)
	default:
		return nil, fmt.Errorf("--log-format is %.40q; use text or json", f.logFormat)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(a.stderr)), level)), nil
}

// The global providers as they are before a program has set its own.
var noTraces, noMetrics = otel.GetTracerProvider(), otel.GetMeterProvider()

// flushTime bounds how long a collector that is down can keep a command from ending.
const flushTime = 3 * time.Second

// instrument gives a hub's options their providers, unless the program has its own. With
// a server, it also has metrics, and serves them. What it returns sends the rest, and stops.
func (a *app) instrument(ctx context.Context, o *taskhub.Options, served *server.Options) (stop func(), err error) {
	var stops []func(context.Context) error
	stop = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTime)
		defer cancel()
		var err error
		for _, shutdown := range stops {
			err = cmp.Or(err, shutdown(ctx))
		}
		if err != nil {
			a.log.Warn("cannot send the last telemetry; check that the collector of --otlp or OTEL_EXPORTER_OTLP_ENDPOINT is up", zap.Error(err))
		}
	}
	spans, pushed, err := a.exporters(ctx, served != nil)
	if err != nil {
		return nil, err
	}
	if spans != nil && otel.GetTracerProvider() == noTraces {
		traces := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans), sdktrace.WithResource(a.resource(ctx)))
		o.TracerProvider, stops = traces, append(stops, traces.Shutdown)
	}
	if served != nil && otel.GetMeterProvider() == noMetrics {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return nil, err
		}
		options := []sdkmetric.Option{sdkmetric.WithResource(a.resource(ctx)), sdkmetric.WithReader(scraped)}
		if pushed != nil {
			options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(pushed)))
		}
		metrics := sdkmetric.NewMeterProvider(options...)
		o.MeterProvider, stops = metrics, append(stops, metrics.Shutdown)
		served.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	}
	if a.adopt != nil {
		a.adopt(o, a.log)
	}
	return stop, nil
}

// adoptProviders makes the hub's providers those of the process, so that what activities record goes the same way.
func adoptProviders(o *taskhub.Options, log *zap.Logger) {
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

// resource lets OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES override what it says.
func (a *app) resource(ctx context.Context) *resource.Resource {
	r, _ := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes( // with an error it has what could be read
		attribute.String("service.name", a.name), attribute.String("service.version", release.Version),
		attribute.String("service.instance.id", ids.New()),
	), resource.WithFromEnv())
	return r
}

// exporters returns nil for a signal that has no collector. Whatever the flags leave
// open, such as headers and certificates, the exporters take from the standard variables.
func (a *app) exporters(ctx context.Context, withMetrics bool) (spans sdktrace.SpanExporter, metrics sdkmetric.Exporter, err error) {
	const variable = "OTEL_EXPORTER_OTLP_"
	base := strings.TrimSuffix(strings.TrimSuffix(a.observe.otlp, "/"), "/v1/traces")
	if u, err := url.Parse(base); base != "" && (err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")) {
		return nil, nil, limit.Refuse("--otlp is no URL of a collector; give one such as http://localhost:4318")
	}
	// protocol is empty for a signal that is off.
	protocol := func(signal string) string {
		off := strings.EqualFold(a.getenv("OTEL_SDK_DISABLED"), "true") || a.getenv("OTEL_"+signal+"_EXPORTER") == "none"
		if off || base+a.getenv(variable+"ENDPOINT")+a.getenv(variable+signal+"_ENDPOINT") == "" {
			return ""
		}
		p := cmp.Or(a.observe.otlpProtocol, a.getenv(variable+signal+"_PROTOCOL"), a.getenv(variable+"PROTOCOL"), "http/protobuf")
		if p != "grpc" && p != "http/protobuf" {
			err = limit.Refuse(fmt.Sprintf("the OTLP protocol is %.40q; use http/protobuf or grpc", p))
		}
		return p
	}
	forSpans, forMetrics := protocol("TRACES"), protocol("METRICS")
	switch {
	case err != nil:
	case forSpans == "grpc":
		spans, err = otlptracegrpc.New(ctx, endpoint(otlptracegrpc.WithEndpointURL, base, "")...)
	case forSpans != "":
		spans, err = otlptracehttp.New(ctx, endpoint(otlptracehttp.WithEndpointURL, base, "/v1/traces")...)
	}
	switch {
	case err != nil || !withMetrics:
	case forMetrics == "grpc":
		metrics, err = otlpmetricgrpc.New(ctx, endpoint(otlpmetricgrpc.WithEndpointURL, base, "")...)
	case forMetrics != "":
		metrics, err = otlpmetrichttp.New(ctx, endpoint(otlpmetrichttp.WithEndpointURL, base, "/v1/metrics")...)
	}
	return spans, metrics, err
}

func endpoint[Option any](at func(string) Option, base, path string) []Option {
	if base == "" {
		return nil
	}
	return []Option{at(base + path)}
}
