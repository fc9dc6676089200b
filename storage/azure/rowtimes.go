package azure

import (
	"context"
	"iter"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// RowsWrittenSince has the service read the whole instances table, which has no index for this query.
func (h trackingStore) RowsWrittenSince(
	ctx context.Context, statuses []history.Status, since time.Time,
) iter.Seq2[tracking.Row, error] {
	q := query{
		filter:  "(" + statusFilter(statuses) + ") and Timestamp ge datetime'" + formatTime(since) + "'",
		columns: keyColumns + ",Timestamp,RuntimeStatus,CreatedTime,CompletedTime",
	}
	return func(yield func(tracking.Row, error) bool) {
		for row, err := range h.instances.scan(ctx, q) {
			r := stubOf(row)
			r.WrittenAt = row.time("Timestamp")
			r.Instance.FinishedAt = row.time("CompletedTime")
			if !yield(r, err) {
				return
			}
		}
	}
}
