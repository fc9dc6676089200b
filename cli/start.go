package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The command line knows no orchestration's types.
type rawOrchestration = task.Orchestration[json.RawMessage, json.RawMessage]

func (a *app) startCommand() *cobra.Command {
	var (
		o              taskhub.StartOptions
		at             = moment{When: words.When{Ahead: true}}
		tags           []string
		wait           bool
		timeout        time.Duration
		batch, idField string
	)
	cmd := &cobra.Command{
		Use: "start NAME [JSON|@FILE|-]", Short: "Start an orchestration", Args: takes,
		Long: `Start an orchestration, and print its ID. The input is JSON: given in place,
in a file, or on standard input. Without one, Go code gets the zero value of its type.
The hub is created if it does not exist.

--batch starts an instance for each record of a file of JSON Lines, or of one JSON
array. If any record is bad, none is started. With --id-field it is safe to run again.`,
		Example: a.examples(`start Hello '"Ada"' --wait`, `start ProcessOrder @order.json --id order-17 --tag region=eu`, `start Report --at 12h`,
			`start ProcessOrder --batch orders.jsonl --id-field id`),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.ID, "id", "", "the instance's `ID` (default: a generated one)")
	flags.StringVar(&batch, "batch", "", "start an instance for each record of this `FILE`, or - for standard input")
	flags.StringVar(&idField, "id-field", "", "with --batch, the `FIELD` of each record that is its instance's ID")
	flags.StringVar((*string)(&o.IfExists), "if-exists", "", "the `CHOICE` if the ID is taken: refuse, join, or replace a finished one (default refuse; with --batch, join)")
	flags.StringArrayVar(&tags, "tag", nil, "a `KEY=VALUE` tag; can be repeated")
	flags.Var(&at, "at", "start at this date or time (UTC), or after this long")
	versionFlag(cmd, &o.Version)
	flags.BoolVar(&wait, "wait", false, "wait for it to finish, and print its output")
	timeoutFlag(cmd, &timeout)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx, name := cmd.Context(), rawOrchestration(args[0])
		o.At = at.Time
		if batch != "" {
			o.IfExists = cmp.Or(o.IfExists, taskhub.Join)
		}
		o.Tags, err = words.ParseTags("--tag", tags)
		if err != nil {
			return err
		}
		if _, err := os.Stat(a.store); err != nil && !a.onAzure() {
			defer a.sayIfCreated()
		}
		// Check before opening, so that a refused start creates no hub.
		if !slices.Contains([]taskhub.IfExists{"", taskhub.Refuse, taskhub.Join, taskhub.Replace}, o.IfExists) {
			return limit.Refuse(fmt.Sprintf("--if-exists is %.40q; use refuse, join or replace", o.IfExists))
		}
		err = errors.Join(
			limit.CheckName("orchestration name", args[0]), limit.CheckID(cmp.Or(o.ID, "generated")),
			limit.CheckVersion(string(o.Version)), limit.CheckTags(o.Tags), limit.CheckTime("--at", o.At))
		if err != nil {
			return err
		}
		switch {
		case batch == "" && idField != "":
			return limit.Refuse("--id-field goes with --batch; for one instance, use --id")
		case batch != "" && (len(args) > 1 || o.ID != ""):
			return limit.Refuse("--batch takes the inputs from its file, and the IDs from --id-field; give no input and no --id")
		case batch != "":
			entries, err := readFile(ctx, a, batch, func(r io.Reader) ([]entry, error) { return readBatch(r, idField) })
			if err != nil {
				return err
			}
			return a.withHub(ctx, taskhub.Options{}, func(hub *taskhub.Hub) error {
				switch err := a.startBatch(ctx, hub, name, entries, o, wait); {
				case err != nil && idField == "":
					a.say("Running it again would start those records twice; with --id-field it would not.")
					return err
				case err != nil && o.IfExists == taskhub.Join:
					a.say("Run it again to start the rest.")
					return err
				case err != nil || !wait:
					return err
				}
				return a.awaitBatch(ctx, hub, entries, timeout)
			})
		}
		input, err := a.readValue(ctx, args[1:])
		if err != nil && strings.HasSuffix(args[1], ".jsonl") {
			return fmt.Errorf("%w; for an instance per record, use --batch FILE", err)
		} else if err != nil {
			return err
		}
		return a.withHub(ctx, taskhub.Options{}, func(hub *taskhub.Hub) error {
			run, err := taskhub.Start(ctx, hub, name, input, &o)
			switch {
			case errors.Is(err, taskhub.ErrExists):
				return fmt.Errorf("%w; choose another --id, or see --if-exists", err)
			case err != nil:
				return err
			case wait:
				a.say("Started " + run.ID())
				return a.await(ctx, hub, run.ID(), timeout)
			case !a.json:
				return result(a, "", run.ID())
			}
			in, err := hub.Status(ctx, run.ID(), nil)
			if err != nil {
				return err
			}
			return writeJSON(a.stdout, view.Of(in))
		})
	}
	return cmd
}

// sayIfCreated is for a slip in --store, which would leave a start where no worker looks.
func (a *app) sayIfCreated() {
	if _, err := os.Stat(a.store); err == nil {
		a.say(fmt.Sprintf("Created %s, since there was no such store.", a.store))
	}
}

// versionFlag is not --version, whose variable would also be that of the root command's flag.
func versionFlag(cmd *cobra.Command, v *task.Version) {
	cmd.Flags().StringVar((*string)(v), "code-version", "", "the `VERSION` of the orchestration to run (default: the worker's default)")
}
