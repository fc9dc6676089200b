package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/taskhub"
)

// The timings of every worker. Faults last several times as long.
const lease, lock, longestPoll = 4 * time.Second, 4 * time.Second, time.Second

var errInjected = errors.New("injected fault")

// process is an open hub. Its crashes and freezes are faults of its storage calls.
type process struct {
	*taskhub.Hub
	s     *sim
	name  string
	life  context.Context
	die   context.CancelFunc
	thaw  atomic.Int64 // in Unix nanoseconds
	build build
	// outdated is closed when another build has been deployed.
	outdated <-chan struct{}
	// isOpen is set before the process makes any call that a fault may strike.
	isOpen bool
}

func (s *sim) open(name string) *process {
	p := &process{s: s, name: fmt.Sprint(name, ".", s.count("process"))}
	p.life, p.die = context.WithCancel(context.Background())
	p.build, p.outdated = s.deployment.current()
	s.audit.locked(func() { s.audit.builds[p.name] = p.build })
	o := taskhub.Options{
		Partitions:        s.Partitions,
		LargePayloadBytes: s.Threshold,
		MaxPollInterval:   longestPoll,
		Logger:            s.trace.logger.With(zap.String("in", p.name)),
	}
	if s.tracking != nil {
		o.Tracking = faulty.Tracking(s.audit.tracking(s.tracking, p.name), p.hook)
	}
	store := faulty.Altered(s.store, func(hub *storage.Hub) {
		faulty.Skew(hub, s.dice.upTo(2*s.Skew)-s.Skew)
		s.audit.watch(hub, p.name)
		if s.kind == cloud {
			hub.Traits.DelayStep = time.Second
			hub.Traits.Sorts = s.Searchable
			hub.Queues = unreliableQueues{hub.Queues, s}
			hub.Tracking = shortRows{hub.Tracking, s}
			hub.Blobs = shortBlobs{hub.Blobs, s}
		}
	})
	store = faulty.Store(store, p.hook)
	if !s.kind.ordered() {
		store = faulty.Altered(store, func(hub *storage.Hub) { hub.Queues = singly{hub.Queues} })
	}
	var err error
	p.Hub, err = taskhub.Open(context.Background(), store, &o)
	if err != nil {
		panic(err) // no fault strikes the opening
	}
	p.isOpen = true
	return p
}

// hook injects the faults into one storage call.
func (p *process) hook(c faulty.Call, do func() error) error {
	if !p.isOpen {
		return do()
	}
	s, weight := p.s, 1.0
	if !c.Write || strings.HasPrefix(c.Op, "TimedLeases.") || strings.HasPrefix(c.Op, "Leases.") {
		weight = 0.2 // most calls are polls and renewals
	}
	occurs := func(fault string, rate float64) bool {
		occurred := s.occurs(fault, rate*weight)
		if occurred {
			s.trace.add(p.name, "", "%s at %s", fault, c.Op)
		}
		return occurred
	}
	// travel injects the faults that can occur before the call lands, and again before its reply arrives.
	travel := func() error {
		if occurs("crash", s.Crashes/2) {
			p.die()
		} else if occurs("freeze", s.Freeze/2) {
			p.thaw.Store(time.Now().Add(s.dice.upTo(5 * lease)).UnixNano())
		}
		delay := s.dice.upTo(3 * time.Millisecond)
		if occurs("delay", s.Errors/4) {
			delay = s.dice.upTo(2 * lease)
		}
		for ; delay > 0 && p.life.Err() == nil; delay = time.Until(time.Unix(0, p.thaw.Load())) {
			time.Sleep(delay)
		}
		if p.life.Err() != nil || s.down.Load() {
			return errInjected
		}
		return nil
	}

	if err := travel(); err != nil {
		return err
	}
	switch {
	case occurs("error", s.Errors/4):
		return errInjected
	case occurs("lost reply", s.Errors/4):
		_ = do()
		return errInjected
	case c.Write && occurs("late write", s.Errors/4):
		s.later(s.dice.upTo(longestLate), func() { _ = do() })
		return errInjected
	case !s.kind.ordered() && occurs("repeated call", s.Errors/4): // as the SDK does after a lost reply
		_ = do()
		time.Sleep(s.dice.upTo(time.Second))
	}
	err := do()
	if lost := travel(); lost != nil {
		return lost
	}
	return err
}

// longestLate is how long after its caller has given up a write may land.
const longestLate = 30 * time.Second

// keepRunning keeps one process going until the shift ends, and replaces it whenever it dies or stops.
func (s *sim) keepRunning(shift context.Context, name string, works bool) {
	for s.awaitMove(); shift.Err() == nil; s.awaitMove() {
		p := s.open(name)
		s.clients.Store(name, p)
		if works {
			p.work(shift, name)
		} else {
			select {
			case <-p.life.Done():
			case <-shift.Done():
			}
		}
		p.die()
		if shift.Err() == nil {
			// The hub stays open for the late writes of the process.
			s.later(longestLate, func() { _ = p.Close() })
			_ = poll.Sleep(shift, s.dice.upTo(2*lease))
		} else {
			_ = p.Close()
		}
	}
}

// work runs a worker until the process dies, the shift ends, another build comes, or chance stops it.
func (p *process) work(shift context.Context, name string) {
	s := p.s
	o := taskhub.WorkerOptions{
		ID: p.name, PartitionManager: s.Manager, CacheSize: s.Cache, MaxActivities: s.Activities,
		LeaseDuration: s.raw.Traits.TimedLeaseDuration(lease), LockDuration: lock, Queues: s.queuesOf(name),
	}
	if s.dice.chance(0.3) {
		o.ID = name // as a pod of a stateful set comes back
	}
	w, err := p.StartWorker(context.Background(), s.registry(p), &o)
	if err != nil {
		s.excuse("start a worker", err)
		return
	}
	ended := make(chan error, 1)
	go func() { ended <- w.Wait() }()
	for drain := time.Duration(-1); ; {
		select {
		case err := <-ended:
			s.failf("", "%s has ended by itself: %v", p.name, err)
			return
		case <-p.life.Done():
			drain = 0
		case <-shift.Done():
			drain = time.Minute
		case <-p.outdated:
			// The workers are replaced one by one, so both builds run side by side for a while.
			_ = poll.Sleep(p.life, s.dice.upTo(2*lease))
			drain = s.dice.upTo(lease)
			s.trace.add(p.name, "", "stops for a deploy within %v", drain)
		case <-time.After(s.dice.upTo(20 * time.Second)):
			if s.occurs("stop", 0.2) {
				drain = s.dice.upTo(lease)
				s.trace.add(p.name, "", "stops within %v", drain)
			}
		}
		if drain >= 0 {
			ctx, cancel := context.WithTimeout(context.Background(), drain)
			defer cancel()
			// Stop fails only to say that work was released.
			_ = w.Stop(ctx)
			return
		}
	}
}
