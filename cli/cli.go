// Package cli is the taskhub command. Called from your own main function, it
// makes a standalone worker for your code, with every client command built in:
//
//	func main() {
//		reg := task.NewRegistry()
//		Checkout.Register(reg, checkout)
//		cli.Main(reg, nil)
//	}
//
// Results go to standard output; logs, progress and totals to standard error.
// The exit status is 0 when the command is done, 1 when it failed, and 2 when it
// was used wrongly.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/storage/azure"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// Options configures [Main].
type Options struct {
	// Setup opens what your functions depend on, and registers them. Only
	// commands that run them call it, so "status" needs none of your databases.
	// Its context lasts until the worker has stopped. Then cleanup, unless nil, is called.
	// In that context [Logger] finds the logger, and [taskhub.From] the open hub. Under "replay" the hub is nil.
	Setup func(ctx context.Context, reg *task.Registry) (cleanup func(), err error)
	// Tracking, if set, opens the custom tracking store of the named hub.
	Tracking func(ctx context.Context, hub string) (tracking.Store, error)
	// Codec, if set, is that of [taskhub.Options]. It takes the place of --encryption-key.
	Codec taskhub.Codec

	_ struct{} // fields may be added, so a literal must name them
}

// Main runs the command in the program's arguments, and exits. The registry
// holds what the worker and replay commands run; it may be nil.
//
// The first interrupt or SIGTERM lets a worker drain, and a second exits at once.
func Main(reg *task.Registry, options *Options) {
	ctx := untilInterrupt()
	a := &app{
		name:           strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"),
		reg:            reg,
		stdin:          os.Stdin,
		stdout:         os.Stdout,
		stderr:         os.Stderr,
		getenv:         os.Getenv,
		credential:     defaultCredential,
		adoptProviders: setGlobalProviders,
	}
	if options != nil {
		a.options = *options
	}
	os.Exit(a.run(ctx, os.Args[1:]))
}

// untilInterrupt returns a context that the first interrupt or SIGTERM cancels. The second one ends the process.
func untilInterrupt() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "Exiting at once. What was stored is safe, but any output is incomplete.")
		os.Exit(exitFailed)
	}()
	return ctx
}

const (
	exitFailed = 1
	exitUsage  = 2
)

// app is one run of the command. It reaches the process only through its fields, so that tests can run several.
type app struct {
	// name is the program's name, for the help and the messages.
	name    string
	reg     *task.Registry
	options Options

	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string
	// credential is called only for an account URL without a signature.
	credential func() (azcore.TokenCredential, error)
	azure      []azure.Option
	// adoptProviders, unless nil, is given the providers of telemetry that the flags have asked for.
	adoptProviders func(*taskhub.Options, *zap.Logger)

	// These come from the flags that every command has.
	store, listenStore, hub string
	json                    bool
	keys                    keysValue
	observe                 observeFlags
	log                     *zap.Logger

	// parsed is set once the arguments are accepted. Any earlier error is a wrong use of the command.
	parsed bool
}

// run returns the exit status.
func (a *app) run(ctx context.Context, args []string) int {
	if !isTerminal(a.stdout) {
		a.stdout = &interruptibleWriter{w: a.stdout, ctx: ctx}
	}
	root := a.root()
	root.SetArgs(args)
	callersTrace := &history.Trace{Parent: a.getenv("TRACEPARENT"), State: a.getenv("TRACESTATE")}
	cmd, err := root.ExecuteContextC(telemetry.WithStoredSpan(ctx, callersTrace))
	if err != nil {
		return a.reportError(ctx, cmd, err)
	}
	return 0
}

// reportError prints the error of a command with what to do next, and returns the exit status.
func (a *app) reportError(ctx context.Context, cmd *cobra.Command, err error) int {
	stopped, resumable := errors.AsType[*taskhub.Interrupted](err)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	text := redact(strings.TrimSpace(err.Error()))
	fmt.Fprintf(a.stderr, "%s: %s\n", a.name, words.PrintableLines(text))
	if resumable && stopped.Token != "" && cmd.Flags().Lookup("resume") != nil {
		a.say("To go on, run it again with --resume " + stopped.Token)
	}
	if !a.parsed || errors.Is(err, taskhub.ErrInvalid) {
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// refusef returns an error that says that the command was used wrongly, and so gives exitUsage.
func refusef(format string, args ...any) error {
	return limit.Refuse(fmt.Sprintf(format, args...))
}
