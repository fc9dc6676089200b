package sqlite

import (
	"bytes"
	"context"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

func findOrCreateHub(ctx context.Context, c *conn, spec storage.Spec) (key int64, info storage.Info, err error) {
	find := func() error {
		return c.query("SELECT key, name, partitions, custom_tracking, created FROM hubs WHERE name = ?").text(spec.Name).each(func(r row) error {
			key = r.int(0)
			info = storage.Info{Name: r.text(1), Partitions: int(r.int(2)), CustomTracking: r.int(3) != 0, CreatedAt: time.UnixMicro(r.int(4)).UTC()}
			return nil
		})
	}
	err = patiently(ctx, nil, func() error {
		if err := find(); err != nil || key != 0 {
			return err
		}
		if !spec.Create {
			return storage.ErrNoHub
		}
		return c.transaction(beginWrite, func() error {
			if err := find(); err != nil || key != 0 {
				return err
			}
			if err := createHub(c, spec.Info); err != nil {
				return err
			}
			return find()
		})
	})
	return key, info, err
}

func createHub(c *conn, info storage.Info) error {
	err := c.query("INSERT INTO hubs (name, partitions, custom_tracking, created) VALUES (?, ?, ?, ?)").
		text(info.Name).int(int64(info.Partitions), flag(info.CustomTracking), info.CreatedAt.UnixMicro()).run()
	key := c.raw.LastInsertRowID()
	for p := 0; p < info.Partitions && err == nil; p++ {
		err = c.query("INSERT INTO leases (hub, partition, version, lease) VALUES (?, ?, 1, '{}')").int(key, int64(p)).run()
	}
	return err
}

func (d *db) deleteHub(ctx context.Context) error {
	return d.erase(ctx, func(c *conn) error {
		for _, sql := range []string{
			`DELETE FROM history WHERE key IN (SELECT h.key FROM instances i
				JOIN history h ON h.key BETWEEN i.key << 24 AND (i.key << 24) + 16777215 WHERE i.hub = ?)`,
			"DELETE FROM seen WHERE instance IN (SELECT key FROM instances WHERE hub = ?)",
			"DELETE FROM tags WHERE hub = ?",
			"DELETE FROM instances WHERE hub = ?",
			"DELETE FROM messages WHERE hub = ?",
			"DELETE FROM blobs WHERE hub = ?",
			"DELETE FROM leases WHERE hub = ?",
			"DELETE FROM seats WHERE hub = ?",
			"DELETE FROM hubs WHERE key = ?",
		} {
			if err := c.query(sql).int(d.hub).run(); err != nil {
				return err
			}
		}
		return nil
	})
}

// exists is for a read that has found nothing, as any does in a hub that was deleted.
func (d *db) exists(c *conn) error {
	n, err := c.query("SELECT count(*) FROM hubs WHERE key = ?").int(d.hub).number()
	if err == nil && n == 0 {
		return storage.ErrNoHub
	}
	return err
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

type board struct{ *db }

func (d board) Read(ctx context.Context) (data []byte, v tracking.Revision, err error) {
	data, err = read(ctx, d.db, func(c *conn) (data []byte, err error) {
		err = c.query("SELECT board, board_version FROM hubs WHERE key = ? AND board_version > 0").int(d.hub).each(func(r row) error {
			data, v = bytes.Clone(r.view(0)), tracking.Revision(r.text(1))
			return nil
		})
		return data, err
	})
	return data, v, err
}

func (d board) Write(ctx context.Context, data []byte, v tracking.Revision) error {
	version, _ := strconv.ParseInt(string(v), 10, 64) // the empty one is zero
	return d.write(ctx, func(c *conn) error {
		return orConflict(c.query("UPDATE hubs SET board = ?, board_version = board_version + 1 WHERE key = ? AND board_version = ?").
			text(string(data)).int(d.hub, version).changed())
	})
}
