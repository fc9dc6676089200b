package partition_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/storage/memory"
)

// The lease is SQLite's default, and the bounds in these tests are the targets for it.
const (
	lease     = 4 * time.Second
	drainTime = 100 * time.Millisecond
)

// rivals gives each kind of manager another to compete with.
var rivals = map[partition.Kind]partition.Kind{
	partition.Table:      partition.Blob,
	partition.Blob:       partition.LegacyBlob,
	partition.LegacyBlob: partition.Table,
}

var errDown = errors.New("injected fault")

// fleet is a hub whose workers do nothing but note when they serve a partition.
type fleet struct {
	*testing.T
	store      storage.Store
	kind       partition.Kind
	partitions int
	logs       *observer.ObservedLogs
	log        *zap.Logger

	mu       sync.Mutex
	serving  map[storage.Queue][]*member
	idle     map[storage.Queue]time.Time
	pause    time.Duration // the longest that a partition has gone unserved
	starts   int
	overlaps int
}

// member is one worker of a fleet. Its storage calls go through hook, and all fail once it is dead.
type member struct {
	id   string
	stop func() error
	hook atomic.Pointer[faulty.Hook]
	dead atomic.Bool
}

// freeze blocks the member's storage calls until thaw is called.
func (m *member) freeze() (thaw func()) {
	thawed := make(chan struct{})
	m.hook.Store(new(faulty.Hook(func(_ faulty.Call, do func() error) error {
		<-thawed
		return do()
	})))
	return func() { close(thawed) }
}

func onEachKind(t *testing.T, partitions int, test func(*fleet)) {
	for _, kind := range []partition.Kind{partition.Table, partition.Blob, partition.LegacyBlob} {
		t.Run(string(kind), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				core, logs := observer.New(zap.InfoLevel)
				test(&fleet{
					T: t, store: memory.New(), kind: kind, partitions: partitions, logs: logs, log: zap.New(core),
					serving: map[storage.Queue][]*member{}, idle: map[storage.Queue]time.Time{},
				})
			})
		})
	}
}

func (f *fleet) open(store storage.Store) *storage.Hub {
	spec := storagetest.Spec("hub")
	spec.Partitions = f.partitions
	hub, err := storage.Open(f.Context(), store, spec)
	if err != nil {
		f.Fatal(err)
	}
	return hub
}

// join starts a worker whose app is the part of its ID before any dash.
func (f *fleet) join(id string, changes ...func(*partition.Config)) *member {
	m := &member{id: id}
	app, _, _ := strings.Cut(id, "-")
	cfg := partition.Config{
		Kind: f.kind, WorkerID: id, App: app, Duration: lease, Log: f.log, Able: func() bool { return true },
		Hub: f.open(faulty.Store(f.store, func(c faulty.Call, do func() error) error {
			time.Sleep(time.Duration(rand.IntN(2000)) * time.Microsecond) // so that calls interleave
			if m.dead.Load() {
				return errDown
			}
			if hook := m.hook.Load(); hook != nil {
				return (*hook)(c, do)
			}
			return do()
		})),
		Serve: func(ctx context.Context, q storage.Queue) {
			f.begin(m, q)
			<-ctx.Done()
			time.Sleep(drainTime)
			f.end(m, q)
		},
	}
	for _, change := range changes {
		change(&cfg)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = partition.NewManager(cfg).Run(ctx, context.Background())
	}()
	m.stop = func() error {
		cancel()
		<-done
		return err
	}
	f.Cleanup(func() { _ = m.stop() })
	return m
}

func (f *fleet) begin(m *member, q storage.Queue) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.starts++
	if len(f.serving[q]) > 0 {
		f.overlaps++
	} else if !f.idle[q].IsZero() {
		f.pause = max(f.pause, time.Since(f.idle[q]))
	}
	f.serving[q] = append(f.serving[q], m)
}

func (f *fleet) end(m *member, q storage.Queue) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.Index(f.serving[q], m); i >= 0 {
		f.serving[q] = slices.Delete(f.serving[q], i, i+1)
		f.idle[q] = time.Now().Add(-drainTime)
	}
}

