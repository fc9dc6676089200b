package server

import (
	"context"
	"maps"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// A page is filled by at most maxPageReads reads, and is full once it has fullPageBytes.
const (
	maxPageReads  = 16
	fullPageBytes = 512 << 10
)

// pageRequest asks for one page of instances or entities.
type pageRequest struct {
	query tracking.Query
	token string
	// size is the default size if it is not positive.
	size         int
	withPayloads bool
	// keep, if set, is a further filter.
	keep func(tracking.Instance) bool
}

// pageSize returns the size of a page for which a caller has asked.
func pageSize(asked int) int {
	if asked <= 0 {
		return limit.DefaultPageSize
	}
	return min(asked, limit.PageSize)
}

// readPage tries to return a full page, since many callers take a short one for the last.
func (s *Server) readPage(ctx context.Context, r pageRequest) (taskhub.Page, error) {
	size := pageSize(r.size)
	page := taskhub.Page{Next: r.token, Damage: map[string]error{}}
	bytes := 0
	for range maxPageReads {
		o := taskhub.ListOptions{Token: page.Next, PageSize: size - len(page.Instances), OmitPayloads: !r.withPayloads}
		part, err := s.hub.ListPage(ctx, r.query, &o)
		if err != nil {
			return taskhub.Page{}, err
		}
		maps.Copy(page.Damage, part.Damage)
		for _, in := range part.Instances {
			// The filter may need a payload, so it cannot judge a damaged instance.
			isDamaged := r.withPayloads && part.Damage[in.ID] != nil
			if r.keep == nil || r.keep(in) || isDamaged {
				page.Instances = append(page.Instances, in)
				bytes += limit.StatusSize(in)
			}
		}
		page.Next = part.Next
		isFull := len(page.Instances) >= size || bytes >= fullPageBytes
		if isFull || page.Next == "" {
			break
		}
	}
	return page, nil
}

// entityFilter selects entities.
type entityFilter struct {
	idPrefix string
	// from and to bound the time of the last change.
	from, to time.Time
	// includeTransient also selects the entities that have no state, but only a lock or waiting operations.
	includeTransient bool
}

// pageRequest asks for payloads even if the caller wants no state, since only they show whether an entity has any.
func (f entityFilter) pageRequest() pageRequest {
	return pageRequest{
		query:        tracking.Query{IDPrefix: f.idPrefix, Statuses: []history.Status{history.Running}},
		withPayloads: true,
		keep: func(in tracking.Instance) bool {
			return (f.includeTransient || payload.HasState(in)) && isBetween(in.UpdatedAt, f.from, f.to)
		},
	}
}

// isBetween reports whether t is in a range that includes its ends. A zero end is no bound.
func isBetween(t, from, to time.Time) bool { return !t.Before(from) && (to.IsZero() || !t.After(to)) }
