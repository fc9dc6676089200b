package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// runFunc is the action of a command.
type runFunc = func(cmd *cobra.Command, args []string) error

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   a.name,
		Short: "Run and manage durable orchestrations",
		Long: `Run and manage durable orchestrations.

Every flag can also be set by a variable: --worker-id by TASKHUB_WORKER_ID, and so on.
Give a URL or a connection string that way, in TASKHUB_STORE: other users can see a command's arguments.`,
		Example: a.examples(`demo`, `worker --samples`, `start Hello '"Ada"' --wait`, `list --status running`),
		Version: readVersion().String(),
		// Errors are printed, and given an exit status, in reportError.
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.finishParsing,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return explainFlagError(err) })
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	flags := root.PersistentFlags()
	flags.StringVar(&a.store, "store", "taskhub.db",
		"the `STORE` of the hub: a SQLite file, a postgres:// URL, "+
			"or an Azure Storage connection string or account URL")
	flags.StringVar(&a.listenStore, "listen-store", "",
		"a direct `URL` of the PostgreSQL database, for notifications, if --store goes through a pooler")
	flags.StringVar(&a.hub, "hub", "taskhub", "the `NAME` of the hub")
	flags.BoolVar(&a.json, "json", false, "print one JSON object per line")
	a.observe.add(flags)
	a.addEncryptionFlag(flags)

	a.addCommands(root)
	a.addCompletion(root)
	return root
}

func (a *app) addCommands(root *cobra.Command) {
	addGroup(root, "Run code:",
		a.demoCommand(),
		a.workerCommand(),
		a.replayCommand(),
		a.benchCommand(),
	)
	addGroup(root, "Work with instances:",
		a.startCommand(),
		a.waitCommand(),
		a.statusCommand(),
		a.historyCommand(),
		a.listCommand(),
		a.causesCommand(),
		a.exportCommand(),
		a.raiseCommand(),
		a.askCommand(),
		a.streamCommand(),
		a.entityCommand(),
		a.scheduleCommand(),
	)
	addGroup(root, "Step in:",
		a.suspendCommand(),
		a.resumeCommand(),
		a.cancelCommand(),
		a.terminateCommand(),
		a.rewindCommand(),
		a.resetCommand(),
		a.restartCommand(),
		a.purgeCommand(),
	)
	addGroup(root, "Look after the hub:",
		a.hubCommand(),
		a.partitionsCommand(),
		a.limitCommand(),
		a.scaleCommand(),
		a.scalerCommand(),
		a.maintenanceCommand(),
		a.doctorCommand(),
		a.deadLetterCommand(),
	)
	root.AddCommand(a.versionCommand())
}

// finishParsing runs before every command. It checks and completes the flags, and makes the logger.
func (a *app) finishParsing(cmd *cobra.Command, _ []string) error {
	emptyErr := refuseEmpty(cmd.Flags())
	environmentErr := a.applyEnvironment(cmd)
	if err := errors.Join(emptyErr, environmentErr); err != nil {
		return err
	}
	log, err := a.newLogger(cmd)
	if err != nil {
		return err
	}
	a.log = log
	a.parsed = true
	return nil
}

// addGroup adds commands that the help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// addSubcommands makes cmd a command that only holds others. On its own it prints its help.
func addSubcommands(cmd *cobra.Command, children ...*cobra.Command) {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(children...)
}

// examples puts the program's name before each line, for a command's help.
func (a *app) examples(lines ...string) string {
	prefix := "  " + a.name + " "
	return prefix + strings.Join(lines, "\n"+prefix)
}

// placeholders returns the arguments that a command's Use line names, such as "ID" and "[NAME]".
func placeholders(cmd *cobra.Command) []string { return strings.Fields(cmd.Use)[1:] }

// argsFromUse accepts the arguments that a command's Use line names. Those in brackets may be left out.
func argsFromUse(cmd *cobra.Command, args []string) error {
	names := placeholders(cmd)
	switch {
	case len(args) > len(names):
		return fmt.Errorf("unexpected argument %.60q; the form is: %s", args[len(names)], cmd.UseLine())
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s is missing; the form is: %s", names[len(args)], cmd.UseLine())
	}
	return nil
}

// servingAnnotations mark the commands that run until they are stopped.
var servingAnnotations = map[string]string{"serving": "true"}

func isServing(cmd *cobra.Command) bool { return cmd.Annotations["serving"] != "" }
