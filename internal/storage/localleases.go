package storage

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// TimedLeaseTable keeps seats for a back end whose processes all have one clock.
type TimedLeaseTable interface {
	All(ctx context.Context) ([]TimedLeaseRow, error)
	// Update replaces a row in one step, unless change fails. A missing row has only its kind and partition.
	Update(ctx context.Context, kind LeaseKind, partition int, change func(*TimedLeaseRow) error) error
}

// TimedLeaseRow is a seat as a [TimedLeaseTable] keeps it.
//
//json:label stored/timed-lease-row
type TimedLeaseRow struct {
	TimedLease
	Expires time.Time `json:"expires,omitzero"`
}

// LocalTimedLeases returns seats that are kept in a table, and timed by this machine's clock.
func LocalTimedLeases(table TimedLeaseTable) TimedLeases { return localTimedLeases{table} }

type localTimedLeases struct{ table TimedLeaseTable }

func (localTimedLeases) Prepare(context.Context, bool) error { return nil }

func (l localTimedLeases) all(ctx context.Context) ([]TimedLease, error) {
	rows, err := l.table.All(ctx)
	seats := make([]TimedLease, len(rows))
	for i, row := range rows {
		seats[i] = row.TimedLease
		seats[i].Held = time.Now().Before(row.Expires)
	}
	return seats, err
}

func isApp(s TimedLease) bool { return s.Kind == AppLease }

func (l localTimedLeases) App(ctx context.Context) (TimedLease, error) {
	seats, err := l.all(ctx)
	if i := slices.IndexFunc(seats, isApp); i >= 0 {
		return seats[i], nil
	}
	return TimedLease{Kind: AppLease}, err
}

func (l localTimedLeases) Partitions(ctx context.Context) ([]TimedLease, error) {
	seats, err := l.all(ctx)
	return slices.DeleteFunc(seats, isApp), err
}

// update applies a change that reports whether its requirement was met.
func (l localTimedLeases) update(ctx context.Context, s TimedLease, change func(*TimedLeaseRow) bool) error {
	return l.table.Update(ctx, s.Kind, s.Partition, func(row *TimedLeaseRow) error {
		if !change(row) {
			return tracking.ErrConflict
		}
		return nil
	})
}

func (l localTimedLeases) Take(ctx context.Context, s TimedLease, holder, token string, d time.Duration) error {
	return l.update(ctx, s, func(row *TimedLeaseRow) bool {
		now := ids.Now()
		if row.Revision != s.Revision || (!s.Held && now.Before(row.Expires)) {
			return false
		}
		if row.Wanted == holder {
			row.Wanted = ""
		}
		row.Revision, row.Epoch, row.Note = tracking.Revision(ids.New()), row.Epoch+1, s.Note
		row.Holder, row.Token, row.Since, row.Expires = holder, token, now, now.Add(d)
		return true
	})
}

func (l localTimedLeases) Renew(ctx context.Context, s TimedLease, d time.Duration) error {
	return l.update(ctx, s, func(row *TimedLeaseRow) bool {
		// Another holder of the token may have asked for longer.
		row.Expires = ids.Later(row.Expires, ids.Now().Add(d))
		return row.Token == s.Token
	})
}

func (l localTimedLeases) Release(ctx context.Context, s TimedLease) error {
	return l.update(ctx, s, func(row *TimedLeaseRow) bool {
		held := row.Token == s.Token
		row.Revision, row.Holder, row.Token, row.Expires = tracking.Revision(ids.New()), "", "", time.Time{}
		return held
	})
}

func (l localTimedLeases) Want(ctx context.Context, s TimedLease, holder string) error {
	return l.update(ctx, s, func(row *TimedLeaseRow) bool {
		current := row.Revision == s.Revision
		row.Revision, row.Wanted = tracking.Revision(ids.New()), holder
		return current
	})
}
