package world

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// World is one hub, with the test that uses it.
type World struct {
	*testing.T
	BackEnd  BackEnd
	Store    taskhub.Storage
	Tracking tracking.Store   // nil unless the hub has a custom tracking store
	Account  *azurite.Account // nil unless the hub is on Azure
	Logs     *observer.ObservedLogs

	// These apply to the processes that are started from now on.
	Wrap          func(taskhub.Storage) taskhub.Storage
	Registry      *task.Registry
	Options       taskhub.Options
	WorkerOptions taskhub.WorkerOptions

	// Patience is how long a call or a wait may take before the test fails.
	Patience time.Duration
}

// Altered returns a value for World.Wrap, which changes the hub that a process opens.
func Altered(change func(*storage.Hub)) func(taskhub.Storage) taskhub.Storage {
	return func(store taskhub.Storage) taskhub.Storage { return faulty.Altered(store, change) }
}

// IsAzure reports whether the hub is on Azure.
func (w *World) IsAzure() bool { return w.BackEnd.IsAzure() }

// Ctx returns a context that ends after w.Patience.
func (w *World) Ctx() context.Context { return w.Within(w.Patience) }

// Within returns a context that ends after d, or with the test.
func (w *World) Within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.Context(), d)
	w.Cleanup(cancel)
	return ctx
}

// UseLongLeases spares the emulator most renewals. It is for tests in which minutes pass and no worker dies.
func (w *World) UseLongLeases() {
	if w.IsAzure() {
		w.WorkerOptions.LeaseDuration = time.Minute
		w.WorkerOptions.LockDuration = time.Hour
	}
}

// TimerSlack is how late a timer may fire.
func (w *World) TimerSlack() time.Duration {
	if w.IsAzure() {
		return time.Second
	}
	return 10 * time.Millisecond
}
