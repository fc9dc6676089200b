package control

import (
	"context"

	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/tracking"
)

// maxExplainedOthers bounds the children and entities that an explanation reads.
const maxExplainedOthers = 20

// Explain returns what an instance is waiting for. It fails with outcome.ErrNotFound.
func Explain(ctx context.Context, s *commit.Store, id string) ([]tracking.Wait, error) {
	r, err := s.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	if !r.Exists() {
		return nil, outcome.ErrNoInstance
	}
	waits := r.Waits()
	reads := 0
	for i := range waits {
		if waits[i].InstanceID != "" && reads < maxExplainedOthers {
			reads++
			explainOther(ctx, s, id, &waits[i])
		}
	}
	return waits, nil
}

// explainOther adds to a wait what holds up its child or its entity. That is only a help, so an error is ignored.
func explainOther(ctx context.Context, s *commit.Store, waiterID string, wait *tracking.Wait) {
	other, err := s.LoadHead(ctx, wait.InstanceID)
	if err != nil {
		return
	}
	wait.Stalled = other.Instance().Stalled
	// The waiter's own lock does not hold up its operations.
	holder, _ := other.LockHolder()
	if wait.For == tracking.ForLock || holder.InstanceID != waiterID {
		wait.Holder = holder.InstanceID
	}
}
