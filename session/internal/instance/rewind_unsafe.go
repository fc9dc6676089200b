package instance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/outcome"
)

// A rewind that might do a thing twice, or act on what is no longer true, stops until an operator forces it. A client
// is refused if the risk shows at once. Otherwise the instance stalls before the unsafe step is sent. It does not fail,
// since a failure would set off the retries of its callers.

// UnsafeRewind says why a rewound execution may not go on. Its text has no payload.
type UnsafeRewind string

func unsafeBecause(format, name string) UnsafeRewind { return UnsafeRewind(fmt.Sprintf(format, name)) }

func (u UnsafeRewind) Error() string { return string(u) + "; if that is safe, rewind it with force" }

// Stall returns the stall of an execution whose rewind has stopped.
func (u UnsafeRewind) Stall() Stall { return StallFor(outcome.RewindStopped + u.Error()) }

// asError returns nil for the empty UnsafeRewind.
func (u UnsafeRewind) asError() error {
	if u == "" {
		return nil
	}
	return u
}

// CheckPlannedRisk returns an [UnsafeRewind] if the plan of the execution's rewind had a risk that nobody has accepted.
func (r *Record) CheckPlannedRisk() error {
	if r.state.Forced {
		return nil
	}
	return r.state.Unsafe.asError()
}

// lockRisk says why a step is unsafe in its section, or returns "".
func lockRisk(locks map[string]sectionLock, step history.Event) UnsafeRewind {
	lock := locks[step.Section]
	if !lock.Stale || step.Kind == history.LockReleased {
		return ""
	}
	return unsafeBecause("it lost its lock on %.200s when it failed, so what it had read there may have changed",
		strings.Join(lock.Entities, ", "))
}

// EpisodeCheck finds out whether the outcome of an episode of a rewound execution is safe to record.
type EpisodeCheck struct {
	checkpoint *Checkpoint
	// certain is a risk that no trial run can clear.
	certain UnsafeRewind
	// resembled holds the digests of the kept steps that a new step may be a repeat of, and resemblance words that
	// risk.
	resembled   []string
	resemblance UnsafeRewind
	// inQuestion holds the digests of the kept steps that a trial run must take, to show that the episode is safe.
	inQuestion []string
}

// CheckEpisode begins the check of an outcome that has not been recorded yet.
func (c *Checkpoint) CheckEpisode(out executor.Outcome) EpisodeCheck {
	check := EpisodeCheck{checkpoint: c}
	if c.state.RewoundFrom == "" || c.state.Forced {
		return check
	}
	steps := c.sortSteps(out)
	check.certain = c.riskOfLocks(steps.outgoing, out.End != nil)
	if c.catchUp.afterReset {
		return check // The steps after the cut are meant to run again. CheckKeptSteps sees to the others.
	}
	if check.certain == "" {
		check.findResembled(steps)
	}
	if check.certain == "" {
		check.inQuestion = slices.Concat(check.resembled, c.doneSinceFailure(out))
	}
	return check
}

// sortedSteps relates the steps of an episode to the kept steps.
type sortedSteps struct {
	// outgoing holds the steps that the episode would send.
	outgoing []history.Event
	// used counts, by digest, the kept steps that the episode takes.
	used map[string]int
	// unmatched holds, by shape, a step that matches no kept step.
	unmatched map[string]history.Event
}

func (c *Checkpoint) sortSteps(out executor.Outcome) sortedSteps {
	s := sortedSteps{used: map[string]int{}, unmatched: map[string]history.Event{}}
	if out.End != nil {
		for _, u := range c.state.WaitingSteps {
			s.outgoing = append(s.outgoing, u.Step)
		}
	}
	for _, e := range out.Steps {
		if !e.Kind.IsStep() {
			continue
		}
		digest := digestOf(e)
		hasOutcome := false
		if left := c.kept[digest][s.used[digest]:]; len(left) > 0 {
			s.used[digest]++
			hasOutcome = left[0].Status != ""
		} else if e.Attempt <= 1 && e.Kind != history.LockRequested {
			s.unmatched[shapeOf(digest)] = e
		}
		if !hasOutcome {
			s.outgoing = append(s.outgoing, e)
		}
	}
	return s
}

func (c *Checkpoint) riskOfLocks(outgoing []history.Event, ends bool) UnsafeRewind {
	for _, e := range outgoing {
		if risk := lockRisk(c.state.Locks, e); risk != "" {
			return risk
		}
		isOneWay := !kinds.GetsReply(e) && e.Kind != history.LockReleased
		if ends && isOneWay && c.state.Locks[e.Section].Lapsed {
			return "it ends before it has its locks again, so what it sends last would go without them"
		}
	}
	return ""
}

// findResembled looks for kept steps that have not failed, and that differ from a new step only in their input.
func (k *EpisodeCheck) findResembled(steps sortedSteps) {
	hasNotFailed := func(kept history.Event) bool { return kept.Failure == nil }
	name := ""
	for digest, all := range k.checkpoint.kept {
		step, sameShape := steps.unmatched[shapeOf(digest)]
		if !sameShape || !slices.ContainsFunc(all[steps.used[digest]:], hasNotFailed) {
			continue
		}
		if step.Kind == history.TimerCreated {
			k.certain = "it sets a timer that may be one that had run out before it failed, " +
				"so a race could now end the other way"
			return
		}
		name = max(name, step.Name) // The text must not depend on the order of the map.
		k.resembled = append(k.resembled, digest)
	}
	if len(k.resembled) > 0 {
		k.resemblance = unsafeBecause(
			"it asks for %s with another input than before it failed, which may be the same step again", name)
	}
}

// doneSinceFailure returns the digests of the kept steps that succeeded and that the code has not taken again.
// It does so once, as the catch-up ends and before anything is sent.
func (c *Checkpoint) doneSinceFailure(out executor.Outcome) (digests []string) {
	endsEarly := c.catchUp.active && out.End != nil && endsWell(out.End.Status)
	if !c.catchUp.justEnded && !endsEarly {
		return nil
	}
	isDone := func(kept history.Event) bool { return kept.Name != "" && kept.Status == history.Completed }
	for digest, all := range c.kept {
		if slices.ContainsFunc(all, isDone) {
			digests = append(digests, digest)
		}
	}
	return digests
}

// NeedsTrials reports whether the verdict depends on trial runs.
func (k EpisodeCheck) NeedsTrials() bool { return len(k.inQuestion) > 0 }

// Verdict returns an [UnsafeRewind] unless the episode is safe. It takes the trials that have been run, which are none
// if the executor cannot make any.
func (k EpisodeCheck) Verdict(trials []*Trial) error {
	if len(trials) == 0 {
		return cmp.Or(k.certain, k.resemblance).asError()
	}
	anyConclusive := false
	for _, trial := range trials {
		if trial.inconclusive {
			continue
		}
		anyConclusive = true
		if slices.ContainsFunc(k.resembled, func(digest string) bool { return trial.missing[digest] }) {
			return k.resemblance
		}
		if len(trial.missing) > 0 {
			return unsafeBecause("the code has run %s since the failure, and would now leave that step out or "+
				"give it another input; the step may have undone an earlier one, or may run twice",
				k.nameOf(smallestKey(trial.missing)))
		}
	}
	if anyConclusive {
		return nil
	}
	return cmp.Or(k.resemblance, unsafeBecause("the code has run %s since the failure, and fails on made-up results, "+
		"so nothing shows whether that step undid an earlier one", k.nameOf(slices.Min(k.inQuestion))))
}

func (k EpisodeCheck) nameOf(digest string) string { return k.checkpoint.kept[digest][0].Name }
