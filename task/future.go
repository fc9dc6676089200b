package task

import (
	"errors"
	"slices"

	"github.com/taskhub-go/durable/internal/payload"
)

// Future is the outcome of an activity, a child, a timer, a wait for an event or a request, a
// call to an entity or a branch. It belongs to the orchestration that made it.
type Future[T any] struct {
	p *promise
	// decoded says that value holds the result. The promise's stored value is decoded on the first Await.
	decoded bool
	value   T
	// read, unless nil, makes the result in place of decoding the stored value.
	read func(*promise) (T, error)
}

// Await blocks until the future is done and returns its outcome, the same every
// time. The error of a failed activity, child or operation wraps its [*Failure].
//
// If the result does not fit T, the instance stalls until code that can read it is deployed.
func (f *Future[T]) Await() (T, error) {
	p := f.p
	p.x.enter()
	p.await()
	p.settleWait()
	return f.outcome()
}

// outcome needs a promise that is done.
func (f *Future[T]) outcome() (T, error) {
	if !f.decoded && f.p.err == nil {
		f.decode()
	}
	return f.value, f.p.err
}

func (f *Future[T]) decode() {
	p := f.p
	x := p.x
	var err error
	switch {
	case f.read != nil:
		f.value, err = f.read(p)
		if err != nil {
			x.stallOnValue(cannotRead(p.what, err))
		}
	case x.strict:
		f.value, err = decodeValue[T]("its value", p.value)
		if err != nil {
			x.stallOnValue(cannotRead("the result of "+p.what, err))
		}
	case x.fillsResults && p.value.payload.IsZero():
		f.value = payload.Sample[T]()
	default: // In an episode that is not strict, a value that does not fit fails the future.
		f.value, err = payload.DecodeLoosely[T]("its value", p.value.payload)
		if err != nil {
			p.err = NonRetriable(p.named(err))
		}
	}
	f.decoded = true
	p.value = storedValue{}
}

// Cancel gives up on the future, unless it is done. A timer or a wait then fails
// with [ErrCanceled], and the wait takes no event. A branch has its context canceled.
//
// An activity, child or operation that has not begun never runs, and fails with [ErrCanceled].
// One that has begun is not interrupted: it makes no further attempt, and reports its real outcome.
func (f *Future[T]) Cancel() {
	f.p.x.enter()
	f.p.cancel(ErrCanceled)
}

func (f *Future[T]) promise() *promise { return f.p }

// Awaitable is a [Future] of any type.
type Awaitable interface{ promise() *promise }

// First blocks until one of the futures is done, and returns the one that was
// done earliest. Compare it with the futures to learn which, and await it for
// its outcome. The others stay usable; a wait that lost has taken no event.
// First fails if ctx is canceled.
//
// Each call looks at all of its futures. To take thousands of results as they come, use [Map].
func First(ctx *Context, futures ...Awaitable) (Awaitable, error) {
	ctx.x.enter()
	if len(futures) == 0 {
		return nil, NonRetriable(errors.New("task.First needs at least one future"))
	}
	first, err := ctx.awaitFirst(futures)
	if err != nil {
		return nil, err
	}
	return futures[first], nil
}

// awaitFirst settles the future that is ready first, and returns its index.
func (c *Context) awaitFirst(futures []Awaitable) (int, error) {
	x, b := c.x, c.x.current
	x.stepsAtLastWait = x.stepCount
	if c.scope.err != nil {
		return 0, c.scope.err
	}
	// The promises are copied, since another branch may change the caller's slice meanwhile.
	b.candidates = slices.Grow(b.candidates[:0], len(futures))
	promises := b.candidates[:len(futures)]
	defer clear(promises)
	var waits []*promise
	anyIsDone := false
	for i, f := range futures {
		p := f.promise()
		promises[i] = p
		anyIsDone = anyIsDone || p.done
		if p.wait != nil {
			waits = append(waits, p)
		}
	}

	x.passOverForAll(waits)
	var first int
	if anyIsDone || slices.ContainsFunc(waits, (*promise).ready) {
		first = indexOfEarliest(promises)
	} else {
		c.scope.waiters.add(b)
		x.parkOn(promises, func() bool {
			if c.scope.err != nil {
				return true
			}
			x.passOverForAll(waits)
			// All that are ready now have become so with the event that is being played, so the lowest index wins.
			first = slices.IndexFunc(promises, (*promise).ready)
			return first >= 0
		})
	}
	if c.scope.err != nil {
		return 0, c.scope.err
	}
	promises[first].settleWait()
	return first, nil
}

// indexOfEarliest returns the index of the promise that became ready first, or -1 if none is ready. In a tie, the
// lower index wins.
func indexOfEarliest(promises []*promise) int {
	earliest := -1
	for i, p := range promises {
		if !p.ready() {
			continue
		}
		if earliest < 0 || p.readyAt() < promises[earliest].readyAt() {
			earliest = i
		}
	}
	return earliest
}

// All waits for every future, even after one has failed. It returns the results
// by position, zero for those that failed, and their errors joined.
func All[T any](futures ...*Future[T]) ([]T, error) {
	results := make([]T, len(futures))
	var errs []error
	for i, f := range futures {
		var err error
		results[i], err = f.Await()
		if err != nil {
			errs = append(errs, err)
		}
	}
	return results, errors.Join(errs...)
}
