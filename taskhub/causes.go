package taskhub

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// defaultCauseSample is the default of [CausesOptions.Sample].
const defaultCauseSample = 20_000

// CausesOptions configures [Hub.Causes].
type CausesOptions struct {
	// Sample bounds how many failed instances are read, and also how many stalled ones. They are the first that
	// [Hub.List] gives. The default is 20,000.
	Sample int

	_ growing
}

// Causes is what is wrong in a hub.
type Causes struct {
	// Groups has the largest group first.
	Groups []CauseGroup
	// Partial says that more instances have failed or are stalled than were read, so that the counts may be too low.
	Partial bool
}

// CauseGroup is the instances of one name that have failed, or are stalled, for one cause. A [tracking.Query] with
// that name and the ID of that cause selects them.
type CauseGroup struct {
	Name  string
	Cause tracking.Cause
	Count int
	// Children counts those of them that have a parent. A failed child is rewound by a rewind of its parent.
	Children int
	// First and Last are when the first and the last of them failed. For a stall they are times of the latest change.
	First, Last time.Time
	// Example is the ID of the instance that Last is about.
	Example string
}

// Causes groups the failed and the stalled instances that match q by their name and [tracking.Cause].
func (h *Hub) Causes(ctx context.Context, q tracking.Query, options *CausesOptions) (Causes, error) {
	sample := cmp.Or(orZero(options).Sample, defaultCauseSample)
	if sample < 0 {
		return Causes{}, limit.Refuse(fmt.Sprintf("the sample is %d; use at least 1, or 0 for the default", sample))
	}
	var causes Causes
	groups := causeGroups{}
	for _, troubled := range troubledParts(q) {
		read := 0
		for e, err := range h.Export(ctx, troubled, &ExportOptions{OmitPayloads: true}) {
			if err != nil {
				return Causes{}, fmt.Errorf("find the causes: %w", err)
			}
			if read == sample {
				causes.Partial = true
				break
			}
			read++
			groups.add(e.Instance)
		}
	}
	causes.Groups = groups.largestFirst()
	return causes, nil
}

// troubledParts returns the queries for the stalled and the failed instances among those that q selects.
func troubledParts(q tracking.Query) (parts []tracking.Query) {
	wide := q.WithoutCause()
	takesAnyStatus := len(wide.Statuses) == 0
	if takesAnyStatus || slices.ContainsFunc(wide.Statuses, history.Status.Live) {
		stalled := q
		stalled.Stalled = true
		parts = append(parts, stalled)
	}
	if !wide.Stalled && (takesAnyStatus || slices.Contains(wide.Statuses, history.Failed)) {
		failed := q
		failed.Statuses = []history.Status{history.Failed}
		parts = append(parts, failed)
	}
	return parts
}

type (
	causeGroups map[causeKey]CauseGroup
	causeKey    struct{ name, causeID string }
)

func (groups causeGroups) add(in tracking.Instance) {
	cause := in.Cause()
	key := causeKey{in.Name, cause.ID}
	at := cmp.Or(in.FinishedAt, in.UpdatedAt)
	g, isKnown := groups[key]
	if !isKnown {
		g = CauseGroup{Name: in.Name, Cause: cause, First: at}
	}
	g.Count++
	if in.Parent != nil {
		g.Children++
	}
	if at.Before(g.First) {
		g.First = at
	}
	if !at.Before(g.Last) {
		g.Last = at
		g.Example = in.ID
	}
	groups[key] = g
}

func (groups causeGroups) largestFirst() []CauseGroup {
	return slices.SortedFunc(maps.Values(groups), func(a, b CauseGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Cause.ID, b.Cause.ID))
	})
}
