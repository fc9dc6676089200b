package postgres

import "context"

// CountStalled reads an index that holds only the stalled instances.
func (d instances) CountStalled(ctx context.Context) (int, error) {
	count := query("SELECT count(*) FROM $hub.instances WHERE stalled")
	found, err := collect[int](ctx, d.db, reading, count, oneColumn)
	if err != nil {
		return 0, err
	}
	return found[0], nil
}
