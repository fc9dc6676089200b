package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// After a rewind, a step with a new input may be a kept step over again, or a step of its own: a
// loop may ship the order that it had skipped, and then come to the orders that it had shipped.
// A trial run tells them apart. It goes on from the new step as if every call succeeded. If it
// still takes each kept step in question, with the old input, the new step is none of them.
//
// A trial run also shows the steps that the code took only because of the failure, such as a
// refund. Going on as if they had not run needs force.
//
// The results of a trial run are made up, and the code may take them for a failure. So there are two
// runs, one on zero values and one on values with every part set, and a run that fails shows nothing.

// spareEpisodes is how long a trial run may go on, beyond one episode for each kept step.
const spareEpisodes = 1000

// finding is what a trial run shows of the kept steps in question.
type finding struct {
	// missing holds the digests of those that it did not take.
	missing map[string]bool
	// unclear says that the code failed on the made-up results.
	unclear bool
}

// checkRewind returns a doubtError if the outcome of an episode of a rewound execution is unsafe.
func (m *Manager) checkRewind(
	ctx context.Context, c *checkpoint, version string, events []history.Event, out executor.Outcome,
) error {
	why, alike := c.doubt(out)
	if why != "" && len(alike) == 0 {
		return why
	}
	inQuestion := slices.Concat(alike, c.doneSinceFailure(out))
	if len(inQuestion) == 0 {
		return nil
	}
	var findings []finding
	for _, filled := range []bool{false, true} {
		x, rehearser := m.openTrial(c, version)
		if x == nil {
			break
		}
		if filled {
			rehearser.FillResults()
		}
		found, err := m.lookAhead(ctx, c, x, events, inQuestion)
		x.Close()
		if err != nil {
			return err
		}
		findings = append(findings, found)
	}
	if len(findings) > 0 {
		why = c.judgeTrials(findings, why, alike, inQuestion)
	}
	if why != "" {
		return why
	}
	return nil
}

// judgeTrials says why the trial runs do not show the rewind to be safe, or returns "".
// WhyAlike is the doubt about the kept steps that a new one resembles, which are those of alike.
func (c *checkpoint) judgeTrials(findings []finding, whyAlike doubtError, alike, inQuestion []string) doubtError {
	conclusive := slices.DeleteFunc(findings, func(f finding) bool { return f.unclear })
	if len(conclusive) == 0 {
		return cmp.Or(whyAlike, doubtError(fmt.Sprintf("the code has run %s since the failure, and fails on made-up results, "+
			"so nothing shows whether that step undid an earlier one", c.kept[slices.Min(inQuestion)][0].Name)))
	}
	for _, f := range conclusive {
		if slices.ContainsFunc(alike, func(d string) bool { return f.missing[d] }) {
			return whyAlike
		}
		if len(f.missing) > 0 {
			name := c.kept[slices.Min(slices.Collect(maps.Keys(f.missing)))][0].Name
			return doubtError(fmt.Sprintf("the code has run %s since the failure, and would now leave that step out or "+
				"give it another input; the step may have undone an earlier one, or may run twice", name))
		}
	}
	return ""
}

// doneSinceFailure returns the digests of the kept steps that succeeded and that the code has
// not taken again. It does so once, as the catching up ends and before anything is sent.
func (c *checkpoint) doneSinceFailure(out executor.Outcome) (digests []string) {
	endsEarly := c.catchingUp && out.End != nil && endsWell(out.End.Status)
	if c.notes.Forced || (!c.caughtUp && !endsEarly) {
		return nil
	}
	isDone := func(kept history.Event) bool { return kept.Name != "" && kept.Status == history.Completed }
	for d, all := range c.kept {
		if slices.ContainsFunc(all, isDone) {
			digests = append(digests, d)
		}
	}
	return digests
}

