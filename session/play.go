package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/tracking"
)

// play has the executor run the episodes of a turn, and records them in the
// checkpoint. If the code cannot run, it returns the reason and leaves the checkpoint alone.
func (m *Manager) play(ctx context.Context, s *session, c *checkpoint, arrived []history.Event) (stalled string, err error) {
	if stalled, s.aborted = s.aborted, ""; stalled != "" {
		return stalled, nil
	}
	begun := false
	defer func() {
		absent, unavailable := errors.AsType[executor.UnavailableError](err)
		switch why, doubted := errors.AsType[doubtError](err); {
		case doubted:
			stalled = why.stall()
		case unavailable:
			stalled = string(absent)
		case errors.Is(err, tracking.ErrCorrupt):
			stalled = "the history cannot be read: " + err.Error()
		case errors.Is(err, errNotYielding):
			stalled = m.notYielding("the orchestration ran or blocked for %v without waiting on a future (on worker %s); move I/O, locks and long work into activities", err)
		default:
			return
		}
		if s.closeCode(); begun {
			s.aborted, stalled, err = stalled, "", tracking.ErrConflict // the turn starts over from what is stored
		} else {
			err = nil
		}
	}()
	if c.notes.Doubt != "" && !c.notes.Forced {
		return "", c.notes.Doubt
	}
	version := c.inst.Version
	if version == "" && !c.started() && c.notes.Seed == "" {
		version = m.cfg.Executor.DefaultVersion(c.inst.Name)
	}
	if s.code == nil {
		if stalled, err := m.warm(ctx, s, version); stalled != "" || err != nil {
			return stalled, err
		}
	}
	if c.notes.Script != nil {
		if err := m.rehearse(ctx, c, version); err != nil {
			return "", err
		}
	}
	events := c.firstEpisode(arrived)
	if begun = c.catchingUp; !c.started() {
		events[1].Version = version
	}
	for ; events != nil; events, begun = c.nextEpisode(), true {
		out, err := m.runEpisode(ctx, s, c, version, events)
		if err != nil {
			return "", err
		}
		c.inst.Version = version // only an episode that is committed pins it
		c.episode(events, out)
	}
	return "", nil
}

func (m *Manager) runEpisode(ctx context.Context, s *session, c *checkpoint, version string, events []history.Event) (out executor.Outcome, err error) {
	readable, err := m.readable(ctx, s.record, events)
	if err == nil {
		out, err = s.code.Run(ctx, readable)
	}
	if err != nil {
		return out, err
	}
	if err := m.checkRewind(ctx, c, version, readable, out); err != nil {
		return out, err
	}
	if status := out.CustomStatus; out.KeepsStatus || (status.Equal(s.customStatus) && !status.IsZero()) {
		out.CustomStatus = c.inst.CustomStatus // its stored form: a blob is not written again
	} else {
		s.customStatus = status
	}
	if out = c.bounded(events, out); out.End != nil {
		s.closeCode()
	}
	return out, nil
}

// warm brings the orchestration's code to where the history has it.
func (m *Manager) warm(ctx context.Context, s *session, version string) (stalled string, err error) {
	r := s.record
	open, ok := m.cfg.Executor.Orchestration(r.inst.Name, version)
	switch {
	case !ok:
		r.past = nil
		return fmt.Sprintf("%s is not registered on worker %s; deploy code that has it", executor.Lacking(m.cfg.Executor, r.inst.Name, version), m.cfg.WorkerID), nil
	case s.mismatch != "":
		return s.mismatch, nil // a process's code does not change
	}
	name := orchestrationName(r.inst.Name)
	if err := m.watchdog.admit(name, r.inst.ExecutionID); err != nil {
		return "", err
	}
	past, err := m.cfg.Ledger.played(ctx, r)
	if err != nil {
		return "", err
	}

	s.code = &watched{code: open(m.cfg.CodeLog), name: name, executionID: r.inst.ExecutionID, dog: &m.watchdog}
	for episode := range executor.Episodes(past) {
		episode, err := m.readable(ctx, r, episode)
		if err != nil {
			return "", err
		}
		if err := s.code.Replay(episode); errors.Is(err, errNotYielding) || errors.Is(err, executor.ErrOwnGoroutine) {
			return "", err
		} else if err != nil {
			s.closeCode()
			s.mismatch = fmt.Sprintf("%v (on worker %s); deploy code that matches the history, or terminate the instance", err, m.cfg.WorkerID)
			if unreadable, ok := errors.AsType[executor.UnavailableError](err); ok {
				s.mismatch = string(unreadable) // It names its own remedy.
			}
			return s.mismatch, nil
		}
	}
	return "", nil
}

// notYielding words a stall. The format takes the limit and the worker.
func (m *Manager) notYielding(format string, err error) string {
	return fmt.Sprintf(format, executor.YieldLimit, m.cfg.WorkerID) + "; " + err.Error()
}

// readable returns events with the text of every payload that code can read.
func (m *Manager) readable(ctx context.Context, r *record, events []history.Event) ([]history.Event, error) {
	offloaded := func(e history.Event) bool { return e.Payload.Blob() != "" }
	if !slices.ContainsFunc(events, offloaded) {
		return events, nil
	}
	events = slices.Clone(events)
	for i := range events {
		if e := &events[i]; offloaded(*e) && (e.Kind.IsStep() || isKept(*e)) {
			e.Payload = history.Payload{}
		} else if err := m.cfg.Ledger.resolve(ctx, r, &e.Payload); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// stall is checkpoint.stall, logged.
func (m *Manager) stall(c *checkpoint, reason string) (news bool) {
	if news = c.stall(reason); news {
		m.cfg.Log.Error("instance stalled", zap.String("instance", c.id), zap.String("reason", reason))
	}
	return news
}
