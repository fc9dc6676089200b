package commit

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// LoadVacant returns the settled record of an ID that has no instance, for a caller that commits a whole instance to it
// at once. Start stands for that instance. It fails with an *outcome.Exists if the ID is taken or reserved.
//
// Without transactions it leaves a stub of the status row, so that the doctor finds whatever a crash leaves.
func (s *Store) LoadVacant(ctx context.Context, start history.Message) (r *Loaded, err error) {
	if s.Hub.CommitsAtomically() {
		r, err = s.LoadHead(ctx, start.To.InstanceID)
	} else {
		r, err = stepwise{s}.loadForStart(ctx, start)
	}
	if err != nil {
		return nil, err
	}
	if err := r.CheckStart(start, false, outcome.Expected{}); err != nil {
		return nil, err
	}
	if r.IsReserved(s.Hub.Now()) {
		return nil, &outcome.Exists{Instance: instance.Pending(start)}
	}
	return r, nil
}
