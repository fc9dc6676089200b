package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   a.name,
		Short: "Run and manage durable orchestrations",
		Long: `Run and manage durable orchestrations.

Every flag can also be set by a variable: --worker-id by TASKHUB_WORKER_ID, and so on.
Give a connection string that way, in TASKHUB_STORE: other users can see a command's arguments.`,
		Example: a.examples(`demo`, `worker --samples`, `start Hello '"Ada"' --wait`, `list --status running`),
		// Errors are printed, and given an exit status, in one place.
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(refuseEmpty(cmd.Flags()), a.applyEnvironment(cmd))
			if err == nil {
				a.log, err = a.newLogger(cmd)
			}
			a.parsed = err == nil
			return err
		},
	}
	root.Version = readVersion().String()
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return plainly(err) })
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.store, "store", "taskhub.db", "the `STORE` of the hub: a SQLite file, or an Azure Storage connection string or account URL")
	flags.StringVar(&a.hub, "hub", "taskhub", "the `NAME` of the hub")
	flags.BoolVar(&a.json, "json", false, "print one JSON object per line")
	a.observe.add(flags)

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run code:", []*cobra.Command{a.demoCommand(), a.workerCommand(), a.replayCommand(), a.benchCommand()}},
		{"Work with instances:", []*cobra.Command{
			a.startCommand(), a.waitCommand(), a.statusCommand(), a.historyCommand(), a.listCommand(), a.exportCommand(),
			a.raiseCommand(), a.entityCommand(),
		}},
		{"Step in:", []*cobra.Command{
			a.suspendCommand(), a.resumeCommand(), a.cancelCommand(), a.terminateCommand(), a.rewindCommand(), a.restartCommand(), a.purgeCommand(),
		}},
		{"Look after the hub:", []*cobra.Command{
			a.hubCommand(), a.partitionsCommand(), a.scaleCommand(), a.scalerCommand(), a.maintenanceCommand(), a.doctorCommand(), a.deadLetterCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.versionCommand())
	a.addCompletion(root)
	return root
}

func (a *app) examples(lines ...string) string {
	return "  " + a.name + " " + strings.Join(lines, "\n  "+a.name+" ")
}

// takes accepts the arguments that a command's Use line names: those in brackets may be left out.
func takes(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) > len(names):
		return fmt.Errorf("unexpected argument %.60q; the form is: %s", args[len(names)], cmd.UseLine())
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s is missing; the form is: %s", names[len(args)], cmd.UseLine())
	}
	return nil
}

// family makes cmd a command that only holds others.
func family(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(children...)
	return cmd
}
