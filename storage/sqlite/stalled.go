package sqlite

import "context"

// CountStalled reads an index that holds only the stalled instances.
func (d instances) CountStalled(ctx context.Context) (int, error) {
	return read(ctx, d.db, d.countStalled)
}

func (d *db) countStalled(c *conn) (int, error) {
	const sql = "SELECT count(*) FROM instances INDEXED BY stalled_instances WHERE hub = ? AND stalled"
	n, err := c.query(sql).int(d.hub).number()
	return int(n), err
}
