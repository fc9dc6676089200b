package maintenance

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// localRun is a run of a job on this worker.
type localRun struct {
	// token is the token of the run's claim.
	token string
	// retention is the board's Retention when the run began.
	retention time.Duration
	// renewed is when the last pass began that has written the claim. It is by the monotonic clock.
	renewed  time.Time
	progress Progress
	cancel   context.CancelFunc
	// outcome is nil until the job has returned.
	outcome atomic.Pointer[outcome]
}

type outcome struct {
	summary string
	err     error
	// cutOff says that the job has failed after its run was canceled. Such a run is not recorded.
	cutOff bool
}

// holds reports whether a claim, which may be nil, is the run's.
func (r *localRun) holds(claim *Run) bool { return claim != nil && claim.Token == r.token }

// report returns the job's state with the run's claim renewed or, if the job has returned, with the claim ended.
func (r *localRun) report(state State, now time.Time) State {
	o := r.outcome.Load() // It is read before the progress, so that a finished run reports its last progress.
	claim := *state.Running
	claim.Renewed = now
	claim.Done = int(r.progress.Done.Load())
	claim.Total = int(r.progress.Total.Load())
	if o == nil {
		state.Running = &claim
		return state
	}

	state.Running = nil
	if o.cutOff {
		return state
	}
	claim.Finished = now
	claim.Summary = o.summary
	if o.err != nil {
		claim.Error = fmt.Sprintf("%.1000s", o.err)
	}
	state.Last = &claim
	return state
}

// start runs a job that this worker has claimed, on a goroutine of its own.
func (s *Scheduler) start(ctx context.Context, j Job, b Board, claimed time.Time) {
	ctx, cancel := context.WithCancel(ctx)
	claim := b.Jobs[j.Name].Running
	r := &localRun{token: claim.Token, retention: b.Retention, renewed: claimed, cancel: cancel}
	s.runs[j.Name] = r
	s.goroutines.Go(func() {
		defer cancel()
		summary, err := j.Do(ctx, b, &r.progress)
		o := outcome{summary: summary, err: err, cutOff: err != nil && ctx.Err() != nil}
		if !o.cutOff {
			s.record(j.Name, claim.Requested, o, time.Since(claimed))
		}
		r.outcome.Store(&o)
		s.Nudge()
	})
}

// record counts and logs a finished run. One that nobody has asked for is logged at debug level, unless it has failed.
func (s *Scheduler) record(job string, requested bool, o outcome, took time.Duration) {
	s.cfg.Hub.Telemetry.Job(job, o.err != nil, took)
	fields := []zap.Field{zap.String("job", job), zap.String("summary", o.summary), zap.Duration("took", took)}
	switch {
	case o.err != nil:
		s.cfg.Log.Warn("maintenance job failed", append(fields, zap.Error(o.err))...)
	case requested:
		s.cfg.Log.Info("maintenance job done", fields...)
	default:
		s.cfg.Log.Debug("maintenance job done", fields...)
	}
}
