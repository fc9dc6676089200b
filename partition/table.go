package partition

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// table is the scheme with one row for each partition. A steal is a request: the
// thief sets NextOwner, the owner drains and clears Owner, and the thief then
// claims the row. Any row is free once it has run out.
type table struct {
	hub       *storage.Hub
	self, app string
	duration  time.Duration

	rows   []storage.Lease
	readAt time.Time
	// ends holds when each row's lease runs out, by the monotonic clock.
	ends []time.Time
	// claimed holds the Since of each lease that this process wrote. A row with
	// its name and another Since is a namesake's, or from before a restart.
	claimed map[int]time.Time
}

func newTable(hub *storage.Hub, self, app string, duration time.Duration) *table {
	return &table{hub: hub, self: self, app: app, duration: duration, ends: make([]time.Time, hub.Partitions), claimed: map[int]time.Time{}}
}

func (t *table) read(_ context.Context, rows []storage.Lease) ([]State, error) {
	return t.states(rows), nil
}

func (t *table) states(rows []storage.Lease) []State {
	states, now, clock := make([]State, len(rows)), time.Now(), t.hub.Now()
	for p, l := range rows {
		if t.rows == nil || !l.Renewed.Equal(t.rows[p].Renewed) {
			t.ends[p] = now.Add(remaining(l, clock, now.Sub(t.readAt)))
		}
		left, mine := t.ends[p].Sub(now), l.Owner != "" && l.Owner == t.self && l.Since.Equal(t.claimed[p])
		if mine || left > 0 {
			states[p] = State{
				Owner: l.Owner, NextOwner: l.NextOwner, Since: l.Since, app: l.App,
				mine: mine, promised: l.NextOwner == t.self, draining: l.Draining, recheck: left + time.Millisecond,
			}
		}
	}
	t.rows, t.readAt = rows, now
	return states
}

// remaining returns how long a lease has left that was written within some time
// before now. Its writer's clock is believed only if it agrees with that.
func remaining(l storage.Lease, now time.Time, within time.Duration) time.Duration {
	term, age := l.Expires.Sub(l.Renewed), now.Sub(l.Renewed)
	if age < 0 || age-term/10 > within { // a write lands a little after its stamp
		return term
	}
	return term - age
}

// write renews in one request. The other moves may meet a rival, so they go alone.
func (t *table) write(ctx context.Context, moves []move) []error {
	var renewals []storage.Lease
	var wg sync.WaitGroup
	errs, now := make([]error, len(moves)), t.hub.Now()
	for i, m := range moves {
		if m.verb == claim {
			t.claimed[m.partition] = now // before the write, whose reply may be lost
		}
		switch row := t.next(m, now); {
		case m.verb != renew:
			wg.Go(func() { errs[i] = t.hub.Leases.Swap(ctx, row) })
		case row.Owner == t.self && row.NextOwner == "": // a request needs no renewal
			renewals = append(renewals, row)
		}
	}
	if len(renewals) > 0 {
		err := t.hub.Leases.Swap(ctx, renewals...)
		for i, m := range moves {
			if slices.ContainsFunc(renewals, func(l storage.Lease) bool { return l.Partition == m.partition }) {
				errs[i] = err
			}
		}
	}
	wg.Wait()
	return errs
}

// next returns a row as a move leaves it.
func (t *table) next(m move, now time.Time) storage.Lease {
	l, term := t.rows[m.partition], t.duration
	switch m.verb {
	case ask:
		l.NextOwner = t.self
		return l
	case withdraw:
		l.NextOwner = ""
		return l
	case claim:
		l.Owner, l.App, l.NextOwner, l.Since = t.self, t.app, "", now
	case release:
		// The term is the time that NextOwner has to claim it. It may have died since it asked.
		l.Owner, l.App, term = "", "", term/2
	case renew, drain:
	}
	l.Draining, l.Renewed, l.Expires = m.verb == drain, now, now.Add(term)
	return l
}
