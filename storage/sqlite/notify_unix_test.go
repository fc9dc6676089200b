//go:build unix

package sqlite

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// patience only ends a test that has failed.
const patience = time.Minute

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// recordingListener keeps what it hears.
type recordingListener struct {
	mu          sync.Mutex
	connections int
	queues      map[int64]bool
	instances   map[storage.Digest]bool
}

func (l *recordingListener) SetConnected(connected bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if connected {
		l.connections++
	}
}

func (l *recordingListener) OnQueue(n storage.QueueNotice) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queues[n.Queue] = true
}

func (l *recordingListener) OnInstance(instance storage.Digest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.instances[instance] = true
}

func (l *recordingListener) until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	until(t, what, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return holds()
	})
}

func (l *recordingListener) untilQueue(t *testing.T, number int64) {
	t.Helper()
	l.until(t, "the notice of a queue arrives", func() bool { return l.queues[number] })
}

// startListening returns at once. The listener ends with stop, or else with the test.
func startListening(t *testing.T, hub *storage.Hub) (_ *recordingListener, stop func()) {
	l := &recordingListener{queues: map[int64]bool{}, instances: map[storage.Digest]bool{}}
	ctx, cancel := context.WithCancel(t.Context())
	var listening sync.WaitGroup
	listening.Go(func() { hub.Notifier.Listen(ctx, l) })
	stop = func() {
		cancel()
		listening.Wait()
	}
	t.Cleanup(stop)
	return l, stop
}

func listen(t *testing.T, hub *storage.Hub) (_ *recordingListener, stop func()) {
	t.Helper()
	l, stop := startListening(t, hub)
	l.until(t, "the listener has its pipe", func() bool { return l.connections > 0 })
	return l, stop
}

func pipeFolderOf(path string) string {
	return hiddenFolderPath(path, pipeFolderSuffix)
}

func pipesOf(t *testing.T, path string) []string {
	pipes, err := filepath.Glob(filepath.Join(pipeFolderOf(path), "[0-9]*"))
	must(t, err)
	return pipes
}

