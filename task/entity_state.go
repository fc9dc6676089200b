package task

import (
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/payload"
)

// Each operation gets the state as if that had been stored and read back, so its outcome does not depend on the batch
// that it is in. Where a copy in memory gives the same value, the state is encoded only once, at the end of the batch.

// decodedState is a state that has not been encoded yet.
type decodedState[S any] struct{ snapshot payload.Snapshot[S] }

// Encode implements [executor.State].
func (s decodedState[S]) Encode() (history.Payload, error) {
	return s.snapshot.Encode("the state")
}

// openState returns a value of the state for an operation to change.
func openState[S any](state executor.State) (S, error) {
	if decoded, ok := state.(decodedState[S]); ok {
		return decoded.snapshot.Value(), nil
	}
	stored, err := state.Encode()
	if err != nil {
		var zero S
		return zero, err
	}
	// The state is written back, so a field that S lacks would be lost for good.
	return payload.DecodeState[S]("the state", stored)
}

// closeState returns the state that an operation has left. It fails if that cannot be stored.
func closeState[S any](value S) (executor.State, error) {
	if snapshot, sure := payload.TakeSnapshot(value); sure {
		return decodedState[S]{snapshot}, nil
	}
	stored, err := payload.Encode("the state", value)
	return executor.StoredState{Payload: stored}, err
}
