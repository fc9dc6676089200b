package storage

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// SeatTable keeps seats for a back end whose processes all have one clock.
type SeatTable interface {
	All(ctx context.Context) ([]SeatRow, error)
	// Update replaces a row in one step, unless change fails. A missing row has only its kind and partition.
	Update(ctx context.Context, kind SeatKind, partition int, change func(*SeatRow) error) error
}

// SeatRow is a seat as a [SeatTable] keeps it.
//
//json:label stored/timed-lease-row
type SeatRow struct {
	Seat
	Expires time.Time `json:"expires,omitzero"`
}

// LocalSeats returns seats that are kept in a table, and timed by this machine's clock.
func LocalSeats(table SeatTable) Seats { return localSeats{table} }

type localSeats struct{ table SeatTable }

func (localSeats) Prepare(context.Context, bool) error { return nil }

func (l localSeats) all(ctx context.Context) ([]Seat, error) {
	rows, err := l.table.All(ctx)
	seats := make([]Seat, len(rows))
	for i, row := range rows {
		seats[i] = row.Seat
		seats[i].Held = time.Now().Before(row.Expires)
	}
	return seats, err
}

func isApp(s Seat) bool { return s.Kind == AppSeat }

func (l localSeats) App(ctx context.Context) (Seat, error) {
	seats, err := l.all(ctx)
	if i := slices.IndexFunc(seats, isApp); i >= 0 {
		return seats[i], nil
	}
	return Seat{Kind: AppSeat}, err
}

func (l localSeats) Partitions(ctx context.Context) ([]Seat, error) {
	seats, err := l.all(ctx)
	return slices.DeleteFunc(seats, isApp), err
}

// update applies a change that reports whether its requirement was met.
func (l localSeats) update(ctx context.Context, s Seat, change func(*SeatRow) bool) error {
	return l.table.Update(ctx, s.Kind, s.Partition, func(row *SeatRow) error {
		if !change(row) {
			return tracking.ErrConflict
		}
		return nil
	})
}

func (l localSeats) Take(ctx context.Context, s Seat, holder, token string, d time.Duration) error {
	return l.update(ctx, s, func(row *SeatRow) bool {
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

func (l localSeats) Renew(ctx context.Context, s Seat, d time.Duration) error {
	return l.update(ctx, s, func(row *SeatRow) bool {
		// Another holder of the token may have asked for longer.
		row.Expires = ids.Later(row.Expires, ids.Now().Add(d))
		return row.Token == s.Token
	})
}

func (l localSeats) Release(ctx context.Context, s Seat) error {
	return l.update(ctx, s, func(row *SeatRow) bool {
		held := row.Token == s.Token
		row.Revision, row.Holder, row.Token, row.Expires = tracking.Revision(ids.New()), "", "", time.Time{}
		return held
	})
}

func (l localSeats) Want(ctx context.Context, s Seat, holder string) error {
	return l.update(ctx, s, func(row *SeatRow) bool {
		current := row.Revision == s.Revision
		row.Revision, row.Wanted = tracking.Revision(ids.New()), holder
		return current
	})
}
