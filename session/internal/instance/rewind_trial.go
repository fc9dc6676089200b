package instance

import (
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/kinds"
)

// After a rewind, a step with a new input may be a kept step over again, or a step of its own. For example, a loop may
// ship the order that it had skipped, and then come to the orders that it had shipped. A trial run tells the two apart.
// It goes on from the new step as if every call succeeded, and sends nothing. If it still takes each kept step in
// question, with the old input, the new step is none of them.
//
// A trial run also shows the steps that the code took only because of the failure, such as a refund. To go on as if
// those had not run needs force.
//
// The results of a trial run are made up, and the code may take them for a failure. A run that fails shows nothing.

// spareEpisodes is how long a trial run may go on, beyond one episode for each kept step.
const spareEpisodes = 1000

// Trial makes up the episodes of one trial run, and notes which kept steps the code takes.
type Trial struct {
	// kept holds, by digest, the kept steps that the run has not taken.
	kept map[string][]history.Event
	// missing holds the digests in question of which some steps have not been taken.
	missing map[string]bool
	// replies are for the next episode. The timers fire only when no other reply is left.
	replies, timers []history.Event

	clock        time.Time
	episodesLeft int
	// madeUp says that the code has been given made-up results.
	madeUp bool
	// wentOn says that the run has taken all the steps in question, and has then made a call without a kept outcome.
	wentOn bool
	// inconclusive says that the code has failed on the made-up results.
	inconclusive bool
}

// NewTrial begins a trial run. Its first episode is the one that is being checked, which has this clock.
func (k EpisodeCheck) NewTrial(clock time.Time) *Trial {
	c := k.checkpoint
	t := &Trial{kept: maps.Clone(c.kept), missing: map[string]bool{}, clock: clock, episodesLeft: spareEpisodes}
	for _, digest := range k.inQuestion {
		t.missing[digest] = true
	}
	for _, kept := range c.kept {
		t.episodesLeft += len(kept)
	}
	for _, e := range c.catchUp.queue {
		t.replies = append(t.replies, e.Event)
	}
	for _, n := range c.stepsInOrder() {
		if s := c.steps[n]; s.open {
			t.succeed(history.Event{Kind: s.kind, Step: n})
		}
	}
	return t
}

// HistorySoFar returns the played history as the checkpoint has it, given the played history that is stored.
func (c *Checkpoint) HistorySoFar(stored []history.Event) []history.Event {
	return slices.Concat(stored[:c.PlayedLength()-len(c.events)], c.events)
}

// NextEpisode takes the outcome of an episode, and returns the events of the next, or nil if the run is over.
func (t *Trial) NextEpisode(out executor.Outcome) []history.Event {
	t.episodesLeft--
	for _, step := range out.Steps {
		if step.Kind.IsStep() {
			t.answer(step)
		}
	}
	replies := t.takeReplies()
	if out.End != nil {
		failedOnItsOwn := out.End.Status == history.Failed && len(out.End.Blame) == 0
		t.inconclusive = failedOnItsOwn && t.madeUp && !t.wentOn
		return nil
	}
	if t.wentOn || len(replies) == 0 || t.episodesLeft == 0 {
		return nil
	}
	t.madeUp = true
	// The episode is not strict, so that the code can read a result that has no value.
	return slices.Insert(replies, 0, history.Event{Kind: history.OrchestratorStarted, Time: t.clock})
}

// GiveUp ends a run whose code cannot go on.
func (t *Trial) GiveUp() { t.inconclusive = true }

func (t *Trial) answer(step history.Event) {
	kept := t.takeKept(digestOf(step))
	if !kinds.GetsReply(step) {
		return
	}
	if kept.Status != "" {
		t.replies = append(t.replies, replyTo(step, kept))
		return
	}
	if len(t.missing) == 0 {
		t.wentOn = true
	}
	t.succeed(step)
}

// takeKept uses up the next kept step of a digest. It returns the zero event if there is none.
func (t *Trial) takeKept(digest string) history.Event {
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

func (t *Trial) succeed(step history.Event) {
	reply := replyTo(step, history.Event{})
	if step.Kind == history.TimerCreated {
		t.timers = append(t.timers, reply)
	} else {
		t.replies = append(t.replies, reply)
	}
}

func (t *Trial) takeReplies() []history.Event {
	source := &t.replies
	if len(t.replies) == 0 {
		source = &t.timers
	}
	replies := *source
	*source = nil
	return replies
}
