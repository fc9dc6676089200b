package completions

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// A status row can be written long after its instance has finished, as when a worker dies in between. So the position
// of a row is the time of its write. A row that is written again is listed again.
//
// A scan of the rows is no snapshot. It can pass the place of a row just before that is written, and then find a row
// with a later time. So a scan is trusted only up to a time whose rows were all stored before the scan began.

const (
	// rowSeries is the same for all hubs with status rows. A move writes every row anew, after any older bookmark.
	rowSeries = -1

	// settleTime is how long after a row is seen all the rows with earlier times are taken to be stored.
	settleTime = 2 * time.Second
	// settledAge is the age past which a row is taken to be settled at once. It allows for clocks that differ.
	settledAge = time.Minute

	// maxScanned is the most completions that one scan keeps.
	maxScanned = 100_000
	// checkConcurrency is how many records are read at a time.
	checkConcurrency = 16
)

// listRows returns a page. It is empty only if no more rows are selected.
func (l *Lister) listRows(ctx context.Context, q storage.CompletionQuery, size int) ([]storage.Completion, error) {
	for {
		found := l.leftovers.take(q)
		if len(found) == 0 {
			var err error
			found, err = l.scanSettled(ctx, q, size)
			if err != nil || len(found) == 0 {
				return nil, err
			}
		}
		candidates := found[:min(size, len(found))]
		page, err := l.confirm(ctx, q, candidates)
		if err != nil {
			return nil, err
		}
		q.After = candidates[len(candidates)-1]
		if len(page) > 0 {
			q.After = page[len(page)-1] // The next call goes on from there.
		}
		l.leftovers.put(q, found[len(candidates):])
		if len(page) > 0 {
			return page, nil
		}
	}
}

// scanSettled returns the next completions in order, up to a position before which no other can still appear.
func (l *Lister) scanSettled(ctx context.Context, q storage.CompletionQuery, size int) ([]storage.Completion, error) {
	settled := l.hub.Now().Add(-settledAge).UnixMicro()
	found, err := l.scan(ctx, q, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	firstRecent := slices.IndexFunc(found, func(c storage.Completion) bool { return c.Position > settled })
	if firstRecent < 0 {
		return found, nil
	}
	if firstRecent >= size {
		return found[:firstRecent], nil
	}

	if err := poll.Sleep(ctx, settleTime); err != nil {
		return nil, err
	}
	found, err = l.scan(ctx, q, found[len(found)-1].Position)
	if err != nil || len(found) > 0 {
		return found, err
	}
	return l.scanSettled(ctx, q, size) // The rows of the first scan have all been written again, or removed.
}

// scan returns in order the first completions that q selects, of those whose position is at most last.
func (l *Lister) scan(ctx context.Context, q storage.CompletionQuery, last int64) ([]storage.Completion, error) {
	var found []storage.Completion
	keepFirst := func() {
		slices.SortFunc(found, storage.Completion.Compare)
		found = found[:min(len(found), maxScanned)]
	}
	for row, err := range l.rows(ctx, q) {
		if err != nil {
			return nil, err
		}
		c := completionOf(row)
		if !ids.IsEntity(c.ID) && q.Selects(row.Instance) && c.Compare(q.After) > 0 && c.Position <= last {
			found = append(found, c)
		}
		if len(found) == 2*maxScanned {
			keepFirst()
		}
	}
	keepFirst()
	return found, nil
}

func completionOf(row tracking.Row) storage.Completion {
	position := storage.FinishTime(row.Instance)
	if !row.WrittenAt.IsZero() {
		position = row.WrittenAt.UnixMicro()
	}
	return storage.Completion{Position: position, ID: row.Instance.ID}
}

// rows yields at least the rows that q selects, and stops after an error.
func (l *Lister) rows(ctx context.Context, q storage.CompletionQuery) iter.Seq2[tracking.Row, error] {
	if l.hub.RowTimes != nil {
		return l.hub.RowTimes.RowsWrittenSince(ctx, q.Statuses, time.UnixMicro(q.After.Position))
	}
	return storage.ListRows(ctx, l.hub.Tracking, tracking.Query{Statuses: q.Statuses})
}

// confirm returns the candidates whose records q selects. A row can lag behind a rewind or a purge.
func (l *Lister) confirm(
	ctx context.Context, q storage.CompletionQuery, candidates []storage.Completion,
) ([]storage.Completion, error) {
	confirmed := slices.Clone(candidates)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(checkConcurrency)
	for i, c := range candidates {
		group.Go(func() error {
			head, err := l.hub.Tracking.Head(ctx, c.ID)
			if errors.Is(err, tracking.ErrCorrupt) {
				return nil // The instance is listed, so that its reader hears of the damage.
			}
			if err == nil && !slices.Contains(q.Statuses, head.Instance.Status) {
				confirmed[i] = storage.Completion{}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(confirmed, func(c storage.Completion) bool { return c.ID == "" }), nil
}
