package sim

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

const (
	// patience is how long, on the fake clock, everything has to finish.
	patience = 45 * time.Minute
	// longestWait is how long one thing that is due may take. It outlasts a storm by minutes.
	longestWait = 8 * time.Minute
	// settleTime is long enough for the freezes, leases and locks of a storm to have passed.
	settleTime = 10 * lease
)

// sim is one run of a plan.
type sim struct {
	plan
	t *testing.T
	// ctx ends at the first failure.
	ctx   context.Context
	abort context.CancelFunc
	dice  dice
	trace *trace
	audit *auditor

	// kind is that of store. It differs from the plan's Store only if the hub is moved.
	kind     storeKind
	store    storage.Store
	tracking tracking.Store
	raw      *storage.Hub // below the faults and the auditor
	clients  sync.Map     // the latest process of each name

	deployment deployment

	calm, down atomic.Bool
	moving     atomic.Pointer[chan struct{}] // closed when a move of the hub has ended
	pending    atomic.Int64                  // the calls of later that have not finished

	mu      sync.Mutex
	counts  map[string]int
	sent    []storage.Outgoing
	failure sync.Once
	// reason says why the run has failed. It may be read once the run is over.
	reason string
}

// simulate runs a plan, and returns the finished simulation.
func simulate(t *testing.T, p plan) *sim {
	s := newSim(p)
	s.run(t)
	return s
}

func newSim(p plan) *sim {
	return &sim{plan: p, dice: dice{rng: rand.New(rand.NewPCG(p.seed, 1))}, counts: map[string]int{}}
}

func (s *sim) run(t *testing.T) {
	p := s.plan
	synctest.Test(t, func(t *testing.T) {
		s.t = t
		s.ctx, s.abort = context.WithCancel(context.Background())
		defer s.abort()
		s.deployment.build, s.deployment.replaced = newBuild, make(chan struct{})
		if p.Deploys {
			s.deployment.build = oldBuild
		}
		s.kind = p.Store
		if p.Move != nil {
			s.kind = p.Move.From
		}
		s.store, s.tracking = s.newStore(s.kind)
		info := storage.Info{
			Name:           "taskhub",
			Partitions:     p.Partitions,
			CustomTracking: s.tracking != nil,
			CreatedAt:      ids.Now(),
		}
		var err error
		s.raw, err = storage.Open(s.ctx, s.store, storage.Spec{Info: info, Create: true, Log: zap.NewNop()})
		if err != nil {
			t.Fatal(err)
		}
		defer s.raw.Close()
		if s.tracking != nil {
			s.raw.Tracking = s.tracking
		}
		s.trace, s.audit = newTrace(s.raw.EnvelopeFormat), newAuditor(s)

		s.shift(s.Workers, s.runScripts, s.finish,
			s.checkWithoutFaults, s.checkUnsendable, s.checkCalls, s.checkEntities, s.checkHub, s.purgeAll)
		time.Sleep(49 * time.Hour) // with no process to poll through it
		s.shift(1, s.checkEmpty)
	})
}

// shift starts workers, a client and an operator, runs the phases in turn, and then stops those processes.
func (s *sim) shift(workers int, phases ...func()) {
	if s.ctx.Err() != nil {
		return
	}
	ctx, end := context.WithCancel(s.ctx)
	var processes, operator sync.WaitGroup
	s.clients.Clear()
	processes.Go(func() { s.keepRunning(ctx, "c", false) })
	for i := range workers {
		processes.Go(func() { s.keepRunning(ctx, fmt.Sprint("w", i), true) })
	}
	synctest.Wait()
	operating, rest := context.WithCancel(ctx)
	operator.Go(func() { s.operate(operating) })

	deadline := time.AfterFunc(patience, s.stuck)
	for _, phase := range phases {
		if s.ctx.Err() == nil {
			phase()
		}
	}
	rest()
	operator.Wait()
	deadline.Stop()
	end()
	processes.Wait()
	for s.calm.Store(true); s.pending.Load() > 0; {
		time.Sleep(time.Second)
	}
	time.Sleep(settleTime) // for the calls of dead processes to return
}

