package task

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/petermattis/goid"
)

// goroutineGuard keeps the goroutines that an orchestration has started itself out of its
// execution. They would race with the branches, which can kill the whole process.
type goroutineGuard struct {
	// running is the goroutine of the branch whose turn it is, or zero.
	running atomic.Int64
	once    sync.Once
	broken  chan struct{}
}

// enter comes first in every call that an orchestration can make. On any goroutine
// but that of the running branch it stalls the execution, and ends the goroutine.
func (x *execution) enter() {
	g := &x.guard
	if g.running.Load() != goid.Get() {
		g.once.Do(func() { close(g.broken) })
		runtime.Goexit()
	}
}

func (g *goroutineGuard) isBroken() bool {
	select {
	case <-g.broken:
		return true
	default:
		return false
	}
}

// Broken implements [executor.Breakable].
func (x *execution) Broken() <-chan struct{} { return x.guard.broken }
