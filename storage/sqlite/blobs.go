package sqlite

import (
	"context"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

const blobPart = 1 << 20

type blobs struct{ *db }

func (d blobs) Put(ctx context.Context, b storage.Blob) error {
	return d.write(ctx, func(c *conn) error { return d.putBlob(c, b) })
}

func (d *db) putBlob(c *conn, b storage.Blob) error {
	err := d.deleteBlobs(c, b.Name, b.Name)
	for part, rest := int64(0), b.Data; err == nil && (part == 0 || len(rest) > 0); part++ {
		n := min(len(rest), blobPart)
		err = c.query("INSERT INTO blobs (name, hub, part, time, data) VALUES (?, ?, ?, ?, ?)").
			text(b.Name).int(d.hub, part, time.Now().UnixMicro()).bytes(rest[:n]).run()
		rest = rest[n:]
	}
	return err
}

func (d blobs) Get(ctx context.Context, name string) ([]byte, error) {
	return read(ctx, d.db, func(c *conn) (data []byte, err error) {
		found := false
		err = c.query("SELECT data FROM blobs WHERE hub = ? AND name = ? ORDER BY part").int(d.hub).text(name).each(func(r row) error {
			data, found = append(data, r.view(0)...), true
			return nil
		})
		if err == nil && !found {
			err = storage.ErrNoBlob
		}
		return data, err
	})
}

func (d blobs) Delete(ctx context.Context, name string) error {
	return d.erase(ctx, func(c *conn) error { return d.deleteBlobs(c, name, name) })
}

func (d *db) deleteBlobs(c *conn, first, last string) error {
	return c.query("DELETE FROM blobs WHERE hub = ? AND name BETWEEN ? AND ?").int(d.hub).text(first, last).run()
}

// deleteGarbage deletes a blob, or all under a prefix that ends in a slash.
func (d *db) deleteGarbage(c *conn, garbage string) error {
	if strings.HasSuffix(garbage, "/") {
		return d.deleteBlobs(c, garbage, afterPrefix(garbage))
	}
	return d.deleteBlobs(c, garbage, garbage)
}

func (d blobs) List(ctx context.Context, prefix, token string, limit int) (found []storage.BlobInfo, next string, err error) {
	found, err = read(ctx, d.db, func(c *conn) (found []storage.BlobInfo, err error) {
		err = c.query("SELECT name, time FROM blobs WHERE hub = ? AND name >= ? AND name < ? AND name <> ? AND part = 0 ORDER BY name LIMIT ?").
			int(d.hub).text(max(prefix, token), afterPrefix(prefix), token).int(int64(limit)).each(func(r row) error {
			found = append(found, storage.BlobInfo{Name: r.text(0), Written: time.UnixMicro(r.int(1))})
			return nil
		})
		return found, err
	})
	if len(found) == limit {
		next = found[limit-1].Name
	}
	return found, next, err
}

// afterPrefix sorts after all text that starts with prefix: no UTF-8 holds this byte.
func afterPrefix(prefix string) string { return prefix + "\xff" }
