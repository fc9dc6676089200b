package storage

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// TimedLeaseTable keeps timed leases for a back end that has none of its own. Its methods give the time by a clock
// that all the hub's processes share.
type TimedLeaseTable interface {
	All(ctx context.Context) (_ []TimedLeaseRow, now time.Time, _ error)
	// Update replaces a row in one step, unless change fails. It may call change more than once.
	Update(ctx context.Context, kind LeaseKind, partition int, change TimedLeaseChange) error
}

// TimedLeaseChange changes a row of a [TimedLeaseTable]. A missing row has only its kind and partition.
type TimedLeaseChange func(row *TimedLeaseRow, now time.Time) error

// TimedLeaseRow is a timed lease as a [TimedLeaseTable] keeps it.
//
//json:label stored/timed-lease-row
type TimedLeaseRow struct {
	TimedLease
	Expires time.Time `json:"expires,omitzero"`
}

// TimedLeasesIn returns timed leases that are kept in a table.
func TimedLeasesIn(table TimedLeaseTable) TimedLeases { return tableLeases{table} }

type tableLeases struct{ table TimedLeaseTable }

func (tableLeases) Prepare(context.Context, bool) error { return nil }

func (l tableLeases) all(ctx context.Context) ([]TimedLease, error) {
	rows, now, err := l.table.All(ctx)
	if err != nil {
		return nil, err
	}
	leases := make([]TimedLease, len(rows))
	for i, row := range rows {
		leases[i] = row.TimedLease
		leases[i].Held = now.Before(row.Expires)
	}
	return leases, nil
}

func isApp(s TimedLease) bool { return s.Kind == AppLease }

func (l tableLeases) App(ctx context.Context) (TimedLease, error) {
	leases, err := l.all(ctx)
	if err != nil {
		return TimedLease{}, err
	}
	if i := slices.IndexFunc(leases, isApp); i >= 0 {
		return leases[i], nil
	}
	return TimedLease{Kind: AppLease}, nil
}

func (l tableLeases) Partitions(ctx context.Context) ([]TimedLease, error) {
	leases, err := l.all(ctx)
	return slices.DeleteFunc(leases, isApp), err
}

func newRevision() tracking.Revision { return tracking.Revision(ids.New()) }

func (l tableLeases) Take(ctx context.Context, s TimedLease, holder, token string, d time.Duration) error {
	return l.table.Update(ctx, s.Kind, s.Partition, func(row *TimedLeaseRow, now time.Time) error {
		renewedMeanwhile := !s.Held && now.Before(row.Expires)
		if row.Revision != s.Revision || renewedMeanwhile {
			return tracking.ErrConflict
		}
		if row.Wanted == holder {
			row.Wanted = ""
		}
		row.Revision = newRevision()
		row.Epoch++
		row.Note = s.Note
		row.Holder = holder
		row.Token = token
		row.Since = now
		row.Expires = now.Add(d)
		return nil
	})
}

func (l tableLeases) Renew(ctx context.Context, s TimedLease, d time.Duration) error {
	return l.table.Update(ctx, s.Kind, s.Partition, func(row *TimedLeaseRow, now time.Time) error {
		if row.Token != s.Token {
			return tracking.ErrConflict
		}
		// Another holder of the token may have asked for longer.
		row.Expires = ids.Later(row.Expires, now.Add(d))
		return nil
	})
}

func (l tableLeases) Release(ctx context.Context, s TimedLease) error {
	return l.table.Update(ctx, s.Kind, s.Partition, func(row *TimedLeaseRow, _ time.Time) error {
		if row.Token != s.Token {
			return tracking.ErrConflict
		}
		row.Revision = newRevision()
		row.Holder = ""
		row.Token = ""
		row.Expires = time.Time{}
		return nil
	})
}

func (l tableLeases) Want(ctx context.Context, s TimedLease, holder string) error {
	return l.table.Update(ctx, s.Kind, s.Partition, func(row *TimedLeaseRow, _ time.Time) error {
		if row.Revision != s.Revision {
			return tracking.ErrConflict
		}
		row.Revision = newRevision()
		row.Wanted = holder
		return nil
	})
}