func (f *fleet) kill(m *member) {
	m.dead.Store(true)
	for q := range f.partitions {
		f.end(m, storage.Control(q))
	}
}

// expectSharesAfter waits, and then checks how many partitions each worker of an app serves. Nobody else may serve any.
func (f *fleet) expectSharesAfter(d time.Duration, app string, want ...int) {
	f.Helper()
	time.Sleep(d)
	f.mu.Lock()
	defer f.mu.Unlock()
	shares := map[string]int{}
	for _, members := range f.serving {
		for _, m := range members {
			shares[m.id]++
			if !strings.HasPrefix(m.id, app) {
				f.Fatalf("%s serves a partition", m.id)
			}
		}
	}
	if got := slices.Sorted(maps.Values(shares)); !slices.Equal(got, want) {
		f.Fatalf("shares = %v, want %v", shares, want)
	}
}

// checkMoves checks the moves since the last call, and returns how many there were.
func (f *fleet) checkMoves(longestPause time.Duration) (moves int) {
	f.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pause > longestPause {
		f.Errorf("a partition was paused for %v", f.pause)
	}
	if f.overlaps > 0 && f.kind != partition.LegacyBlob {
		f.Errorf("%d partitions were served by two at once", f.overlaps)
	}
	moves = f.starts
	f.starts = 0
	f.overlaps = 0
	f.pause = 0
	return moves
}

// expectNoMoves checks that no partition moves for a long while.
func (f *fleet) expectNoMoves() {
	f.Helper()
	f.checkMoves(time.Hour)
	time.Sleep(10 * lease)
	if f.checkMoves(0) > 0 {
		f.Error("partitions kept moving")
	}
}

func (f *fleet) swap(app string) error { return partition.Swap(f.Context(), f.open(f.store), app) }

func (f *fleet) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func TestWorkersSettleHandOverAndTakeOver(t *testing.T) {
	onEachKind(t, 13, func(f *fleet) {
		a := f.join("x-a")
		f.expectSharesAfter(50*time.Millisecond, "x", 13)
		b := f.join("x-b")
		f.join("x-c")
		f.expectSharesAfter(20*time.Second, "x", 4, 4, 5)
		f.checkMoves(2 * time.Second)
		f.expectNoMoves()

		f.ok(b.stop())
		f.expectSharesAfter(5*time.Second, "x", 6, 7)
		f.checkMoves(2 * time.Second)
		f.kill(a)
		f.expectSharesAfter(5*time.Second, "x", 13)
		f.checkMoves(5 * time.Second)
	})
}

func TestChurnKeepsTheTargets(t *testing.T) {
	onEachKind(t, 13, func(f *fleet) {
		var members []*member
		for i := range 60 {
			longest := 2 * time.Second
			switch {
			case len(members) < 2 || (len(members) < 7 && rand.IntN(2) == 0):
				members = append(members, f.join(fmt.Sprint("x-", i)))
			case rand.IntN(2) == 0:
				f.ok(members[0].stop())
				members = members[1:]
			default:
				f.kill(members[0])
				time.Sleep(lease)
				_ = members[0].stop()
				members = members[1:]
				longest = 5 * time.Second
			}
			// The shares are even, with the larger ones last.
			want := make([]int, len(members))
			for p := range 13 {
				want[len(want)-1-p%len(want)]++
			}
			f.expectSharesAfter(10*time.Second+rand.N(lease), "x", want...)
			f.checkMoves(longest)
		}
	})
}

func TestLostRepliesAndErrorsNeverMakeTwoOwners(t *testing.T) {
	onEachKind(t, 7, func(f *fleet) {
		flaky := faulty.Hook(func(_ faulty.Call, do func() error) error {
			switch rand.IntN(8) {
			case 0:
				return errDown
			case 1:
				_ = do()
				return errDown
			}
			return do()
		})
		var members []*member
		for i := range 40 {
			members = append(members, f.join(fmt.Sprint("x-", i)))
			members[i].hook.Store(&flaky)
			if i >= 3 {
				f.ok(members[i-3].stop())
			}
			time.Sleep(rand.N(2 * lease))
		}
		for _, m := range members {
			m.hook.Store(nil)
		}
		f.expectSharesAfter(20*time.Second, "x", 2, 2, 3)
		f.expectNoMoves()
	})
}

