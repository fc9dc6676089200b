package tasktest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"

	"github.com/taskhub-go/durable/internal/executor"
)

// newLogger returns the hub's logger, which writes to the test's log. The engine logs an error with a reason whenever
// it stalls an instance or makes a dead letter, and this logger aborts the run at the first such error.
func newLogger(t *testing.T, abort context.CancelCauseFunc) *zap.Logger {
	withAlarm := zap.WrapCore(func(core zapcore.Core) zapcore.Core { return &alarmCore{Core: core, abort: abort} })
	return zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)).WithOptions(withAlarm)
}

// alarmCore aborts the run at the engine's first report of something that needs a person. It passes on the engine's
// other warnings and errors, and all that the code under test logs.
type alarmCore struct {
	zapcore.Core
	abort context.CancelCauseFunc
	// isUsers marks the logger of an orchestration, which is known by its field "orchestration".
	isUsers bool
}

func (c *alarmCore) With(fields []zapcore.Field) zapcore.Core {
	_, namesOrchestration := findField(fields, "orchestration")
	if !c.isUsers && !namesOrchestration {
		return c // The engine's own fields, such as the hub's name, say nothing in a test.
	}
	return &alarmCore{Core: c.Core.With(fields), abort: c.abort, isUsers: true}
}

func (c *alarmCore) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	switch {
	case c.isUsers:
		return c.Core.Check(e, checked)
	case e.Level >= zap.WarnLevel:
		return checked.AddCore(e, c)
	default:
		return checked
	}
}

func (c *alarmCore) Write(e zapcore.Entry, fields []zapcore.Field) error {
	reason, hasReason := findField(fields, "reason")
	failsTest := e.Level >= zap.ErrorLevel && hasReason && reason != executor.SignalFailed
	if !failsTest {
		return c.Core.Write(e, fields)
	}
	c.abort(fmt.Errorf("%s: %s", e.Message, withRemedyForTests(reason)))
	return nil
}

// findField returns the text of the first field that has this key.
func findField(fields []zapcore.Field, key string) (text string, found bool) {
	for _, f := range fields {
		if f.Key == key {
			return f.String, true
		}
	}
	return "", false
}

// withRemedyForTests replaces the end of a stall's reason, which names the worker and gives a remedy for operators.
func withRemedyForTests(reason string) string {
	if strings.HasPrefix(reason, "replay mismatch") {
		problem, _, _ := strings.Cut(reason, " (on worker ")
		return problem + "; " + nonDeterministic
	}
	if problem, _, lacksCode := strings.Cut(reason, " on worker "); lacksCode {
		return problem + "; register it, or give it a fake"
	}
	return reason
}
