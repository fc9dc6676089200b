package maintenance

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

// Config sets up a [Scheduler].
type Config struct {
	Hub    *storage.Hub
	Jobs   []Job
	Tally  *Tally
	Worker string
	// Term is how long the jobs of a dead worker wait, and Poll how long a request from another process may.
	Term, Poll time.Duration
	Log        *zap.Logger
}

// PollFor returns the Poll that suits a hub's longest pause between polls of a queue.
func PollFor(maxPoll time.Duration) time.Duration { return 4 * maxPoll }

// Scheduler runs jobs for one worker. It has one timer, and a goroutine for each run.
type Scheduler struct {
	cfg   Config
	nudge chan struct{}

	// Only Run's goroutine uses these.
	self  string // starts the tokens of its runs
	runs  map[string]*run
	seen  map[string]sighting
	going sync.WaitGroup
}

// run is one of this worker's.
type run struct {
	token     string
	retention time.Duration
	renewed   time.Time // by the monotonic clock
	progress  Progress
	cancel    context.CancelFunc
	outcome   atomic.Pointer[outcome]
}

type outcome struct {
	summary string
	err     error
	cutOff  bool
}

// sighting is when another worker's claim was first seen as it is. Clocks need not agree.
type sighting struct{ renewed, at time.Time }

// NewScheduler returns one that runs nothing yet.
func NewScheduler(cfg Config) *Scheduler {
	return &Scheduler{cfg: cfg, nudge: make(chan struct{}, 1), self: ids.New(), runs: map[string]*run{}, seen: map[string]sighting{}}
}

// Nudge has the scheduler look at the board now.
func (s *Scheduler) Nudge() {
	select {
	case s.nudge <- struct{}{}:
	default:
	}
}

// Run runs jobs until ctx ends. It then cuts its runs off, and gives up their claims within cleanup.
func (s *Scheduler) Run(ctx, cleanup context.Context) {
	timer, failing := time.NewTimer(0), false
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-s.nudge:
		case <-ctx.Done():
			s.going.Wait()
			if len(s.runs) > 0 || !s.cfg.Tally.empty() {
				_ = s.pass(ctx, cleanup) // or the claims run out
			}
			return
		}
		err := s.pass(ctx, ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.cfg.Log.Warn("cannot update the maintenance jobs; retrying", zap.Error(err))
		}
		failing = err != nil
		timer.Reset(s.cfg.Poll)
		if len(s.runs) > 0 {
			timer.Reset(min(s.cfg.Poll, s.cfg.Term/10))
		}
	}
}

// pass brings the board and this worker's runs into line. New runs last as long as life.
func (s *Scheduler) pass(life, ctx context.Context) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Term/4)
	defer cancel()
	var board Board
	ended := s.cfg.Tally.take()
	err := Update(ctx, s.cfg.Hub, func(b *Board) (changed bool) {
		b.Ended, changed = b.Ended.plus(ended, s.cfg.Hub.Now()), len(ended) > 0
		for _, j := range s.cfg.Jobs {
			if next, write := s.next(j, *b, life.Err() == nil); write {
				b.Jobs[j.Name], changed = next, true
			}
		}
		board = *b
		return changed
	})
	if err != nil {
		s.cfg.Tally.putBack(ended, s.cfg.Hub.Now())
	}
	for _, j := range s.cfg.Jobs {
		claim, r := board.Jobs[j.Name].Running, s.runs[j.Name]
		switch {
		case err != nil:
			if r != nil && time.Since(r.renewed) > s.cfg.Term/2 {
				r.cancel() // the next pass might end too late
			}
		case r == nil:
			if s.owns(claim) {
				s.start(life, j, board, began)
			}
		case claim != nil && claim.Token == r.token:
			r.renewed = began
			if j.Retains && board.Retention != r.retention {
				r.cancel()
			}
		default:
			r.cancel()
			if r.outcome.Load() != nil {
				delete(s.runs, j.Name)
				s.Nudge() // a request may have queued behind it
			}
		}
	}
	return err
}

func (s *Scheduler) owns(claim *Run) bool {
	return claim != nil && strings.HasPrefix(claim.Token, s.self)
}

// next returns a job's state as this worker would have it, and whether that is a change.
func (s *Scheduler) next(j Job, b Board, willing bool) (_ State, changed bool) {
	state, r, now := b.Jobs[j.Name], s.runs[j.Name], s.cfg.Hub.Now()
	claim := state.Running
	switch {
	case r != nil && (claim == nil || claim.Token != r.token):
		return state, false
	case r != nil:
		return r.report(state, now), true
	case claim != nil && !s.owns(claim) && !s.lapsed(j.Name, *claim): // its own is from a write whose reply was lost
		return state, false
	}
	state.Running = nil
	if due := j.Next(b, s.cfg.Hub.CreatedAt); willing && (state.Queued() || (!due.IsZero() && !due.After(now))) {
		state.Running = &Run{
			Token: s.self + ids.New()[:8], Worker: s.cfg.Worker, Serves: state.Asked, Requested: state.Queued(),
			Started: now, Renewed: now, Term: s.cfg.Term,
		}
	}
	return state, claim != nil || state.Running != nil
}

func (s *Scheduler) lapsed(job string, claim Run) bool {
	if !s.seen[job].renewed.Equal(claim.Renewed) {
		s.seen[job] = sighting{claim.Renewed, time.Now()}
	}
	return time.Since(s.seen[job].at) > claim.Term
}

// report renews the run's claim, or ends it.
func (r *run) report(state State, now time.Time) State {
	o, claim := r.outcome.Load(), *state.Running
	claim.Renewed, claim.Done, claim.Total = now, int(r.progress.Done.Load()), int(r.progress.Total.Load())
	state.Running = nil
	if o == nil {
		state.Running = &claim
	} else if !o.cutOff {
		claim.Finished, claim.Summary = now, o.summary
		if o.err != nil {
			claim.Error = fmt.Sprintf("%.1000s", o.err)
		}
		state.Last = &claim
	}
	return state
}

func (s *Scheduler) start(ctx context.Context, j Job, b Board, claimed time.Time) {
	ctx, cancel := context.WithCancel(ctx)
	claim := b.Jobs[j.Name].Running
	r := &run{token: claim.Token, retention: b.Retention, renewed: claimed, cancel: cancel}
	s.runs[j.Name] = r
	s.going.Go(func() {
		defer cancel()
		var o outcome
		o.summary, o.err = j.Do(ctx, b, &r.progress)
		o.cutOff = o.err != nil && ctx.Err() != nil
		if !o.cutOff {
			s.record(j.Name, claim.Requested, o, time.Since(claimed))
		}
		r.outcome.Store(&o)
		s.Nudge()
	})
}

// record keeps quiet about a run that nobody asked for, unless it has failed.
func (s *Scheduler) record(job string, requested bool, o outcome, took time.Duration) {
	s.cfg.Hub.Telemetry.Job(job, o.err != nil, took)
	level, message := zap.DebugLevel, "maintenance job done"
	if o.err != nil {
		level, message = zap.WarnLevel, "maintenance job failed"
	} else if requested {
		level = zap.InfoLevel
	}
	s.cfg.Log.Log(level, message, zap.String("job", job), zap.String("summary", o.summary), zap.Duration("took", took), zap.Error(o.err))
}
