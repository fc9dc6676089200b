// Package logging has the logger of a program that has not chosen one.
package logging

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"
)

// Default returns a logger that passes warnings and errors on to whatever [slog.Default] is at the time.
func Default() *zap.Logger { return zap.New(slogCore{}) }

// Handler returns a handler that writes to a logger. For a logger from [Default] it is slog's own, so that slog's level
// decides what shows.
func Handler(log *zap.Logger) slog.Handler {
	if core, isDefault := log.Core().(slogCore); isDefault {
		return slog.Default().Handler().WithAttrs(attributesOf(core.fields))
	}
	return zapslog.NewHandler(log.Core(), zapslog.AddStacktraceAt(noStackLevel))
}

// noStackLevel is above every level, so that no line gets a stack.
const noStackLevel = slog.Level(math.MaxInt)

// slogCore passes zap's entries to slog. Its fields are those that With has added.
type slogCore struct{ fields []zapcore.Field }

func (slogCore) Enabled(level zapcore.Level) bool { return level >= zapcore.WarnLevel }

func (c slogCore) With(fields []zapcore.Field) zapcore.Core {
	return slogCore{slices.Concat(c.fields, fields)}
}

func (c slogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c slogCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := slog.LevelError
	if entry.Level == zapcore.WarnLevel {
		level = slog.LevelWarn
	}
	attributes := attributesOf(slices.Concat(c.fields, fields))
	slog.Default().LogAttrs(context.Background(), level, entry.Message, attributes...)
	return nil
}

func attributesOf(fields []zapcore.Field) (attributes []slog.Attr) {
	values := zapcore.NewMapObjectEncoder()
	for _, f := range fields {
		f.AddTo(values)
	}
	for _, key := range slices.Sorted(maps.Keys(values.Fields)) {
		attributes = append(attributes, slog.Any(key, values.Fields[key]))
	}
	return attributes
}

func (slogCore) Sync() error { return nil }
