package maintenance

import (
	"context"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// Config sets up a [Scheduler].
type Config struct {
	Hub    *storage.Hub
	Jobs   []Job
	Tally  *Tally
	Worker string
	// Term is how long a claim lasts without a renewal, and so how long the jobs of a dead worker wait.
	Term time.Duration
	// Poll is the time between reads of the board, and so how long a request from another process may wait.
	Poll time.Duration
	// Each of Boards, unless it is full, is sent the board after each read, so that others need no reads of their own.
	Boards []chan<- Board
	Log    *zap.Logger
}

// PollFor returns the Poll that suits a hub's longest pause between polls of a queue.
func PollFor(maxPoll time.Duration) time.Duration { return 4 * maxPoll }

// Scheduler runs jobs for one worker. It has one timer, and a goroutine for each run.
type Scheduler struct {
	cfg   Config
	nudge poll.Signal

	// Only Run's goroutine uses the fields below.

	// tokenPrefix starts the token of each of this scheduler's claims.
	tokenPrefix string
	// runs holds this worker's runs by job. A run stays until it has returned and the board no longer has its claim.
	runs map[string]*localRun
	// otherClaims holds, by job, what this worker last saw of another worker's claim.
	otherClaims map[string]seenClaim
	goroutines  sync.WaitGroup
}

// seenClaim times another worker's claim by this worker's own clock, since the two clocks need not agree.
type seenClaim struct {
	// renewed is the claim's Renewed, and firstSeen is when this worker first read that value.
	renewed, firstSeen time.Time
}

// NewScheduler returns a scheduler that runs nothing until Run is called.
func NewScheduler(cfg Config) *Scheduler {
	return &Scheduler{
		cfg:         cfg,
		nudge:       poll.NewSignal(),
		tokenPrefix: ids.New(),
		runs:        map[string]*localRun{},
		otherClaims: map[string]seenClaim{},
	}
}

// Nudge has the scheduler look at the board now.
func (s *Scheduler) Nudge() {
	s.nudge.Give()
}

// Run runs jobs until ctx ends. It then cuts its runs off, and gives up their claims within cleanup.
func (s *Scheduler) Run(ctx, cleanup context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	wasFailing := false
	for {
		select {
		case <-timer.C:
		case <-s.nudge:
		case <-ctx.Done():
			s.goroutines.Wait()
			if len(s.runs) > 0 || !s.cfg.Tally.empty() {
				_ = s.pass(cleanup, ctx) // If this fails, the claims run out by themselves.
			}
			return
		}
		err := s.pass(ctx, ctx)
		if err != nil && !wasFailing && ctx.Err() == nil {
			s.cfg.Log.Warn("cannot update the maintenance jobs; retrying", zap.Error(err))
		}
		wasFailing = err != nil
		timer.Reset(s.pause())
	}
}

// pause returns the time until the next pass, which is shorter while there are claims to renew.
func (s *Scheduler) pause() time.Duration {
	if len(s.runs) > 0 {
		return min(s.cfg.Poll, s.cfg.Term/10)
	}
	return s.cfg.Poll
}

// pass updates the board within ctx, and then starts and stops this worker's runs as the board says. New runs get the
// context jobs. Once that has ended, no job is claimed.
func (s *Scheduler) pass(ctx, jobs context.Context) error {
	began := time.Now()
	board, err := s.updateBoard(ctx, jobs)
	if err != nil {
		s.cancelUnrenewed()
		return err
	}
	for _, j := range s.cfg.Jobs {
		s.followBoard(jobs, j, board, began)
	}
	for _, reader := range s.cfg.Boards {
		select {
		case reader <- board:
		default:
		}
	}
	return nil
}

// updateBoard writes this worker's claims, outcomes and tally to the board, and returns the board as it then is.
func (s *Scheduler) updateBoard(ctx, jobs context.Context) (Board, error) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Term/4)
	defer cancel()
	ended, hasStall := s.cfg.Tally.take()
	var board Board
	err := Update(ctx, s.cfg.Hub, func(b *Board) bool {
		b.Ended = b.Ended.plus(ended, s.cfg.Hub.Now())
		if hasStall {
			b.Stalls.Reports++
		}
		boardChanged := len(ended) > 0 || hasStall
		for _, j := range s.cfg.Jobs {
			mayClaim := jobs.Err() == nil
			state, changed := s.nextState(j, *b, mayClaim)
			if changed {
				b.Jobs[j.Name] = state
				boardChanged = true
			}
		}
		board = *b
		return boardChanged
	})
	if err != nil {
		s.cfg.Tally.putBack(ended, hasStall, s.cfg.Hub.Now())
	}
	return board, err
}

// nextState returns the state that this worker would write for a job, and whether that is a change.
func (s *Scheduler) nextState(j Job, b Board, mayClaim bool) (_ State, changed bool) {
	now := s.cfg.Hub.Now()
	state := b.Jobs[j.Name]
	claim := state.Running
	if r := s.runs[j.Name]; r != nil {
		if !r.holds(claim) {
			return state, false
		}
		return r.report(state, now), true
	}
	if claim != nil && !s.owns(claim) {
		unchangedFor := s.timeClaim(j.Name, claim)
		if unchangedFor <= claim.Term {
			return state, false
		}
	}

	// A claim that is still there has run out, or is this worker's own from a write whose reply was lost.
	state.Running = nil
	next := j.Next(b, s.cfg.Hub.CreatedAt)
	isDue := !next.IsZero() && !next.After(now)
	if mayClaim && (isDue || state.Queued()) {
		state.Running = s.newClaim(state, now)
		return state, true
	}
	return state, claim != nil
}

func (s *Scheduler) newClaim(state State, now time.Time) *Run {
	return &Run{
		Token:     s.tokenPrefix + ids.New()[:8],
		Worker:    s.cfg.Worker,
		Serves:    state.Asked,
		Requested: state.Queued(),
		Started:   now,
		Renewed:   now,
		Term:      s.cfg.Term,
	}
}

// owns reports whether this scheduler has written a claim, which may be nil.
func (s *Scheduler) owns(claim *Run) bool {
	return claim != nil && strings.HasPrefix(claim.Token, s.tokenPrefix)
}

// timeClaim notes another worker's claim, and returns for how long this worker has seen it without a renewal.
func (s *Scheduler) timeClaim(job string, claim *Run) time.Duration {
	if !s.otherClaims[job].renewed.Equal(claim.Renewed) {
		s.otherClaims[job] = seenClaim{renewed: claim.Renewed, firstSeen: time.Now()}
	}
	return time.Since(s.otherClaims[job].firstSeen)
}

// followBoard starts, keeps or stops this worker's run of a job. The board is from a pass that began at passBegan.
func (s *Scheduler) followBoard(ctx context.Context, j Job, board Board, passBegan time.Time) {
	claim := board.Jobs[j.Name].Running
	r := s.runs[j.Name]
	switch {
	case r == nil:
		if s.owns(claim) {
			s.start(ctx, j, board, passBegan)
		}
	case r.holds(claim):
		r.renewed = passBegan
		if j.Retains && board.Retention != r.retention {
			r.cancel()
		}
	default: // The run has reported its end, or has lost its claim.
		r.cancel()
		if r.outcome.Load() != nil {
			delete(s.runs, j.Name)
			s.Nudge() // A request may have queued behind the run.
		}
	}
}

// cancelUnrenewed cancels the runs whose claims might run out before the next pass ends.
func (s *Scheduler) cancelUnrenewed() {
	for _, r := range s.runs {
		if time.Since(r.renewed) > s.cfg.Term/2 {
			r.cancel()
		}
	}
}
