package worker

import (
	"context"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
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
			err := w.declare(ctx, bounds)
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

func (w *Worker) declare(ctx context.Context, bounds map[string]flow.Bound) error {
	return control.ChangeLimits(ctx, w.cfg.Store, func(settings map[string]flow.Setting) (changed []string) {
		for name, bound := range bounds {
			setting := settings[name]
			if setting.Declared == nil || *setting.Declared != bound {
				setting.Declared = &bound
				settings[name] = setting
				changed = append(changed, name)
			}
		}
		return changed
	})
}

// finishLimitChanges makes up for those who were cut off while they changed a limit, until ctx ends. Of all the
// workers, the holder of the first partition does that.
func (w *Worker) finishLimitChanges(ctx context.Context) {
	for {
		select {
		case board := <-w.limitBoards:
			if w.cfg.Store.Queues.Reads(storage.Control(0)) {
				_ = control.FinishLimitChanges(ctx, w.cfg.Store, board.Limits) // The next board brings another try.
			}
		case <-ctx.Done():
			return
		}
	}
}