func TestSpareWorkersWait(t *testing.T) {
	onEachKind(t, 2, func(f *fleet) {
		var able atomic.Bool
		f.join("y-activities", func(c *partition.Config) { c.Able = able.Load })
		f.expectSharesAfter(lease, "nobody")
		first := f.join("x-0")
		for i := 1; i < 5; i++ {
			time.Sleep(lease)
			f.join(fmt.Sprint("x-", i))
		}
		f.expectSharesAfter(lease, "x", 1, 1)
		f.expectNoMoves()
		f.ok(first.stop())
		f.expectSharesAfter(2*time.Second, "x", 1, 1)

		able.Store(true)
		f.ok(f.swap("y"))
		f.expectSharesAfter(time.Second, "y", 2)
	})
}

func TestCutOffWorkerStopsBeforeItsLeaseEnds(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		a := f.join("x-a")
		f.join("x-b")
		f.expectSharesAfter(10*time.Second, "x", 2, 2)
		f.checkMoves(time.Hour)
		heal := a.freeze()
		f.expectSharesAfter(3*lease, "x-b", 4)
		f.mu.Lock()
		if f.overlaps > 0 {
			f.Error("it was still reading when the other took over")
		}
		f.mu.Unlock()
		heal()
		f.expectSharesAfter(10*time.Second, "x", 2, 2)
	})
}

func TestClocksApartSettleAndTakeOver(t *testing.T) {
	for _, skew := range []time.Duration{30 * time.Second, -30 * time.Second} {
		onEachKind(t, 4, func(f *fleet) {
			a := f.join("x-a")
			time.Sleep(lease)
			f.join("x-b", func(c *partition.Config) { faulty.Skew(c.Hub, skew) })
			f.expectSharesAfter(20*time.Second, "x", 2, 2)
			f.overlaps = 0 // at first sight a lease can be judged only by its stamp
			f.expectNoMoves()
			f.kill(a)
			f.expectSharesAfter(lease*3/2, "x-b", 4)
		})
	}
}

func TestNamesakesAreWarned(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		const warning = "another worker has the same ID"
		first := f.join("x-a")
		time.Sleep(time.Second)
		f.kill(first)
		f.join("x-a")
		f.expectSharesAfter(5*lease, "x", 4)
		if f.logs.FilterMessageSnippet(warning).Len() != 0 {
			f.Error("a restart was taken for a namesake")
		}
		f.join("x-a")
		f.expectSharesAfter(5*lease, "x", 4)
		if f.logs.FilterMessageSnippet(warning).Len() != 1 {
			f.Error("there was not one warning")
		}
		f.checkMoves(5 * time.Second)
	})
}

func TestManagersThatStartTogetherDoNotBothRun(t *testing.T) {
	for range 20 {
		onEachKind(t, 4, func(f *fleet) {
			a := f.join("x-a")
			b := f.join("x-b", func(c *partition.Config) { c.Kind = rivals[f.kind] })
			time.Sleep(lease)
			f.refused(errors.Join(a.stop(), b.stop()), "same partition manager")
			if kind, _, err := partition.Survey(f.Context(), f.open(f.store)); kind != "" || err != nil {
				f.Fatalf("leases of %q are left: %v", kind, err)
			}
		})
	}
}

func TestAppLeaseSwapsAndFailsOver(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		blue := []*member{f.join("blue-a"), f.join("blue-b")}
		time.Sleep(time.Second)
		f.join("green-a")
		f.join("green-b")
		f.expectSharesAfter(10*time.Second, "blue", 2, 2)
		f.expectNoMoves()

		for _, app := range []string{"green", "blue", "blue", "green", "blue"} {
			f.ok(f.swap(app))
			f.expectSharesAfter(lease+time.Second, app, 2, 2)
			f.checkMoves(2 * time.Second)
		}
		f.ok(errors.Join(f.swap("green"), f.swap("blue")))
		f.expectSharesAfter(2*lease, "blue", 2, 2)

		f.refused(f.swap("gren"), "nothing has changed")
		f.join("gren-a")
		f.expectNoMoves()
		f.expectSharesAfter(0, "blue", 2, 2)

		f.kill(blue[0])
		f.expectSharesAfter(5*time.Second, "blue", 4)
		f.kill(blue[1])
		time.Sleep(5 * time.Second)
		f.checkMoves(5 * time.Second)
		f.ok(f.swap("green"))
		f.join("blue-c")
		f.expectSharesAfter(2*lease, "green", 2, 2)
	})
}