// No process polls within the test's patience, so only notices can take a run from one to the next.
func TestNoticesTakeARunFromAClientThroughTwoWorkersAndBack(t *testing.T) {
	const (
		main   = task.Orchestration[int, int]("Main")
		double = task.Activity[int, int]("Double")
	)
	path := tempPath(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	openHub := func() *taskhub.Hub {
		hub, err := taskhub.Open(ctx, File(path), &taskhub.Options{MaxPollInterval: 100_000 * time.Hour})
		must(t, err)
		t.Cleanup(func() { _ = hub.Close() })
		return hub
	}
	orchestrations, activities := task.NewRegistry(), task.NewRegistry()
	main.Register(orchestrations, func(ctx *task.Context, n int) (int, error) { return double.Call(ctx, n).Await() })
	double.Register(activities, func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	for _, registry := range []*task.Registry{orchestrations, activities} {
		_, err := openHub().StartWorker(ctx, registry, nil)
		must(t, err)
	}
	client := openHub()
	for n := range 5 {
		run, err := taskhub.Start(ctx, client, main, n, nil)
		must(t, err)
		got, err := run.Result(ctx)
		if err != nil || got != 2*n {
			t.Fatalf("the result of %d is %d, with the error %v", n, got, err)
		}
	}
}

func TestNoticesReachTheOtherListenersOfTheirHubAlone(t *testing.T) {
	// The path is far longer than a socket's may be, and the sender comes through a link.
	folder := filepath.Join(t.TempDir(), strings.Repeat("a", 200), strings.Repeat("b", 200))
	must(t, os.MkdirAll(folder, 0o700))
	path, link := filepath.Join(folder, "hub.db"), tempPath(t)
	first, _ := listen(t, storagetest.Open(t, File(path), "hub"))
	second, _ := listen(t, storagetest.Open(t, File(path), "hub"))
	ofOtherHub, _ := listen(t, storagetest.Open(t, File(path), "other"))
	must(t, os.Symlink(path, link))
	sender := storagetest.Open(t, File(link), "hub")
	ofSender, _ := listen(t, sender)

	const many = 1000
	for i := range storage.Digest(many) {
		sender.Notifier.NotifyInstance(math.MaxInt64 + 1 + i) // These have the longest words.
	}
	sender.Notifier.NotifyQueue(storage.QueueNotice{Queue: -1})
	must(t, sender.Close()) // A command closes at once.
	for _, l := range []*recordingListener{first, second} {
		l.until(t, "all notices arrive", func() bool { return l.queues[-1] && len(l.instances) == many })
	}

	// A pipe keeps its order, so a notice that had gone astray would arrive before these.
	for name, l := range map[string]*recordingListener{"other": ofOtherHub, "hub": ofSender} {
		storagetest.Open(t, File(path), name).Notifier.NotifyQueue(storage.QueueNotice{Queue: 3})
		l.untilQueue(t, 3)
		if len(l.instances) > 0 {
			t.Errorf("a listener of %s has heard %d notices that were not for it", name, len(l.instances))
		}
	}
}

func TestPipesOfKilledProcessesGoAndSoDoesTheirFolder(t *testing.T) {
	path := tempPath(t)
	hub := storagetest.Open(t, File(path), "hub")
	_, stop := listen(t, hub)
	ofThisHub, ofAnotherHub := filepath.Join(pipeFolderOf(path), "1-dead"), filepath.Join(pipeFolderOf(path), "9-dead")
	must(t, unix.Mkfifo(ofThisHub, 0o600))
	must(t, unix.Mkfifo(ofAnotherHub, 0o600))

	hub.Notifier.NotifyQueue(storage.QueueNotice{})
	until(t, "the sender removes the dead pipe", func() bool { return len(pipesOf(t, path)) == 2 })
	stop()
	must(t, hub.Delete(t.Context()))
	must(t, hub.Close())
	wantNoFile(t, pipeFolderOf(path))
}

func TestFrozenListenerHoldsUpNoSender(t *testing.T) {
	path := tempPath(t)
	l, _ := listen(t, storagetest.Open(t, File(path), "hub"))
	frozenPath := filepath.Join(pipeFolderOf(path), "1-0") // This name sorts before the other pipe's.
	must(t, unix.Mkfifo(frozenPath, 0o600))
	frozen, err := unix.Open(frozenPath, unix.O_RDWR|unix.O_NONBLOCK, 0)
	must(t, err)
	defer func() { _ = unix.Close(frozen) }()
	for err == nil {
		_, err = unix.Write(frozen, []byte{' '})
	}

	storagetest.Open(t, File(path), "hub").Notifier.NotifyQueue(storage.QueueNotice{Queue: 2})
	l.untilQueue(t, 2)
}

func TestListenerGetsANewPipeAfterItsOwnIsRemovedOrFilledWithRubbish(t *testing.T) {
	path := tempPath(t)
	l, _ := listen(t, storagetest.Open(t, File(path), "hub"))
	_ = os.WriteFile(pipesOf(t, path)[0], []byte("x é q? "+strings.Repeat("z", 1<<17)), 0) // The reader leaves midway.
	l.until(t, "the listener has a second pipe", func() bool { return l.connections == 2 })
	must(t, os.RemoveAll(pipeFolderOf(path)))
	l.until(t, "the listener has a third pipe", func() bool { return l.connections == 3 })

	storagetest.Open(t, File(path), "hub").Notifier.NotifyQueue(storage.QueueNotice{Queue: 2})
	l.untilQueue(t, 2)
}

func TestPipesAreForTheWritersOfTheDatabase(t *testing.T) {
	for _, c := range []struct{ database, folder, pipe os.FileMode }{
		{0o600, 0o700, 0o600},
		{0o640, 0o750, 0o600},
		{0o664, 0o775, 0o660},
	} {
		service := serviceOwner(t)
		path := tempPath(t)
		must(t, os.WriteFile(path, nil, 0o600))
		must(t, os.Chown(path, service.user, service.group))
		must(t, os.Chmod(path, c.database))
		listen(t, storagetest.Open(t, File(path), "hub"))
		wantOwner(t, pipeFolderOf(path), service, c.folder)
		wantOwner(t, pipesOf(t, path)[0], service, c.pipe)
	}
}

func TestOnlyAFolderOfTheWritersIsTrusted(t *testing.T) {
	const service, member, stranger, self, group, otherGroup = 1, 2, 3, 4, 10, 11
	for name, c := range map[string]struct {
		database os.FileMode
		folder   access
		want     bool
	}{
		"the service's":              {0o600, access{service, group, 0o700}, true},
		"root's":                     {0o600, access{0, 0, 0o700}, true},
		"this process's":             {0o660, access{self, otherGroup, 0o700}, true},
		"a member's":                 {0o660, access{member, group, 0o770}, true},
		"anyone's, where all write":  {0o666, access{stranger, otherGroup, 0o777}, true},
		"a member's who only reads":  {0o640, access{member, group, 0o750}, false},
		"a stranger's":               {0o660, access{stranger, otherGroup, 0o755}, false},
		"open to all":                {0o660, access{service, group, 0o777}, false},
		"open to a group that reads": {0o640, access{service, group, 0o770}, false},
		"open to another group":      {0o660, access{service, otherGroup, 0o770}, false},
	} {
		if got := (access{service, group, c.database}).trusts(c.folder, self); got != c.want {
			t.Errorf("%s: trusted is %v", name, got)
		}
	}
}

func TestLinkInThePlaceOfTheFolderIsLeftAloneWithAWarning(t *testing.T) {
	path := tempPath(t)
	elsewhere := filepath.Join(filepath.Dir(path), "elsewhere")
	must(t, os.Mkdir(elsewhere, 0o700))
	must(t, os.Symlink("elsewhere", pipeFolderOf(path)))
	core, logs := observer.New(zap.WarnLevel)
	spec := storagetest.Spec("hub")
	spec.Log = zap.New(core)
	hub, err := storage.Open(t.Context(), File(path), spec)
	must(t, err)
	t.Cleanup(func() { _ = hub.Close() })

	startListening(t, hub)
	until(t, "the listener warns", func() bool { return logs.FilterMessageSnippet("polling meanwhile").Len() == 1 })
	must(t, os.Remove(elsewhere)) // This fails unless the folder is empty.
}

func TestHubUnderAFakeClockOnlyPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if storagetest.Open(t, File(tempPath(t)), "hub").Notifier != nil {
			t.Error("the hub has a notifier, whose listener would stop the clock")
		}
	})
}
