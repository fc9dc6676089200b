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

// SQLite's write lock has no queue: a process that wants the lock can only try again. So a writer that is never idle
// pauses now and then, and more often while it knows that another process writes too.
const (
	giveWayPause = 1500 * time.Microsecond
	// turnAlone and turnShared are how long the writer goes on between two pauses.
	turnAlone  = 100 * time.Millisecond
	turnShared = 10 * time.Millisecond
)

// writer owns the one connection that writes. It takes all the jobs that are waiting and commits them together, so that
// they share one sync.
type writer struct {
	db   *db
	conn *conn
	// wake has an entry while there may be jobs waiting.
	wake chan struct{}
	// jobCount counts all the jobs that were ever submitted.
	jobCount atomic.Int64
	// blocked says that the writer is waiting for the write lock.
	blocked atomic.Bool

	// mu guards waiting and stopped.
	mu      sync.Mutex
	waiting []*job
	stopped bool

	// Only the writer's goroutine uses the rest.

	turnBegan     time.Time
	lastCommit    time.Time
	lastBlocked   time.Time
	noGatherUntil time.Time
	eraser        logEraser
}

// job is one caller's write.
type job struct {
	// fn may run more than once, and only its last run counts.
	fn func(*conn) error
	// claimed is set by whoever comes first: the writer, to run the job, or its caller, to give up.
	claimed atomic.Bool
	err     error
	done    chan struct{}
}

// claim reports whether the job was still unclaimed.
func (j *job) claim() bool { return j.claimed.CompareAndSwap(false, true) }

// write runs fn in a transaction, and returns once that is synced. If fn fails, none of its changes is kept. A caller
// can give up only while its job has not begun, so an error from ctx means that nothing was written.
func (d *db) write(ctx context.Context, fn func(*conn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	j := &job{fn: fn, done: make(chan struct{})}
	if err := d.writer.submit(j); err != nil {
		return err
	}
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
	}

	gaveUp := j.claim()
	if !gaveUp {
		<-j.done
		return j.err
	}
	if d.writer.blocked.Load() {
		return fmt.Errorf("another process holds the database's write lock: %w", ctx.Err())
	}
	return fmt.Errorf("waiting to write to the database: %w", ctx.Err())
}

func (w *writer) submit(j *job) error {
	w.jobCount.Add(1)
	w.mu.Lock()
	if w.stopped {
		w.mu.Unlock()
		return storage.ErrClosed
	}
	// While the file is locked, jobs that were given up must not pile up.
	if len(w.waiting) == cap(w.waiting) {
		w.waiting = slices.DeleteFunc(w.waiting, func(j *job) bool { return j.claimed.Load() })
	}
	w.waiting = append(w.waiting, j)
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return nil
}

func (w *writer) run() {
	for {
		select {
		case <-w.wake:
			w.commitWaiting()
		case <-w.eraser.nextTry:
			w.eraser.nextTry = nil
			w.eraser.emptyIfDue(w.conn)
		case <-w.db.life.Done():
			w.stop()
			return
		}
	}
}

func (w *writer) stop() {
	w.mu.Lock()
	w.stopped = true
	w.mu.Unlock()
	complete(w.claimWaiting(), storage.ErrClosed)
	// SQLite leaves the log of a file that has gone, and would apply that log to the next file of the same name.
	if w.eraser.holdsErased || w.db.identity.check() != nil {
		emptyLog(w.conn)
	}
}

// claimWaiting returns the waiting jobs whose callers have not given up.
func (w *writer) claimWaiting() []*job {
	w.mu.Lock()
	defer w.mu.Unlock()
	jobs := w.waiting
	w.waiting = make([]*job, 0, len(jobs))
	select {
	case <-w.wake: // The entry is for these jobs.
	default:
	}
	return slices.DeleteFunc(jobs, func(j *job) bool { return !j.claim() })
}

// commitWaiting runs the waiting jobs in one transaction, and tells each its outcome.
func (w *writer) commitWaiting() {
	w.giveWay()
	w.gather()
	began := time.Now()
	err := w.begin()
	jobs := w.claimWaiting() // This comes after begin, so as to include the jobs that came during its wait.
	if err == nil {
		jobs, err = w.runAndCommit(jobs)
	}
	w.eraser.emptyIfDue(w.conn)
	w.lastCommit = time.Now()
	w.db.recorder.Request("commit", err != nil, w.lastCommit.Sub(began))
	complete(jobs, err)
}

// runAndCommit ends the open transaction, and returns the jobs that have yet to be told their outcome.
//
// If a job fails, runAndCommit rolls back, tells that job, and runs the others again. Failures are rare, so this is
// cheaper than a savepoint for each job.
func (w *writer) runAndCommit(jobs []*job) ([]*job, error) {
	for {
		failed := w.runJobs(jobs)
		if failed < 0 {
			if err := w.conn.commitJoined(); err != nil {
				return jobs, err
			}
			return jobs, w.db.identity.check() // The file may have gone during the commit.
		}
		failure := w.conn.rollBack(jobs[failed].err)
		complete(jobs[failed:failed+1], failure)
		jobs = slices.Delete(jobs, failed, failed+1)
		if len(jobs) == 0 {
			return nil, nil
		}
		if err := w.begin(); err != nil {
			return jobs, err
		}
	}
}

// runJobs returns the position of the first job whose failure needs a rollback, or -1. A conflict that has changed
// nothing needs none.
func (w *writer) runJobs(jobs []*job) int {
	for i, j := range jobs {
		changesBefore := w.conn.raw.TotalChanges()
		j.err = j.fn(w.conn)
		if j.err == nil {
			continue
		}
		harmless := errors.Is(j.err, tracking.ErrConflict) && w.conn.raw.TotalChanges() == changesBefore
		if !harmless {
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

// slowGather is the scheduler's time slice, which a goroutine uses up only if it computes.
const slowGather = 10 * time.Millisecond

// gather lets the goroutines that are ready to run add their writes, so that more share one sync. If that takes long,
// those goroutines are busy with other work, and the writer does not gather for a while.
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

// giveWay pauses if the writer has had its turn, so that another process can take the write lock.
func (w *writer) giveWay() {
	now := time.Now()
	wasIdle := now.Sub(w.lastCommit) > giveWayPause
	if wasIdle {
		w.turnBegan = now
		return
	}
	turn := turnAlone
	if now.Sub(w.lastBlocked) < time.Second {
		turn = turnShared
	}
	if now.Sub(w.turnBegan) > turn {
		_ = poll.Sleep(w.db.life, giveWayPause)
		w.turnBegan = time.Now()
	}
}

// begin opens a transaction, if the file and the hub are still there, and no fence is in the way.
func (w *writer) begin() error {
	if err := w.takeWriteLock(); err != nil {
		if w.db.life.Err() != nil {
			return storage.ErrClosed
		}
		return err
	}
	if err := w.db.identity.check(); err != nil {
		return w.conn.rollBack(err)
	}
	if err := w.db.checkHub(w.conn); err != nil {
		return w.conn.rollBack(err)
	}
	return nil
}

// takeWriteLock waits for as long as the handle is open.
func (w *writer) takeWriteLock() error {
	err := w.conn.query(beginWrite).run()
	if !isBusy(err) {
		return err
	}
	warn := func() {
		w.db.log.Warn("waiting for another process, which holds the database's write lock",
			zap.String("file", w.db.path))
	}
	w.blocked.Store(true)
	err = retryWhileBusy(w.db.life, warn, func() error { return w.conn.query(beginWrite).run() })
	w.blocked.Store(false)
	w.lastBlocked = time.Now()
	w.turnBegan = w.lastBlocked
	return err
}
