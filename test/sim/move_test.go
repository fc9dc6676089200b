package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
)

// move is a move of the hub in the middle of the storm. Every process is killed for it, wherever it stands.
type move struct {
	From, To   storeKind
	Partitions int
	After      time.Duration
}

// withMove makes a plan move its hub. The auditor then expects only what both stores guarantee.
func withMove(p plan, from, to storeKind) plan {
	r := rand.New(rand.NewPCG(p.seed, 2))
	p.Move = &move{From: from, To: to, Partitions: 1 + r.IntN(5), After: time.Duration(r.Int64N(int64(p.Storm / 2)))}
	p.Store = from
	if from.atomic() {
		p.Store = to
	}
	p.Outage = 0
	return p
}

func TestSeedsWithAMove(t *testing.T) {
	routes := [][2]storeKind{{cloud, file}, {file, cloud}, {cloud, file}, {cloud, cloud}, {file, file}}
	for seed := *from; seed <= *from+*seeds/20; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			route := routes[seed/5%uint64(len(routes))] // The seed's remainder chooses its clients.
			s := simulate(t, withMove(planOf(seed), route[0], route[1]))
			if s.counts["move"] != 1 && !t.Failed() {
				t.Error("the hub was not moved")
			}
		})
	}
}

func TestSeedsWithAMoveBetweenServers(t *testing.T) {
	routes := [][2]storeKind{{emulator, database}, {database, emulator}}
	for seed := *from; seed <= *from+*seeds/800; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p := planOf(seed)
			p.Workers = 2
			p.Storm /= 3
			p.scripts = map[string][]round{"i0": p.scripts["i0"]}
			simulate(t, withMove(p, routes[seed%2][0], routes[seed%2][1]))
		})
	}
}

// moveHub kills every process, moves the hub, and lets new processes open the target.
func (s *sim) moveHub() {
	time.Sleep(s.Move.After)
	resume := make(chan struct{})
	defer close(resume)
	s.moving.Store(&resume)
	defer s.moving.Store(nil)
	s.down.Store(true)
	defer s.down.Store(false)
	synctest.Wait()
	for _, p := range s.clients.Range {
		p.(*process).die()
	}

	// The late writes and the copies of messages land in the source, and the dead workers stop counting as live.
	countsAsLive := max(s.raw.Traits.TimedLeaseDuration(lease), 2*presence.RenewalInterval(s.raw))
	time.Sleep(countsAsLive + 2*s.Skew)
	s.until(func() bool { return s.pending.Load() == 0 })

	target, _ := s.newStore(s.Move.To)
	hub := taskhub.Options{Logger: s.trace.logger, LargePayloadBytes: s.Threshold}
	_, err := taskhub.Move(s.ctx, s.store, target, &taskhub.MoveOptions{Hub: hub, TargetPartitions: s.Move.Partitions})
	s.ok(err)
	if s.ctx.Err() == nil {
		s.useTarget(target)
	}
}

// useTarget has the simulation go on in the target. No other goroutine runs while it changes the fields.
func (s *sim) useTarget(target storage.Store) {
	raw, err := storage.Open(s.ctx, target, storage.Spec{Info: s.raw.Info, Log: s.trace.logger})
	if err != nil {
		s.ok(err)
		return
	}
	s.t.Cleanup(func() { _ = raw.Close() })
	synctest.Wait()
	s.store, s.raw, s.kind, s.Partitions = target, raw, s.Move.To, s.Move.Partitions
	s.sent = nil
	s.trace.format = raw.EnvelopeFormat
	for id, r := range s.audit.records {
		head, err := raw.Instances().Head(context.Background(), id)
		s.ok(err)
		if head.Instance.Status != r.head.Instance.Status || head.Length != r.head.Length {
			s.failf(id, "moved whole: it is %q with %d events, and was %q with %d",
				head.Instance.Status, head.Length, r.head.Instance.Status, r.head.Length)
		}
		r.head.Revision = head.Revision
	}
	s.count("move")
	s.trace.add("store", "", "has moved to %s", s.kind)
}

// awaitMove returns once the hub is not being moved.
func (s *sim) awaitMove() {
	if resume := s.moving.Load(); resume != nil {
		<-*resume
	}
}
