package instance

import (
	"time"

	"github.com/taskhub-go/durable/history"
)

// Action is what becomes of a message.
type Action uint8

// The first four actions consume the message in a commit.
const (
	// Run has the message take effect in this turn.
	Run Action = iota
	// Begin has a start, or a message for a next run, make a new incarnation in this turn.
	Begin
	// Refuse turns down an instance's start of another, whose ID is taken.
	Refuse
	// Rewind has a request to rewind take effect, in a turn of its own.
	Rewind
	// Release gives the message back to the queue untouched, for the partition's next owner.
	Release
	// RetryLater gives the message back to the queue, with a back-off.
	RetryLater
	// Hide gives the message back to the queue until it is due.
	Hide
	// NextTurn keeps the message for the next turn, which judges it on the state after this turn.
	NextTurn
	// Discard deletes the message.
	Discard
	// DeadLetter sets the message aside for an operator.
	DeadLetter
)

// Verdict is the outcome of triage for one message.
type Verdict struct {
	Action Action
	// Reason is set for Discard and DeadLetter.
	Reason string
}

// The reasons are also the labels of the metric that counts discards.
const (
	reasonMissing            = "no such instance"
	reasonFinished           = "instance has finished"
	reasonStale              = "meant for another execution"
	reasonDuplicate          = "duplicate"
	reasonUnmatched          = "reply to a step that the history does not hold"
	reasonSuperseded         = "start was abandoned or superseded"
	reasonNeedless           = "nothing to do"
	reasonShutOut            = "items of an attempt that is over"
	reasonOtherOrchestration = "another orchestration has the ID"
	reasonTooOld             = "the message is too old to tell whether it has already taken effect"
	reasonUnclaimed          = "no live instance has this ID"
	reasonUnannounced        = "the ID is in use, or this start's client wrote no Pending row; start it again"
	reasonUnknown            = "this version of the engine does not know this kind of message"

	// ReasonOccupied is the reason of a start that is refused without a report. See [Checkpoint.Refuse].
	ReasonOccupied = "a live instance has the ID"
)

// maxTries bounds how often a message is left for a later try. That takes about half a minute.
const maxTries = 6

// Arrival is a message with the number of times that it has been left for a later try.
type Arrival struct {
	history.Message
	Tries int
}

// Conditions is what a decision needs to know beside the record and the messages.
type Conditions struct {
	Now time.Time
	// Released says that the worker no longer holds the instance's partition.
	Released bool
	// Redelivers and KeepsOrder are the answers of the hub's methods of those names.
	Redelivers, KeepsOrder bool
	// OutdatedStarts has the IDs of the starts for which [Record.IsLaterChildThan] holds, and that the parent has
	// called off.
	OutdatedStarts map[string]bool
}

// mayRepeat reports whether a copy of a message may come after the message has taken effect.
func (c Conditions) mayRepeat(m history.Message) bool { return c.Redelivers || m.Keyed || m.Unordered }

// isInOrder reports whether a message has come after all the earlier ones of its sender.
func (c Conditions) isInOrder(m history.Message) bool { return c.KeepsOrder && !m.Unordered }

// retryThen leaves a message for a later try. Once its tries are used up, it gives the final verdict.
func retryThen(a Arrival, final Verdict) Verdict {
	if a.Tries < maxTries {
		return Verdict{Action: RetryLater}
	}
	return final
}

func runIf(needed bool) Verdict {
	if needed {
		return Verdict{Action: Run}
	}
	return Verdict{Discard, reasonNeedless}
}
