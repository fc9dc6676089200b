package taskhub

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// descendant is what a search keeps of an instance.
type descendant struct {
	address history.Address
	// parent is an incarnation.
	parent     string
	unshielded bool
}

// ancestorSearch finds instances by their ancestors, for one call or for one page of a bulk call. The SQL stores have
// an index for that. Any other store may have to read all its rows, so there the second search reads them for all later
// ones.
type ancestorSearch struct {
	hub *Hub

	// inUse has an entry while somebody uses the fields below. That includes reading the store, so a wait for it must
	// be able to end with its context, which a mutex does not allow.
	inUse    chan struct{}
	searched bool
	// byAncestor is nil until the rows have been read.
	byAncestor map[string][]descendant
}

func newAncestorSearch(h *Hub) *ancestorSearch {
	return &ancestorSearch{hub: h, inUse: make(chan struct{}, 1)}
}

// find returns the instances that name an incarnation as their parent or ancestor.
func (s *ancestorSearch) find(ctx context.Context, ancestor string) ([]descendant, error) {
	if !s.hub.store.HasStatusRows() {
		return s.query(ctx, ancestor)
	}
	select {
	case s.inUse <- struct{}{}:
		defer func() { <-s.inUse }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !s.searched {
		s.searched = true
		return s.query(ctx, ancestor)
	}
	if s.byAncestor == nil {
		all := map[string][]descendant{}
		err := s.eachChild(ctx, tracking.Query{}, func(parent *history.Parent, d descendant) {
			for _, incarnation := range parent.Lineage() {
				all[incarnation] = append(all[incarnation], d)
			}
		})
		if err != nil {
			return nil, err
		}
		s.byAncestor = all
	}
	return s.byAncestor[ancestor], nil
}

func (s *ancestorSearch) query(ctx context.Context, ancestor string) (found []descendant, _ error) {
	q := tracking.Query{Ancestor: ancestor}
	err := s.eachChild(ctx, q, func(_ *history.Parent, d descendant) { found = append(found, d) })
	return found, err
}

// eachChild visits the instances that match q and have a parent.
func (s *ancestorSearch) eachChild(
	ctx context.Context, q tracking.Query, visit func(*history.Parent, descendant),
) error {
	for page := range s.hub.pages(ctx, q, "", limit.PageSize) {
		if page.err != nil {
			return page.err
		}
		for _, row := range page.rows {
			// A custom store may not know the condition, and must not make a stranger a descendant.
			if in := row.Instance; in.Parent != nil && q.Matches(in) {
				address := history.Address{InstanceID: in.ID, Incarnation: in.Incarnation}
				visit(in.Parent, descendant{address, in.Parent.Incarnation, in.Parent.Unshielded})
			}
		}
	}
	return nil
}
