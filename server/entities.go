package server

import (
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/tracking"
)

// entityFilter selects entities, for both protocols.
type entityFilter struct {
	prefix   string // of the ID
	from, to time.Time
	// transient also selects those that have only a lock, or work waiting.
	transient bool
}

// listing reads the payloads even where the caller wants no state: only they show whether there is any.
func (f entityFilter) listing() listing {
	return listing{
		query: tracking.Query{IDPrefix: f.prefix, Statuses: []history.Status{history.Running}}, payloads: true,
		keep: func(in tracking.Instance) bool {
			return (f.transient || payload.HasState(in)) && within(in.UpdatedAt, f.from, f.to)
		},
	}
}

// within takes a zero end for none.
func within(t, from, to time.Time) bool { return !t.Before(from) && (to.IsZero() || !t.After(to)) }
