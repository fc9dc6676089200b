package sqlite

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

type leases struct{ *db }

func (d leases) List(ctx context.Context) ([]storage.Lease, error) {
	return read(ctx, d.db, inSnapshot(func(c *conn) ([]storage.Lease, error) {
		// The format is checked first, because a later release may have changed the table of leases.
		if _, err := readVersion(c); err != nil {
			return nil, err
		}
		if err := d.checkHub(c); err != nil {
			return nil, err
		}
		return d.readLeases(c)
	}))
}

func (d *db) readLeases(c *conn) ([]storage.Lease, error) {
	const sql = "SELECT partition, version, lease FROM leases WHERE hub = ? ORDER BY partition"
	var all []storage.Lease
	err := c.query(sql).int(d.hub).each(func(r row) error {
		lease := storage.Lease{Partition: int(r.int(0)), Revision: tracking.Revision(r.text(1))}
		if err := json.Unmarshal(r.view(2), &lease); err != nil {
			return sqlstore.Corrupt("lease", err)
		}
		all = append(all, lease)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, storage.ErrNoHub
	}
	return all, nil
}

func (d leases) Swap(ctx context.Context, rows ...storage.Lease) error {
	const sql = "UPDATE leases SET lease = ?, version = version + 1 WHERE hub = ? AND partition = ? AND version = ?"
	return d.write(ctx, func(c *conn) error {
		for _, lease := range rows {
			text, err := json.Marshal(lease)
			if err != nil {
				return err
			}
			version, _ := strconv.ParseInt(string(lease.Revision), 10, 64) // Zero matches no row.
			err = c.query(sql).rawText(text).int(d.hub, int64(lease.Partition), version).changeOrConflict()
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// timedLeaseTable keeps timed leases in the SQL table that is named seats.
type timedLeaseTable struct{ *db }

func (d timedLeaseTable) All(ctx context.Context) ([]storage.TimedLeaseRow, time.Time, error) {
	rows, err := read(ctx, d.db, func(c *conn) ([]storage.TimedLeaseRow, error) {
		var all []storage.TimedLeaseRow
		err := c.query("SELECT seat FROM seats WHERE hub = ?").int(d.hub).each(func(r row) error {
			var lease storage.TimedLeaseRow
			if err := json.Unmarshal(r.view(0), &lease); err != nil {
				return sqlstore.Corrupt("lease", err)
			}
			all = append(all, lease)
			return nil
		})
		return all, err
	})
	return rows, ids.Now(), err
}

func (d timedLeaseTable) Update(
	ctx context.Context, kind storage.LeaseKind, partition int, change storage.TimedLeaseChange,
) error {
	const (
		get = "SELECT seat FROM seats WHERE hub = ? AND name = ?"
		put = "REPLACE INTO seats (hub, name, seat) VALUES (?, ?, ?)"
	)
	name := fmt.Sprint(kind, "/", partition)
	return d.write(ctx, func(c *conn) error {
		lease := storage.TimedLeaseRow{TimedLease: storage.TimedLease{Kind: kind, Partition: partition}}
		err := c.query(get).int(d.hub).text(name).each(func(r row) error {
			return sqlstore.Corrupt("lease", json.Unmarshal(r.view(0), &lease))
		})
		if err != nil {
			return err
		}
		if err := change(&lease, ids.Now()); err != nil {
			return err
		}
		text, err := json.Marshal(lease)
		if err != nil {
			return err
		}
		return c.query(put).int(d.hub).text(name).rawText(text).run()
	})
}