// runScripts runs the clients' scripts. Those that outlast the storm finish after it.
func (s *sim) runScripts() {
	var scripts sync.WaitGroup
	for id, rounds := range s.scripts {
		scripts.Go(func() { s.script(id, rounds) })
	}
	if s.Move != nil {
		scripts.Go(s.moveHub)
	} else if soak && s.Store != emulator {
		scripts.Go(s.runDoctorThroughStorm)
	}
	if s.Talks {
		scripts.Go(s.talk)
	}
	if s.Schedules {
		scripts.Go(s.keepSchedule)
	}
	if s.Resets {
		scripts.Go(s.keepResetting)
	}
	if s.Deploys {
		scripts.Go(s.keepDeploying)
	}
	if s.Outage > 0 {
		s.later(s.dice.upTo(s.Storm/2), func() {
			s.count("outage")
			s.trace.add("store", "", "is gone for %v", s.Outage)
			s.down.Store(true)
			time.Sleep(s.Outage)
			s.down.Store(false)
		})
	}
	_ = poll.Sleep(s.ctx, s.Storm+s.Outage)
	s.calm.Store(true)
	s.trace.add("store", "", "is calm")
	scripts.Wait()
}

// eventually reports false if holds, which gets the auditor's state locked, is not true within longestWait.
func (s *sim) eventually(holds func() bool) bool {
	ctx, cancel := context.WithTimeout(s.ctx, longestWait)
	defer cancel()
	return s.audit.await(ctx, holds) || s.ctx.Err() != nil
}

func (s *sim) stormy() bool { return !s.calm.Load() }

// occurs decides at random whether a fault occurs.
func (s *sim) occurs(fault string, rate float64) bool {
	occurred := rate > 0 && s.stormy() && s.dice.chance(rate)
	if occurred {
		s.count(fault)
	}
	return occurred
}

// count notes that something has happened, and returns how often.
func (s *sim) count(what string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
	return s.counts[what]
}

func (s *sim) later(d time.Duration, fn func()) {
	s.pending.Add(1)
	time.AfterFunc(d, func() {
		defer s.pending.Add(-1)
		fn()
	})
}

// keep remembers messages, to be sent again after the purge. With transactions there are no such copies.
func (s *sim) keep(items []storage.Item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < len(items) && !s.kind.atomic(); i++ {
		s.sent = append(s.sent, storage.Outgoing{Queue: items[i].Queue, Body: items[i].Body})
	}
}

func (s *sim) resend(o storage.Outgoing) {
	queues := tracedQueues{s.raw.Queues, s, "store"}
	if _, err := queues.Send(context.Background(), []storage.Outgoing{o}); err != nil {
		s.failf("", "send a copy: %v", err)
	}
}

func (s *sim) anyProcess() *process {
	var names []string
	for name := range s.clients.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	p, _ := s.clients.Load(names[s.dice.below(len(names))])
	return p.(*process)
}

// failf ends the run, and tells what led up to it for one instance.
func (s *sim) failf(id, format string, args ...any) {
	s.failure.Do(func() {
		s.abort()
		s.reason = fmt.Sprintf("seed %d: %s", s.seed, fmt.Sprintf(format, args...))
		s.t.Errorf("%s\n%+v\n%+v", s.reason, s.settings, s.faultRates)
		s.trace.write(s.t.Output(), id, 40)
		if whole, err := os.CreateTemp("", fmt.Sprint("seed-", s.seed, "-*.txt")); err == nil {
			defer whole.Close()
			s.trace.write(whole, "", math.MaxInt)
			s.t.Logf("that was for instance %q; the whole trace is in %s", id, whole.Name())
		}
	})
}

type dice struct {
	mu  sync.Mutex
	rng *rand.Rand
}

func (d *dice) float() float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rng.Float64()
}

func (d *dice) chance(rate float64) bool { return d.float() < rate }
func (d *dice) upTo(most time.Duration) time.Duration {
	return time.Duration(d.float() * float64(most))
}
func (d *dice) below(n int) int { return int(d.float() * float64(n)) }
