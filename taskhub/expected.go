package taskhub

import (
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
)

// Expected names the run of an instance that a caller has seen, and means to act on. A call that has it in its options
// fails with [ErrInvalid], and changes nothing, if the ID has been given to another run meanwhile. Take its fields from
// the instance's status. A field that is empty allows any run.
//
// A start or a restart that is repeated with the same Key succeeds as before.
type Expected struct {
	// Incarnation identifies a run. It changes when the instance is replaced, as by a restart.
	Incarnation string
	// ExecutionID also changes when the instance is rewound, is reset or continues as new. Only a start, a restart, a
	// rewind, a reset and a purge take it. The other calls send something to a live instance, which may continue as new
	// at any moment.
	ExecutionID string

	_ growing
}

// checkForLive is for the calls that send something to a live instance.
func (e Expected) checkForLive() error {
	if e.ExecutionID != "" {
		return limit.Refuse("a live instance may continue as new at any moment, so this call cannot expect an " +
			"execution; set only Expect.Incarnation")
	}
	return nil
}

func (e Expected) forEngine() outcome.Expected {
	return outcome.Expected{Incarnation: e.Incarnation, ExecutionID: e.ExecutionID}
}
