package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// observeFlags say what every command reports of itself.
type observeFlags struct{ logLevel, logFormat, otlp, otlpProtocol string }

func (f *observeFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.logLevel, "log-level", "",
		"the least `LEVEL` to log: debug, info, warn or error (default warn; for worker and scaler info)")
	flags.StringVar(&f.logFormat, "log-format", "",
		"the `FORMAT` of logs: text or json (default text; under --json, json)")
	flags.StringVar(&f.otlp, "otlp", "",
		"send traces and metrics to the collector at this `URL` (default: OTEL_EXPORTER_OTLP_ENDPOINT)")
	flags.StringVar(&f.otlpProtocol, "otlp-protocol", "",
		"the collector's `PROTOCOL`: http/protobuf or grpc (default: OTEL_EXPORTER_OTLP_PROTOCOL, or http/protobuf)")
}

func (a *app) newLogger(cmd *cobra.Command) (*zap.Logger, error) {
	defaultLevel := "warn"
	if isServing(cmd) {
		defaultLevel = "info"
	}
	level, err := zapcore.ParseLevel(cmp.Or(a.observe.logLevel, defaultLevel))
	if err != nil {
		return nil, fmt.Errorf("--log-level is %.40q; use debug, info, warn or error", a.observe.logLevel)
	}
	defaultFormat := "text"
	if a.json {
		defaultFormat = "json"
	}
	encoder, err := newLogEncoder(cmp.Or(a.observe.logFormat, defaultFormat))
	if err != nil {
		return nil, err
	}
	out := zapcore.Lock(zapcore.AddSync(a.stderr))
	return zap.New(zapcore.NewCore(encoder, out, level)), nil
}

func newLogEncoder(format string) (zapcore.Encoder, error) {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.RFC3339TimeEncoder
	config.EncodeDuration = zapcore.StringDurationEncoder
	switch format {
	case "json":
		return zapcore.NewJSONEncoder(config), nil
	case "text":
		config.EncodeLevel = zapcore.CapitalLevelEncoder
		config.ConsoleSeparator = " "
		config.NameKey = ""
		return zapcore.NewConsoleEncoder(config), nil
	default:
		return nil, fmt.Errorf("--log-format is %.40q; use text or json", format)
	}
}