func TestAppKeepsItsLeaseThroughARestartAndAnOutage(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		blue := f.join("blue-a")
		time.Sleep(time.Second)
		green := f.join("green-a")
		f.ok(blue.stop())
		time.Sleep(time.Second)
		blue = f.join("blue-b")
		f.expectSharesAfter(lease, "blue", 4)

		// As when another process holds a file's write lock.
		readOnly := faulty.Hook(func(c faulty.Call, do func() error) error {
			if c.Write {
				return errDown
			}
			return do()
		})
		for range 10 {
			blue.hook.Store(&readOnly)
			green.hook.Store(&readOnly)
			f.expectSharesAfter(2*lease+rand.N(lease), "nobody")
			blue.hook.Store(nil)
			green.hook.Store(nil)
			f.expectSharesAfter(lease, "blue", 4)
		}
	})
}

func TestOneSlowDrainHoldsUpNoOtherPartition(t *testing.T) {
	onEachKind(t, 13, func(f *fleet) {
		var slow atomic.Bool
		a := f.join("x-a", func(c *partition.Config) {
			serve := c.Serve
			c.Serve = func(ctx context.Context, q storage.Queue) {
				serve(ctx, q)
				if slow.Swap(false) {
					time.Sleep(25 * time.Second)
				}
			}
		})
		f.join("x-b")
		f.expectSharesAfter(20*time.Second, "x", 6, 7)
		slow.Store(true)
		go func() { _ = a.stop() }()
		f.expectSharesAfter(2*time.Second, "x-b", 12)
		f.expectSharesAfter(25*time.Second, "x-b", 13)
	})
}

func TestAWorkerThatThawsGivesWayToAnotherManager(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		a := f.join("x-a")
		time.Sleep(lease)
		thaw := a.freeze()
		time.Sleep(2 * lease)
		b := f.join("x-b", func(c *partition.Config) { c.Kind = rivals[f.kind] })
		time.Sleep(lease)
		thaw()
		f.expectSharesAfter(3*lease, "x-b", 4)
		f.refused(a.stop(), "same partition manager")
		f.ok(b.stop())
	})
}

func TestAFastClockDoesNotHideAnotherManager(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		f.join("x-a")
		time.Sleep(lease)
		b := f.join("x-b", func(c *partition.Config) {
			c.Kind = rivals[f.kind]
			faulty.Skew(c.Hub, 30*time.Second)
		})
		f.expectSharesAfter(4*lease, "x-a", 4)
		f.refused(b.stop(), "same partition manager")
	})
}

func TestALaterFormatEndsAllWorkWithoutWaitingForADrain(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		var active atomic.Bool
		a := f.join("x-a", func(c *partition.Config) {
			c.OnActive = active.Store
			serve := c.Serve
			c.Serve = func(ctx context.Context, q storage.Queue) {
				serve(ctx, q)
				time.Sleep(time.Minute)
			}
		})
		f.expectSharesAfter(lease, "x", 4)
		if !active.Load() {
			f.Fatal("the worker is not active")
		}

		var told atomic.Bool
		a.hook.Store(new(faulty.Hook(func(c faulty.Call, do func() error) error {
			if c.Op == "Leases.List" {
				told.Store(true)
				return &storage.FormatError{Cause: "a later format"}
			}
			if c.Write && told.Load() {
				f.Errorf("%s was called on a hub of a later format", c.Op)
			}
			return do()
		})))
		f.expectSharesAfter(lease/2, "nobody")
		if active.Load() {
			f.Error("the worker may begin activities while its partitions drain")
		}
		f.refused(a.stop(), "a later format; upgrade taskhub")
	})
}
