package worker

import (
	"sync/atomic"

	"github.com/taskhub-go/durable/internal/executor"
)

// currentCode is an executor that passes each call on to whichever executor the worker runs just now.
type currentCode struct {
	current atomic.Pointer[executor.Executor]
	// extended says that current is not the worker's own executor.
	extended atomic.Bool
}

func newCurrentCode(own executor.Executor) *currentCode {
	c := new(currentCode)
	c.current.Store(&own)
	return c
}

func (c *currentCode) get() executor.Executor { return *c.current.Load() }

func (c *currentCode) Orchestration(name, version string) (executor.Orchestration, bool) {
	return c.get().Orchestration(name, version)
}

func (c *currentCode) Activity(name, version string) (executor.Activity, bool) {
	return c.get().Activity(name, version)
}

func (c *currentCode) DefaultVersion(name string) string          { return c.get().DefaultVersion(name) }
func (c *currentCode) Entity(name string) (executor.Entity, bool) { return c.get().Entity(name) }
func (c *currentCode) Orchestrates() bool                         { return c.get().Orchestrates() }

// Extension makes an executor that has more code than a worker's own. That executor calls changed whenever the names
// that it has change.
type Extension func(own executor.Executor, changed func()) executor.Executor

// Extend has the worker run an extended executor until undo is called. It reports false if the worker has one already.
func (w *Worker) Extend(extend Extension) (undo func(), ok bool) {
	if !w.code.extended.CompareAndSwap(false, true) {
		return nil, false
	}
	extended := extend(w.cfg.Executor, w.noteCodeChanged)
	own := w.code.current.Swap(&extended)
	return func() {
		w.code.current.Store(own)
		w.noteCodeChanged()
		w.code.extended.Store(false)
	}, true
}

// noteCodeChanged is needed because the code decides whether the worker takes partitions, and which messages it wants.
func (w *Worker) noteCodeChanged() {
	signal(w.leaseCheck)
	signal(w.reveal)
}

// Orchestrations names the orchestrations that the worker has in Go.
func (w *Worker) Orchestrations() []string {
	if own, ok := w.cfg.Executor.(*executor.Registry); ok {
		return own.Orchestrations()
	}
	return nil
}
