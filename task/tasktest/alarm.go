package tasktest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/taskhub-go/durable/internal/executor"
)

// alarmCore ends the run at the engine's first report of something that needs a
// person. It passes on warnings, and all that the code under test logs.
type alarmCore struct {
	zapcore.Core
	abort context.CancelCauseFunc
	users bool
}

func (c *alarmCore) With(fields []zapcore.Field) zapcore.Core {
	users := slices.ContainsFunc(fields, func(f zapcore.Field) bool { return f.Key == "orchestration" })
	if !users && !c.users {
		return c
	}
	return &alarmCore{c.Core.With(fields), c.abort, true}
}

func (c *alarmCore) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	switch {
	case c.users:
		return c.Core.Check(e, checked)
	case e.Level >= zap.WarnLevel:
		return checked.AddCore(e, c)
	default:
		return checked
	}
}

func (c *alarmCore) Write(e zapcore.Entry, fields []zapcore.Field) error {
	i := slices.IndexFunc(fields, func(f zapcore.Field) bool { return f.Key == "reason" })
	if e.Level < zap.ErrorLevel || i < 0 || fields[i].String == executor.SignalFailed {
		return c.Core.Write(e, fields)
	}
	// The remedies that follow the name of the worker are for operators.
	reason := fields[i].String
	if problem, _, _ := strings.Cut(reason, " (on worker "); strings.HasPrefix(problem, "replay mismatch") {
		reason = problem + "; " + nonDeterministic
	} else if problem, _, lacking := strings.Cut(reason, " on worker "); lacking {
		reason = problem + "; register it, or give it a fake"
	}
	c.abort(fmt.Errorf("%s: %s", e.Message, reason))
	return nil
}
