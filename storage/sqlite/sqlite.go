// Package sqlite keeps hubs in one SQLite file, with no set-up and no cgo.
//
// A file can hold several hubs, and any number of processes on one machine can
// share it. It must be on a local disk: SQLite's write-ahead log does not work
// over a network file system, so a file on one is refused. While it is open, files
// ending in -wal and -shm stand beside it and are part of it. They get its owner and
// its mode, whoever opens it. No other folder is needed, not even a temporary one.
//
// Except on Windows, the processes wake each other through named pipes. Those are in a
// hidden folder beside the file, whose name ends in -wake, and which holds no data.
// Workers notice each other's deaths by locked files in another, whose name ends in -workers.
//
// Every commit is synced to disk before it is acknowledged. One goroutine writes,
// and puts all the writes that are waiting into one commit; reads run beside it.
// An episode's history, status and messages change in one transaction, so a
// crash leaves all of them or none.
//
// What is purged is overwritten in the file, and removed from its log. If the file is
// deleted, moved or replaced while it is open, every call fails with [taskhub.ErrNoHub].
// If a later release raises the file's format version, the workers of all its hubs stop.
package sqlite

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/taskhub"
)

var traits = sqlstore.Traits(4 * time.Second)

// File returns the storage in the file at path. Opening a hub creates the file,
// readable by its owner only, but not its folder. If root creates the file, its
// owner is that of the folder. A file that belongs to another program, or to a later
// release, is refused and left as it is.
func File(path string) taskhub.Storage {
	store := storage.NewStore(func(ctx context.Context, spec storage.Spec) (*storage.Hub, error) {
		if path == "" || path == ":memory:" {
			return nil, fmt.Errorf("%q is not the path of a file; "+
				"give one such as taskhub.db, or use package storage/memory", path)
		}
		abs, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		hub, err := open(ctx, abs, spec)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return hub, nil
	})
	return storage.WithTraits(store, traits)
}

func open(ctx context.Context, path string, spec storage.Spec) (*storage.Hub, error) {
	c, err := openFile(ctx, path, spec.Create)
	if err != nil {
		return nil, err
	}
	var hub hubRow
	err = retryWhileBusy(ctx, nil, func() (err error) {
		hub, err = findOrCreateHub(c, spec)
		return err
	})
	if err == nil && !spec.PastFence {
		err = storage.CheckFence(hub.fence)
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	files, err := identityOf(path)
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	d := newDB(path, files, hub.key, c, spec)
	notifier, stopNotifier := startNotifier(d)
	closeAll := func() error {
		stopNotifier()
		return d.close()
	}
	return &storage.Hub{
		Info:           hub.info,
		Location:       path,
		Traits:         traits,
		EnvelopeFormat: storage.JSON{},
		Queues:         queues{d},
		Leases:         leases{d},
		TimedLeases:    storage.TimedLeasesIn(timedLeaseTable{d}),
		Blobs:          blobs{d},
		Atomic:         instances{d},
		Completions:    completions{d},
		Board:          board{d},
		Fences:         fences{d},
		Format:         format{d},
		File:           file{d},
		Notifier:       notifier,
		Signs:          newSigns(d),
		Delete:         d.deleteHub,
		Close:          closeAll,
	}, nil
}
