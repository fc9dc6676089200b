package azure

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/outside"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(outside.Main{M: m}) }

func storeOf(a *azurite.Account, hook azurite.Hook) storage.Store {
	return ConnectionString(a.ConnectionString(), Transport(a.Transport(hook)))
}

func TestConformance(t *testing.T) {
	t.Parallel()
	lacks := storagetest.Lacks{Reveal: true, Takeover: true, LockedWrites: true, Find: true, Sorts: true}
	storagetest.Run(t, lacks, func(t *testing.T) storage.Store {
		return storeOf(azurite.New(t), nil)
	})
}

// bed is a test bed: an account, and a hub with the samples' name, on default timings and a fake clock.
type bed struct {
	*testing.T
	account *azurite.Account
	reg     *task.Registry
	log     *zap.Logger
	logs    *observer.ObservedLogs
}

const hubName = "OrdersHub"

func inBed(t *testing.T, test func(*bed)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// The clock must be past the time when the samples were recorded.
		time.Sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
		core, logs := observer.New(zap.DebugLevel)
		test(&bed{t, azurite.New(t), task.NewRegistry(), zap.New(core), logs})
	})
}

func (b *bed) ctx() context.Context {
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	b.Cleanup(cancel)
	return ctx
}

func (b *bed) open(store storage.Store, o taskhub.Options) (*taskhub.Hub, error) {
	o.Name = hubName
	o.Logger = b.log
	hub, err := taskhub.Open(b.ctx(), store, &o)
	if err == nil {
		b.Cleanup(func() { _ = hub.Close() })
	}
	return hub, err
}

func (b *bed) client(hook azurite.Hook) *taskhub.Hub {
	b.Helper()
	return must(b.open(storeOf(b.account, hook), taskhub.Options{}))(b)
}

func (b *bed) worker() *taskhub.Hub {
	b.Helper()
	hub := b.client(nil)
	must(hub.StartWorker(b.ctx(), b.reg, nil))(b)
	return hub
}

// killableClient returns a client, and a function that cuts it off for good.
func (b *bed) killableClient() (hub *taskhub.Hub, kill func()) {
	var dead atomic.Bool
	hub = b.client(func(_ azurite.Request, do func() error) error {
		if dead.Load() {
			return errors.New("dead")
		}
		return do()
	})
	return hub, func() { dead.Store(true) }
}

// raw opens the hub below the engine.
func (b *bed) raw(hook azurite.Hook) *hub {
	b.Helper()
	spec := storagetest.Spec(hubName)
	spec.Partitions = 4
	return must(storage.Open(b.ctx(), storeOf(b.account, hook), spec))(b).Tracking.(trackingStore).hub
}

func (b *bed) rows(t table) []tableRow {
	b.Helper()
	return must(t.all(b.ctx(), query{}))(b)
}

func (b *bed) blobs() (names []string) {
	for info, err := range storage.ListBlobs(b.ctx(), blobs{b.raw(nil)}, "") {
		ok(b, err)
		if !presence.IsBlobName(info.Name) {
			names = append(names, info.Name)
		}
	}
	return names
}

// wantEmpty checks that the hub holds no row or blob but for the tombstones of these IDs.
func (b *bed) wantEmpty(tombstones ...string) {
	b.Helper()
	h := b.raw(nil)
	same(b, "status rows", b.rows(h.instances), nil)
	same(b, "blobs", b.blobs(), nil)
	var left []string
	for _, row := range b.rows(h.history) {
		hasInstance := row.text("ExecutionId") != "" || strings.Contains(row.text(extraColumn), `"instance"`)
		if row.rowKey() == sentinelKey && !hasInstance {
			left = append(left, row.partitionKey())
		} else if !strings.HasPrefix(row.rowKey(), seenPrefix) || len(tombstones) == 0 {
			b.Fatalf("row %s is left", encode(row))
		}
	}
	same(b, "tombstones", left, tombstones)
}

// awaitEmptyQueues waits until the queues are empty.
func (b *bed) awaitEmptyQueues() {
	b.Helper()
	h := queues{b.raw(nil)}
	ctx := b.ctx()
	hasMessages := func(q storage.Queue) bool { return must(h.Count(ctx, q))(b) > 0 }
	for slices.ContainsFunc(storage.Info{Partitions: 4}.FixedQueues(), hasMessages) {
		time.Sleep(2 * time.Second)
	}
}

func (b *bed) list(hub *taskhub.Hub, q tracking.Query) map[string]history.Status {
	b.Helper()
	all := map[string]history.Status{}
	for in, err := range hub.List(b.ctx(), q, &taskhub.ListOptions{OmitPayloads: true}) {
		ok(b, err)
		all[in.ID] = in.Status
	}
	return all
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		ok(t, err)
		return v
	}
}

// refused checks that err matches want, if that is set, and mentions each of the texts.
func refused(t testing.TB, err, want error, texts ...string) {
	t.Helper()
	if err == nil || (want != nil && !errors.Is(err, want)) {
		t.Fatalf("error = %v, want %v %q", err, want, texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("%q does not mention %q", err, text)
		}
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	asText := cmp.Transformer("text", func(r json.RawMessage) string { return string(r) })
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), asText); diff != "" {
		t.Fatalf("%s (-want +got):\n%.3000s", what, diff)
	}
}

// sample reads a file of what the framework has written.
func sample[T any](t testing.TB, name string) (v T) {
	t.Helper()
	ok(t, json.Unmarshal(must(os.ReadFile("testdata/"+name+".json"))(t), &v))
	return v
}

type cases[T any] struct{ Cases []T }

const (
	Sequence = task.Orchestration[string, string]("Sequence")
	Waiter   = task.Orchestration[string, string]("Waiter")
	Greet    = task.Activity[string, string]("Greet")
	Approve  = task.Event[string]("Approve")
)

// registerSamples registers what the samples' orchestrations of the same names do.
func registerSamples(reg *task.Registry) {
	Greet.Register(reg, func(_ context.Context, s string) (string, error) { return "Hello " + s, nil })
	Sequence.Register(reg, func(ctx *task.Context, s string) (all string, err error) {
		for _, n := range []string{"1", "2", "3"} {
			greeting, err := Greet.Call(ctx, s+n).Await()
			if err != nil {
				return "", err
			}
			all += greeting + ";"
		}
		return all, nil
	})
	Waiter.Register(reg, func(ctx *task.Context, s string) (string, error) {
		answer, err := Approve.Wait(ctx).Await()
		return s + answer, err
	})
}

const greetings = "Hello Tokyo1;Hello Tokyo2;Hello Tokyo3;"

func (b *bed) start(hub *taskhub.Hub, o task.Orchestration[string, string], id, input string) *taskhub.Run[string] {
	b.Helper()
	return must(taskhub.Start(b.ctx(), hub, o, input, &taskhub.StartOptions{ID: id}))(b)
}

func (b *bed) result(hub *taskhub.Hub, id string) (out string) {
	b.Helper()
	ok(b, json.Unmarshal([]byte(must(hub.Wait(b.ctx(), id, nil))(b).Output.Text()), &out))
	return out
}
