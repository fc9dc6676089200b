package taskhub

import "context"

type hubKey struct{}

// From returns the hub whose worker runs an activity, given the activity's context. So an activity can start or signal
// other instances. From returns nil for a context that has no hub.
func From(ctx context.Context) *Hub {
	h, _ := ctx.Value(hubKey{}).(*Hub)
	return h
}

// NewContext returns a context in which [From] finds h. A test that calls an activity's function directly needs one.
func NewContext(ctx context.Context, h *Hub) context.Context {
	return context.WithValue(ctx, hubKey{}, h)
}
