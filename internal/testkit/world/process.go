package world

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/taskhub"
)

// ErrInjected is the error of a storage call that a test has made fail.
var ErrInjected = errors.New("injected fault")

// Process is an open hub that stands for one process. A test can interfere with its storage calls.
type Process struct {
	*taskhub.Hub
	World *World
	// Worker is nil until Work is called.
	Worker *taskhub.Worker
	// Hook, if set, gets each storage call.
	Hook atomic.Pointer[faulty.Hook]
	// RequestHook, if set, gets each request to Azure, below the SDK's retries.
	RequestHook atomic.Pointer[azurite.Hook]
	// Dead makes every storage call and every request fail with ErrInjected.
	Dead atomic.Bool
}

// Client starts a process without a worker. The hub is closed when the test ends.
func (w *World) Client() *Process {
	w.Helper()
	p := &Process{World: w}
	store := w.Store
	if w.IsAzure() {
		store = newAzureStore(w.Account, p.onRequest)
	}
	if w.Wrap != nil {
		store = w.Wrap(store)
	}
	options := w.Options
	if w.Tracking != nil {
		options.Tracking = faulty.Tracking(w.Tracking, p.onCall)
	}
	var err error
	p.Hub, err = taskhub.Open(w.Context(), faulty.Store(store, p.onCall), &options)
	w.OK(err)
	w.Cleanup(func() { w.OK(p.Close()) })
	return p
}

func (p *Process) onCall(call faulty.Call, do func() error) error {
	if p.Dead.Load() {
		return ErrInjected
	}
	if hook := p.Hook.Load(); hook != nil {
		return (*hook)(call, do)
	}
	return do()
}

func (p *Process) onRequest(request azurite.Request, do func() error) error {
	if p.Dead.Load() {
		return ErrInjected
	}
	if hook := p.RequestHook.Load(); hook != nil {
		return (*hook)(request, do)
	}
	return do()
}

// Serve starts a process with a worker.
func (w *World) Serve() *Process { return w.Client().Work() }

// Work starts a worker in the process, and returns the process.
func (p *Process) Work() *Process {
	w := p.World
	w.Helper()
	var err error
	p.Worker, err = p.StartWorker(w.Context(), w.Registry, &w.WorkerOptions)
	w.OK(err)
	return p
}

// Intercept passes the storage calls of the process through a hook from now on, and returns the process.
func (p *Process) Intercept(hook faulty.Hook) *Process {
	p.Hook.Store(&hook)
	return p
}

// Kill cuts the process off from storage for good, so that it cleans nothing up.
func (p *Process) Kill() {
	p.Dead.Store(true)
	if p.Worker != nil {
		gone, cancel := context.WithCancel(context.Background())
		cancel()
		_ = p.Worker.Stop(gone)
	}
}

// Stop stops the worker in order.
func (p *Process) Stop() {
	p.World.Helper()
	p.World.OK(p.Worker.Stop(p.World.Ctx()))
}

// RestartAfter stops the worker, lets time pass, and starts another. It returns the time of that start. Without a
// worker nothing polls, so a long time costs nothing.
func (p *Process) RestartAfter(d time.Duration) (started time.Time) {
	p.World.Helper()
	p.Stop()
	time.Sleep(d)
	started = time.Now()
	p.Work()
	return started
}
