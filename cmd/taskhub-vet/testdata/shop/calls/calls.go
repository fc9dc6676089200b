// Package calls hides breaches behind each kind of call.
package calls

import (
	"context"
	"iter"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/task"
)

func outer(ctx *task.Context) { inner(ctx) }
func inner(*task.Context)     { stamp() }
func another(*task.Context)   { stamp() }

func stamp() time.Time {
	return time.Now() // want (in calls.outer at calls.go:15 -> calls.inner -> calls.stamp)
}

func even(n int) bool { return n == 0 || odd(n-1) }
func odd(n int) bool  { return os.Getpid() == n || even(n-1) } // want -> calls.even -> calls.odd)

func recursion(*task.Context) { even(3) }

type till struct{}

func (*till) open()  { time.Sleep(1) } // want -> calls.till.open)
func (till) shut()   { time.Sleep(1) } // want -> calls.till.shut)
func (till) count()  { time.Sleep(1) } // want -> calls.till.count)
func (till) unused() { time.Sleep(1) }

type store struct{ till }

func methods(_ *task.Context, s *store) {
	s.open()
	shut := s.shut
	defer shut()
	till.count(s.till)
}

var (
	now      = time.Now
	settings = sync.OnceValue(func() string { return os.Getenv("A") }) // want os.Getenv
	handlers = map[string]func(){"nap": func() { time.Sleep(1) }}      // want time.Sleep
)

func apply[T any](fn func() T) T { return fn() }

func ticks() iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) { yield(time.Now()) } // want -> calls.ticks.func1)
}

func values(ctx *task.Context) {
	local := time.Now
	local()         // want time.Now
	now()           // want -> calls.now)
	apply(time.Now) // want time.Now
	settings()
	handlers["nap"]()
	closure := func() { time.Sleep(1) } // want -> calls.values.func1)
	closure()
	slices.SortFunc([]int{}, func(int, int) int { return os.Getpid() }) // want os.Getpid
	for range ticks() {
	}
	_ = task.Retry{If: func(error) bool { return os.Getenv("A") == "" }} // want os.Getenv
}

type Clock interface {
	Now() time.Time
	Nap()
}

type (
	byVariable  struct{ Clock }
	byArgument  struct{ Clock }
	byTypeParam struct{ Clock }
	byField     struct{ Clock }
)

func (byVariable) Now() time.Time  { return time.Now() } // want calls.byVariable.Now)
func (byArgument) Now() time.Time  { return time.Now() } // want calls.byArgument.Now)
func (byArgument) Nap()            { time.Sleep(1) }
func (byTypeParam) Now() time.Time { return time.Now() } // want calls.byTypeParam.Now)
func (byField) Now() time.Time     { return time.Now() } // want calls.byField.Now)

func read(c Clock) time.Time { return c.Now() }

func readZero[C Clock]() time.Time {
	var c C
	return c.Now()
}

type box[T any] struct{}

func (box[T]) fill() { time.Sleep(1) } // want -> calls.box.fill)

func interfacesAndGenerics(*task.Context) {
	var c Clock = byVariable{}
	c.Now()
	read(byArgument{})
	readZero[byTypeParam]()
	box[int]{}.fill()
}

type Repository interface {
	Load(ctx context.Context, id string) (int, error)
}

type flows struct {
	clock      Clock
	getenv     func(string) string
	repository Repository
}

func newFlows(getenv func(string) string) *flows { return &flows{clock: byField{}, getenv: getenv} }

func (f *flows) run(*task.Context) {
	f.clock.Now()
	f.getenv("A")                                // want os.Getenv
	f.repository.Load(context.Background(), "1") // want calls.Repository.Load does I/O
}

func orchestrationWith(nap func(time.Duration)) func(*task.Context) {
	return func(*task.Context) { nap(1) } // want time.Sleep
}

func wire() {
	newFlows(os.Getenv)
	orchestrationWith(time.Sleep)
}
