package task

import (
	"fmt"
	"iter"
	"maps"
	"runtime"
	"slices"
	"strconv"

	"github.com/petermattis/goid"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// Go runs fn beside its caller, as a branch of the same orchestration with the
// same history. The branch starts at once, and Go returns when it first waits.
//
// Branches take turns: one runs until it waits on a future, in an order that is
// the same on replay, so they can share variables without locks. A panic in any
// fails the orchestration, and all end when the orchestration's function returns.
//
// Canceling the future cancels the context that fn was given. The future then
// still reports what fn returns.
func Go[T any](ctx *Context, fn func(*Context) (T, error)) *Future[T] {
	x := ctx.x
	f := &Future[T]{p: ctx.promise("branch"), decoded: true}
	if len(x.branches) > limit.Branches {
		f.p.refuse(fmt.Errorf("%d branches are running already; use task.Map with a limit, or divide the work among children", limit.Branches))
	}
	if f.p.done {
		return f
	}
	own := &Context{x, &scope{shielded: ctx.scope.shielded}}
	f.p.onCancel = own.scope.cancel
	x.spawn(func() {
		var err error
		f.value, err = fn(own)
		if s := x.current.section; s != nil && s.owner == x.current {
			s.release()
		}
		// What it leaves open must stay within reach of a cancel.
		for _, p := range own.scope.open {
			ctx.scope.add(p)
		}
		own.scope = ctx.scope
		f.p.settle(storedValue{}, err)
	})
	x.block(func() bool { return x.end == nil && x.stalled == nil }) // the branch may have panicked or stalled
	return f
}

// Map runs fn on each item in a branch of its own, at most n at a time, and
// yields the item's position and its finished future in the order of finishing.
//
//	for i, f := range task.Map(ctx, paths, 8, count) {
//		words, err := f.Await()
//		…
//	}
//
// The next item starts when the loop's body returns. Leaving the loop starts no
// more, and cancels the branches that are running without waiting for them.
func Map[In, Out any](ctx *Context, items []In, n int, fn func(*Context, In) (Out, error)) iter.Seq2[int, *Future[Out]] {
	return func(yield func(int, *Future[Out]) bool) {
		ctx.x.enter()
		var finished []int
		var loop waiters
		running, next := map[int]*Future[Out]{}, 0
		for range items {
			for ; next < len(items) && len(running) < max(n, 1); next++ {
				i, f := next, &Future[Out]{}
				if n < 1 {
					f.p = ctx.promise("task.Map")
					f.p.refuse(fmt.Errorf("its limit is %d; allow at least 1 item at a time", n))
				} else {
					f = Go(ctx, func(ctx *Context) (Out, error) { return fn(ctx, items[i]) })
				}
				running[i] = f
				f.p.whenDone(func() {
					finished = append(finished, i)
					loop.wake()
				})
			}
			ctx.x.block(func() bool { return len(finished) > 0 }, &loop)
			i, f := finished[0], running[finished[0]]
			finished = finished[1:]
			delete(running, i)
			if !yield(i, f) {
				break
			}
		}
		for _, i := range slices.Sorted(maps.Keys(running)) {
			running[i].Cancel()
		}
	}
}

// branch is a coroutine of an execution. The first runs the orchestration's function.
type branch struct {
	x         *execution
	resume    func() (struct{}, bool)
	stop      func()
	yield     func(struct{}) bool
	goroutine int64
	woken     bool // it is in the execution's queue
	// section is the one that it took, or that the branch that started it was in.
	section *section
	// calls are its calls of children and entities; some may be done.
	calls []*call
	// path names it by its place among the branches, whenever it began.
	path            string
	started, newIDs int
}

// waiters are branches to run again when something changes. Each then looks for
// itself whether it can go on, so one that is woken in vain does no harm.
type waiters []*branch

func (w *waiters) wake() {
	for _, b := range *w {
		if !b.woken {
			b.woken, b.x.woken = true, append(b.x.woken, b)
		}
	}
	*w = nil
}

// spawn starts a branch, and runs it until it blocks.
func (x *execution) spawn(fn func()) {
	if x.evicted {
		runtime.Goexit()
	}
	b, number := &branch{x: x}, x.spawned
	if parent := x.current; parent != nil {
		parent.started++
		b.section, b.path = parent.section, ids.Derive(parent.path, strconv.Itoa(parent.started))
	}
	x.spawned++
	x.branches[number] = b
	b.resume, b.stop = iter.Pull(func(yield func(struct{}) bool) {
		b.yield, b.goroutine = yield, goid.Get()
		x.guard.running.Store(b.goroutine)
		returned := false
		defer func() {
			switch r := recover(); {
			case x.evicted:
			case returned:
				delete(x.branches, number)
			case r != nil:
				x.finish(storedValue{}, panicFailure(r), nil)
			default:
				// The function called runtime.Goexit, which iter.Pull would pass on to
				// the worker's goroutine. Park here instead, until Close.
				x.finish(storedValue{}, panicFailure("the orchestration called runtime.Goexit"), nil)
				yield(struct{}{})
			}
		}()
		fn()
		returned = true
	})
	x.switchTo(b)
}

func (x *execution) switchTo(b *branch) {
	caller := x.current
	x.setCurrent(b)
	b.resume()
	x.setCurrent(caller)
}

// setCurrent gives the turn to a branch, or with nil to none.
func (x *execution) setCurrent(b *branch) {
	x.current = b
	if b == nil {
		x.guard.running.Store(0)
	} else {
		x.guard.running.Store(b.goroutine)
	}
}

// runWoken gives each branch that has been woken its turn, until none is left.
func (x *execution) runWoken() {
	for len(x.woken) > 0 && x.end == nil && x.stalled == nil {
		b := x.woken[0]
		x.woken, b.woken = x.woken[1:], false
		x.switchTo(b)
	}
}

// block parks the current branch until ready reports true. It asks again
// whenever one of the lists is woken.
func (x *execution) block(ready func() bool, on ...*waiters) {
	for b := x.current; !ready(); {
		for _, w := range on {
			if n := len(*w); n == 0 || (*w)[n-1] != b {
				*w = append(*w, b)
			}
		}
		if x.evicted || !b.yield(struct{}{}) {
			runtime.Goexit() // unlike a panic, no recover can see it
		}
	}
}

// Close implements [executor.Execution]. Deferred functions run, but nobody
// collects the steps that they take, and their logger is silent.
func (x *execution) Close() {
	if x.evicted {
		return
	}
	x.evicted = true
	for _, number := range slices.Backward(slices.Sorted(maps.Keys(x.branches))) {
		x.setCurrent(x.branches[number])
		// The coroutine's Goexit ends the goroutine that stops it too.
		done := make(chan struct{})
		go func() {
			defer close(done)
			x.current.stop()
		}()
		<-done
	}
}
