package cli

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
)

// OpenTelemetry's package autoexport makes the exporters, from the standard variables. This file decides what three of
// those variables say to it, because autoexport knows no flags, sends to a default collector when nothing is set, and
// fails on a list, on capitals, and on a value that the specification says to ignore with a warning.

// telemetrySignal is a kind of telemetry.
type telemetrySignal struct {
	// name is as in the variables, and path is where a collector takes the signal over HTTP.
	name, path string
	// exporters are the values of its variable that autoexport knows.
	exporters []string
}

var (
	tracesSignal  = telemetrySignal{"TRACES", "/v1/traces", []string{otlpExporter, "console", noExporter}}
	metricsSignal = telemetrySignal{
		"METRICS", "/v1/metrics", []string{otlpExporter, "console", "prometheus", noExporter},
	}
)

const (
	otlpExporter = "otlp"
	noExporter   = "none"
	// otlpPrefix starts the variables of the OTLP exporter.
	otlpPrefix = "OTEL_EXPORTER_OTLP_"
)

// The protocols of a collector.
const (
	otlpHTTP = "http/protobuf"
	otlpGRPC = "grpc"
)

var otlpProtocols = []string{otlpHTTP, otlpGRPC}

// defaultCollectors has the specification's address for each protocol. Go's exporters would expect TLS there.
var defaultCollectors = map[string]string{otlpHTTP: "http://localhost:4318", otlpGRPC: "http://localhost:4317"}

func (s telemetrySignal) exporterVariable() string { return "OTEL_" + s.name + "_EXPORTER" }

// otlpVariable returns the name of the signal's own variable for a setting of the OTLP exporter.
func (s telemetrySignal) otlpVariable(setting string) string {
	return otlpPrefix + s.name + "_" + setting
}

// variables holds values of environment variables, by name.
type variables map[string]string

// exportSettings is what the flags and the environment say about exporters.
type exportSettings struct {
	// collector and protocol are from --otlp and --otlp-protocol, and may be empty.
	collector, protocol string
	getenv              func(string) string
	log                 *zap.Logger
}

func (a *app) exportSettings() (exportSettings, error) {
	collector := strings.TrimSuffix(a.observe.otlp, "/")
	collector = strings.TrimSuffix(collector, tracesSignal.path)
	if collector != "" && !isHTTPURL(collector) {
		return exportSettings{}, limit.Refuse("--otlp is no URL of a collector; give one such as http://localhost:4318")
	}
	protocol := a.observe.otlpProtocol
	if protocol != "" && !slices.Contains(otlpProtocols, protocol) {
		return exportSettings{}, refusef("--otlp-protocol is %.40q; use http/protobuf or grpc", protocol)
	}
	return exportSettings{collector: collector, protocol: protocol, getenv: a.getenv, log: a.log}, nil
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// exportersOf returns, for each exporter of a signal, the variables from which autoexport makes it.
func (e exportSettings) exportersOf(s telemetrySignal) []variables {
	if strings.EqualFold(e.getenv("OTEL_SDK_DISABLED"), "true") {
		return nil
	}
	names := e.knownValues(s.exporterVariable(), s.exporters)
	if slices.Contains(names, noExporter) {
		return nil
	}
	usesOTLP := e.collector != "" || (len(names) == 0 && e.hasEndpoint(s))
	if usesOTLP && !slices.Contains(names, otlpExporter) {
		names = append(names, otlpExporter)
	}

	var all []variables
	for _, name := range names {
		settings := variables{}
		if name == otlpExporter {
			settings = e.otlpVariables(s)
		}
		settings[s.exporterVariable()] = name
		all = append(all, settings)
	}
	return all
}

func (e exportSettings) hasEndpoint(s telemetrySignal) bool {
	return e.getenv(s.otlpVariable("ENDPOINT")) != "" || e.getenv(otlpPrefix+"ENDPOINT") != ""
}

// otlpVariables sets the signal's own variables, which count before those for all signals.
func (e exportSettings) otlpVariables(s telemetrySignal) variables {
	protocols := slices.Concat(
		e.knownValues(s.otlpVariable("PROTOCOL"), otlpProtocols),
		e.knownValues(otlpPrefix+"PROTOCOL", otlpProtocols),
	)
	protocol := cmp.Or(e.protocol, cmp.Or(protocols...), otlpHTTP)
	settings := variables{s.otlpVariable("PROTOCOL"): protocol}
	if e.collector == "" && e.hasEndpoint(s) {
		return settings
	}
	collector := cmp.Or(e.collector, defaultCollectors[protocol])
	settings[s.otlpVariable("ENDPOINT")] = s.endpointAt(collector, protocol)
	return settings
}

// endpointAt returns where a collector takes the signal. The collector's URL must be valid.
func (s telemetrySignal) endpointAt(collector, protocol string) string {
	if protocol == otlpHTTP {
		return collector + s.path
	}
	u, _ := url.Parse(collector)
	return u.Scheme + "://" + u.Host // gRPC would take a path for a part of the host's name.
}

// knownValues returns the values that a variable lists, in lower case and once each. It warns of the unknown ones.
func (e exportSettings) knownValues(variable string, known []string) []string {
	var values []string
	for value := range strings.SplitSeq(e.getenv(variable), ",") {
		value = strings.ToLower(strings.TrimSpace(value))
		switch {
		case value == "" || slices.Contains(values, value):
		case slices.Contains(known, value):
			values = append(values, value)
		default:
			e.log.Warn("ignoring a value that is not supported",
				zap.String("variable", variable), zap.String("value", value), zap.Strings("supported", known))
		}
	}
	return values
}

// newExporters calls one of autoexport's functions for each exporter of a signal. An exporter that cannot be made is
// left out with a warning, since telemetry must not keep a worker from its work.
func newExporters[Exporter, Option any](
	ctx context.Context, e exportSettings, s telemetrySignal, create func(context.Context, ...Option) (Exporter, error),
) []Exporter {
	var exporters []Exporter
	for _, settings := range e.exportersOf(s) {
		exporter, err := withVariables(settings, func() (Exporter, error) { return create(ctx) })
		if err != nil {
			e.log.Warn("cannot start an exporter of telemetry, and going on without it; check the OTEL_ variables",
				zap.String("exporter", settings[s.exporterVariable()]), zap.Error(err))
			continue
		}
		exporters = append(exporters, exporter)
	}
	return exporters
}

// environmentMu is held while withVariables has changed the environment.
var environmentMu sync.Mutex

// withVariables sets variables for one call only, so that neither a program's own code nor its children see them.
func withVariables[T any](settings variables, call func() (T, error)) (result T, err error) {
	environmentMu.Lock()
	defer environmentMu.Unlock()
	for name, value := range settings {
		old, wasSet := os.LookupEnv(name)
		defer restoreVariable(name, old, wasSet)
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		return result, err
	}
	return call()
}

// restoreVariable can fail only for a name that could not be set either.
func restoreVariable(name, old string, wasSet bool) {
	if wasSet {
		_ = os.Setenv(name, old)
	} else {
		_ = os.Unsetenv(name)
	}
}
