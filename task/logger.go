package task

import (
	"context"
	"log/slog"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/taskhub-go/durable/internal/logging"
)

// Logger returns the worker's logger, scoped to the instance and silent during
// replay. A line may still repeat if its episode could not be committed.
func (c *Context) Logger() *zap.Logger {
	x := c.x
	x.enter()
	if x.userLog == nil {
		onlyLive := zap.WrapCore(func(core zapcore.Core) zapcore.Core { return liveCore{core, x} })
		log := x.log.WithOptions(onlyLive)
		x.userLog = log.With(zap.String("instance", c.InstanceID()), zap.String("orchestration", x.start.Name))
	}
	return x.userLog
}

// liveCore drops what is logged outside a new episode.
type liveCore struct {
	zapcore.Core
	x *execution
}

func (c liveCore) With(fields []zapcore.Field) zapcore.Core {
	return liveCore{c.Core.With(fields), c.x}
}

func (c liveCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.x.live {
		return checked
	}
	return c.Core.Check(entry, checked)
}

// Slog is [Context.Logger] for package slog. It writes to the hub's logger or, if the hub was given none, to
// [slog.Default].
func (c *Context) Slog() *slog.Logger {
	x := c.x
	x.enter()
	if x.userSlog == nil {
		log := slog.New(liveHandler{logging.Handler(x.log), x})
		x.userSlog = log.With(slog.String("instance", c.InstanceID()), slog.String("orchestration", x.start.Name))
	}
	return x.userSlog
}

// liveHandler drops what is logged outside a new episode.
type liveHandler struct {
	slog.Handler
	x *execution
}

func (h liveHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.x.live && h.Handler.Enabled(ctx, level)
}

func (h liveHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	return liveHandler{h.Handler.WithAttrs(attributes), h.x}
}

func (h liveHandler) WithGroup(name string) slog.Handler {
	return liveHandler{h.Handler.WithGroup(name), h.x}
}
