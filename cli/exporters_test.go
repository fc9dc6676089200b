package cli

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

// This test only decides, and makes no exporter.
func TestVariablesAndFlagsChooseTheExporters(t *testing.T) {
	const (
		exporter, protocol = "OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL"
		endpoint           = "OTEL_EXPORTER_OTLP_ENDPOINT"
		ownProtocol        = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"
		ownEndpoint        = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
		there              = "http://collector.test"
	)
	byHTTP := variables{exporter: "otlp", ownProtocol: otlpHTTP}
	byGRPC := variables{exporter: "otlp", ownProtocol: otlpGRPC}
	at := func(protocol, url string) variables {
		return variables{exporter: "otlp", ownProtocol: protocol, ownEndpoint: url}
	}
	console := variables{exporter: "console"}
	for name, c := range map[string]struct {
		env      variables
		flags    exportSettings
		want     []variables
		warnings int
	}{
		"nothing":            {},
		"only a protocol":    {env: variables{protocol: "grpc"}},
		"another's endpoint": {env: variables{"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": there}},
		"an endpoint":        {env: variables{endpoint: there}, want: []variables{byHTTP}},
		"its own endpoint":   {env: variables{ownEndpoint: there, protocol: "GRPC"}, want: []variables{byGRPC}},
		"none":               {env: variables{exporter: "None"}, flags: exportSettings{collector: there}},
		"disabled":           {env: variables{endpoint: there, "OTEL_SDK_DISABLED": "TRUE"}},
		"console":            {env: variables{exporter: "console", endpoint: there}, want: []variables{console}},
		"a list": {
			env:  variables{exporter: "console, OTLP,otlp", endpoint: there},
			want: []variables{console, byHTTP},
		},
		"otlp without an endpoint": {
			env:  variables{exporter: "otlp"},
			want: []variables{at(otlpHTTP, "http://localhost:4318/v1/traces")},
		},
		"an unknown exporter": {env: variables{exporter: "zipkin"}, warnings: 1},
		"an unknown exporter and an endpoint": {
			env: variables{exporter: "zipkin", endpoint: there}, want: []variables{byHTTP}, warnings: 1,
		},
		"an unknown protocol of its own": {
			env:  variables{endpoint: there, ownProtocol: "http/json", protocol: "grpc"},
			want: []variables{byGRPC}, warnings: 1,
		},
		"flags before variables": {
			env:   variables{ownEndpoint: "http://other.test", ownProtocol: otlpHTTP, exporter: "console"},
			flags: exportSettings{collector: there + "/path", protocol: otlpGRPC},
			want:  []variables{console, at(otlpGRPC, there)},
		},
	} {
		core, logs := observer.New(zap.WarnLevel)
		settings := c.flags
		settings.getenv = func(name string) string { return c.env[name] }
		settings.log = zap.New(core)
		if diff := cmp.Diff(c.want, settings.exportersOf(tracesSignal)); diff != "" || logs.Len() != c.warnings {
			t.Errorf("%s: %d warnings, want %d; the exporters differ by: %s", name, logs.Len(), c.warnings, diff)
		}
	}
}

func TestUnsupportedProtocolIsIgnoredWithAWarning(t *testing.T) {
	t.Chdir(t.TempDir())
	var received lockedBuffer
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(&received, r.URL.Path+" "+r.Header.Get("Content-Type"))
	}))
	defer collector.Close()
	s := &shell{T: t, env: map[string]string{
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": collector.URL + "/spans",
		"OTEL_EXPORTER_OTLP_PROTOCOL":        "http/json",
	}}
	for name, value := range s.env {
		t.Setenv(name, value)
	}
	before := strings.Join(os.Environ(), "\n")
	s.run("hub|create", 0)
	s.run("start|Hello", 0, "OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
	if got := received.String(); got != "/spans application/x-protobuf" {
		t.Errorf("the collector has received %q", got)
	}
	if strings.Join(os.Environ(), "\n") != before {
		t.Error("the command has left the environment changed")
	}
	s.run("list|--otlp-protocol|http/json", 2, "use http/protobuf or grpc")
}

func TestFlagsSendTracesOverGRPC(t *testing.T) {
	t.Chdir(t.TempDir())
	var received lockedBuffer
	collector := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		_, _ = io.WriteString(&received, method)
		return stream.SendMsg(new(emptypb.Empty))
	}))
	ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = collector.Serve(ln) }() // Stop ends it.
	defer collector.Stop()

	s := &shell{T: t}
	s.run("hub|create", 0)
	s.run("start|Hello|--otlp-protocol|grpc|--otlp|http://"+ln.Addr().String(), 0)
	if got := received.String(); got != "/opentelemetry.proto.collector.trace.v1.TraceService/Export" {
		t.Errorf("the collector has received %q", got)
	}
}
