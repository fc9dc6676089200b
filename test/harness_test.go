package test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/storage/azure"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// backEnd makes an empty store, and the custom tracking store to go with it, if any.
type backEnd struct {
	name     string
	stepwise bool
	make     func(t *testing.T) (taskhub.Storage, tracking.Store) // nil for Azure, where each process has a store of its own
}

func (b backEnd) azure() bool { return b.make == nil }

// soak asks for the cases that take too long for every run.
var soak = os.Getenv("SOAK") != ""

var backEnds = []backEnd{
	{"sqlite", false, func(t *testing.T) (taskhub.Storage, tracking.Store) { return newFile(t), nil }},
	{"memory", true, func(*testing.T) (taskhub.Storage, tracking.Store) { return memory.New(), nil }},
	{"custom", true, func(t *testing.T) (taskhub.Storage, tracking.Store) {
		return newFile(t), storagetest.Open(t, memory.New(), "custom").Tracking
	}},
	onAzurite,
}

var onAzurite = backEnd{"azure", true, nil}

func newFile(t *testing.T) taskhub.Storage { return sqlite.File(filepath.Join(t.TempDir(), "hub.db")) }

// onEach runs a test on every back end. A custom store has no code that the others lack, so only a soak has that.
func onEach(t *testing.T, test func(*world)) { on(t, soakOnly("custom"), test) }

// onEachQuick also leaves Azurite to a soak, for a test that is slow on it and shows nothing of Azure's own.
func onEachQuick(t *testing.T, test func(*world)) { on(t, soakOnly("custom", "azure"), test) }

func soakOnly(names ...string) []backEnd {
	return slices.DeleteFunc(slices.Clone(backEnds), func(b backEnd) bool { return !soak && slices.Contains(names, b.name) })
}

// on takes one back end under the race detector, by the test's name. Azure's SDK is too slow there.
func on(t *testing.T, some []backEnd, test func(*world)) {
	t.Parallel()
	some = slices.DeleteFunc(slices.Clone(some), func(b backEnd) bool { return raceDetector && b.azure() })
	if raceDetector && !soak && len(some) > 0 {
		some = some[len(t.Name())%len(some):][:1]
	}
	for _, b := range some {
		t.Run(b.name, func(t *testing.T) { b.run(t, test) })
	}
}

// run gives the test a fake clock. It also fails if a goroutine outlives the test.
func (b backEnd) run(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.DebugLevel)
		w := &world{T: t, backEnd: b, reg: task.NewRegistry(), logs: logs, patience: 5 * time.Minute}
		w.options.Logger = zap.New(core)
		if b.azure() {
			w.account = azurite.New(t)
			w.store = w.onAzure(nil)
		} else {
			w.store, w.tracking = b.make(t)
		}
		t.Cleanup(func() {
			if all := logs.All(); t.Failed() {
				for _, e := range all[max(0, len(all)-40):] {
					t.Log(e.Time.Format(time.TimeOnly), e.Message, e.ContextMap())
				}
			}
		})
		test(w)
	})
}

// world is one hub, with the processes that a test starts on it.
type world struct {
	*testing.T
	backEnd
	store    taskhub.Storage
	tracking tracking.Store
	account  *azurite.Account
	logs     *observer.ObservedLogs

	// These apply to the processes started from now on.
	wrap    func(taskhub.Storage) taskhub.Storage
	reg     *task.Registry
	options taskhub.Options
	worker  taskhub.WorkerOptions

	patience time.Duration // how long, on the fake clock, anything may take
}

// onAzure gives the account the timings of SQLite, so that one set of expectations fits both.
func (w *world) onAzure(hook azurite.Hook) taskhub.Storage {
	store := azure.ConnectionString(w.account.ConnectionString(), azure.Transport(w.account.Transport(hook)))
	return altered(func(hub *storage.Hub) {
		hub.Traits.LeaseDuration, hub.Traits.LockDuration, hub.Traits.MaxPollInterval = 4*time.Second, 4*time.Second, 250*time.Millisecond
	})(store)
}

