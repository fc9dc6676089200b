package sqlite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// raiseFormat migrates the file on a connection of its own, as a later release would.
func raiseFormat(t *testing.T, path, migration string) {
	t.Helper()
	other := outsider(t, path, "")
	must(t, retryWhileBusy(t.Context(), nil, func() error { return other.Exec(beginWrite) }))
	must(t, other.Exec(fmt.Sprintf("PRAGMA user_version = %d; %s; COMMIT", storage.LatestFormat+1, migration)))
}

func TestListingLeasesFindsALaterFormat(t *testing.T) {
	for name, migration := range map[string]string{
		"with the same tables": "",
		"without leases":       "DELETE FROM leases",
		"without their table":  "DROP TABLE leases",
	} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			hub := storagetest.Open(t, File(path), "hub")
			// Each reader prepares its statements now, and must not remember the old version with them.
			for range maxReaders {
				_, err := hub.Leases.List(t.Context())
				must(t, err)
			}
			raiseFormat(t, path, migration)
			_, err := hub.Leases.List(t.Context())
			if _, ok := errors.AsType[*storage.FormatError](err); !ok {
				t.Errorf("error = %v, want a FormatError", err)
			}
		})
	}
}

func TestWorkersStopWhenTheFormatIsRaised(t *testing.T) {
	managers := []taskhub.PartitionManager{taskhub.TableManager, taskhub.BlobManager, taskhub.LegacyBlobManager}
	for _, manager := range managers {
		t.Run(string(manager), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { raiseFormatUnderWorkers(t, manager) })
		})
	}
}

// raiseFormatUnderWorkers has a worker with partitions, one with only activities, and one that stands by. Each has a
// handle of its own, and the first two are each in the middle of an activity.
func raiseFormatUnderWorkers(t *testing.T, manager taskhub.PartitionManager) {
	const (
		both   = task.Orchestration[string, string]("Both")
		local  = task.Activity[string, string]("Local")
		remote = task.Activity[string, string]("Remote")
	)
	var running atomic.Int64
	runUntilCanceled := func(ctx context.Context, _ string) (string, error) {
		running.Add(1)
		defer running.Add(-1)
		<-ctx.Done()
		return "", ctx.Err()
	}
	full := task.NewRegistry()
	local.Register(full, runUntilCanceled)
	both.Register(full, func(ctx *task.Context, _ string) (string, error) {
		local.Call(ctx, "")
		return remote.Call(ctx, "").Await()
	})
	onlyActivities := task.NewRegistry()
	remote.Register(onlyActivities, runUntilCanceled)

	path := tempPath(t)
	core, logs := observer.New(zap.InfoLevel)
	open := func() *taskhub.Hub {
		hub, err := taskhub.Open(t.Context(), File(path), &taskhub.Options{Logger: zap.New(core)})
		must(t, err)
		t.Cleanup(func() { _ = hub.Close() })
		return hub
	}
	ended := map[string]chan error{}
	startWorker := func(id, app string, reg *task.Registry) {
		options := &taskhub.WorkerOptions{ID: id, App: app, PartitionManager: manager}
		worker, err := open().StartWorker(t.Context(), reg, options)
		must(t, err)
		result := make(chan error, 1)
		ended[id] = result
		go func() { result <- worker.Wait() }()
		time.Sleep(time.Second) // This lets the first worker take the app lease.
	}
	startWorker("partitions", "blue", full)
	startWorker("activities", "blue", onlyActivities)
	startWorker("standby", "green", full)
	_, err := taskhub.Start(t.Context(), open(), both, "", nil)
	must(t, err)
	time.Sleep(10 * time.Second)
	standbys := logs.FilterMessageSnippet("standing by").Len()
	if running.Load() != 2 || standbys != 1 {
		t.Fatalf("%d activities run and %d workers stand by, want 2 and 1", running.Load(), standbys)
	}

	raiseFormat(t, path, "")
	time.Sleep(traits.LeaseDuration)
	cause := fmt.Sprint("the file has format version ", storage.LatestFormat+1)
	for id, result := range ended {
		select {
		case err := <-result:
			if text := fmt.Sprint(err); !strings.Contains(text, cause) || !strings.Contains(text, "upgrade taskhub") {
				t.Errorf("worker %q ended with %v, want the cause and the remedy", id, err)
			}
		default:
			t.Errorf("worker %q is still running", id)
		}
	}
	if n := running.Load(); n != 0 {
		t.Errorf("%d activities are still running", n)
	}
}

func TestFenceHoldsOffAnEarlierReleaseThatHasTheHubOpen(t *testing.T) {
	path := tempPath(t)
	spec := storagetest.Spec("hub")
	spec.PastFence = true
	hub, err := storage.Open(t.Context(), File(path), spec)
	must(t, err)
	defer hub.Close()
	earlier := outsider(t, path, "")
	const send = `INSERT INTO messages (nonce, hub, queue, due, sent, reader, locked_until, deliveries, returned,
		instance, body) VALUES (0, %d, 0, 0, 0, 0, 0, 0, 0, '', '')`

	leaving := storage.Fence{State: storage.Leaving}
	must(t, hub.Fences.Swap(t.Context(), storage.Fence{}, leaving))
	if err := earlier.Exec(fmt.Sprintf(send, 1)); err == nil || !strings.Contains(err.Error(), "has moved") {
		t.Errorf("the error of a write is %v, want one that says that the hub has moved", err)
	}
	must(t, earlier.Exec(fmt.Sprintf(send, 2))) // This is another hub of the file.
	must(t, hub.Fences.Swap(t.Context(), leaving, storage.Fence{}))
	must(t, earlier.Exec(fmt.Sprintf(send, 1)))
}
