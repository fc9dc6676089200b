package bulk

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/tracking"
)

// This file decides, without I/O, which instances a change takes.

// Narrow returns q with only the statuses that the verb takes. It refuses a query that leaves none.
func (v *Verb) Narrow(q tracking.Query) (tracking.Query, error) {
	wide := q.WithoutCause()
	if v == Restart && len(wide.Statuses) == 0 && !wide.Stalled {
		return q, limit.Refuse("a restart runs every step again, also of an instance that has completed; " +
			"say which statuses to restart, such as failed")
	}
	q.Statuses = v.statusesAmong(q)
	if len(q.Statuses) == 0 {
		return q, limit.Refuse(fmt.Sprintf("the filter selects nothing that can be %s; that must be %s",
			v.Done, v.StatusesInWords()))
	}
	return q, nil
}

// MayTakeAnyOf reports whether q can select an instance that the verb takes.
func (v *Verb) MayTakeAnyOf(q tracking.Query) bool { return len(v.statusesAmong(q)) > 0 }

// statusesAmong returns the statuses that the verb takes, and that q can select.
func (v *Verb) statusesAmong(q tracking.Query) []history.Status {
	q = q.WithoutCause()
	taken := v.Statuses
	if v == Rewind && q.Stalled {
		taken = limit.LiveStatuses // A forced rewind ends the stall of one that has stopped.
	}
	return slices.DeleteFunc(slices.Clone(taken), func(s history.Status) bool {
		isFilteredOut := len(q.Statuses) > 0 && !slices.Contains(q.Statuses, s)
		return isFilteredOut || (q.Stalled && s.Finished())
	})
}

func (v *Verb) repeatsSteps() bool { return v == Rewind || v == Restart }

// StatusesInWords returns a text such as "pending, running or suspended".
func (v *Verb) StatusesInWords() string {
	var names []string
	for _, s := range v.Statuses {
		names = append(names, strings.ToLower(string(s)))
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

// These are the reasons for leaving an instance out that do not depend on the verb's words.
const (
	isGone        = "it has been purged"
	isEntity      = "it is an entity, or a record of the hub's own"
	isChild       = "it is a child, which is repaired through its top-level parent"
	isRestarted   = "it has been restarted already"
	leftToParent  = "its parent is canceled too, and passes that on unless it has shielded the child"
	matchesNoMore = "it no longer matches the filter"
)

// HasStoppedRewind reports whether an instance is stalled until somebody forces its rewind.
func HasStoppedRewind(in tracking.Instance) bool {
	return strings.Contains(in.Stalled, outcome.RewindStopped)
}

// objection says why the change leaves an instance out, or is empty if it takes the instance.
func (c Change) objection(in tracking.Instance) string {
	takesEntities := c.Verb == Terminate || c.Verb == Purge
	switch {
	case in.Status == "":
		return isGone
	case ids.IsEntity(in.ID) && !takesEntities:
		return isEntity
	case c.Verb == Rewind && HasStoppedRewind(in):
		return ""
	case !slices.Contains(c.Verb.Statuses, in.Status):
		return "it is " + strings.ToLower(string(in.Status))
	case c.isInEffect(in):
		return "it has been " + c.Verb.Done + " already"
	case c.Verb.repeatsSteps() && in.Parent != nil:
		return isChild // A child that was retried has failed too, and a later one has then taken its steps.
	default:
		return ""
	}
}

// objectionToMatch is objection for an instance that a filter has selected. A filter takes entities only under an ID
// prefix, although a search for what is stalled lists them.
func (c Change) objectionToMatch(in tracking.Instance, q tracking.Query) string {
	if ids.IsEntity(in.ID) && q.IDPrefix == "" {
		return isEntity
	}
	return c.objection(in)
}

// stillMatches checks the conditions of q that can change during a run. The others held when the run was selected.
func stillMatches(in tracking.Instance, q tracking.Query) bool {
	return tracking.Query{IDPrefix: in.ID, Statuses: q.Statuses, Stalled: q.Stalled, Cause: q.Cause}.Matches(in)
}
