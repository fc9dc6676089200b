package worker

import (
	"context"
	"sync"

	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/storage"
)

// runActivities takes only as many work items as it can run at once, so that the
// rest stay free for other workers. It returns when they are done, or patience ends.
func (w *Worker) runActivities() {
	var running sync.WaitGroup
	receiver := mail.Receiver{
		Deliver: func(d *mail.Delivery) { running.Go(func() { w.dispatch(d) }) },
		Wants: func(name string) bool {
			_, known := w.code.Activity(name, "")
			return known && !w.abandoned.full.Load()
		},
	}
	w.app.whileActive(w.fetch, func(ctx context.Context) {
		w.holder.Read(ctx, w.cleanup, storage.WorkItems, w.budget, receiver)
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
