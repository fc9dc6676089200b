package session

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// stallCode records in a checkpoint why the code cannot run. It reports whether that is news, and then logs it.
func (m *Manager) stallCode(c *instance.Checkpoint, stall instance.Stall) (isNews bool) {
	isNews = c.StallCode(stall)
	if isNews {
		m.cfg.Log.Error("instance stalled", zap.String("instance", c.ID()), zap.String("reason", stall.Text))
	}
	return isNews
}

// stallAsPoison stalls an instance whose code keeps killing workers. Its Wake becomes a dead letter, so that the code
// runs again only when an operator says so.
func (t *turn) stallAsPoison(ctx context.Context) error {
	t.manager.stallCode(t.checkpoint, instance.StallForKillingWorkers())
	wake := controlqueue.Route(t.store.Hub, t.checkpoint.NewWake())
	return t.store.Queues.SendAsDeadLetter(ctx, wake, executor.ErrKillsWorkers.Error(), nil)
}

// stallForExecutor returns the stall for an error by which an executor says that it cannot run the code just now.
func stallForExecutor(err error) (_ instance.Stall, stalls bool) {
	if errors.Is(err, executor.ErrKillsWorkers) {
		return instance.StallForKillingWorkers(), true
	}
	if unavailable, ok := errors.AsType[executor.UnavailableError](err); ok {
		return instance.StallFor(string(unavailable)), true
	}
	return instance.Stall{}, false
}

// stallForMissingCode words the stall of an orchestration or an entity that this worker does not have.
func (m *Manager) stallForMissingCode(what string) instance.Stall {
	text := fmt.Sprintf("%s is not registered on worker %s; deploy code that has it", what, m.cfg.WorkerID)
	return instance.StallFor(text)
}

// setAside deals with the messages of an instance whose record is corrupt. If the head can be read, the status then
// says so, and the instance can still be terminated.
func (m *Manager) setAside(ctx context.Context, id string, batch []*queue.Delivery, reason string) error {
	r, err := m.store.LoadHead(ctx, id)
	if err == nil && r.IsLive() {
		stall := instance.StallFor(reason + "; repair the store and retry its dead letters, or terminate it")
		err = m.store.Amend(ctx, r, func(c *instance.Checkpoint) { m.stallCode(c, stall) })
	}
	// A history that seems corrupt may be in the form of a later release, which only the head tells.
	if err != nil && !instance.IsCorrupt(err) {
		return err
	}
	for _, d := range batch {
		if err := control.TerminateOrDeadLetter(ctx, m.store, d, reason); err != nil {
			return err
		}
	}
	return nil
}
