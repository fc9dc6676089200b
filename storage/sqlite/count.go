package sqlite

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// CountByStatus reads indexes only. Counters would be quicker to read, but would cost every start and end a write.
func (d instances) CountByStatus(ctx context.Context) (storage.StatusCounts, error) {
	return scan(ctx, d.db, inSnapshot(d.countByStatus))
}

// countByStatus finds the completed orchestrations by subtraction, since they are in no index of their own.
func (d *db) countByStatus(c *conn) (storage.StatusCounts, error) {
	count := func(index, condition string) (int, error) {
		sql := "SELECT count(*) FROM instances INDEXED BY " + index + " WHERE hub = ?" + condition
		n, err := c.query(sql).int(d.hub).number()
		return int(n), err
	}
	all, err := count("instances_by_age", "")
	if err != nil {
		return storage.StatusCounts{}, err
	}
	entities, err := count("instances_by_id", " AND id >= '@' AND id < 'A'")
	if err != nil {
		return storage.StatusCounts{}, err
	}
	reservedIDs, err := count("instances_by_status", hasStatus(""))
	if err != nil {
		return storage.StatusCounts{}, err
	}
	stalled, err := d.countStalled(c)
	if err != nil {
		return storage.StatusCounts{}, err
	}

	byStatus := map[history.Status]int{}
	completed := all - entities - reservedIDs
	for _, status := range limit.Statuses {
		if status == history.Completed {
			continue
		}
		n, err := count("instances_by_status", hasStatus(status))
		if err != nil {
			return storage.StatusCounts{}, err
		}
		byStatus[status] = n
		completed -= n
	}
	byStatus[history.Completed] = completed
	return storage.StatusCounts{ByStatus: byStatus, Stalled: stalled}, nil
}