// lookAhead makes a trial run of x from these events, to see whether it takes the kept steps of the digests.
func (m *Manager) lookAhead(
	ctx context.Context, c *checkpoint, x *watched, events []history.Event, digests []string,
) (finding, error) {
	if err := m.replayUncommitted(ctx, c, x); err != nil {
		return finding{}, err
	}
	t := newTrial(c, digests)
	for first := true; t.episodesLeft > 0; first = false {
		out, err := x.Run(ctx, events)
		if err != nil {
			return finding{t.missing, true}, nil //nolint:nilerr // The code cannot go on with made-up results.
		}
		replies := t.answer(out.Steps)
		if t.wentOn || out.End != nil || len(replies) == 0 {
			// The events of the first episode are real.
			failed := !first && !t.wentOn && out.End != nil && out.End.Status == history.Failed && len(out.End.Blame) == 0
			return finding{t.missing, failed}, nil
		}
		// The episode is not strict, so that the code can read a result that has no value.
		opening := history.Event{Kind: history.OrchestratorStarted, Time: events[0].Time}
		if events, err = m.readable(ctx, c.record, slices.Insert(replies, 0, opening)); err != nil {
			return finding{}, err
		}
	}
	return finding{missing: t.missing}, nil
}

// replayUncommitted brings code to where the checkpoint has the history.
func (m *Manager) replayUncommitted(ctx context.Context, c *checkpoint, x executor.Execution) error {
	stored, err := m.cfg.Ledger.played(ctx, c.record)
	if err != nil {
		return err
	}
	stored = stored[:c.length-c.notes.Held-len(c.events)]
	for episode := range executor.Episodes(slices.Concat(stored, c.events)) {
		episode, err := m.readable(ctx, c.record, episode)
		if err == nil {
			err = x.Replay(episode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// trial makes up the replies of a trial run.
type trial struct {
	kept map[string][]history.Event // by digest; those that the run has not taken
	// missing holds the digests in question of which some steps have not been taken.
	missing map[string]bool
	// replies are for the next episode. Timers fire only when nothing else is left.
	replies, timers []history.Event
	episodesLeft    int
	// wentOn says that the run has made a call that has no outcome yet, after taking all the steps in question.
	wentOn bool
}

func newTrial(c *checkpoint, digests []string) *trial {
	t := &trial{kept: maps.Clone(c.kept), missing: map[string]bool{}, episodesLeft: spareEpisodes}
	for _, d := range digests {
		t.missing[d] = true
	}
	for _, kept := range c.kept {
		t.episodesLeft += len(kept)
	}
	for _, cue := range c.cues {
		t.replies = append(t.replies, cue.Event)
	}
	for _, n := range slices.Sorted(maps.Keys(c.steps)) {
		if s := c.steps[n]; s.open {
			t.succeed(history.Event{Kind: s.kind, Step: n})
		}
	}
	return t
}

// answer takes the steps of an episode, and returns the events of the next.
func (t *trial) answer(steps []history.Event) []history.Event {
	t.episodesLeft--
	for _, e := range steps {
		if !e.Kind.IsStep() {
			continue
		}
		kept := t.take(digest(e))
		switch {
		case !getsReply(e):
		case kept.Status != "":
			t.replies = append(t.replies, answerFrom(kept, e))
		default:
			t.wentOn = t.wentOn || len(t.missing) == 0
			t.succeed(e)
		}
	}
	replies := t.replies
	t.replies = nil
	if len(replies) == 0 {
		replies, t.timers = t.timers, nil
	}
	return replies
}

// take uses up the next kept step of a digest. It returns the zero event if there is none.
func (t *trial) take(digest string) history.Event {
	left := t.kept[digest]
	if len(left) == 0 {
		return history.Event{}
	}
	t.kept[digest] = left[1:]
	if len(left) == 1 {
		delete(t.missing, digest)
	}
	return left[0]
}

func (t *trial) succeed(step history.Event) {
	reply := answerFrom(history.Event{}, step)
	if step.Kind == history.TimerCreated {
		t.timers = append(t.timers, reply)
	} else {
		t.replies = append(t.replies, reply)
	}
}
