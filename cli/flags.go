package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func variable(f *pflag.Flag) string {
	return "TASKHUB_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

// applyEnvironment gives each flag that is not on the command line the value of its variable.
// It says so for a flag of one client command, since a stray TASKHUB_NAME would narrow a list without a word.
func (a *app) applyEnvironment(cmd *cobra.Command) error {
	var errs []error
	flags := cmd.Flags()
	flags.VisitAll(func(f *pflag.Flag) {
		if value := a.getenv(variable(f)); value != "" && !f.Changed && f.Name != "help" {
			if err := flags.Set(f.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable(f), plainly(err)))
			} else if cmd.Annotations["serving"] == "" && cmd.Root().PersistentFlags().Lookup(f.Name) == nil {
				a.say(fmt.Sprintf("Taking --%s from %s.", f.Name, variable(f)))
			}
		}
	})
	return errors.Join(errs...)
}

// refuseEmpty catches a shell variable that was never set, which would otherwise
// widen a purge or drop an ID without a word.
func refuseEmpty(flags *pflag.FlagSet) error {
	var errs []error
	flags.Visit(func(f *pflag.Flag) {
		list, isList := f.Value.(pflag.SliceValue)
		if (isList && len(list.GetSlice()) == 0) || (f.Value.Type() == "string" && f.Value.String() == "" && f.Name != "reason") {
			errs = append(errs, fmt.Errorf("--%s is empty; give it a value, or leave it out", f.Name))
		}
	})
	return errors.Join(errs...)
}

// plainly replaces a parser's complaint about a flag's value by the form that it takes.
func plainly(err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && json.Valid([]byte("-"+unknown.GetSpecifiedShortnames())) {
		return fmt.Errorf("%w; put -- before a negative number", err)
	}
	bad, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return err
	}
	form := map[string]string{
		"bool": "true or false", "int": "a whole number", "uint": "a whole number from 0 up", "duration": "a duration such as 500ms, 30s or 2h",
		"stringToInt": "a name and a whole number, as in Charge=4",
	}[bad.GetFlag().Value.Type()]
	if form == "" {
		return err
	}
	return fmt.Errorf("--%s is %.40q; use %s", bad.GetFlag().Name, bad.GetValue(), form)
}
