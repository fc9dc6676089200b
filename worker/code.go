package worker

import (
	"sync/atomic"

	"github.com/taskhub-go/durable/internal/executor"
)

// currentCode passes each call on to whichever code the worker runs just now.
type currentCode struct {
	own     executor.Code
	current atomic.Pointer[executor.Code]
	// extended says that current is not the worker's own code.
	extended atomic.Bool
}

func newCurrentCode(own executor.Code) *currentCode {
	c := &currentCode{own: own}
	c.current.Store(&own)
	return c
}

func (c *currentCode) get() executor.Code { return *c.current.Load() }

func (c *currentCode) Orchestration(name, version string) (executor.Orchestration, bool) {
	return c.get().Orchestration(name, version)
}

func (c *currentCode) Find(queue, name, version string) (executor.Activity, bool) {
	return c.get().Find(queue, name, version)
}

func (c *currentCode) DefaultVersion(name string) string          { return c.get().DefaultVersion(name) }
func (c *currentCode) Entity(name string) (executor.Entity, bool) { return c.get().Entity(name) }
func (c *currentCode) Queues() []string                           { return c.get().Queues() }
func (c *currentCode) Names() []string                            { return c.get().Names() }
func (c *currentCode) Capacity(queue, name string) int            { return c.get().Capacity(queue, name) }
func (c *currentCode) Inventory() executor.Inventory              { return c.get().Inventory() }
func (c *currentCode) Orchestrates() bool                         { return c.get().Orchestrates() }

// Extension makes code that has more than a worker's own. That code calls changed whenever its names or queues change.
type Extension func(own executor.Code, changed func()) executor.Code

// Extend has the worker run extended code until undo is called. It reports false if the worker has some already.
func (w *Worker) Extend(extend Extension) (undo func(), ok bool) {
	if !w.code.extended.CompareAndSwap(false, true) {
		return nil, false
	}
	extended := extend(w.code.own, w.noteCodeChanged)
	own := w.code.current.Swap(&extended)
	return func() {
		w.code.current.Store(own)
		w.noteCodeChanged()
		w.code.extended.Store(false)
	}, true
}

// noteCodeChanged is needed because the code decides whether the worker takes partitions, and which messages it wants.
func (w *Worker) noteCodeChanged() {
	w.leaseCheck.Give()
	w.reveal.Give()
	w.announcer.codeChanged.Give()
	w.dispatcher.NoteQueuesChanged()
}

// Orchestrates reports whether the worker has any code that needs a partition.
func (w *Worker) Orchestrates() bool { return w.code.Orchestrates() }

// Orchestrations names the orchestrations that the worker has in Go.
func (w *Worker) Orchestrations() []string { return w.cfg.Registry.Orchestrations() }
