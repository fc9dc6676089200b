package sqlite

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// hubRow is a row of the table of hubs. The key is zero if there is no such row.
type hubRow struct {
	key   int64
	info  storage.Info
	fence string
}

// findOrCreateHub takes the write lock only if the hub has to be created.
func findOrCreateHub(c *conn, spec storage.Spec) (hubRow, error) {
	hub, err := findHub(c, spec.Name)
	if err != nil || hub.key != 0 {
		return hub, err
	}
	if !spec.Create {
		return hubRow{}, storage.ErrNoHub
	}
	err = c.transaction(beginWrite, func() (err error) {
		// Another process may have created the hub meanwhile.
		hub, err = findHub(c, spec.Name)
		if err != nil || hub.key != 0 {
			return err
		}
		if err := createHub(c, spec.Info, spec.Fence); err != nil {
			return err
		}
		hub, err = findHub(c, spec.Name)
		return err
	})
	return hub, err
}

func findHub(c *conn, name string) (hubRow, error) {
	const sql = "SELECT key, name, partitions, custom_tracking, created, fence FROM hubs WHERE name = ?"
	return only(c.query(sql).text(name), func(r row) hubRow {
		info := storage.Info{
			Name:           r.text(1),
			Partitions:     int(r.int(2)),
			CustomTracking: r.int(3) != 0,
			CreatedAt:      time.UnixMicro(r.int(4)).UTC(),
		}
		return hubRow{key: r.int(0), info: info, fence: r.text(5)}
	})
}

func createHub(c *conn, info storage.Info, fence storage.Fence) error {
	err := c.query("INSERT INTO hubs (name, partitions, custom_tracking, created) VALUES (?, ?, ?, ?)").
		text(info.Name).int(int64(info.Partitions), flag(info.CustomTracking), info.CreatedAt.UnixMicro()).run()
	if err != nil {
		return err
	}
	key := c.raw.LastInsertRowID()
	const insertLease = "INSERT INTO leases (hub, partition, version, lease) VALUES (?, ?, 1, '{}')"
	for p := range info.Partitions {
		if err := c.query(insertLease).int(key, int64(p)).run(); err != nil {
			return err
		}
	}
	if fence.State == "" {
		return nil
	}
	return swapFence(c, key, storage.Fence{}, fence)
}

func (d *db) deleteHub(ctx context.Context) error {
	return d.erase(ctx, func(c *conn) error {
		for _, sql := range []string{
			// The range is that of chunkKey.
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
		return c.exec(fmt.Sprintf(dropFenceTriggers, d.hub))
	})
}

// board is kept in the hub's row.
type board struct{ *db }

func (d board) Read(ctx context.Context) ([]byte, tracking.Revision, error) {
	const sql = "SELECT board, board_version FROM hubs WHERE key = ? AND board_version > 0"
	type document struct {
		data     []byte
		revision tracking.Revision
	}
	found, err := read(ctx, d.db, func(c *conn) (document, error) {
		return only(c.query(sql).int(d.hub), func(r row) document {
			return document{bytes.Clone(r.view(0)), tracking.Revision(r.text(1))}
		})
	})
	return found.data, found.revision, err
}

func (d board) Write(ctx context.Context, data []byte, v tracking.Revision) error {
	const sql = "UPDATE hubs SET board = ?, board_version = board_version + 1 WHERE key = ? AND board_version = ?"
	version, _ := strconv.ParseInt(string(v), 10, 64) // The empty revision gives zero.
	return d.write(ctx, func(c *conn) error {
		return c.query(sql).text(string(data)).int(d.hub, version).changeOrConflict()
	})
}
