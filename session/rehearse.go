package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/tracking"
)

// A rewind knows a step again by its name and input, but the code may have been changed to
// give its steps other inputs. So before the code catches up, it rehearses: it replays the
// failed history as that was, where each step is known by its number. That shows which input
// today's code gives each old step. A kept step is then known by that input, and
// a step that is to be repeated is sent with it, unless the code may mean another step; see samestep.go.

// openTrial returns an execution whose steps are never sent, or nil if the executor is not fit for that.
func (m *Manager) openTrial(c *checkpoint, version string) (*watched, executor.Rehearser) {
	open, ok := m.cfg.Executor.Orchestration(c.inst.Name, version)
	if !ok {
		return nil, nil
	}
	code := open(zap.NewNop())
	rehearser, ok := code.(executor.Rehearser)
	if !ok {
		code.Close()
		return nil, nil
	}
	return &watched{code: code, name: orchestrationName(c.inst.Name), executionID: c.inst.ExecutionID, dog: &m.watchdog}, rehearser
}

// rehearse brings the steps of a rewound execution up to date with today's code, if its executor can show that.
func (m *Manager) rehearse(ctx context.Context, c *checkpoint, version string) error {
	x, rehearser := m.openTrial(c, version)
	if x == nil {
		return nil
	}
	defer x.Close()
	past, err := m.cfg.Ledger.played(ctx, c.record)
	if err != nil {
		return err
	}

	shown := &rehearsal{today: map[int]history.Event{}}
	patches := map[string]bool{}
	for episode := range executor.Episodes(slices.Concat(past, c.notes.Script.Cut)) {
		episode, err := m.readable(ctx, c.record, episode)
		if err != nil {
			return err
		}
		var extra []history.Event
		out, err := x.call(func(executor.Execution) (out executor.Outcome, err error) {
			out.Steps, extra, err = rehearser.Rehearse(episode)
			return out, err
		})
		if errors.Is(err, errNotYielding) || errors.Is(err, executor.ErrOwnGoroutine) {
			return err
		}
		for _, e := range out.Steps {
			shown.today[e.Step] = e
		}
		shown.extra = extra
		for _, e := range episode {
			if e.Kind == history.PatchMarked {
				patches[e.Name] = true
			}
		}
		if unknown, ok := errors.AsType[executor.UnknownPatchesError](err); ok {
			if !c.notes.Forced {
				return doubtError(unknown.Error() + ", so it would go on in the old way; deploy code that has the patch")
			}
			for _, name := range unknown {
				delete(patches, name)
			}
			c.keepOnlyPatches(patches)
		}
		if err != nil {
			break // The code has been fixed to go another way from here.
		}
	}
	return m.cfg.Ledger.updateSteps(ctx, c, past, shown)
}

// keepOnlyPatches takes the marks of all other patches out of the script. The code is going on without those patches,
// and code that has them again could not replay a history that said otherwise.
func (c *checkpoint) keepOnlyPatches(names map[string]bool) {
	before := len(c.held)
	c.held = slices.DeleteFunc(c.held, func(e history.Event) bool {
		return e.Kind == history.PatchMarked && !names[e.Name]
	})
	dropped := before - len(c.held)
	c.length -= dropped
	c.notes.Held -= dropped
	c.notes.Script.Length -= dropped
}

// updateSteps applies what a rehearsal has shown.
func (l *Ledger) updateSteps(ctx context.Context, c *checkpoint, past []history.Event, shown *rehearsal) error {
	earlier, err := l.stepsBeforeCut(ctx, c, past)
	if err != nil {
		return err
	}
	kept := c.keptSteps()
	shown.compare(slices.Concat(earlier, kept))

	changed := map[int]history.Event{}
	for _, old := range earlier {
		e, rehearsed := shown.today[old.number]
		if !rehearsed || !old.repeats || (digest(e) == old.digest && e.Timeout == old.timeout) {
			continue
		}
		if !shown.isSame(old) && !c.notes.Forced {
			return doubtError(fmt.Sprintf("the code gives other inputs to step %d (%s) and to steps that have succeeded, "+
				"so it may mean other steps than those that ran", old.number, e.Name))
		}
		changed[old.number] = e
	}
	c.replaceInputs(past, changed)
	c.renameKept(kept, shown)
	return nil
}

// stepsBeforeCut describes the steps that stay in the history.
func (l *Ledger) stepsBeforeCut(ctx context.Context, c *checkpoint, past []history.Event) ([]oldStep, error) {
	repeats, succeeded := map[int]bool{}, map[int]bool{}
	for _, r := range c.notes.Redo {
		repeats[r.Step.Step] = !r.Rejoin
	}
	for _, e := range past {
		if e.Kind.Answers() != "" && e.Failure == nil {
			succeeded[e.Step] = true
		}
	}
	var steps []oldStep
	for _, e := range past {
		if !e.Kind.IsStep() {
			continue
		}
		if err := l.resolve(ctx, c.record, &e.Payload); err != nil && !errors.Is(err, tracking.ErrCorrupt) {
			return nil, err
		}
		steps = append(steps, oldStep{
			number: e.Step, digest: digest(e), input: payload.OutlineOf(e.Payload.Text()), timeout: e.Timeout,
			succeeded: succeeded[e.Step], repeats: repeats[e.Step],
		})
	}
	return steps, nil
}

// keptSteps describes the steps that this rewind has cut, which are the first of the script's kept steps.
func (c *checkpoint) keptSteps() (steps []oldStep) {
	script := c.notes.Script
	for _, kept := range c.held {
		if i := len(steps); isKept(kept) && i < len(script.Inputs) {
			steps = append(steps, oldStep{
				number: script.Kept[i], digest: kept.Digest, input: script.Inputs[i], succeeded: kept.Status == history.Completed,
			})
		}
	}
	return steps
}

// replaceInputs gives steps that are to be repeated other inputs, in the history too.
func (c *checkpoint) replaceInputs(past []history.Event, changed map[int]history.Event) {
	if len(changed) == 0 {
		return
	}
	update := func(step *history.Event) bool {
		e, ok := changed[step.Step]
		if !ok || step.Kind != e.Kind {
			return false
		}
		step.Payload, step.Typed, step.Timeout = e.Payload, e.Typed, e.Timeout
		return true
	}
	for i := range c.notes.Redo {
		update(&c.notes.Redo[i].Step)
	}
	c.events, c.wiped = slices.Clone(past), true
	for i, before := range past {
		if update(&c.events[i]) {
			c.notes.Bytes += size(c.events[i]) - size(before)
		}
	}
}

// renameKept gives the kept steps of the script the digests under which today's code asks for them.
func (c *checkpoint) renameKept(steps []oldStep, shown *rehearsal) {
	c.kept = nil
	for i := range c.held {
		kept := &c.held[i]
		if !isKept(*kept) {
			continue
		}
		if len(steps) > 0 {
			if shown.isSame(steps[0]) {
				kept.Digest = digest(shown.today[steps[0].number])
			}
			steps = steps[1:]
		}
		put(&c.kept, kept.Digest, append(c.kept[kept.Digest], *kept))
	}
}
