package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/taskhub-go/durable/internal/testkit/listings"
)

// commands returns the root and all below it, in the order of the help.
func commands() (all []*cobra.Command) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		all = append(all, cmd)
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit((&app{name: "taskhub"}).root())
	return all
}

func usage(cmd *cobra.Command) string { return strings.TrimSuffix(cmd.UseLine(), " [flags]") }

func TestListingOfCommandsAndFlags(t *testing.T) {
	// Cobra adds these only as it runs.
	lines := []string{"taskhub completion SHELL", "taskhub help [COMMAND]", "taskhub --help", "taskhub --version"}
	for _, cmd := range commands() {
		lines = append(lines, usage(cmd))
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			const format = "%s --%s %s, default %q, %s"
			line := fmt.Sprintf(format, cmd.CommandPath(), f.Name, f.Value.Type(), f.DefValue, variableOf(f))
			lines = append(lines, line)
		})
	}
	listings.Promises(t, "../api/commands.txt", lines)
}

func TestListingForTheManual(t *testing.T) {
	var page strings.Builder
	page.WriteString(`<!-- Written by "make listings" from the commands' help. -->
# Commands and flags

This is what ` + "`--help`" + ` prints. [Command line](../cli.md) covers variables, filters, input files and output, and
[Installing](../install.md#shell-completion) the command ` + "`completion`" + `.

| Command | Does |
|---|---|
`)
	all := commands()
	for _, cmd := range all[0].Commands() {
		fmt.Fprintf(&page, "| [`%s`](#taskhub-%[1]s) | %s |\n", cmd.Name(), cmd.Short)
	}
	for i, cmd := range all {
		if i == 0 {
			page.WriteString("\n## Flags of every command\n")
		} else {
			const section = "\n## %s\n\n```text\n%s\n\n%s\n\n%s\n```\n"
			fmt.Fprintf(&page, section, cmd.CommandPath(), usage(cmd), cmp.Or(cmd.Long, cmd.Short+"."), cmd.Example)
		}
		if cmd.HasAvailableLocalFlags() {
			page.WriteString("\n| Flag | Meaning |\n|---|---|\n")
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			value, meaning := pflag.UnquoteUsage(f)
			if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
				meaning += " (default " + f.DefValue + ")"
			}
			if value != "" && f.NoOptDefVal != "" {
				value = "[=" + value + "]"
			} else if value != "" {
				value = " " + strings.ToUpper(value)
			}
			fmt.Fprintf(&page, "| `--%s%s` | %s |\n", f.Name, value, meaning)
		})
	}
	listings.Page(t, "../docs/reference/commands.md", page.String())
}
