package worker

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/partition"
)

// signWatcher shows the worker's sign of life, and takes over from the workers whose signs have ended, as verdict.go
// decides. Whatever it fails to do happens later by itself, when their leases and locks run out.
type signWatcher struct {
	cfg   Config
	hub   *storage.Hub
	own   storage.Sign
	judge judge
	seen  observations
	// lookForWork has the worker read the leases and its queues now.
	lookForWork func()
	// wasShown says that the latest look has found the worker's own sign alive.
	wasShown bool
}

func newSignWatcher(cfg Config, own storage.Sign, lookForWork func()) *signWatcher {
	hub := cfg.Store.Hub
	return &signWatcher{
		cfg: cfg,
		hub: hub,
		own: own,
		judge: judge{
			sharingIsHarmless: hub.CommitsAtomically(),
			patience:          max(cfg.LeaseDuration, cfg.LockDuration),
		},
		seen:        observations{},
		lookForWork: lookForWork,
	}
}

// run watches until ctx ends, and then removes the worker's own sign.
func (s *signWatcher) run(ctx, cleanup context.Context) {
	// The first looks come sooner, since a store may need a moment before it can show a sign.
	const firstPause = 10 * time.Millisecond
	pauses := poll.Backoff(firstPause, s.cfg.MaxPollInterval)
	for ctx.Err() == nil {
		if err := s.look(ctx); err != nil {
			s.seen.restartDoubts()
			s.cfg.Log.Debug("cannot watch the other workers' signs of life", zap.Error(err))
		}
		pause := pauses.NextBackOff()
		if s.seen.anyInDoubt() {
			pause = pauseInDoubt
		}
		_ = poll.Sleep(ctx, pause) // The loop notices the end of ctx.
	}
	if err := s.hub.Signs.Remove(cleanup, s.own); err != nil {
		s.cfg.Log.Debug("cannot remove the worker's sign of life", zap.Error(err))
	}
}

func (s *signWatcher) look(ctx context.Context) error {
	states, err := s.hub.Signs.List(ctx)
	if err != nil {
		return err
	}
	s.keepOwnSign(ctx, states[s.own])
	delete(states, s.own)

	now := time.Now()
	someHaveGone := s.seen.add(states, now)
	if someHaveGone {
		// A third worker may have been the first to notice a death, and takes only its own share.
		s.lookForWork()
	}
	for sign, o := range s.seen {
		if err := s.carryOut(ctx, s.judge.verdictOn(o, now), sign); err != nil {
			return err
		}
	}
	return nil
}

// keepOwnSign sees to it that the others find the worker's sign alive, or do not find it at all.
func (s *signWatcher) keepOwnSign(ctx context.Context, state storage.SignState) {
	isShown := state == storage.Alive
	if s.wasShown && !isShown {
		s.lookForWork() // Another worker may have taken this one's partitions.
	}
	s.wasShown = isShown
	if isShown {
		return
	}
	if err := s.hub.Signs.Show(ctx, s.own); err != nil {
		s.cfg.Log.Debug("cannot show the worker's sign of life", zap.Error(err))
	}
}

func (s *signWatcher) carryOut(ctx context.Context, v verdict, sign storage.Sign) error {
	switch v {
	case takePartitions:
		return s.takePartitions(ctx, sign)
	case takeEverything:
		return s.takeEverything(ctx, sign)
	case removeSign:
		return s.hub.Signs.Remove(ctx, sign)
	default:
		return nil
	}
}

func (s *signWatcher) takePartitions(ctx context.Context, sign storage.Sign) error {
	if err := partition.Vacate(ctx, s.hub, s.cfg.Manager, sign); err != nil {
		return err
	}
	s.seen.notePartitionsTaken(sign)
	s.cfg.Log.Info("another worker has lost its connection; its partitions are free")
	s.lookForWork()
	return nil
}

// takeEverything removes the sign last, so that another worker does the rest if this one dies too.
func (s *signWatcher) takeEverything(ctx context.Context, sign storage.Sign) error {
	if err := partition.Vacate(ctx, s.hub, s.cfg.Manager, sign); err != nil {
		return err
	}
	if err := s.hub.Signs.EndLocks(ctx, sign); err != nil {
		return err
	}
	s.lookForWork()
	if err := presence.Remove(ctx, s.hub, sign); err != nil {
		return err
	}
	if err := s.hub.Signs.Remove(ctx, sign); err != nil {
		return err
	}
	s.cfg.Log.Info("another worker has died; its partitions and activities are free")
	return nil
}
