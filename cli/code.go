package cli

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/cli/internal/samples"
	"github.com/taskhub-go/durable/task"
)

// hasNoCode reports whether the program has no functions to run, of its own or from the samples.
func (a *app) hasNoCode(withSamples samples.Set) bool {
	return a.reg == nil && a.options.Setup == nil && withSamples == samples.None
}

func (a *app) registryOrEmpty() *task.Registry {
	if a.reg == nil {
		return task.NewRegistry()
	}
	return a.reg
}

// setUpCode returns the program's functions with the chosen samples, and what to call once none of them runs any more.
func (a *app) setUpCode(ctx context.Context, withSamples samples.Set) (_ *task.Registry, cleanup func(), _ error) {
	reg := a.registryOrEmpty()
	cleanup, err := a.callSetup(ctx, reg)
	if err != nil {
		return nil, nil, fmt.Errorf("set up the worker: %w", err)
	}
	samples.Register(reg, withSamples)
	return reg, cleanup, nil
}

// callSetup calls [Options.Setup], if there is one. An interrupt cancels Setup's context only until Setup returns,
// because what Setup has opened must last through the drain.
func (a *app) callSetup(ctx context.Context, reg *task.Registry) (cleanup func(), _ error) {
	if a.options.Setup == nil {
		return func() {}, nil
	}
	setupCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ignoreInterrupts := context.AfterFunc(ctx, cancel)
	ownCleanup, err := a.options.Setup(context.WithValue(setupCtx, loggerKey{}, a.log), reg)
	ignoreInterrupts()
	if err != nil {
		cancel()
		return nil, err
	}
	return func() {
		if ownCleanup != nil {
			ownCleanup()
		}
		cancel()
	}, nil
}

type loggerKey struct{}

// Logger returns the command's logger, given the context of [Options.Setup]. That logger follows the flags --log-level
// and --log-format. For any other context, Logger returns one that logs nothing.
func Logger(ctx context.Context) *zap.Logger {
	if log, found := ctx.Value(loggerKey{}).(*zap.Logger); found {
		return log
	}
	return zap.NewNop()
}
