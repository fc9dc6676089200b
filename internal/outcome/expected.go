package outcome

import (
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// ErrOtherIncarnation refuses a call that expects an instance which has been replaced.
var ErrOtherIncarnation = limit.Refuse(
	"another instance has taken this ID since you saw it, so nothing was done; look at it again first")

// Expected names the run of an instance that a client has seen, and means to act on. The zero Expected allows any run.
type Expected struct {
	Incarnation, ExecutionID string
}

// Check refuses an instance that is another run. It must be called on the record that a write is conditional on, so
// that nothing can come in between. An ID without an instance passes, since each call has its own answer to that.
func (e Expected) Check(in tracking.Instance) error {
	switch {
	case in.Status == "":
		return nil
	case e.Incarnation != "" && e.Incarnation != in.Incarnation:
		return ErrOtherIncarnation
	case e.ExecutionID != "" && e.ExecutionID != in.ExecutionID:
		return limit.Refuse(
			"it has continued as new, or been reset or rewound since you saw it, so nothing was done; " +
				"look at it again first")
	default:
		return nil
	}
}
