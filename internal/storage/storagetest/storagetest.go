// Package storagetest is the conformance suite that every back end must pass.
package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/tracking/trackingtest"
)

// Lacks says which of the things that the contract leaves open a back end cannot do.
type Lacks struct {
	// Reveal is ending the delay of a message that was released.
	Reveal bool
	// Takeover is receiving a message that another reader of a control queue has locked.
	Takeover bool
	// LockedWrites is counting a write under a lock as a delivery.
	LockedWrites bool
	// Find is finding the messages of one instance.
	Find bool
	// Sorts is filtering and reordering a queue.
	Sorts bool
}

// Run tests a back end. Each subtest needs a new, empty store, and runs on a fake clock.
func Run(t *testing.T, lacks Lacks, newStore func(t *testing.T) storage.Store) {
	for name, test := range map[string]func(suite){
		"creation":         suite.creation,
		"deletion":         suite.deletion,
		"closing":          suite.closing,
		"separation":       suite.separation,
		"leases":           suite.leases,
		"partition leases": suite.partitionLeases,
		"app lease":        suite.appLease,
		"blobs":            suite.blobs,
		"backlog":          suite.peekAndGauge,
		"board":            suite.board,
		"queue order":      suite.order,
		"queue locks":      suite.locks,
		"queue delays":     suite.delays,
		"queue release":    suite.release,
		"queue takeover":   suite.takeover,
		"ended locks":      suite.endedLocks,
		"queue race":       suite.race,
		"queue search":     suite.search,
		"queue bodies":     suite.bodies,
		"named queues":     suite.namedQueues,
		"lines":            suite.lines,
		"filters":          suite.filters,
		"newcomers":        suite.newcomers,
		"fence":            suite.fence,
		"format":           suite.format,
		"envelopes":        suite.envelopes,
		"transactions":     suite.transactions,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(suite{t, newStore(t), lacks}) })
		})
	}
	t.Run("tracking", func(t *testing.T) {
		trackingtest.Run(t, func(t *testing.T) tracking.Store {
			s := suite{t, newStore(t), lacks}
			if hub := s.open("records"); hub.Atomic == nil {
				return hub.Tracking
			}
			return &asStore{records: s.open("records").Atomic, rows: s.open("rows").Atomic}
		})
	})
}

type suite struct {
	*testing.T
	store storage.Store
	lacks Lacks
}

// Spec returns a spec that creates a hub of two partitions.
func Spec(name string) storage.Spec {
	info := storage.Info{Name: name, Partitions: 2, CreatedAt: time.Unix(1e9, 0).UTC()}
	return storage.Spec{Info: info, Create: true, Log: zap.NewNop()}
}

// Open opens a hub for the length of a test, and creates it if need be.
func Open(t testing.TB, store storage.Store, name string) *storage.Hub {
	t.Helper()
	hub, err := storage.Open(t.Context(), store, Spec(name))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := hub.Close(); err != nil {
			t.Error(err)
		}
	})
	return hub
}

func (s suite) open(name string) *storage.Hub { return Open(s.T, s.store, name) }

func (s suite) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("error = %v, want %v", err, want)
	}
}

