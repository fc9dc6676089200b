// Monitor watches a file for ever, and says when it appears or vanishes. Stop it with
// Ctrl+C and start it again: it remembers what it saw last.
//
//	go run ./examples/monitor some.txt
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Monitor = task.Orchestration[Watch, struct{}]("Monitor")
	Look    = task.Activity[string, string]("Look")
	Alert   = task.Activity[string, struct{}]("Alert")
)

// Watch is all that one round hands to the next.
type Watch struct {
	Path  string
	Every time.Duration
	Last  string
}

// monitor makes one round, and then starts over with an empty history.
func monitor(ctx *task.Context, w Watch) (struct{}, error) {
	state, err := Look.Call(ctx, w.Path, task.Retry{}, task.Timeout(10*time.Second)).Await()
	if err != nil {
		state = "unknown"
	}
	if state != w.Last {
		// If the alert fails, the next round tries again.
		if _, err := Alert.Call(ctx, w.Path+" is "+state).Await(); err == nil {
			w.Last = state
		}
	}
	if err := ctx.Sleep(w.Every); err != nil {
		return struct{}{}, err // The monitor was canceled.
	}
	return Monitor.ContinueAsNew(ctx, w)
}

func look(_ context.Context, path string) (string, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "missing", nil
	}
	return "there", err
}

func registry(out io.Writer) *task.Registry {
	reg := task.NewRegistry()
	Monitor.Register(reg, monitor)
	Look.Register(reg, look)
	Alert.Register(reg, func(_ context.Context, text string) (struct{}, error) {
		_, err := fmt.Fprintln(out, text)
		return struct{}{}, err
	})
	return reg
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("name one file, as in: go run ./examples/monitor some.txt")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, os.Args[1])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, path string) error {
	hub, err := taskhub.Open(ctx, sqlite.File("monitor.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, registry(out), nil); err != nil {
		return err
	}

	// With a fixed ID, a later run of this program finds the same monitor.
	options := &taskhub.StartOptions{ID: "watch " + path, IfExists: taskhub.Join}
	watch, err := taskhub.Start(ctx, hub, Monitor, Watch{Path: path, Every: time.Second}, options)
	if err != nil {
		return err
	}
	_, err = watch.Result(ctx)
	if ctx.Err() != nil {
		return nil // Ctrl+C ends this program, and leaves the monitor in the hub.
	}
	return err
}