// altered is a value for world.wrap.
func altered(change func(*storage.Hub)) func(taskhub.Storage) taskhub.Storage {
	return func(store taskhub.Storage) taskhub.Storage { return faulty.Altered(store, change) }
}

// process is an open hub whose storage calls can be interfered with.
type process struct {
	*taskhub.Hub
	w      *world
	worker *taskhub.Worker
	hook   atomic.Pointer[faulty.Hook]
	wire   atomic.Pointer[azurite.Hook] // on Azure, for each request
	dead   atomic.Bool
}

var errInjected = errors.New("injected fault")

func (w *world) client() *process {
	w.Helper()
	p := &process{w: w}
	hook := func(c faulty.Call, do func() error) error {
		if p.dead.Load() {
			return errInjected
		}
		if hook := p.hook.Load(); hook != nil {
			return (*hook)(c, do)
		}
		return do()
	}
	o, store := w.options, w.store
	if w.azure() {
		store = w.onAzure(func(r azurite.Request, do func() error) error {
			if p.dead.Load() {
				return errInjected
			}
			if hook := p.wire.Load(); hook != nil {
				return (*hook)(r, do)
			}
			return do()
		})
	}
	if w.wrap != nil {
		store = w.wrap(store)
	}
	if w.tracking != nil {
		o.Tracking = faulty.Tracking(w.tracking, hook)
	}
	var err error
	p.Hub, err = taskhub.Open(w.Context(), faulty.Store(store, hook), &o)
	w.ok(err)
	w.Cleanup(func() { w.ok(p.Close()) })
	return p
}

// serve starts a process with a worker.
func (w *world) serve() *process { return w.client().work() }

func (p *process) work() *process {
	p.w.Helper()
	var err error
	p.worker, err = p.StartWorker(p.w.Context(), p.w.reg, &p.w.worker)
	p.w.ok(err)
	return p
}

func (p *process) intercept(hook faulty.Hook) *process {
	p.hook.Store(&hook)
	return p
}

// kill cuts the process off from storage for good, so that it cleans nothing up.
func (p *process) kill() {
	p.dead.Store(true)
	if p.worker != nil {
		gone, cancel := context.WithCancel(context.Background())
		cancel()
		_ = p.worker.Stop(gone)
	}
}

func (p *process) stop() {
	p.w.Helper()
	p.w.ok(p.worker.Stop(p.w.ctx()))
}

// raw opens the hub below the engine.
func (w *world) raw() *storage.Hub {
	hub := storagetest.Open(w.T, w.store, "taskhub")
	if w.tracking != nil {
		hub.Tracking = w.tracking
	}
	return hub
}

func (w *world) ctx() context.Context { return w.within(w.patience) }

func (w *world) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.Context(), d)
	w.Cleanup(cancel)
	return ctx
}

// unhurried is for tests in which minutes pass and no worker dies. It spares the emulator most renewals.
func (w *world) unhurried() {
	if w.azure() {
		w.worker.LeaseDuration, w.worker.LockDuration = time.Minute, time.Hour
	}
}

// grain is how late a timer may fire.
func (w *world) grain() time.Duration {
	if w.azure() {
		return time.Second
	}
	return 10 * time.Millisecond
}

// count is scale, but for the emulator, which is slow, at most 120.
func (w *world) count(full int) int {
	if w.azure() {
		return min(scale(full), 120)
	}
	return scale(full)
}

// fullOnFile is scale, but full on SQLite in every run without the race detector.
func (w *world) fullOnFile(full int) int {
	if !w.stepwise && !raceDetector {
		return full
	}
	return scale(full)
}

