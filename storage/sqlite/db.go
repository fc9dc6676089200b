package sqlite

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/storage"
)

const maxReaders = 4

// db is one process's handle on one hub: a writer, and a pool of readers.
type db struct {
	path string
	hub  int64
	log  *zap.Logger

	// life ends when the handle is closed.
	life    context.Context
	readers chan *conn // nil stands for one that has not been opened yet
	writer  *writer
	close   func() error
}

func newDB(path string, hub int64, c *conn, log *zap.Logger) *db {
	life, end := context.WithCancel(context.Background())
	d := &db{path: path, hub: hub, log: log, life: life, readers: make(chan *conn, maxReaders)}
	for range maxReaders {
		d.readers <- nil
	}
	d.writer = &writer{db: d, conn: c, wake: make(chan struct{}, 1)}
	var running sync.WaitGroup
	running.Go(d.writer.run)
	d.close = sync.OnceValue(func() error {
		end()
		running.Wait()
		var errs []error
		for range maxReaders {
			if r := <-d.readers; r != nil {
				errs = append(errs, r.close())
			}
		}
		// The writer goes last: the last connection folds the log into the file.
		return errors.Join(append(errs, c.close())...)
	})
	return d
}

// read runs fn on a reader. It may run more than once, and each statement in it sees its own snapshot.
func read[T any](ctx context.Context, d *db, fn func(*conn) (T, error)) (result T, err error) {
	if d.life.Err() != nil {
		return result, storage.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return result, err
	}
	var c *conn
	select {
	case c = <-d.readers:
	case <-d.life.Done():
		return result, storage.ErrClosed
	case <-ctx.Done():
		return result, ctx.Err()
	}
	defer func() { d.readers <- c }()
	if c == nil {
		if c, err = connect(ctx, d.path); err != nil {
			return result, err
		}
	}
	err = patiently(ctx, nil, func() (err error) {
		if d.life.Err() != nil {
			return storage.ErrClosed
		}
		result, err = fn(c)
		return err
	})
	return result, err
}
