package sqlite

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

type leases struct{ *db }

func (d leases) List(ctx context.Context) ([]storage.Lease, error) {
	return read(ctx, d.db, func(c *conn) (all []storage.Lease, err error) {
		err = c.query("SELECT partition, version, lease FROM leases WHERE hub = ? ORDER BY partition").int(d.hub).each(func(r row) error {
			l := storage.Lease{Partition: int(r.int(0)), Version: tracking.Version(r.text(1))}
			err := json.Unmarshal(r.view(2), &l)
			all = append(all, l)
			return corrupt("lease", err)
		})
		if err == nil && len(all) == 0 {
			err = storage.ErrNoHub
		}
		return all, err
	})
}

func (d leases) Swap(ctx context.Context, l storage.Lease) (tracking.Version, error) {
	text, err := json.Marshal(l)
	if err != nil {
		return "", err
	}
	version, _ := strconv.ParseInt(string(l.Version), 10, 64) // zero matches no row
	err = d.write(ctx, func(c *conn) error {
		return orConflict(c.query("UPDATE leases SET lease = ?, version = version + 1 WHERE hub = ? AND partition = ? AND version = ?").
			text(string(text)).int(d.hub, int64(l.Partition), version).changed())
	})
	return tracking.Version(strconv.FormatInt(version+1, 10)), err
}

func orConflict(changed bool, err error) error {
	if err == nil && !changed {
		return tracking.ErrConflict
	}
	return err
}
