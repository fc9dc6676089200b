package limit

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

type pinKey struct{}

// Pin returns a context whose client calls change an instance only while it is the run that to names.
func Pin(ctx context.Context, to history.Address) context.Context {
	return context.WithValue(ctx, pinKey{}, to)
}

// CheckPin is called on the record that a write is conditional on, so that nothing can come in between.
func CheckPin(ctx context.Context, in tracking.Instance) error {
	to, _ := ctx.Value(pinKey{}).(history.Address)
	switch {
	case to.Incarnation == "" || to.InstanceID != in.ID:
		return nil
	case to.Incarnation != in.Incarnation:
		return Refuse("another instance has taken this ID since you saw it, so nothing was done; look at it again first")
	case to.ExecutionID != "" && to.ExecutionID != in.ExecutionID:
		return Refuse("it has been rewound since you saw it, so nothing was done; look at it again first")
	default:
		return nil
	}
}
