package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// player has the code of an orchestration play the episodes of one turn.
type player struct {
	*turn
	// version is that of the code.
	version string
	// recorded says that the checkpoint has been changed in a way that a stall cannot take back.
	recorded bool
}

// play runs the episodes of a turn, and records them in the checkpoint. If the code cannot run, play returns the stall
// and leaves the checkpoint as it was.
func (t *turn) play(ctx context.Context, arrived []history.Event) (instance.Stall, error) {
	s := t.session
	if stall := s.stallToRecord; stall.Cause != instance.NotStalled {
		s.stallToRecord = instance.Stall{}
		return stall, nil
	}
	p := &player{turn: t, version: t.version()}
	stall, err := p.playAll(ctx, arrived)
	if err == nil {
		return stall, nil
	}
	stall, stalls := t.manager.stallForPlayError(err)
	if !stalls {
		return instance.Stall{}, err
	}
	s.closeCode()
	if p.recorded {
		s.stallToRecord = stall
		return instance.Stall{}, tracking.ErrConflict // The turn starts over from what is stored.
	}
	return stall, nil
}

func (t *turn) version() string {
	in := t.checkpoint.Instance()
	if t.checkpoint.NeedsVersion() {
		return t.manager.cfg.Executor.DefaultVersion(in.Name)
	}
	return in.Version
}

// stallForPlayError returns the stall for an error that another try would only meet again.
func (m *Manager) stallForPlayError(err error) (_ instance.Stall, stalls bool) {
	if unsafe, ok := errors.AsType[instance.UnsafeRewind](err); ok {
		return unsafe.Stall(), true
	}
	if stall, stalls := stallForExecutor(err); stalls {
		return stall, true
	}
	switch {
	case instance.IsUnreadable(err):
		return instance.StallFor("the history cannot be read: " + err.Error()), true
	case errors.Is(err, errNotYielding):
		text := fmt.Sprintf("the orchestration ran or blocked for %v without waiting on a future "+
			"(on worker %s); move I/O, locks and long work into activities; %v",
			executor.YieldLimit, m.cfg.WorkerID, err)
		return instance.StallFor(text), true
	default:
		return instance.Stall{}, false
	}
}

// playAll returns a stall if this worker has no code that fits the history.
func (p *player) playAll(ctx context.Context, arrived []history.Event) (instance.Stall, error) {
	c := p.checkpoint
	if err := c.CheckPlannedRisk(); err != nil {
		return instance.Stall{}, err
	}
	if p.session.code == nil {
		stall, err := p.replay(ctx)
		if stall.Cause != instance.NotStalled || err != nil {
			return stall, err
		}
	}
	if c.IsCatchUpDue() {
		if err := p.rehearse(ctx); err != nil {
			return instance.Stall{}, err
		}
	}

	events := c.FirstEpisode(arrived, p.version)
	p.recorded = c.IsCatchingUp()
	for events != nil {
		out, err := p.runEpisode(ctx, events)
		if err != nil {
			return instance.Stall{}, err
		}
		c.PinVersion(p.version)
		c.RecordEpisode(events, out)
		p.recorded = true
		events = c.NextEpisode()
	}
	p.playCarried(ctx)
	return instance.Stall{}, nil
}

// replay gives the session code, and brings that to where the history has it.
func (p *player) replay(ctx context.Context) (instance.Stall, error) {
	m, s, c := p.manager, p.session, p.checkpoint
	in := c.Instance()
	open, found := m.cfg.Executor.Orchestration(in.Name, p.version)
	if !found {
		c.ForgetPlayed()
		return m.stallForMissingCode(executor.Lacking(m.cfg.Executor, in.Name, p.version)), nil
	}
	if s.mismatch.Cause != instance.NotStalled {
		return s.mismatch, nil // The code of a process does not change.
	}
	if err := m.watchdog.admit(orchestrationName(in.Name), in.ExecutionID); err != nil {
		return instance.Stall{}, err
	}
	past, err := p.store.TakePlayed(ctx, c.Record)
	if err != nil {
		return instance.Stall{}, err
	}

	s.code = m.watchExecution(s, open(m.cfg.CodeLog), in)
	for episode := range executor.Episodes(past) {
		episode, err := p.withText(ctx, episode)
		if err != nil {
			return instance.Stall{}, err
		}
		err = s.code.Replay(episode)
		if wasAbandoned(err) {
			return instance.Stall{}, err
		}
		if err != nil {
			s.closeCode()
			s.mismatch = m.stallForMismatch(err)
			return s.mismatch, nil
		}
	}
	return instance.Stall{}, nil
}

// stallForMismatch words the error of a replay.
func (m *Manager) stallForMismatch(err error) instance.Stall {
	if stall, hasOwnRemedy := stallForExecutor(err); hasOwnRemedy {
		return stall
	}
	return instance.StallFor(fmt.Sprintf(
		"%v (on worker %s); deploy code that matches the history, or reset or terminate the instance",
		err, m.cfg.WorkerID))
}

// runEpisode returns the outcome of an episode as the checkpoint is to record it.
func (p *player) runEpisode(ctx context.Context, events []history.Event) (executor.Outcome, error) {
	s, c := p.session, p.checkpoint
	readable, err := p.withText(ctx, events)
	if err != nil {
		return executor.Outcome{}, err
	}
	out, err := s.code.Run(ctx, readable)
	if err != nil {
		return executor.Outcome{}, err
	}
	if err := p.checkRewind(ctx, readable, out); err != nil {
		return executor.Outcome{}, err
	}
	out, err = p.admitOutcome(ctx, out)
	if err != nil {
		return executor.Outcome{}, err
	}
	out = c.WithinLimits(events, out)
	if out.End != nil {
		s.closeCode()
	}
	return out, nil
}

// admitOutcome moves the hub to the format that an outcome needs, and fills in the custom status that is to be stored.
func (p *player) admitOutcome(ctx context.Context, out executor.Outcome) (executor.Outcome, error) {
	s, c := p.session, p.checkpoint
	if err := p.requireFormatFor(ctx, out.Steps); err != nil {
		return executor.Outcome{}, err
	}
	if len(out.Items) > 0 {
		if err := p.requireLatestFormat(ctx); err != nil {
			return executor.Outcome{}, err
		}
	}

	isUnchanged := !out.CustomStatus.IsZero() && out.CustomStatus.Equal(s.customStatus)
	if out.KeepsStatus || isUnchanged {
		out.CustomStatus = c.Instance().CustomStatus // This is the stored form, so a blob is not written again.
	} else {
		s.customStatus = out.CustomStatus
	}
	return out, nil
}

// withText returns events with the text of every payload that code can read. Code does not read the inputs of its
// steps.
func (p *player) withText(ctx context.Context, events []history.Event) ([]history.Event, error) {
	isOffloaded := func(e history.Event) bool { return e.Payload.Blob() != "" }
	if !slices.ContainsFunc(events, isOffloaded) {
		return events, nil
	}
	events = slices.Clone(events)
	for i := range events {
		e := &events[i]
		if isOffloaded(*e) && (e.Kind.IsStep() || e.Kind == history.StepKept) {
			e.Payload = history.Payload{}
		}
		if err := p.store.Resolve(ctx, p.checkpoint.Record, &e.Payload); err != nil {
			return nil, err
		}
	}
	return events, nil
}
