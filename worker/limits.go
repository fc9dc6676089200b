package worker

import (
	"context"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/session/control"
)

// declareInterval is how often, at most, a worker looks for limits that have been added to its registry, or tries again
// to store them.
const declareInterval = 2 * time.Second

// declareLimits stores the bounds of the worker's limits in the hub, until ctx ends. It stores each only once, so that
// in a rolling deploy the old workers do not undo what the new ones have declared.
func (w *Worker) declareLimits(ctx context.Context) {
	declared := map[string]flow.Bound{}
	failedBefore := false
	for {
		bounds := w.cfg.Registry.Limits()
		maps.DeleteFunc(bounds, func(name string, _ flow.Bound) bool {
			_, isDeclared := declared[name]
			return isDeclared
		})
		if len(bounds) > 0 {
			err := w.declare(ctx, bounds, failedBefore)
			if err == nil {
				maps.Copy(declared, bounds)
			} else if !failedBefore && ctx.Err() == nil {
				w.cfg.Log.Warn("cannot store the bounds of limits; retrying", zap.Error(err))
			}
			failedBefore = err != nil
		}
		if err := poll.Sleep(ctx, max(declareInterval, w.cfg.MaxPollInterval)); err != nil {
			return
		}
	}
}

// declare wakes the keys of the limits that it changes. After a try that failed it wakes all, since that try may have
// changed them.
func (w *Worker) declare(ctx context.Context, bounds map[string]flow.Bound, wakeAll bool) error {
	return control.ChangeLimits(ctx, w.cfg.Store, func(settings map[string]flow.Setting) (changed []string) {
		for name, bound := range bounds {
			setting := settings[name]
			if wakeAll || setting.Declared == nil || *setting.Declared != bound {
				setting.Declared = &bound
				settings[name] = setting
				changed = append(changed, name)
			}
		}
		return changed
	})
}
