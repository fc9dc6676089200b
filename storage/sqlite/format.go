package sqlite

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/internal/storage"
)

// format is kept as SQLite's user_version, and covers every hub in the file.
type format struct{ *db }

func (d format) Version(ctx context.Context) (int, error) { return read(ctx, d.db, readVersion) }

func (d format) Raise(ctx context.Context) error { return d.write(ctx, raiseVersion) }

func raiseVersion(c *conn) error {
	if _, err := readVersion(c); err != nil {
		return err
	}
	return c.exec(fmt.Sprintf("PRAGMA user_version = %d", storage.LatestFormat))
}

// readVersion fails if this release does not know the version.
func readVersion(c *conn) (int, error) {
	version, err := c.query("PRAGMA user_version").number()
	if err != nil {
		return 0, err
	}
	return int(version), checkVersion(version)
}

func checkVersion(version int64) error {
	if version >= storage.FirstFormat && version <= storage.LatestFormat {
		return nil
	}
	const cause = "the file has format version %d and this release reads up to version %d, so it was left as it is"
	return &storage.FormatError{Cause: fmt.Sprintf(cause, version, storage.LatestFormat)}
}
