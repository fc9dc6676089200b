package task

import (
	"fmt"
	"iter"
	"maps"
	"slices"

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
	p := ctx.newPromise("branch")
	future := &Future[T]{p: p, decoded: true} // A branch's result never passes through JSON.
	if len(x.branches) > limit.Branches {
		p.refuse(fmt.Errorf(
			"%d branches are running already; use task.Map with a limit, or divide the work among children",
			limit.Branches))
	}
	if p.done {
		return future
	}

	branchCtx := &Context{x: x, scope: &scope{shielded: ctx.scope.shielded}}
	p.onCancel = branchCtx.scope.cancel
	x.spawn(func() {
		value, err := fn(branchCtx)
		future.value = value
		x.current.releaseOwnLocks()
		branchCtx.joinScope(ctx.scope)
		p.settle(storedValue{}, err)
	})
	if x.hasStopped() { // The branch has panicked or stalled, so its caller must not go on either.
		x.parkForGood()
	}
	return future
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
func Map[In, Out any](
	ctx *Context, items []In, n int, fn func(*Context, In) (Out, error),
) iter.Seq2[int, *Future[Out]] {
	return func(yield func(int, *Future[Out]) bool) {
		ctx.x.enter()
		loop := &mapLoop[In, Out]{ctx: ctx, items: items, limit: n, fn: fn, open: map[int]*Future[Out]{}}
		for range items {
			loop.startMore()
			position, future := loop.awaitNext()
			if !yield(position, future) {
				break
			}
		}
		loop.cancelOpen()
	}
}

// mapLoop is the state of one loop over [Map].
type mapLoop[In, Out any] struct {
	ctx   *Context
	items []In
	limit int
	fn    func(*Context, In) (Out, error)

	// started counts the items that have been started.
	started int
	// open holds, by position, the items that have been started and not yet yielded.
	open map[int]*Future[Out]
	// finished lists the open items that are done, in the order of finishing.
	finished []int
	waiters  waiters
}

// startMore starts as many items as the limit allows.
func (l *mapLoop[In, Out]) startMore() {
	for l.started < len(l.items) && len(l.open) < max(l.limit, 1) {
		position := l.started
		l.started++
		future := l.start(position)
		l.open[position] = future
		future.p.whenDone(func() {
			l.finished = append(l.finished, position)
			l.waiters.wake()
		})
	}
}

// start starts the branch of one item. Map returns no error, so an invalid limit fails each item's future.
func (l *mapLoop[In, Out]) start(position int) *Future[Out] {
	if l.limit < 1 {
		p := l.ctx.newPromise("task.Map")
		p.refuse(fmt.Errorf("its limit is %d; allow at least 1 item at a time", l.limit))
		return &Future[Out]{p: p}
	}
	return Go(l.ctx, func(ctx *Context) (Out, error) { return l.fn(ctx, l.items[position]) })
}

// awaitNext blocks until an item is done, and removes that item from the open ones.
func (l *mapLoop[In, Out]) awaitNext() (position int, future *Future[Out]) {
	l.ctx.x.block(func() bool { return len(l.finished) > 0 }, &l.waiters)
	position = l.finished[0]
	l.finished = l.finished[1:]
	future = l.open[position]
	delete(l.open, position)
	return position, future
}

func (l *mapLoop[In, Out]) cancelOpen() {
	for _, position := range slices.Sorted(maps.Keys(l.open)) {
		l.open[position].Cancel()
	}
}
