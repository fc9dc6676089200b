package taskhub

import "github.com/taskhub-go/durable/internal/outcome"

// Expected names the run of an instance that a caller has seen, and means to act on. A call that has it in its options
// fails with [ErrInvalid], and changes nothing, if the ID has been given to another run meanwhile. Take its fields from
// the instance's status. A field that is empty allows any run.
//
// An event or a request may still be on its way when its call returns. If the run is replaced before it arrives, it is
// dropped, and so never reaches another run. A start or a restart that is repeated with the same Key succeeds as
// before.
type Expected struct {
	// Incarnation changes when the instance is replaced, as by a restart.
	Incarnation string
	// ExecutionID also changes when the instance is rewound or continues as new.
	ExecutionID string

	_ growing
}

func (e Expected) forEngine() outcome.Expected {
	return outcome.Expected{Incarnation: e.Incarnation, ExecutionID: e.ExecutionID}
}
