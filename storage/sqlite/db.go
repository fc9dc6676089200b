package sqlite

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/telemetry"
)

// Reads of many rows get only some of the readers, so that those of leases and episodes never wait behind them.
const maxReaders, maxScans = 6, 2

// db is one process's handle on one hub: a writer, and a pool of readers.
type db struct {
	path     string
	identity *identity
	hub      int64
	log      *zap.Logger
	recorder *telemetry.Recorder

	// life ends when the handle is closed.
	life    context.Context
	readers chan *conn    // nil stands for one that has not been opened yet
	purging chan struct{} // has an entry during each write of a purge of many, and the pause after it
	scans   chan struct{}
	// backlogs has a key for each queue that had as many messages as were last asked of it.
	backlogs      sync.Map
	ancestorCheck ancestorCheck
	writer        *writer
	close         func() error
}

func newDB(path string, files *identity, hub int64, c *conn, spec storage.Spec) *db {
	life, end := context.WithCancel(context.Background())
	d := &db{path: path, identity: files, hub: hub, log: spec.Log, recorder: spec.Telemetry, life: life}
	d.purging = make(chan struct{}, 1)
	d.ancestorCheck.turn = semaphore.NewWeighted(1)
	d.readers, d.scans = make(chan *conn, maxReaders), make(chan struct{}, maxScans)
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
	if err := d.identity.checkNowAndThen(); err != nil {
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
		c, err = d.connect(ctx)
		if err != nil {
			return result, err
		}
	}
	began := time.Now()
	err = patiently(ctx, nil, func() (err error) {
		if d.life.Err() != nil {
			return storage.ErrClosed
		}
		result, err = fn(c)
		return err
	})
	d.recorder.Request("read", err != nil && !errors.Is(err, storage.ErrNoBlob), time.Since(began))
	return result, err
}

// connect opens another connection to the file that the writer has open.
func (d *db) connect(ctx context.Context) (*conn, error) {
	if err := d.identity.check(); err != nil {
		return nil, err
	}
	return connect(ctx, d.path)
}

// scan is read for many rows.
func scan[T any](ctx context.Context, d *db, fn func(*conn) (T, error)) (result T, err error) {
	select {
	case d.scans <- struct{}{}:
		defer func() { <-d.scans }()
		return read(ctx, d, fn)
	case <-ctx.Done():
		return result, ctx.Err()
	}
}
