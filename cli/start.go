package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The command line knows no orchestration's types.
type rawOrchestration = task.Orchestration[json.RawMessage, json.RawMessage]

type startFlags struct {
	runFlags
	at, scheduledAt timeValue

	wait    bool
	timeout time.Duration

	batch   string
	idField string
}

func (a *app) startCommand() *cobra.Command {
	f := startFlags{at: timeValue{TimeParser: words.TimeParser{Ahead: true}}}
	cmd := &cobra.Command{
		Use:   "start NAME [JSON|@FILE|-]",
		Short: "Start an orchestration",
		Long: `Start an orchestration, and print its ID. The input is JSON: given in place,
in a file, or on standard input. Without one, Go code gets the zero value of its type.
The hub is created if it does not exist.

--batch starts an instance for each record of a file of JSON Lines, or of one JSON
array. If any record is bad, none is started. With --id-field it is safe to run again.`,
		Example: a.examples(
			`start Hello '"Ada"' --wait`,
			`start ProcessOrder @order.json --id order-17 --tag region=eu`,
			`start Report --at 12h --time-limit 1d`,
			`start ProcessOrder --batch orders.jsonl --id-field id`,
		),
		Args: argsFromUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.takeTimeout(cmd.Flags().Lookup("timeout")); err != nil {
				return err
			}
			return a.runStart(cmd.Context(), rawOrchestration(args[0]), args[1:], &f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.options.ID, "id", "", "the instance's `ID` (default: a generated one)")
	flags.StringVar(&f.batch, "batch", "", "start an instance for each record of this `FILE`, or - for standard input")
	flags.StringVar(&f.idField, "id-field", "", "with --batch, the `FIELD` of each record that is its instance's ID")
	flags.StringVar((*string)(&f.options.IfExists), "if-exists", "",
		"the `CHOICE` if the ID is taken: refuse, join, or replace a finished one (default refuse; with --batch, join)")
	flags.Var(&f.at, "at", "start at this date or time (UTC), or after this long")
	flags.Var(&f.scheduledAt, "scheduled-at", "have it stand for this date or time (UTC), as a run of a schedule does")
	f.addTo(cmd)
	flags.BoolVar(&f.wait, "wait", false, "wait for it to finish, and print its output")
	durationFlag(flags, &f.timeout, "timeout", 0,
		"with --wait, give up waiting after this long, while the instance goes on; otherwise the same as --time-limit")
	return cmd
}

// runStart checks the flags and reads the input before it opens the hub, so that a refused start creates nothing.
func (a *app) runStart(ctx context.Context, name rawOrchestration, inputArgs []string, f *startFlags) error {
	if err := f.completeOptions(); err != nil {
		return err
	}
	if err := f.check(name, len(inputArgs) > 0); err != nil {
		return err
	}
	if a.onSQLite() && !fileExists(a.store) {
		defer a.sayIfCreated()
	}
	if f.batch != "" {
		return a.runBatch(ctx, name, f)
	}

	input, err := a.readValue(ctx, inputArgs)
	if err != nil && strings.HasSuffix(inputArgs[0], ".jsonl") {
		return fmt.Errorf("%w; for an instance per record, use --batch FILE", err)
	}
	if err != nil {
		return err
	}
	return a.withHub(ctx, taskhub.Options{}, func(hub *taskhub.Hub) error {
		return a.startOne(ctx, hub, name, input, f)
	})
}

// takeTimeout makes --timeout the time limit if there is no wait for it to bound. Its variable is meant for the waits
// of all commands, and so must never end an instance.
func (f *startFlags) takeTimeout(timeout *pflag.Flag) error {
	if f.wait || f.timeout == 0 || isFromEnvironment(timeout) {
		return nil
	}
	if f.options.Timeout != 0 {
		return limit.Refuse("without --wait, --timeout is the same as --time-limit; give one of them")
	}
	f.options.Timeout = f.timeout
	return nil
}

func (f *startFlags) completeOptions() error {
	f.options.At = f.at.Time
	f.options.ScheduledAt = f.scheduledAt.Time
	if f.batch != "" {
		f.options.IfExists = cmp.Or(f.options.IfExists, taskhub.Join)
	}
	return f.parseTags()
}

func (f *startFlags) check(name rawOrchestration, hasInput bool) error {
	o := f.options
	if !slices.Contains([]taskhub.IfExists{"", taskhub.Refuse, taskhub.Join, taskhub.Replace}, o.IfExists) {
		return refusef("--if-exists is %.40q; use refuse, join or replace", o.IfExists)
	}
	err := errors.Join(f.checkRun(name, cmp.Or(o.ID, "generated")), limit.CheckTime("--at", o.At))
	if err != nil {
		return err
	}
	isBatch := f.batch != ""
	if !isBatch && f.idField != "" {
		return limit.Refuse("--id-field goes with --batch; for one instance, use --id")
	}
	if isBatch && (hasInput || o.ID != "") {
		return limit.Refuse(
			"--batch takes the inputs from its file, and the IDs from --id-field; give no input and no --id")
	}
	return nil
}

func (a *app) startOne(
	ctx context.Context, hub *taskhub.Hub, name rawOrchestration, input json.RawMessage, f *startFlags,
) error {
	run, err := taskhub.Start(ctx, hub, name, input, &f.options)
	if errors.Is(err, taskhub.ErrExists) {
		return fmt.Errorf("%w; choose another --id, or see --if-exists", err)
	}
	if err != nil {
		return err
	}
	if f.wait {
		a.say("Started " + run.ID())
		return a.awaitAndPrint(ctx, hub, run.ID(), f.timeout)
	}
	if !a.json {
		return a.printText(run.ID())
	}
	in, err := hub.Status(ctx, run.ID(), nil)
	if err != nil {
		return err
	}
	return writeJSON(a.stdout, view.Of(in))
}

// sayIfCreated tells of a new SQLite file, since a slip in --store would leave the start where no worker looks.
func (a *app) sayIfCreated() {
	if fileExists(a.store) {
		a.sayf("Created %s, since there was no such store.", a.store)
	}
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
