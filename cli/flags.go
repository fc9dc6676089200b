package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/taskhub-go/durable/cli/internal/samples"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
)

// variableOf returns the name of the environment variable that stands in for a flag.
func variableOf(f *pflag.Flag) string {
	return "TASKHUB_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

// applyEnvironment gives each flag that is not on the command line the value of its variable.
func (a *app) applyEnvironment(cmd *cobra.Command) error {
	var errs []error
	flags := cmd.Flags()
	flags.VisitAll(func(f *pflag.Flag) {
		variable := variableOf(f)
		value := a.getenv(variable)
		if value == "" || f.Changed || f.Name == "help" {
			return
		}
		if err := flags.Set(f.Name, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", variable, explainFlagError(err)))
			return
		}
		lazy.Put(&f.Annotations, fromEnvironment, nil)
		// A stray variable, such as TASKHUB_NAME, must not narrow a client's command without a word.
		isGlobal := cmd.Root().PersistentFlags().Lookup(f.Name) != nil
		if !isGlobal && !isServing(cmd) {
			a.sayf("Taking --%s from %s.", f.Name, variable)
		}
	})
	return errors.Join(errs...)
}

// fromEnvironment is the annotation of a flag that has its value from its variable.
const fromEnvironment = "from environment"

func isFromEnvironment(f *pflag.Flag) bool {
	_, isMarked := f.Annotations[fromEnvironment]
	return isMarked
}

// refuseEmpty catches a shell variable that was never set, which would otherwise widen a purge or drop an ID without a
// word. Only --reason may be empty.
func refuseEmpty(flags *pflag.FlagSet) error {
	var errs []error
	flags.Visit(func(f *pflag.Flag) {
		if isEmpty(f.Value) && f.Name != "reason" {
			errs = append(errs, fmt.Errorf("--%s is empty; give it a value, or leave it out", f.Name))
		}
	})
	return errors.Join(errs...)
}

func isEmpty(v pflag.Value) bool {
	if list, ok := v.(pflag.SliceValue); ok {
		return len(list.GetSlice()) == 0
	}
	return v.Type() == "string" && v.String() == ""
}

// formOfType says, for each of pflag's types, what a value looks like.
var formOfType = map[string]string{
	"bool":        "true or false",
	"int":         "a whole number",
	"uint":        "a whole number from 0 up",
	"duration":    "a duration such as 500ms, 30s, 2h or 1d",
	"stringToInt": "a name and a whole number, as in Charge=4",
}

// explainFlagError turns an error of the flag parser into one that says what to write.
func explainFlagError(err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		isNegativeNumber := json.Valid([]byte("-" + unknown.GetSpecifiedShortnames()))
		if isNegativeNumber {
			return fmt.Errorf("%w; put -- before a negative number", err)
		}
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		flag := invalid.GetFlag()
		if form, known := formOfType[flag.Value.Type()]; known {
			return fmt.Errorf("--%s is %.40q; use %s", flag.Name, invalid.GetValue(), form)
		}
	}
	return err
}

// timeValue is the value of a flag that takes a date, a time, or a distance from now.
type timeValue struct {
	time.Time
	words.TimeParser
}

func (v *timeValue) Type() string   { return "WHEN" }
func (v *timeValue) String() string { return words.FormatTime(v.Time) }

func (v *timeValue) Set(text string) (err error) {
	v.Time, err = v.Parse(text, time.Now())
	return err
}

// durationValue is the value of a flag that takes a length of time. Unlike the flag parser's own, it takes days.
type durationValue time.Duration

func (v *durationValue) Type() string { return "duration" }

// String writes zero so that the help leaves it out as a default.
func (v *durationValue) String() string {
	if *v == 0 {
		return "0"
	}
	return time.Duration(*v).String()
}

func (v *durationValue) Set(text string) error {
	d, ok := words.ParseAge(text)
	if !ok {
		return errors.New("it is no duration") // explainFlagError says what to write.
	}
	*v = durationValue(d)
	return nil
}

// The functions below add the flags that several commands have.

func durationFlag(flags *pflag.FlagSet, d *time.Duration, name string, byDefault time.Duration, usage string) {
	*d = byDefault
	flags.Var((*durationValue)(d), name, usage)
}

func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVar(yes, "yes", false, "do not ask first")
}

func resumeFlag(cmd *cobra.Command, token *string) {
	cmd.Flags().StringVar(token, "resume", "", "go on from the `TOKEN` that this command gave when it stopped early")
}

func keyFlag(cmd *cobra.Command, key *string) {
	cmd.Flags().StringVar(key, "idempotency-key", "", "any `TEXT`; commands with the same one count once")
}

func timeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	durationFlag(cmd.Flags(), timeout, "timeout", 0,
		"when waiting, give up after this long; the instance goes on (default: no limit)")
}

// versionFlag is not named --version, since it would then share a variable with the root command's flag.
func versionFlag(cmd *cobra.Command, v *task.Version) {
	cmd.Flags().StringVar((*string)(v), "code-version", "",
		"the `VERSION` of the orchestration to run (default: the worker's default)")
}

// samplesFlag takes a set of samples. Without a value it means all of them.
func samplesFlag(cmd *cobra.Command, set *samples.Set, usage string) {
	flag := cmd.Flags().VarPF(set, "samples", "", usage)
	flag.NoOptDefVal = samples.All.String()
}

// partitionsFlag refuses an explicit zero, which the library would take for "any".
func partitionsFlag(cmd *cobra.Command, count *int) {
	cmd.Flags().IntVar(count, "partitions", 0,
		"`N` control queues for a new hub, 1 to 64 (default 4); an existing hub must have as many")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("partitions") && *count == 0 {
			return refusef("the partition count is 0; use 1 to %d", limit.Partitions)
		}
		return nil
	}
}
