package worker

import (
	"context"
	"sync/atomic"

	"github.com/taskhub-go/durable/internal/executor"
)

// code is whichever executor the worker runs just now.
type code struct {
	current atomic.Pointer[executor.Executor]
	// changed tells the partition manager, and revealed the readers, that it has other names.
	changed, revealed chan struct{}
}

func newCode(own executor.Executor) *code {
	c := &code{changed: make(chan struct{}, 1), revealed: make(chan struct{}, 1)}
	c.current.Store(&own)
	return c
}

func (c *code) now() executor.Executor { return *c.current.Load() }

func (c *code) Orchestration(name, version string) (executor.Orchestration, bool) {
	return c.now().Orchestration(name, version)
}

func (c *code) Activity(name, version string) (executor.Activity, bool) {
	return c.now().Activity(name, version)
}

func (c *code) DefaultVersion(name string) string          { return c.now().DefaultVersion(name) }
func (c *code) Entity(name string) (executor.Entity, bool) { return c.now().Entity(name) }
func (c *code) Orchestrates() bool                         { return c.now().Orchestrates() }

func (c *code) notify() {
	signal(c.changed)
	signal(c.revealed)
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Extend has the worker run a wider executor than its own, until undo is called.
// That calls changed whenever its names change. Extend reports false if the worker has one already.
func (w *Worker) Extend(widen func(own executor.Executor, changed func()) executor.Executor) (undo func(), ok bool) {
	if !w.extended.CompareAndSwap(false, true) {
		return nil, false
	}
	own := w.code.current.Swap(new(widen(w.cfg.Executor, w.code.notify)))
	return func() {
		w.code.current.Store(own)
		w.code.notify()
		w.extended.Store(false)
	}, true
}

// Orchestrations names those that the worker has in Go.
func (w *Worker) Orchestrations() []string {
	if own, ok := w.cfg.Executor.(*executor.Registry); ok {
		return own.Orchestrations()
	}
	return nil
}

// reveal brings forward what was put back for want of code, whenever there may be new code.
func (w *Worker) reveal(ctx context.Context) {
	for {
		select {
		case <-w.code.revealed:
			w.cfg.Office.Reveal(ctx)
		case <-ctx.Done():
			return
		}
	}
}
