package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/taskhub-go/durable/internal/limit"
)

// file looks after the whole file.
type file struct{ *db }

// compactPages is how many pages one write gives back. Other writes wait for that long.
const compactPages = 256

func (d file) Compact(ctx context.Context, progress func(done, total int)) (freed int64, _ error) {
	pageSize, err := d.pragma(ctx, "page_size")
	if err != nil {
		return 0, err
	}
	freePages, err := d.pragma(ctx, "freelist_count")
	if err != nil || freePages == 0 {
		return 0, err
	}
	for done := int64(0); done < freePages; done += compactPages {
		pages, err := d.giveBackPages(ctx)
		if err != nil {
			return freed, err
		}
		freed += pages * pageSize
		progress(int(min(done+compactPages, freePages)), int(freePages))
	}
	// The file shrinks once the log is folded into it.
	_, err = d.pragma(ctx, "wal_checkpoint(PASSIVE)")
	return freed, err
}

func (d file) pragma(ctx context.Context, name string) (int64, error) {
	return read(ctx, d.db, func(c *conn) (int64, error) { return c.query("PRAGMA " + name).number() })
}

// giveBackPages cuts up to compactPages free pages from the file, and returns how many.
func (d file) giveBackPages(ctx context.Context) (pages int64, err error) {
	vacuum := func(c *conn) error {
		pages = 0
		return c.query(fmt.Sprintf("PRAGMA incremental_vacuum(%d)", compactPages)).each(func(row) error {
			pages++ // The pragma gives a row for each page.
			return nil
		})
	}
	err = d.paced(ctx, func() error { return d.write(ctx, vacuum) })
	return pages, err
}

// Backup writes under another name first, so that a file at path is always whole.
func (d file) Backup(ctx context.Context, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return limit.Refuse("that exists, and a backup replaces nothing; give the path of a new file")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if errors.Is(err, fs.ErrNotExist) {
		return limit.Refuse(fmt.Sprintf("the folder %s does not exist; create it first", filepath.Dir(path)))
	}
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }() // That name is gone if all went well.
	err = d.copyInto(ctx, partial.Name())
	giveToOwnerOf(d.path, partial) // Whoever uses the database must be able to use the copy in its place.
	if err := errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		defer folder.Close()
		_ = folder.Sync() // Not every system can sync a folder.
	}
	return nil
}

// copyInto reads one snapshot on a connection of its own, and so holds up no writer.
func (d file) copyInto(ctx context.Context, path string) error {
	c, err := d.connect(ctx)
	if err != nil {
		return err
	}
	c.raw.SetInterrupt(ctx)
	err = retryWhileBusy(ctx, nil, func() error { return c.query("VACUUM INTO ?").text(path).run() })
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return errors.Join(err, c.close())
}