func same[T any](s suite, what string, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func (s suite) creation() {
	spec := Spec("hub")
	spec.Create = false
	_, err := storage.Open(s.Context(), s.store, spec)
	s.is(err, storage.ErrNoHub)

	infos := make([]storage.Info, 8)
	errs := make([]error, len(infos))
	var wg sync.WaitGroup
	for i := range infos {
		wg.Go(func() {
			spec := Spec([]string{"hub", "HUB"}[i%2])
			spec.Partitions = 1 + i
			spec.CustomTracking = i%3 == 0
			hub, err := storage.Open(s.Context(), s.store, spec)
			if err != nil {
				errs[i] = err
				return
			}
			infos[i] = hub.Info
			errs[i] = hub.Close()
		})
	}
	wg.Wait()
	s.is(errors.Join(errs...), nil)
	hub := s.open("hub")
	same(s, "what racing creators got", infos, slices.Repeat([]storage.Info{hub.Info}, len(infos)))
	leases, err := hub.Leases.List(s.Context())
	s.is(err, nil)
	same(s, "lease rows", len(leases), hub.Partitions)
}

// fill puts something in every part of a hub.
func (s suite) fill(hub *storage.Hub) {
	s.send(hub, storage.Outgoing{Queue: storage.Control(0), Body: []byte("m")})
	s.is(hub.Blobs.Put(s.Context(), storage.Blob{Name: "b", Data: []byte("b")}), nil)
	_, err := trackingOf(hub).Commit(s.Context(), "a", oneEvent(""))
	s.is(err, nil)
}

// contents counts what fill puts in.
func (s suite) contents(hub *storage.Hub) int {
	record, err := hub.Instances().Load(s.Context(), "a")
	s.is(err, nil)
	return s.count(hub, storage.Control(0)) + len(s.names(hub, "")) + len(record.History)
}

func (s suite) deletion() {
	hub, other := s.open("hub"), s.open("hub")
	s.fill(hub)
	s.is(hub.Delete(s.Context()), nil)
	same(s, "contents of a hub that was created again", s.contents(s.open("hub")), 0)

	_, err := other.Leases.List(s.Context())
	s.is(err, storage.ErrNoHub)
	_, err = other.Queues.Send(s.Context(), []storage.Outgoing{{Body: []byte("late")}})
	s.is(err, storage.ErrNoHub)
}

func (s suite) separation() {
	one, two := s.open("one"), s.open("two")
	s.fill(one)
	same(s, "contents of another hub", s.contents(two), 0)
	s.fill(two)
	s.is(two.Delete(s.Context()), nil)
	same(s, "contents after another hub was deleted", s.contents(one), 3)
}

func (s suite) closing() {
	hub := s.open("hub")
	s.fill(hub)
	s.is(hub.Close(), nil)
	_, err := hub.Leases.List(s.Context())
	s.is(err, storage.ErrClosed)
	s.is(hub.Blobs.Delete(s.Context(), "b"), storage.ErrClosed)
	same(s, "contents after reopening", s.contents(s.open("hub")), 3)
}

// names returns the sorted names of the blobs that have a prefix.
func (s suite) names(hub *storage.Hub, prefix string) (names []string) {
	token := ""
	for {
		page, next, err := hub.Blobs.List(s.Context(), prefix, token, 2)
		s.is(err, nil)
		for _, b := range page {
			names = append(names, b.Name)
			if time.Since(b.Written).Abs() > time.Minute {
				s.Errorf("%s is listed as written at %v", b.Name, b.Written)
			}
		}
		token = next
		if token == "" {
			slices.Sort(names)
			return names
		}
	}
}

func (s suite) blobs() {
	hub := s.open("hub")
	ctx := s.Context()
	contents := map[string][]byte{
		"job1/a": {}, "job1/b": {0, 0xFF}, "job1/😀": []byte("x"), "job10/a": []byte("y"), "job%/a": []byte("z"),
		"job1/large": bytes.Repeat([]byte("0123456"), 400_000),
	}
	for name, data := range contents {
		s.is(hub.Blobs.Put(ctx, storage.Blob{Name: name, Data: []byte("to be replaced")}), nil)
		s.is(hub.Blobs.Put(ctx, storage.Blob{Name: name, Data: data}), nil)
	}
	for name, want := range contents {
		got, err := hub.Blobs.Get(ctx, name)
		s.is(err, nil)
		same(s, "whether "+name+" is intact", bytes.Equal(got, want), true)
	}
	same(s, "names", s.names(hub, "job1/"), []string{"job1/a", "job1/b", "job1/large", "job1/😀"})
	same(s, "names", s.names(hub, "job%"), []string{"job%/a"})
	for range 2 {
		s.is(hub.Blobs.Delete(ctx, "job1/large"), nil)
	}
	_, err := hub.Blobs.Get(ctx, "job1/large")
	s.is(err, storage.ErrNoBlob)
	same(s, fmt.Sprint("number of blobs left of ", len(contents)), len(s.names(hub, "")), len(contents)-1)
}
