package worker

import (
	"context"
	"time"
)

// gateWait is how long an activity waits at its gate before it is left for other workers.
const gateWait = 5 * time.Second

// gate bounds the activities of one name. The zero gate lets all through.
type gate struct {
	running chan struct{}
	present chan struct{} // those that run or wait
}

// newGates lets those that wait take up half of the worker's slots at most, so
// that a backlog of one name leaves room for the others.
func newGates(limits map[string]int, slots int) map[string]gate {
	gates := map[string]gate{}
	for name, limit := range limits {
		limit = min(limit, slots)
		gates[name] = gate{make(chan struct{}, limit), make(chan struct{}, limit+max(slots-limit, 0)/(2*len(limits)))}
	}
	return gates
}

// enter reports whether the activity has had to wait, and whether it may run. If it may, the caller calls leave after it.
func (g gate) enter(ctx context.Context) (leave func(), waited, ok bool) {
	if g.running == nil {
		return func() {}, false, true
	}
	select {
	case g.present <- struct{}{}:
	default:
		return nil, false, false
	}
	select {
	case g.running <- struct{}{}:
		return g.leave, false, true
	default:
	}
	select {
	case g.running <- struct{}{}:
		return g.leave, true, true
	case <-time.After(gateWait):
	case <-ctx.Done():
	}
	<-g.present
	return nil, true, false
}

func (g gate) leave() {
	<-g.running
	<-g.present
}
