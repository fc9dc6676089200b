package sqlite

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// Census reads indexes only. Counters would be quicker to read, but would cost every start and end a write.
func (d instances) Census(ctx context.Context) (storage.Census, error) {
	return scan(ctx, d.db, func(c *conn) (storage.Census, error) {
		census := storage.Census{ByStatus: map[history.Status]int{}}
		err := c.transaction(beginRead, func() (err error) {
			count := func(w way) int {
				var n int64
				if err == nil {
					n, err = c.query("SELECT count(*) FROM " + w.table + " WHERE hub = ?" + w.ranges[0]).int(d.hub).number()
				}
				return int(n)
			}
			completed := count(index("instances_by_age", "")) - count(index("instances_by_id", " AND id >= '@' AND id < 'A'"))
			// The empty status is that of an ID that is only reserved.
			for _, status := range append([]history.Status{""}, limit.Statuses...) {
				if status != history.Completed {
					census.ByStatus[status] = count(index("instances_by_status", hasStatus(status)))
					completed -= census.ByStatus[status]
				}
			}
			delete(census.ByStatus, "")
			census.ByStatus[history.Completed], census.Stalled = completed, count(index("stalled_instances", " AND stalled"))
			return err
		})
		return census, err
	})
}
