package partition

import (
	"context"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// table is the scheme with one row for each partition. A worker asks for a partition by setting NextOwner. The owner
// then drains and clears Owner, and the worker that asked claims the row. Any row is free once its lease has run out.
type table struct {
	hub       *storage.Hub
	self, app string
	sign      storage.Sign
	duration  time.Duration

	// rows were last read at readAt.
	rows   []storage.Lease
	readAt time.Time
	// ends holds when each row's lease runs out, by the monotonic clock.
	ends []time.Time
	// claimed holds the Since of each lease that this process has claimed. A row with the worker's ID and another Since
	// is from another process with the same ID, or from before a restart.
	claimed map[int]time.Time
}

func newTable(cfg Config) *table {
	return &table{
		hub:      cfg.Hub,
		self:     cfg.WorkerID,
		app:      cfg.App,
		sign:     cfg.Sign,
		duration: cfg.Duration,
		ends:     make([]time.Time, cfg.Hub.Partitions),
		claimed:  map[int]time.Time{},
	}
}

func (t *table) read(_ context.Context, rows []storage.Lease) ([]State, error) {
	return t.observe(rows), nil
}

// observe remembers one read of the rows, and returns the state of each partition.
func (t *table) observe(rows []storage.Lease) []State {
	now := time.Now()
	wallClock := t.hub.Now()
	states := make([]State, len(rows))
	for p, row := range rows {
		renewedSinceLastRead := t.rows == nil || !row.Renewed.Equal(t.rows[p].Renewed)
		if renewedSinceLastRead {
			t.ends[p] = now.Add(remaining(row, wallClock, now.Sub(t.readAt)))
		}
		left := t.ends[p].Sub(now)
		mine := row.Owner != "" && row.Owner == t.self && row.Since.Equal(t.claimed[p])
		if !mine && left <= 0 {
			continue
		}
		states[p] = State{
			Owner:     row.Owner,
			Since:     row.Since,
			NextOwner: row.NextOwner,
			Format:    row.Format,
			app:       row.App,
			mine:      mine,
			promised:  row.NextOwner == t.self,
			draining:  row.Draining,
			recheck:   left + time.Millisecond,
		}
	}
	t.rows = rows
	t.readAt = now
	return states
}

// remaining returns how long a lease has left that is known to have been written at most maxAge ago. The writer's clock
// is believed only if it agrees with that. Otherwise the lease gets its whole term.
func remaining(l storage.Lease, now time.Time, maxAge time.Duration) time.Duration {
	term := l.Expires.Sub(l.Renewed)
	age := now.Sub(l.Renewed)
	slack := term / 10 // A write lands a little after its stamp.
	if age < 0 || age-slack > maxAge {
		return term
	}
	return term - age
}

// write makes all renewals in one request. Any other move may lose a race with another worker, so each goes alone.
func (t *table) write(ctx context.Context, moves []move) []error {
	now := t.hub.Now()
	errs := make([]error, len(moves))
	var renewals []storage.Lease
	var renewalPositions []int
	var wg sync.WaitGroup
	for i, m := range moves {
		if m.verb == claim {
			t.claimed[m.partition] = now // This comes before the write, whose reply may be lost.
		}
		row := t.rowAfter(m, now)
		if m.verb != renew {
			wg.Go(func() { errs[i] = t.hub.Leases.Swap(ctx, row) })
			continue
		}
		// In this scheme a request for another worker's partition needs no renewal.
		if row.Owner == t.self && row.NextOwner == "" {
			renewals = append(renewals, row)
			renewalPositions = append(renewalPositions, i)
		}
	}
	if len(renewals) > 0 {
		err := t.hub.Leases.Swap(ctx, renewals...)
		for _, i := range renewalPositions {
			errs[i] = err
		}
	}
	wg.Wait()
	return errs
}

// rowAfter returns a row as a move leaves it.
func (t *table) rowAfter(m move, now time.Time) storage.Lease {
	row := t.rows[m.partition]
	term := t.duration
	switch m.verb {
	case ask:
		row.NextOwner = t.self
		row.NextOwnerSign = t.sign
		return row
	case withdraw:
		row.NextOwner = ""
		row.NextOwnerSign = 0
		return row
	case claim:
		row.Owner = t.self
		row.OwnerSign = t.sign
		row.App = t.app
		row.NextOwner = ""
		row.NextOwnerSign = 0
		row.Since = now
	case release:
		row.Owner = ""
		row.OwnerSign = 0
		row.App = ""
		// NextOwner gets this long to claim the row. The time is short, because that worker may have died.
		term /= 2
	case renew, drain:
		row.OwnerSign = t.sign // A worker of an earlier release drops the field when it asks for the partition.
	}
	row.Format = storage.LatestFormat
	row.Draining = m.verb == drain
	row.Renewed = now
	row.Expires = now.Add(term)
	return row
}
