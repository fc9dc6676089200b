// Package logging has the logger of a program that has not chosen one.
package logging

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Default returns a logger that passes warnings and errors on to whatever [slog.Default] is at the time.
func Default() *zap.Logger { return zap.New(slogCore{}) }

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
	values := zapcore.NewMapObjectEncoder()
	for _, f := range slices.Concat(c.fields, fields) {
		f.AddTo(values)
	}
	var attributes []slog.Attr
	for _, key := range slices.Sorted(maps.Keys(values.Fields)) {
		attributes = append(attributes, slog.Any(key, values.Fields[key]))
	}
	slog.Default().LogAttrs(context.Background(), level, entry.Message, attributes...)
	return nil
}

func (slogCore) Sync() error { return nil }
