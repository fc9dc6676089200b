package bulk

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// Selection is what a change would act on. A person can confirm it, and no other run is then changed.
type Selection struct {
	// Targets has parents before their children, so that no parent hears of its child's end before its own.
	Targets []Target
	LeftOut []Refusal
	// FirstCause is that of the first instance that was looked at.
	FirstCause tracking.Cause
}

// Target is an instance that a change takes.
type Target struct {
	Run
	Name   string
	Status history.Status
	// Depth counts its known ancestors.
	Depth int
}

// Refusal says why an instance is not changed.
type Refusal struct{ ID, Why string }

func (s *Selection) size() int { return len(s.Targets) + len(s.LeftOut) }

func (s *Selection) add(in tracking.Instance, objection string) {
	if s.size() == 0 {
		s.FirstCause = in.Cause()
	}
	if objection != "" {
		s.LeftOut = append(s.LeftOut, Refusal{in.ID, objection})
		return
	}
	s.Targets = append(s.Targets, Target{RunOf(in), in.Name, in.Status, len(in.Parent.Lineage())})
}

// finishSelection leaves out the targets that have been restarted, and puts the others in order.
func (c Change) finishSelection(ctx context.Context, hub *taskhub.Hub, s Selection) (Selection, error) {
	var runs []Run
	for _, t := range s.Targets {
		runs = append(runs, t.Run)
	}
	wasRestarted, err := c.findRestarted(ctx, hub, runs)
	if err != nil {
		return Selection{}, err
	}
	var taken []Target
	for i, t := range s.Targets {
		if !wasRestarted[i] {
			taken = append(taken, t)
		} else {
			s.LeftOut = append(s.LeftOut, Refusal{t.ID, isRestarted})
		}
	}
	slices.SortStableFunc(taken, func(a, b Target) int { return cmp.Compare(a.Depth, b.Depth) })
	s.Targets = taken
	return s, nil
}

// ErrTooMany refuses a selection of more instances than its caller can hold.
var ErrTooMany = limit.Refuse("too many instances match")

// SelectMatches returns what the change would do to the instances that match q, if those are at most maxMatches.
func (c Change) SelectMatches(
	ctx context.Context, hub *taskhub.Hub, q tracking.Query, maxMatches int,
) (s Selection, _ error) {
	q, err := c.Verb.Narrow(q)
	if err != nil {
		return Selection{}, err
	}
	for e, err := range hub.Export(ctx, q, &taskhub.ExportOptions{OmitPayloads: true}) {
		if err != nil {
			return Selection{}, err
		}
		if s.size() == maxMatches {
			return Selection{}, ErrTooMany
		}
		objection, err := c.judgeMatch(ctx, hub, e.Instance, q)
		if err != nil {
			return Selection{}, err
		}
		s.add(e.Instance, objection)
	}
	return c.finishSelection(ctx, hub, s)
}

// judgeMatch returns the objection to an instance that q has selected, if any.
//
// A cancel leaves a child to a parent that is canceled too. That parent could otherwise hear of the child's end first,
// and retry it. And the child may be the parent's own clean-up.
func (c Change) judgeMatch(
	ctx context.Context, hub *taskhub.Hub, in tracking.Instance, q tracking.Query,
) (objection string, _ error) {
	objection = c.objectionToMatch(in, q)
	if objection != "" || c.Verb != Cancel || in.Parent == nil {
		return objection, nil
	}
	parent, err := readStatus(ctx, hub, in.Parent.InstanceID)
	if err != nil && !errors.Is(err, tracking.ErrCorrupt) {
		return "", err
	}
	if isParentOf(parent, in) && (parent.CancelRequested || q.Matches(parent)) {
		return leftToParent, nil
	}
	return "", nil
}

func isParentOf(parent, child tracking.Instance) bool {
	return child.Parent != nil && child.Parent.InstanceID == parent.ID && child.Parent.Incarnation == parent.Incarnation
}

// SelectAmong is like SelectMatches, for runs that a person has picked.
func (c Change) SelectAmong(ctx context.Context, hub *taskhub.Hub, runs []Run) (s Selection, _ error) {
	found := make([]tracking.Instance, len(runs))
	damage := make([]error, len(runs))
	reads, untilFailure := errgroup.WithContext(ctx)
	reads.SetLimit(callsAtOnce)
	for i, r := range runs {
		reads.Go(func() error {
			found[i], damage[i] = readStatus(untilFailure, hub, r.ID)
			if errors.Is(damage[i], tracking.ErrCorrupt) {
				return nil
			}
			return damage[i]
		})
	}
	if err := reads.Wait(); err != nil {
		return Selection{}, err
	}

	byID := map[string]tracking.Instance{}
	for _, in := range found {
		byID[in.ID] = in
	}
	for i, in := range found {
		if damage[i] != nil {
			s.Targets = append(s.Targets, Target{Run: runs[i]}) // The hub's call decides what can be done to it.
			continue
		}
		objection := cmp.Or(c.replacement(in, runs[i]), c.objection(in))
		if objection == "" && c.Verb == Cancel && in.Parent != nil {
			parent := byID[in.Parent.InstanceID]
			if isParentOf(parent, in) && parent.Status.Live() {
				objection = leftToParent
			}
		}
		s.add(in, objection)
	}
	return c.finishSelection(ctx, hub, s)
}

// replacement says how an instance has become another run than r, or is empty if it has not.
func (c Change) replacement(in tracking.Instance, r Run) string {
	seen := c.expected(r)
	switch {
	case in.Status == "":
		return ""
	case seen.Incarnation != "" && seen.Incarnation != in.Incarnation:
		return "it has been restarted or replaced meanwhile"
	case seen.ExecutionID != "" && seen.ExecutionID != in.ExecutionID:
		return "somebody has rewound or reset it meanwhile"
	default:
		return ""
	}
}

// readStatus returns an instance without a status if there is none with the ID.
func readStatus(ctx context.Context, hub *taskhub.Hub, id string) (tracking.Instance, error) {
	in, err := hub.Status(ctx, id, &taskhub.StatusOptions{OmitPayloads: true})
	if errors.Is(err, taskhub.ErrNotFound) {
		return tracking.Instance{ID: id}, nil
	}
	return in, err
}
