package tracking

import (
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
)

// Query selects instances. An instance must meet every condition that is set,
// so the zero Query selects every orchestration. Entities are selected only
// together with Stalled, the Cause of a stall, or an IDPrefix that starts with @.
type Query struct {
	// Statuses selects instances that have any of these.
	Statuses []history.Status
	// Stalled selects instances that cannot advance.
	Stalled bool
	// Name is the exact name of the orchestration.
	Name string
	// IDPrefix is plain text, not a pattern.
	IDPrefix string
	// Tags selects instances that have all of these.
	Tags map[string]string
	// Ancestor is an [Instance.Incarnation], and selects the descendants of that instance: its children, and if it is
	// among the first eight generations of its family, all the others too. A store without an index for it, such as
	// Azure, reads all its rows.
	Ancestor string
	// Cause is a [Cause.ID], and selects the instances that have failed or are stalled for that cause. A hub applies
	// this condition itself, to all that the others select, and never passes it to a store.
	Cause string
	// Since and Until bound the time of creation. Both are inclusive.
	Since, Until time.Time
}

// Matches reports whether q selects the instance. A store may use it for the
// conditions that it has no index for, and should use it as a last filter, so
// that it honours conditions added in later releases.
func (q Query) Matches(in Instance) bool {
	for key, want := range q.Tags {
		if got, ok := in.Tags[key]; !ok || got != want {
			return false
		}
	}
	if q.Cause != "" {
		return q.WithoutCause().Matches(in) && in.Cause().ID == q.Cause
	}
	selectsEntities := q.IDPrefix != "" || q.Stalled
	// The hub keeps records of its own under IDs that start with @@.
	selectsHubsOwn := strings.HasPrefix(q.IDPrefix, "@@") || q.Stalled
	switch {
	case strings.HasPrefix(in.ID, "@") && !selectsEntities,
		strings.HasPrefix(in.ID, "@@") && !selectsHubsOwn,
		!strings.HasPrefix(in.ID, q.IDPrefix),
		len(q.Statuses) > 0 && !slices.Contains(q.Statuses, in.Status),
		q.Stalled && in.Stalled == "",
		q.Name != "" && q.Name != in.Name,
		q.Ancestor != "" && !slices.Contains(in.Parent.Lineage(), q.Ancestor),
		!q.Since.IsZero() && in.CreatedAt.Before(q.Since),
		!q.Until.IsZero() && in.CreatedAt.After(q.Until):
		return false
	default:
		return true
	}
}
