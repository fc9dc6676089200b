package task

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/petermattis/goid"
)

// goroutineGuard keeps an execution from being used by goroutines that the orchestration has started with a go
// statement. Those would race with the branches, and such a race can kill the whole process.
type goroutineGuard struct {
	// running is the goroutine of the branch whose turn it is, or zero.
	running atomic.Int64
	// broken is closed, once, when another goroutine has tried to use the execution.
	broken chan struct{}
	once   sync.Once
}

// enter comes first in every call that an orchestration can make. On any goroutine
// but that of the running branch it stalls the execution, and ends the goroutine.
func (x *execution) enter() {
	g := &x.guard
	running := g.running.Load()
	if running == goid.Get() {
		return
	}
	if running != 0 && inPulledSequence() {
		return
	}
	g.once.Do(func() { close(g.broken) })
	runtime.Goexit()
}

// inPulledSequence reports whether the caller runs under [iter.Pull] or [iter.Pull2]. Such a sequence has a
// goroutine of its own, but runs only while the branch that pulls it waits.
func inPulledSequence() bool {
	stack := make([]uintptr, 1024)
	depth := runtime.Callers(0, stack)
	frames := runtime.CallersFrames(stack[:depth])
	for {
		frame, more := frames.Next()
		if strings.HasPrefix(frame.Function, "iter.Pull") {
			return true
		}
		if !more {
			return false
		}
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