// scale returns full in a soak, and otherwise or under the race detector a tenth of it.
func scale(full int) int {
	if raceDetector || !soak {
		return full / 10
	}
	return full
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// is checks that err matches want, if that is set, and mentions each of the texts.
func (w *world) is(err, want error, texts ...string) {
	w.Helper()
	if err == nil || (want != nil && !errors.Is(err, want)) {
		w.Fatalf("error = %v, want %v", err, want)
	}
	w.mentions(err.Error(), texts...)
}

func (w *world) mentions(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Fatalf("%.500q does not mention %q", text, part)
		}
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func (w *world) until(what string, holds func() bool) {
	w.Helper()
	pause, longest := time.Millisecond, 200*time.Millisecond
	if w.azure() {
		pause, longest = 100*time.Millisecond, time.Second // each look costs real time
	}
	for deadline := time.Now().Add(w.patience); !holds(); pause = min(2*pause, longest) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

func start[In, Out any](p *process, o task.Orchestration[In, Out], id string, in In) *taskhub.Run[Out] {
	p.w.Helper()
	run, err := taskhub.Start(p.w.ctx(), p.Hub, o, in, &taskhub.StartOptions{ID: id})
	p.w.ok(err)
	return run
}

func result[Out any](w *world, run *taskhub.Run[Out]) Out {
	w.Helper()
	out, err := run.Result(w.ctx())
	w.ok(err)
	return out
}

func failure[Out any](w *world, run *taskhub.Run[Out]) *task.Failure {
	w.Helper()
	_, err := run.Result(w.ctx())
	f, ok := errors.AsType[*task.Failure](err)
	if !ok {
		w.Fatalf("error = %v, want a failure", err)
	}
	return f
}

func raise[T any](p *process, id string, e task.Event[T], v T) {
	p.w.Helper()
	p.w.ok(taskhub.Raise(p.w.ctx(), p.Hub, id, e, v, nil))
}

func (p *process) status(id string) tracking.Instance {
	p.w.Helper()
	in, err := p.Status(p.w.ctx(), id, nil)
	p.w.ok(err)
	return in
}

// stalled waits for an instance to stall, and returns the reason.
func (p *process) stalled(id string) (reason string) {
	p.w.Helper()
	p.w.until(id+" stalls", func() bool { reason = p.status(id).Stalled; return reason != "" })
	return reason
}

// events returns those of an instance's events that are of one kind.
func (p *process) events(id string, kind history.Kind) (events []history.Event) {
	p.w.Helper()
	for e, err := range p.History(p.w.ctx(), id, nil) {
		p.w.ok(err)
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

func (p *process) list(q tracking.Query) map[string]history.Status {
	p.w.Helper()
	all := map[string]history.Status{}
	for in, err := range p.List(p.w.ctx(), q, nil) {
		p.w.ok(err)
		all[in.ID] = in.Status
	}
	return all
}

func (p *process) deadLetters() (all []taskhub.DeadLetter) {
	p.w.Helper()
	for d, err := range p.DeadLetters(p.w.ctx(), nil) {
		p.w.ok(err)
		all = append(all, d)
	}
	return all
}

func (p *process) info() taskhub.Info {
	p.w.Helper()
	info, err := p.Info(p.w.ctx(), nil)
	p.w.ok(err)
	return info
}

// queued looks again if it finds nothing: the queues are counted in turn, and work may pass from one to another meanwhile.
func (p *process) queued() (n int) {
	for look := 0; look < 2 && n == 0; look++ {
		info := p.info()
		n = info.WorkItems
		for _, partition := range info.Partitions {
			n += partition.Messages
		}
	}
	return n
}

// shares returns how many partitions each worker holds.
func (p *process) shares() map[string]int {
	shares := map[string]int{}
	for _, partition := range p.info().Partitions {
		shares[partition.Owner]++
	}
	return shares
}

// quiet waits until the queues are empty.
func (p *process) quiet() {
	p.w.Helper()
	p.w.until("the queues are empty", func() bool { return p.queued() == 0 })
}

// loseMessages empties the queues, as an operator's mistake would.
func (w *world) loseMessages() {
	hub := w.raw()
	for q := storage.WorkItems; int(q) < hub.Partitions; q++ {
		w.until(q.String()+" is empty", func() bool {
			items, err := hub.Queues.Receive(w.ctx(), q, storage.Lock{Reader: 1, For: time.Minute}, hub.Traits.ReceiveBatch)
			w.ok(errors.Join(err, hub.Queues.Delete(w.ctx(), items)))
			left, err := hub.Queues.Count(w.ctx(), q)
			w.ok(err)
			return left == 0
		})
	}
}

// discards counts the messages that were dropped for a reason.
func (w *world) discards(reason string) int {
	return w.logs.FilterMessage("message discarded").FilterField(zap.String("reason", reason)).Len()
}

func (w *world) blobs() (names []string) {
	hub := w.raw()
	for b, err := range storage.ListBlobs(w.ctx(), hub.Blobs, "") {
		w.ok(err)
		names = append(names, b.Name)
	}
	w.ok(hub.Close())
	return names
}

// empty checks that the hub holds no row, blob or message, and nothing but tombstones for these IDs.
func (p *process) empty(ids ...string) {
	w := p.w
	w.Helper()
	p.quiet()
	same(w, "blobs", w.blobs(), nil)
	instances := w.raw().Instances()
	page, err := instances.Rows(w.ctx(), tracking.Query{}, "", 100)
	w.ok(err)
	same(w, "status rows", page.Rows, nil)
	for _, id := range ids {
		record, err := instances.Load(w.ctx(), id)
		w.ok(err)
		same(w, "instance "+id, record.Head.Instance, tracking.Instance{})
		same(w, "history of "+id, record.History, nil)
	}
}

// tally counts the runs of activities, by any key.
type tally struct {
	mu   sync.Mutex
	runs map[string]int
}

func (t *tally) add(key string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.runs == nil {
		t.runs = map[string]int{}
	}
	t.runs[key]++
	return t.runs[key]
}

func (t *tally) all() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.runs)
}

// The names that most tests share.
const (
	Main   = task.Orchestration[int, int]("Main")
	Child  = task.Orchestration[int, int]("Child")
	Text   = task.Orchestration[string, string]("Text")
	Double = task.Activity[int, int]("Double")
	Echo   = task.Activity[string, string]("Echo")
	Number = task.Event[int]("Number")
)

// basics registers Double and Echo, and counts the runs of Double by input.
func (w *world) basics() *tally {
	runs := new(tally)
	Double.Register(w.reg, func(_ context.Context, n int) (int, error) {
		runs.add(fmt.Sprint(n))
		return 2 * n, nil
	})
	Echo.Register(w.reg, func(_ context.Context, s string) (string, error) { return s, nil })
	return runs
}

// slowDouble registers a Double that takes a while, and counts its runs by input.
func (w *world) slowDouble(d time.Duration) *tally {
	runs := new(tally)
	Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
		runs.add(fmt.Sprint(n))
		return 2 * n, sleep(ctx, d)
	})
	return runs
}

func doubleOnce(ctx *task.Context, n int) (int, error) { return Double.Call(ctx, n).Await() }
func waitOnce(ctx *task.Context, _ int) (int, error)   { return Number.Wait(ctx).Await() }

// twoDigits makes a number of two events, in the order in which they came.
func twoDigits(ctx *task.Context, _ int) (int, error) {
	both, err := task.All(Number.Wait(ctx), Number.Wait(ctx))
	return 10*both[0] + both[1], err
}

// fanOut doubles the numbers below n side by side, and so returns n*(n-1).
func fanOut(ctx *task.Context, n int) (sum int, err error) {
	calls := make([]*task.Future[int], n)
	for i := range calls {
		calls[i] = Double.Call(ctx, i)
	}
	results, err := task.All(calls...)
	for _, r := range results {
		sum += r
	}
	return sum, err
}

// sleep is for activities.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
