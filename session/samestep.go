package session

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/payload"
)

// Today's code may give a step of a failed history another input for two reasons. It may mean the same
// step, whose input has a new field or has been corrected. Or it may mean another step, as when a fee has
// been put before a charge. Taking the one for the other would charge twice, or not at all.

// oldStep is a step of the failed history.
type oldStep struct {
	number  int
	digest  string
	input   payload.Outline
	timeout time.Duration
	// repeats is set only for a step before the cut, and says that it is to be sent again.
	succeeded, repeats bool
}

// rehearsal is what today's code has asked for in a replay of the failed history.
type rehearsal struct {
	// today holds the steps that match recorded ones in kind and name, by number.
	today map[int]history.Event
	// extra holds those that the code took where it departed from the history.
	extra []history.Event

	// These are set by compare. Asked holds the digests of all the steps above.
	asked map[string]bool
	// shifted says that a step which succeeded has another in its place, so places prove nothing.
	shifted bool
}

// compare looks at all the old steps together. It comes before isSame.
func (r *rehearsal) compare(steps []oldStep) {
	r.asked = map[string]bool{}
	for _, e := range r.today {
		r.asked[digest(e)] = true
	}
	for _, e := range r.extra {
		r.asked[digest(e)] = true
	}
	r.shifted = slices.ContainsFunc(steps, func(old oldStep) bool {
		_, rehearsed := r.today[old.number]
		return rehearsed && old.succeeded && !r.isSame(old)
	})
}

// isSame reports whether the step that today's code takes in the place of an old one is that step.
func (r *rehearsal) isSame(old oldStep) bool {
	e, rehearsed := r.today[old.number]
	switch {
	case !rehearsed:
		return false
	case digest(e) == old.digest:
		return true
	case r.asked[old.digest]:
		return false // The code takes the old step in another place.
	case !old.succeeded && !r.shifted:
		return true // Correcting the input of a step that failed is a usual fix.
	default:
		return old.resembles(e) && !slices.ContainsFunc(r.extra, old.resembles)
	}
}

// resembles reports whether a step is of the same kind and name, and its input differs at most in its type.
func (old oldStep) resembles(e history.Event) bool {
	sameShape := digest(e)[:shapeLength] == old.digest[:shapeLength]
	return sameShape && old.input.Resembles(payload.OutlineOf(e.Payload.Text()))
}
