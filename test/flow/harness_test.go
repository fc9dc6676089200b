package flow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestMain(m *testing.M) { world.RunTests(m) }

const (
	PerTenant = task.Limit("PerTenant")
	// Work takes as many seconds as its job says. Caller makes one call of it for each of its jobs, side by side.
	Work   = task.Activity[job, string]("Work")
	Caller = task.Orchestration[[]job, int]("Caller")
	// Session counts as running from its start until it gets the event Number.
	Session = task.Orchestration[string, int]("Session")
)

// job describes one call of Work. It is under PerTenant unless its key is "none".
type job struct {
	Name, Key, Queue  string
	Seconds, Priority int
}

func (j job) options() (options []task.ActivityOption) {
	if j.Key != "none" {
		options = append(options, PerTenant.Key(j.Key))
	}
	if j.Queue != "" {
		options = append(options, task.Queue(j.Queue))
	}
	if j.Priority != 0 {
		options = append(options, task.Priority(j.Priority))
	}
	return options
}

// jobs returns n jobs like j, with their numbers after the name.
func jobs(n int, j job) []job {
	all := make([]job, n)
	for i := range all {
		all[i] = j
		all[i].Name += strconv.Itoa(i)
	}
	return all
}

// meter records what runs.
type meter struct {
	mu            sync.Mutex
	running, peak map[string]int
	names         []string
	times         []time.Time
}

func (m *meter) begin(name, key string) (end func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	lazy.Put(&m.running, key, m.running[key]+1)
	lazy.Put(&m.peak, key, max(m.peak[key], m.running[key]))
	m.names = append(m.names, name)
	m.times = append(m.times, time.Now())
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.running[key]--
	}
}

// peaks returns the most that have run at once, by key.
func (m *meter) peaks() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.peak)
}

// order returns the names of all that have begun, with spaces between them.
func (m *meter) order() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(m.names, " ")
}

func (m *meter) beginnings() []time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.times)
}

func (m *meter) untilBegun(w *world.World, n int) {
	w.Helper()
	w.Until(fmt.Sprint(n, " have begun"), func() bool { return len(m.beginnings()) >= n })
}

func (m *meter) registerWork(reg *task.Registry) {
	Work.Register(reg, func(ctx context.Context, j job) (string, error) {
		defer m.begin(j.Name, j.Key)()
		return j.Name, world.Sleep(ctx, time.Duration(j.Seconds)*time.Second)
	})
}

// callAll returns the number of jobs that have succeeded.
func callAll(ctx *task.Context, all []job) (done int, _ error) {
	var calls []*task.Future[string]
	for _, j := range all {
		calls = append(calls, Work.Call(ctx, j, j.options()...))
	}
	for _, call := range calls {
		if _, err := call.Await(); err != nil {
			return done, err
		}
		done++
	}
	return done, nil
}

// register registers Work, Caller and Session, and PerTenant if it is given a bound.
func register(w *world.World, bound ...task.Bound) *meter {
	m := new(meter)
	m.registerWork(w.Registry)
	Caller.Register(w.Registry, callAll)
	Session.Register(w.Registry, func(ctx *task.Context, name string) (int, error) {
		if _, err := Work.Call(ctx, job{Name: name, Key: "none"}).Await(); err != nil {
			return 0, err
		}
		return world.WaitOnce(ctx, 0)
	})
	for _, b := range bound {
		PerTenant.Register(w.Registry, b)
	}
	return m
}

// startSession starts a Session whose name is its ID.
func startSession(p *world.Process, id string, o taskhub.StartOptions) *taskhub.Run[int] {
	p.World.Helper()
	o.ID = id
	run, err := taskhub.Start(p.World.Ctx(), p.Hub, Session, id, &o)
	p.World.OK(err)
	return run
}

// useOf returns the state of PerTenant.
func useOf(p *world.Process) taskhub.LimitInfo {
	p.World.Helper()
	limits, err := p.Limits(p.World.Ctx(), nil)
	p.World.OK(err)
	for _, l := range limits {
		if l.Name == PerTenant {
			return l
		}
	}
	return taskhub.LimitInfo{}
}

func untilUse(p *world.Process, inUse, waiting int) {
	p.World.Helper()
	p.World.Until(fmt.Sprintf("%d places are in use and %d wait", inUse, waiting), func() bool {
		use := useOf(p)
		return use.InUse == inUse && use.Waiting == waiting
	})
}

// checkAtRest checks that no place is held once the queues are empty.
func checkAtRest(p *world.Process) {
	p.World.Helper()
	p.UntilQuiet()
	use := useOf(p)
	world.Same(p.World, "places in use and waiting", [2]int{use.InUse, use.Waiting}, [2]int{})
	p.CheckHealthy()
}
