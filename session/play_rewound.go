package session

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// The code of a rewound execution also runs where nothing that it asks for is sent: in a rehearsal, and in trial runs.
// Package instance explains both, in rewind_rehearsal.go and rewind_trial.go.

// openDryRun returns an execution whose steps are never sent. It returns nil if the executor is not fit for that.
func (p *player) openDryRun() (*watchedExecution, executor.Rehearser) {
	in := p.checkpoint.Instance()
	open, found := p.manager.cfg.Executor.Orchestration(in.Name, p.version)
	if !found {
		return nil, nil
	}
	code := open(zap.NewNop())
	rehearser, ok := code.(executor.Rehearser)
	if !ok {
		code.Close()
		return nil, nil
	}
	return p.manager.watchExecution(p.session, code, in), rehearser
}

// rehearse brings the steps of a rewound execution up to date with today's code, if the executor can show that.
func (p *player) rehearse(ctx context.Context) error {
	if !p.checkpoint.NeedsRehearsal() {
		return nil
	}
	code, rehearser := p.openDryRun()
	if code == nil {
		return nil
	}
	defer code.Close()
	c := p.checkpoint
	past, err := p.store.TakePlayed(ctx, c.Record)
	if err != nil {
		return err
	}
	rehearsal := c.NewRehearsal(past)
	if err := p.rehearseEpisodes(ctx, rehearsal, code, rehearser); err != nil {
		return err
	}
	for _, e := range past {
		if !e.Kind.IsStep() {
			continue
		}
		// A step whose input is lost can still be sent again, with today's input.
		if err := p.store.Resolve(ctx, c.Record, &e.Payload); err != nil && !instance.IsUnreadable(err) {
			return err
		}
		rehearsal.NoteStayingStep(e)
	}
	return rehearsal.Apply()
}

// rehearseEpisodes replays the failed history for as long as the code follows it.
func (p *player) rehearseEpisodes(
	ctx context.Context, rehearsal *instance.Rehearsal, code *watchedExecution, rehearser executor.Rehearser,
) error {
	for episode := range rehearsal.Episodes() {
		episode, err := p.withText(ctx, episode)
		if err != nil {
			return err
		}
		var matched, extra []history.Event
		var departure error
		if err := code.call(func() { matched, extra, departure = rehearser.Rehearse(episode) }); err != nil {
			return err
		}
		if wasAbandoned(departure) {
			return departure
		}
		rehearsal.NoteEpisode(episode, matched, extra)
		if unknown, ok := errors.AsType[executor.UnknownPatchesError](departure); ok {
			return rehearsal.NoteUnknownPatches(unknown)
		}
		if departure != nil {
			break // The code has been fixed to go another way from here.
		}
	}
	return nil
}

// checkRewind returns an instance.UnsafeRewind if the outcome of an episode of a rewound execution is unsafe.
// It also checks the episodes after a reset.
func (p *player) checkRewind(ctx context.Context, events []history.Event, out executor.Outcome) error {
	if err := p.checkpoint.CheckKeptSteps(out); err != nil {
		return err
	}
	if err := p.checkpoint.CheckLocksAfterReset(out); err != nil {
		return err
	}
	check := p.checkpoint.CheckEpisode(out)
	if !check.NeedsTrials() {
		return check.Verdict(nil)
	}
	// The code may take a made-up result for a failure. So one run has zero values, and one has every part set.
	var trials []*instance.Trial
	for _, filled := range []bool{false, true} {
		code, rehearser := p.openDryRun()
		if code == nil {
			break
		}
		if filled {
			rehearser.FillResults()
		}
		trial := check.NewTrial(events[0].Time)
		err := p.runTrial(ctx, trial, code, events)
		code.Close()
		if err != nil {
			return err
		}
		trials = append(trials, trial)
	}
	return check.Verdict(trials)
}

// runTrial brings code to where the checkpoint has the history, and has it go on from these events.
func (p *player) runTrial(
	ctx context.Context, trial *instance.Trial, code *watchedExecution, events []history.Event,
) error {
	if err := p.replayCheckpoint(ctx, code); err != nil {
		return err
	}
	for events != nil {
		out, codeErr := code.Run(ctx, events)
		if codeErr != nil {
			trial.GiveUp()
			break
		}
		var err error
		events, err = p.withText(ctx, trial.NextEpisode(out))
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *player) replayCheckpoint(ctx context.Context, code *watchedExecution) error {
	stored, err := p.store.TakePlayed(ctx, p.checkpoint.Record)
	if err != nil {
		return err
	}
	for episode := range executor.Episodes(p.checkpoint.HistorySoFar(stored)) {
		episode, err := p.withText(ctx, episode)
		if err != nil {
			return err
		}
		if err := code.Replay(episode); err != nil {
			return err
		}
	}
	return nil
}
