package sqlite

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// blobPart is the most bytes of a blob that one row holds.
const blobPart = 1 << 20

type blobs struct{ *db }

func (d blobs) Put(ctx context.Context, b storage.Blob) error {
	return d.write(ctx, func(c *conn) error { return d.putBlob(c, b) })
}

// putBlob writes at least one row, so that an empty blob exists too.
func (d *db) putBlob(c *conn, b storage.Blob) error {
	const sql = "INSERT INTO blobs (name, hub, part, time, data) VALUES (?, ?, ?, ?, ?)"
	if err := d.deleteBlobs(c, b.Name, b.Name); err != nil {
		return err
	}
	rest := b.Data
	for part := int64(0); ; part++ {
		n := min(len(rest), blobPart)
		if err := c.query(sql).text(b.Name).int(d.hub, part, time.Now().UnixMicro()).bytes(rest[:n]).run(); err != nil {
			return err
		}
		rest = rest[n:]
		if len(rest) == 0 {
			return nil
		}
	}
}

func (d blobs) Get(ctx context.Context, name string) ([]byte, error) {
	const sql = "SELECT data FROM blobs WHERE hub = ? AND name = ? ORDER BY part"
	return read(ctx, d.db, func(c *conn) ([]byte, error) {
		var data []byte
		found := false
		err := c.query(sql).int(d.hub).text(name).each(func(r row) error {
			found = true
			data = append(data, r.view(0)...)
			return nil
		})
		if err == nil && !found {
			return nil, storage.ErrNoBlob
		}
		return data, err
	})
}

func (d blobs) Delete(ctx context.Context, name string) error {
	return d.erase(ctx, func(c *conn) error { return d.deleteBlobs(c, name, name) })
}

// deleteBlobs deletes the blobs whose names lie between first and last, both included.
func (d *db) deleteBlobs(c *conn, first, last string) error {
	return c.query("DELETE FROM blobs WHERE hub = ? AND name BETWEEN ? AND ?").int(d.hub).text(first, last).run()
}

// deleteGarbage deletes blobs, each by its name or by a prefix that ends in a slash.
func (d *db) deleteGarbage(c *conn, garbage []string) error {
	for _, entry := range garbage {
		first, last := sqlstore.GarbageRange(entry)
		if err := d.deleteBlobs(c, first, last); err != nil {
			return err
		}
	}
	return nil
}

// List gives the name of a page's last blob as the token of the next page.
func (d blobs) List(ctx context.Context, prefix, token string, limit int) ([]storage.BlobInfo, string, error) {
	const sql = `SELECT name, time FROM blobs
		WHERE hub = ? AND name >= ? AND name < ? AND name <> ? AND part = 0 ORDER BY name LIMIT ?`
	found, err := read(ctx, d.db, func(c *conn) ([]storage.BlobInfo, error) {
		query := c.query(sql).int(d.hub).text(max(prefix, token), sqlstore.AfterPrefix(prefix), token).int(int64(limit))
		return collect(query, func(r row) storage.BlobInfo {
			return storage.BlobInfo{Name: r.text(0), Written: time.UnixMicro(r.int(1))}
		})
	})
	if err != nil || len(found) < limit {
		return found, "", err
	}
	return found, found[limit-1].Name, nil
}
