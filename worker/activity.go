package worker

import (
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/workitem"
)

// activityBytes bounds the inputs of the activities that run at a time.
const activityBytes = 256 << 20

// runActivities takes only as many work items as it can run at once, so that the
// rest stay free for other workers. It returns when they are done, or patience ends.
func (w *Worker) runActivities() {
	var running sync.WaitGroup
	budget := poll.NewBudget(w.cfg.MaxActivities, activityBytes)
	w.holder.Read(w.fetch, w.cleanup, storage.WorkItems, budget, func(d *mail.Delivery) {
		running.Go(func() { w.dispatch(d) })
	})

	// Go cannot end a goroutine, so one that ignores its context is left behind, and this one with it.
	drained := make(chan struct{})
	go func() {
		running.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-w.patience.Done():
	}
}

func (w *Worker) dispatch(d *mail.Delivery) {
	office := w.cfg.Office
	activity, known := w.cfg.Executor.Activity(d.Event.Name)
	switch {
	case !known:
		if d.Tries == 0 {
			w.cfg.Log.Warn("activity is not registered; leaving it for another worker", activityFields(d)...)
		}
		workitem.Unknown(w.cleanup, office, d, w.cfg.ID)
	case d.Convicted():
		workitem.Bury(w.cleanup, office, d)
	default:
		done, err := w.holder.Watch(w.fetch, d)
		if err != nil {
			office.HandBack(w.cleanup, d)
			return
		}
		defer done()
		w.execute(activity, d)
	}
}

func (w *Worker) execute(activity executor.Activity, d *mail.Delivery) {
	ctx, cancel := d.WithLock(w.work)
	defer cancel()
	// These stand if the activity calls runtime.Goexit, and so never returns.
	result, failure := history.Payload{}, executor.Failure(executor.Panic, "the activity called runtime.Goexit")
	defer func() {
		if failure != nil && ctx.Err() != nil {
			w.cfg.Office.HandBack(w.cleanup, d) // it was interrupted, which is not its failure
		} else {
			workitem.Complete(w.cleanup, w.cfg.Office, d, result, failure)
		}
	}()
	if result, failure = activity(ctx, d.Message); failure != nil && failure.Stack != "" {
		w.cfg.Log.Error("activity panicked", append(activityFields(d), zap.String("stack", failure.Stack))...)
	}
}

func activityFields(d *mail.Delivery) []zap.Field {
	return []zap.Field{zap.String("instance", d.To.InstanceID), zap.String("activity", d.Event.Name)}
}
