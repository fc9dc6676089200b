package sqlite

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// SQLite's write lock has no queue: a process that wants it can only try again.
// So a writer that is never idle steps aside now and then, and more often while
// it knows of another.
const (
	courtesyPause  = 1500 * time.Microsecond
	courtesyAlone  = 100 * time.Millisecond
	courtesyShared = 10 * time.Millisecond
)

// writer owns the one connection that writes. It takes all the jobs that are
// waiting and commits them together, so that they share one sync.
type writer struct {
	db    *db
	conn  *conn
	wake  chan struct{}
	asked atomic.Int64 // counts the jobs
	// blocked says that it is waiting for the write lock.
	blocked atomic.Bool

	mu      sync.Mutex
	waiting []*job
	stopped bool

	busySince, lastCommit, lastRival time.Time
	noGatherUntil                    time.Time
	log                              logEraser
}

// job is one caller's write.
type job struct {
	// fn may run more than once, and only its last run counts.
	fn func(*conn) error
	// taken is set by the first to decide its fate: the writer, or a caller that gives up.
	taken atomic.Bool
	err   error
	done  chan struct{}
}

// write runs fn in a transaction, and returns once that is synced. If fn fails,
// none of its changes is kept. A caller can give up only while its job has not
// begun, so an error from ctx means that nothing was written.
func (d *db) write(ctx context.Context, fn func(*conn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w, j := d.writer, &job{fn: fn, done: make(chan struct{})}
	w.asked.Add(1)
	w.mu.Lock()
	if w.stopped {
		w.mu.Unlock()
		return storage.ErrClosed
	}
	// While the file is locked, jobs that were given up must not pile up.
	if len(w.waiting) == cap(w.waiting) {
		w.waiting = slices.DeleteFunc(w.waiting, func(j *job) bool { return j.taken.Load() })
	}
	w.waiting = append(w.waiting, j)
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}

	select {
	case <-j.done:
	case <-ctx.Done():
		if j.taken.CompareAndSwap(false, true) {
			if w.blocked.Load() {
				return fmt.Errorf("another process holds the database's write lock: %w", ctx.Err())
			}
			return fmt.Errorf("waiting to write to the database: %w", ctx.Err())
		}
		<-j.done
	}
	return j.err
}

func (w *writer) run() {
	for {
		select {
		case <-w.wake:
			w.commit()
		case <-w.log.nextTry:
			w.log.nextTry = nil
			w.log.emptyIfDue(w.conn)
		case <-w.db.life.Done():
			w.mu.Lock()
			w.stopped = true
			w.mu.Unlock()
			complete(w.take(), storage.ErrClosed)
			// SQLite leaves the log of a file that has gone, and would apply it to the next file of that name.
			if w.log.holdsErased || w.db.identity.check() != nil {
				emptyLog(w.conn)
			}
			return
		}
	}
}

// take returns the waiting jobs whose callers have not given up.
func (w *writer) take() []*job {
	w.mu.Lock()
	defer w.mu.Unlock()
	jobs := w.waiting
	w.waiting = make([]*job, 0, len(jobs))
	select {
	case <-w.wake: // it is for these
	default:
	}
	return slices.DeleteFunc(jobs, func(j *job) bool { return !j.taken.CompareAndSwap(false, true) })
}

func (w *writer) commit() {
	w.giveWay()
	w.gather()
	began := time.Now()
	err := w.begin()
	jobs := w.take() // only now, so that those who came during the wait are in
	for err == nil {
		spoiler := w.apply(jobs)
		if spoiler < 0 {
			err = w.conn.finish(nil)
			break
		}
		// Failures are rare, so starting again is cheaper than a savepoint for each job.
		failure := w.conn.finish(jobs[spoiler].err)
		complete(jobs[spoiler:spoiler+1], failure)
		jobs = slices.Delete(jobs, spoiler, spoiler+1)
		if len(jobs) == 0 {
			break
		}
		err = w.begin()
	}
	if err == nil {
		err = w.db.identity.check() // The file may have gone during the commit.
	}
	w.log.emptyIfDue(w.conn)
	w.lastCommit = time.Now()
	w.db.recorder.Request("commit", err != nil, w.lastCommit.Sub(began))
	complete(jobs, err)
}

// slowGather is the scheduler's time slice, which a goroutine uses up only if it computes.
const slowGather = 10 * time.Millisecond

// gather lets the goroutines that are ready to run add their writes, so that more share one sync. Where that takes
// long, they are busy with other work, and the writer does without it for a while.
func (w *writer) gather() {
	began := time.Now()
	if began.Before(w.noGatherUntil) {
		return
	}
	runtime.Gosched()
	if took := time.Since(began); took > slowGather {
		w.noGatherUntil = began.Add(20 * took)
	}
}

func (w *writer) giveWay() {
	now, turn := time.Now(), courtesyAlone
	if now.Sub(w.lastRival) < time.Second {
		turn = courtesyShared
	}
	if now.Sub(w.lastCommit) > courtesyPause {
		w.busySince = now
	} else if now.Sub(w.busySince) > turn {
		_ = poll.Sleep(w.db.life, courtesyPause)
		w.busySince = time.Now()
	}
}

// begin waits for the write lock, and checks that the hub is still there.
func (w *writer) begin() error {
	tries := 0
	slow := func() {
		w.db.log.Warn("waiting for another process, which holds the database's write lock", zap.String("file", w.db.path))
	}
	err := patiently(w.db.life, slow, func() error {
		tries++
		if tries == 2 {
			w.blocked.Store(true)
		}
		return w.conn.query(beginWrite).run()
	})
	if tries > 1 {
		w.blocked.Store(false)
		w.lastRival, w.busySince = time.Now(), time.Now()
	}
	if err != nil {
		if w.db.life.Err() != nil {
			return storage.ErrClosed
		}
		return err
	}
	err = w.db.identity.check()
	if err == nil {
		err = w.db.exists(w.conn)
	}
	if err != nil {
		return w.conn.finish(err)
	}
	return nil
}

// apply runs the jobs, and returns the position of one that has spoilt the
// transaction, or -1. A refusal that has changed nothing spoils nothing.
func (w *writer) apply(jobs []*job) int {
	for i, j := range jobs {
		before := w.conn.raw.TotalChanges()
		j.err = j.fn(w.conn)
		if harmless := j.err == nil || (errors.Is(j.err, tracking.ErrConflict) && w.conn.raw.TotalChanges() == before); !harmless {
			return i
		}
	}
	return -1
}

// complete tells jobs their outcome: err, or if that is nil their own.
func complete(jobs []*job, err error) {
	for _, j := range jobs {
		if err != nil {
			j.err = err
		}
		close(j.done)
	}
}
