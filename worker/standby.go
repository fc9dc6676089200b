package worker

import (
	"context"
	"sync"
	"sync/atomic"
)

// appState says whether the worker's app is the one that may run work. The partition
// manager sets it from the app lease. It starts inactive, until the lease has been read.
type appState struct {
	isActive atomic.Bool

	mu sync.Mutex
	// changed is closed and replaced whenever isActive is set.
	changed chan struct{}
}

func newAppState() *appState { return &appState{changed: make(chan struct{})} }

func (a *appState) active() bool { return a.isActive.Load() }

func (a *appState) set(active bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.isActive.Store(active)
	close(a.changed)
	a.changed = make(chan struct{})
}

// await waits until the state is the wanted one. It reports false if ctx ends first.
func (a *appState) await(ctx context.Context, active bool) bool {
	for ctx.Err() == nil {
		a.mu.Lock()
		reached, changed := a.active() == active, a.changed
		a.mu.Unlock()
		if reached {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// whileActive calls run once for each period in which the app is active, until ctx ends.
// The context of run ends with the period, and the next call waits for run to return.
func (a *appState) whileActive(ctx context.Context, run func(context.Context)) {
	for a.await(ctx, true) {
		period, end := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() { run(period) })
		a.await(ctx, false)
		end()
		running.Wait()
	}
}
