package maintenance

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// A store with status rows has no index of its stalled instances, so a count reads every row. The processes of a hub
// therefore share one count on the board, and count again only when it may have changed. Workers report each stall to
// the board. The end of a stall needs no report, since a count above zero is always repeated.

const (
	// minCountPause is the least time between two counts.
	minCountPause = 30 * time.Second
	// maxCountAge is when a count is repeated in any case, since a crash can lose the report of a stall.
	maxCountAge = time.Hour
	// minCountClaim is the least time for which other processes leave a count to the one that has claimed it.
	minCountClaim = 2 * time.Minute
)

// Stalls is the board's part for counting stalled instances. Only a hub with status rows has one.
//
//json:label stored/board-stalls
type Stalls struct {
	// Reports grows after a worker has written the row of a stalled instance.
	Reports int `json:"reports,omitzero"`
	// ClaimedUntil keeps other processes from counting beside the one that has set it.
	ClaimedUntil time.Time    `json:"claimedUntil,omitzero"`
	Last         StalledCount `json:"last,omitzero"`
}

// StalledCount is the outcome of one count.
//
//json:label stored/board-stalled-count
type StalledCount struct {
	Instances int `json:"instances,omitzero"`
	// Reports is that of [Stalls] from before the count began.
	Reports  int           `json:"reports,omitzero"`
	Finished time.Time     `json:"finished"`
	Took     time.Duration `json:"took"`
}

// isCountDue reports whether a count should begin now, after the latest one.
func (s Stalls) isCountDue(latest StalledCount, latestFailed bool, now time.Time) bool {
	age := now.Sub(latest.Finished)
	if now.Before(s.ClaimedUntil) || age < max(minCountPause, idleFactor*latest.Took) {
		return false
	}
	return latestFailed || latest.Instances > 0 || latest.Reports != s.Reports || age >= maxCountAge
}

// StalledCounter counts the stalled instances of a hub with status rows. It is not safe for concurrent use.
type StalledCounter struct {
	Hub *storage.Hub

	// own is this process's last count, and ownErr is why that has failed.
	own    StalledCount
	ownErr error
}

// Latest returns the latest count, after making a new one if that is due. It returns the zero count while another
// process makes the first. Unless mayWrite is set, it leaves the board as it is and keeps a new count to itself.
func (c *StalledCounter) Latest(ctx context.Context, mayWrite bool) (StalledCount, error) {
	var stalls Stalls
	var isDue bool
	err := Update(ctx, c.Hub, func(b *Board) bool {
		now := c.Hub.Now()
		stalls = b.Stalls
		latest, latestErr := c.newerOf(stalls.Last)
		isDue = stalls.isCountDue(latest, latestErr != nil, now)
		b.Stalls.ClaimedUntil = now.Add(max(minCountClaim, 2*latest.Took))
		return isDue && mayWrite
	})
	if err != nil {
		return StalledCount{}, err
	}
	if !isDue {
		return c.newerOf(stalls.Last)
	}

	c.own, c.ownErr = c.count(ctx, stalls.Reports)
	if c.ownErr != nil || !mayWrite {
		return c.own, c.ownErr
	}
	return c.own, Update(ctx, c.Hub, func(b *Board) bool {
		b.Stalls.ClaimedUntil = time.Time{}
		b.Stalls.Last = c.own
		return true
	})
}

// newerOf returns the board's count, or the outcome of this process's own if that is newer.
func (c *StalledCounter) newerOf(shared StalledCount) (StalledCount, error) {
	if c.own.Finished.After(shared.Finished) {
		return c.own, c.ownErr
	}
	return shared, nil
}

// count also returns its times after an error, so that a failing count is spaced out like any other.
func (c *StalledCounter) count(ctx context.Context, reports int) (StalledCount, error) {
	began := time.Now()
	instances, err := countStalledRows(ctx, c.Hub.Tracking)
	return StalledCount{Instances: instances, Reports: reports, Finished: c.Hub.Now(), Took: time.Since(began)}, err
}

func countStalledRows(ctx context.Context, rows tracking.Store) (int, error) {
	ctx = codec.WithPlaceholders(ctx) // A process without the hub's key can count too.
	count := 0
	for _, err := range storage.ListRows(ctx, rows, tracking.Query{Stalled: true}) {
		if err != nil {
			return 0, err
		}
		count++
	}
	return count, nil
}
