package exampletest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	// fileVariable tells the test's second process which hub to work on.
	fileVariable = "EXAMPLETEST_FILE"
	// diedOnPurpose is the exit status of Die.
	diedOnPurpose = 9
)

// Crash starts an instance, and runs it in a second process until an activity of reg calls [Die]. It returns the hub
// with no worker, and the note that Die was given. The second process runs the calling test up to this call.
func Crash[In, Out any](
	t *testing.T, reg *task.Registry, o task.Orchestration[In, Out], id string, in In,
) (hub *taskhub.Hub, note string) {
	t.Helper()
	file, isSecondProcess := os.LookupEnv(fileVariable)
	if isSecondProcess {
		StartWorker(t, Open(t, sqlite.File(file)), reg)
		time.Sleep(time.Minute)
		t.Fatal("no activity has called Die")
	}

	file = filepath.Join(t.TempDir(), "crash.db")
	hub = Open(t, sqlite.File(file))
	_, err := taskhub.Start(t.Context(), hub, o, in, &taskhub.StartOptions{ID: id})
	Check(t, err)

	var log strings.Builder
	process := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	process.Env = append(os.Environ(), fileVariable+"="+file)
	process.Stderr = &log
	out, err := process.Output()
	if process.ProcessState.ExitCode() != diedOnPurpose {
		t.Fatalf("the second process has ended with %v:\n%s%s", err, out, &log)
	}
	return hub, string(out)
}

// Die ends the process at once, with no clean-up, and leaves a note for [Crash].
func Die(note string) {
	fmt.Print(note)
	os.Exit(diedOnPurpose)
}

// Open opens a hub until the end of the test.
func Open(t *testing.T, store taskhub.Storage) *taskhub.Hub {
	t.Helper()
	hub, err := taskhub.Open(t.Context(), store, nil)
	Check(t, err)
	t.Cleanup(func() { Check(t, hub.Close()) })
	return hub
}

// StartWorker starts a worker, and returns a function that stops it before its hub closes.
func StartWorker(t *testing.T, hub *taskhub.Hub, reg *task.Registry) (stop func()) {
	t.Helper()
	worker, err := hub.StartWorker(t.Context(), reg, nil)
	Check(t, err)
	return func() { Check(t, worker.Stop(t.Context())) }
}

// Check ends the test if there is an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
