package postgres

import (
	"context"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

type blobs struct{ *db }

func (d blobs) Put(ctx context.Context, b storage.Blob) error {
	_, err := d.apply(ctx, storage.Transaction{PutBlobs: []storage.Blob{b}})
	return err
}

func (d blobs) Get(ctx context.Context, name string) ([]byte, error) { return readBlob(ctx, d, name) }

func readBlob(ctx context.Context, a access, name string) ([]byte, error) {
	get := query("SELECT data FROM $hub.blobs WHERE name = $1::bytea", []byte(name))
	found, err := collect[[]byte](ctx, a, reading.large(), get, oneColumn)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, storage.ErrNoBlob
	}
	return found[0], nil
}

func (d blobs) Delete(ctx context.Context, name string) error {
	if strings.HasSuffix(name, "/") {
		return nil // No blob has such a name, and a transaction would take it for a prefix.
	}
	_, err := d.apply(ctx, storage.Transaction{DeleteBlobs: []string{name}})
	return err
}

// List gives the name of a page's last blob as the token of the next page.
func (d blobs) List(ctx context.Context, prefix, token string, limit int) ([]storage.BlobInfo, string, error) {
	const sql = `SELECT name, written FROM $hub.blobs
		WHERE name >= $1::bytea AND name < $2::bytea AND name <> $3::bytea ORDER BY name LIMIT $4::int`
	type listedBlob struct {
		name    []byte
		written time.Time
	}
	list := query(sql, []byte(max(prefix, token)), []byte(sqlstore.AfterPrefix(prefix)), []byte(token), limit)
	found, err := collect(ctx, d, reading, list, func(b *listedBlob) []any { return []any{&b.name, &b.written} })
	infos := make([]storage.BlobInfo, len(found))
	for i, b := range found {
		infos[i] = storage.BlobInfo{Name: string(b.name), Written: b.written}
	}
	if err != nil || len(found) < limit {
		return infos, "", err
	}
	return infos, infos[limit-1].Name, nil
}
