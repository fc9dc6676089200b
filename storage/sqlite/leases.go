package sqlite

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

type leases struct{ *db }

func (d leases) List(ctx context.Context) ([]storage.Lease, error) {
	return read(ctx, d.db, func(c *conn) (all []storage.Lease, err error) {
		err = c.query("SELECT partition, version, lease FROM leases WHERE hub = ? ORDER BY partition").int(d.hub).each(func(r row) error {
			l := storage.Lease{Partition: int(r.int(0)), Revision: tracking.Revision(r.text(1))}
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

func (d leases) Swap(ctx context.Context, rows ...storage.Lease) error {
	return d.write(ctx, func(c *conn) error {
		for _, l := range rows {
			text, err := json.Marshal(l)
			if err != nil {
				return err
			}
			version, _ := strconv.ParseInt(string(l.Revision), 10, 64) // zero matches no row
			err = orConflict(c.query("UPDATE leases SET lease = ?, version = version + 1 WHERE hub = ? AND partition = ? AND version = ?").
				text(string(text)).int(d.hub, int64(l.Partition), version).changed())
			if err != nil {
				return err
			}
		}
		return nil
	})
}

type timedLeaseTable struct{ *db }

func (d timedLeaseTable) All(ctx context.Context) ([]storage.TimedLeaseRow, error) {
	return read(ctx, d.db, func(c *conn) (all []storage.TimedLeaseRow, err error) {
		err = c.query("SELECT seat FROM seats WHERE hub = ?").int(d.hub).each(func(r row) error {
			all = append(all, storage.TimedLeaseRow{})
			return corrupt("lease", json.Unmarshal(r.view(0), &all[len(all)-1]))
		})
		return all, err
	})
}

func (d timedLeaseTable) Update(ctx context.Context, kind storage.LeaseKind, partition int, change func(*storage.TimedLeaseRow) error) error {
	name := fmt.Sprint(kind, "/", partition)
	return d.write(ctx, func(c *conn) error {
		seat := storage.TimedLeaseRow{TimedLease: storage.TimedLease{Kind: kind, Partition: partition}}
		err := c.query("SELECT seat FROM seats WHERE hub = ? AND name = ?").int(d.hub).text(name).each(func(r row) error {
			return corrupt("lease", json.Unmarshal(r.view(0), &seat))
		})
		if err == nil {
			err = change(&seat)
		}
		if err != nil {
			return err
		}
		text, err := json.Marshal(seat)
		if err != nil {
			return err
		}
		return c.query("REPLACE INTO seats (hub, name, seat) VALUES (?, ?, ?)").int(d.hub).text(name).text(string(text)).run()
	})
}

func orConflict(changed bool, err error) error {
	if err == nil && !changed {
		return tracking.ErrConflict
	}
	return err
}
