package task

import (
	"iter"
	"maps"
	"runtime"
	"slices"
	"strconv"

	"github.com/petermattis/goid"

	"github.com/taskhub-go/durable/internal/ids"
)

// branch is a coroutine of an execution. The first branch runs the orchestration's function.
//
// Only one branch runs at a time. It runs until it calls block, and is resumed once something has woken it. Woken
// branches run in the order of their waking, which depends on the history alone.
type branch struct {
	x *execution

	// The execution calls resume and stop, and the branch calls yield. They come from [iter.Pull].
	resume    func() (struct{}, bool)
	stop      func()
	yield     func(struct{}) bool
	goroutine int64
	// woken says that the branch is in the execution's list of woken branches.
	woken bool
	// idleIn holds the lists of event waiters in which the branch counts as idle.
	idleIn []*eventWaiters
	// candidates is the memory that the branch's calls of First share, since each may have thousands of futures.
	candidates []*promise

	// section holds the locks that the branch has taken, or that its parent held when it started the branch.
	section *section
	// calls lists the branch's calls of children and entities. Some may be done.
	calls []*call

	// path names the branch by its place in the tree of branches, and so does not depend on when the branch began.
	path string
	// children counts the branches that this one has started, and newIDs its calls of NewID.
	children, newIDs int
}

// waiters lists the branches to run again when something changes. Each branch then checks for itself whether it can go
// on, so waking one in vain does no harm.
type waiters []*branch

func (w *waiters) add(b *branch) {
	isLastAlready := len(*w) > 0 && (*w)[len(*w)-1] == b
	if !isLastAlready {
		*w = append(*w, b)
	}
}

func (w *waiters) wake() {
	for _, b := range *w {
		if !b.woken {
			b.woken = true
			b.endIdling()
			b.x.woken = append(b.x.woken, b)
		}
	}
	*w = nil
}

// spawn starts a branch, and runs it until it blocks.
func (x *execution) spawn(fn func()) {
	if x.closed {
		runtime.Goexit() // The caller is a deferred function that Close is running.
	}
	b := &branch{x: x}
	if parent := x.current; parent != nil {
		parent.children++
		b.section = parent.section
		b.path = ids.Derive(parent.path, strconv.Itoa(parent.children))
	}
	number := x.spawned
	x.spawned++
	x.branches[number] = b
	b.resume, b.stop = iter.Pull(func(yield func(struct{}) bool) {
		b.yield = yield
		b.run(number, fn)
	})
	x.switchTo(b)
}

// run is the body of the branch's goroutine. It fails the execution if fn does not return.
func (b *branch) run(number int, fn func()) {
	x := b.x
	b.goroutine = goid.Get()
	x.guard.running.Store(b.goroutine)
	returned := false
	defer func() {
		panicValue := recover()
		switch {
		case x.closed: // Close has ended the branch, and the execution has no further outcome.
		case returned:
			delete(x.branches, number)
		case panicValue != nil:
			x.finish(storedValue{}, panicFailure(panicValue), nil)
		default:
			// The function has called runtime.Goexit, which iter.Pull would pass on to the worker's goroutine. So the
			// branch parks here until Close.
			x.finish(storedValue{}, panicFailure("the orchestration called runtime.Goexit"), nil)
			b.yield(struct{}{})
		}
	}()
	fn()
	returned = true
}

// switchTo runs a branch until it blocks or ends.
func (x *execution) switchTo(b *branch) {
	caller := x.current
	b.endIdling()
	x.setCurrent(b)
	b.resume()
	x.setCurrent(caller)
}

// setCurrent notes which branch is running. With nil, none is.
func (x *execution) setCurrent(b *branch) {
	x.current = b
	if b == nil {
		x.guard.running.Store(0)
	} else {
		x.guard.running.Store(b.goroutine)
	}
}

// runWoken runs the woken branches in order, until none is left.
func (x *execution) runWoken() {
	for len(x.woken) > 0 && !x.hasStopped() {
		b := x.woken[0]
		x.woken = x.woken[1:]
		b.woken = false
		x.switchTo(b)
	}
}

// block parks the current branch until ready reports true. It calls ready again whenever one of the lists is woken.
func (x *execution) block(ready func() bool, lists ...*waiters) {
	b := x.current
	for !ready() {
		for _, list := range lists {
			list.add(b)
		}
		b.park()
	}
}

// parkForGood parks the current branch until Close ends it. It does not return.
func (x *execution) parkForGood() {
	x.block(func() bool { return false })
}

// park returns when the branch is resumed. If the execution is closed, park ends the branch with Goexit, because users'
// code could recover from a panic.
func (b *branch) park() {
	if b.x.closed {
		runtime.Goexit()
	}
	resumed := b.yield(struct{}{})
	if !resumed {
		runtime.Goexit()
	}
}

// Close implements [executor.Execution]. It ends the branches, the latest first. Their deferred functions run, but
// nobody collects the steps that those take, and their logger is silent.
func (x *execution) Close() {
	if x.closed {
		return
	}
	x.closed = true
	numbers := slices.Sorted(maps.Keys(x.branches))
	for _, number := range slices.Backward(numbers) {
		b := x.branches[number]
		x.setCurrent(b)
		// A coroutine's Goexit also ends the goroutine that has called stop, so the call gets a goroutine of its own.
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			b.stop()
		}()
		<-stopped
	}
}
