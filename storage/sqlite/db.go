package sqlite

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/telemetry"
)

const (
	maxReaders = 6
	// maxScans is how many readers may serve reads of many rows, so that the reads of leases and episodes never wait
	// behind those.
	maxScans = 2
)

// db is one process's handle on one hub: a writer, and a pool of readers.
type db struct {
	path     string
	identity *identity
	// hub is the key of the hub's row.
	hub int64
	// pastFence is that of the spec. HubChecked is when a read last found the hub usable, in nanoseconds since 1970.
	pastFence  bool
	hubChecked atomic.Int64
	log        *zap.Logger
	recorder   *telemetry.Recorder

	// life ends when the handle is closed.
	life   context.Context
	close  func() error
	writer *writer
	// readers holds the idle connections for reading. Nil stands for one that has not been opened yet.
	readers chan *conn
	// scans has an entry for each read of many rows that is under way.
	scans chan struct{}
	// longWrite has an entry during each write of a purge or a compaction, and during the pause after that write.
	longWrite chan struct{}
	// backlogs has a key for each queue whose last receive got as many messages as it asked for.
	backlogs      sync.Map
	ancestorCheck ancestorCheck
}

// newDB starts a writer on the connection.
func newDB(path string, files *identity, hub int64, c *conn, spec storage.Spec) *db {
	life, end := context.WithCancel(context.Background())
	d := &db{
		path:          path,
		identity:      files,
		hub:           hub,
		pastFence:     spec.PastFence,
		log:           spec.Log,
		recorder:      spec.Telemetry,
		life:          life,
		readers:       make(chan *conn, maxReaders),
		scans:         make(chan struct{}, maxScans),
		longWrite:     make(chan struct{}, 1),
		ancestorCheck: ancestorCheck{turn: semaphore.NewWeighted(1)},
	}
	for range maxReaders {
		d.readers <- nil
	}
	d.writer = &writer{db: d, conn: c, wake: make(chan struct{}, 1)}
	var running sync.WaitGroup
	running.Go(d.writer.run)
	d.close = sync.OnceValue(func() error {
		end()
		running.Wait()
		return d.closeConnections()
	})
	return d
}

// closeConnections waits for the reads that are under way.
func (d *db) closeConnections() error {
	var errs []error
	for range maxReaders {
		reader := <-d.readers
		if reader != nil {
			errs = append(errs, reader.close())
		}
	}
	// The writer goes last, because the last connection folds the log into the file.
	errs = append(errs, d.writer.conn.close())
	return errors.Join(errs...)
}

// read runs fn on a reader, maybe more than once. Each statement of fn sees its own snapshot, but see inSnapshot.
func read[T any](ctx context.Context, d *db, fn func(*conn) (T, error)) (result T, _ error) {
	c, err := d.takeReader(ctx)
	if err != nil {
		return result, err
	}
	defer func() { d.readers <- c }()

	began := time.Now()
	err = retryWhileBusy(ctx, nil, func() (err error) {
		if d.life.Err() != nil {
			return storage.ErrClosed
		}
		if err := d.checkHubNowAndThen(c); err != nil {
			return err
		}
		result, err = fn(c)
		return err
	})
	failed := err != nil && !errors.Is(err, storage.ErrNoBlob)
	d.recorder.Request("read", failed, time.Since(began))
	return result, err
}

// inSnapshot wraps a read in a transaction, so that all its statements see the file as it stood at one moment.
func inSnapshot[T any](fn func(*conn) (T, error)) func(*conn) (T, error) {
	return func(c *conn) (result T, err error) {
		err = c.transaction(beginRead, func() (err error) {
			result, err = fn(c)
			return err
		})
		return result, err
	}
}

// takeReader waits for an idle connection. The caller must send that back to d.readers.
func (d *db) takeReader(ctx context.Context) (*conn, error) {
	if d.life.Err() != nil {
		return nil, storage.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := d.identity.checkNowAndThen(); err != nil {
		return nil, err
	}
	select {
	case c := <-d.readers:
		if c != nil {
			return c, nil
		}
	case <-d.life.Done():
		return nil, storage.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c, err := d.connect(ctx)
	if err != nil {
		d.readers <- nil
		return nil, err
	}
	return c, nil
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
