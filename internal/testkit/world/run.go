package world

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/outside"
	"github.com/taskhub-go/durable/task"
)

// logLinesOnFailure is how much of the hub's log a failed test prints.
const logLinesOnFailure = 40

// RunTests runs the tests of a package and exits. It stops the servers that they have started, and fails if a goroutine
// is left.
func RunTests(m *testing.M) { goleak.VerifyTestMain(outside.Main{M: m}) }

// OnEach runs a test on every back end. Only a soak includes Custom, which has no code that the others lack.
func OnEach(t *testing.T, test func(*World)) { On(t, SoakOnly(Custom), test) }

// OnEachQuick is like [OnEach], but also leaves Azure to a soak. It is for a test that is slow on the emulator, and
// that checks nothing peculiar to Azure.
func OnEachQuick(t *testing.T, test func(*World)) { On(t, SoakOnly(Custom, Azure), test) }

// On marks a test as parallel, and runs it as a subtest on each of these back ends. The race detector runs fewer.
func On(t *testing.T, some []BackEnd, test func(*World)) {
	t.Parallel()
	if RaceDetector {
		some = underRaceDetector(t, some)
	}
	for _, b := range some {
		t.Run(b.Name, func(t *testing.T) { b.Run(t, test) })
	}
}

// underRaceDetector leaves out Azure, whose SDK is too slow there. Outside a soak it keeps only one of the other back
// ends, which the length of the test's name chooses.
func underRaceDetector(t *testing.T, some []BackEnd) []BackEnd {
	some = slices.DeleteFunc(slices.Clone(some), BackEnd.IsAzure)
	if Soak || len(some) == 0 {
		return some
	}
	return Only(some[len(t.Name())%len(some)])
}

// Run runs a test in a new world on this back end, under a fake clock. It fails if a goroutine outlives the test.
func (b BackEnd) Run(t *testing.T, test func(*World)) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.DebugLevel)
		w := &World{T: t, BackEnd: b, Registry: task.NewRegistry(), Logs: logs, Patience: 5 * time.Minute}
		w.Options.Logger = zap.New(core)
		w.makeStore()
		t.Cleanup(func() { printLogIfFailed(t, logs) })
		test(w)
	})
}

func (w *World) makeStore() {
	w.Account = nil
	w.Tracking = nil
	if w.IsAzure() {
		w.Account = azurite.New(w.T)
		w.Store = newAzureStore(w.Account, nil)
	} else {
		w.Store, w.Tracking = w.BackEnd.NewStore(w.T)
	}
}

// Elsewhere returns a world that has the code and the options of this one, and an empty store on a back end.
func (w *World) Elsewhere(b BackEnd) *World {
	other := *w
	other.BackEnd = b
	other.makeStore()
	return &other
}

func printLogIfFailed(t *testing.T, logs *observer.ObservedLogs) {
	if !t.Failed() {
		return
	}
	all := logs.All()
	for _, e := range all[max(0, len(all)-logLinesOnFailure):] {
		t.Log(e.Time.Format(time.TimeOnly), e.Message, e.ContextMap())
	}
}
