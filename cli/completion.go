package cli

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/cli/internal/samples"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// These bound what a press of Tab costs the store and the person.
const (
	mostOffers = 100
	offerTime  = 2 * time.Second
)

// plainWord matches what no shell gives a meaning to. Other IDs and names are not offered.
var plainWord = regexp.MustCompile(`^[\pL\pN_.,@/+-]+$`)

// choices returns the values of a flag that takes one of a few.
func (a *app) choices(command, flag string) (values []string) {
	switch flag {
	case "status":
		for _, s := range limit.Statuses {
			if command != "purge" || s.Finished() {
				values = append(values, strings.ToLower(string(s)))
			}
		}
	case "if-exists":
		values = []string{string(taskhub.Refuse), string(taskhub.Join), string(taskhub.Replace)}
	case "partition-manager":
		values = []string{string(taskhub.TableManager), string(taskhub.BlobManager), string(taskhub.LegacyBlobManager)}
	case "name":
		values = a.orchestrations()
	case "samples":
		values = []string{samples.All.String(), samples.Orders.String(), samples.Shipments.String()}
	case "grpc", "http":
		values = []string{"off"}
	case "log-level":
		values = []string{"debug", "info", "warn", "error"}
	case "log-format":
		values = []string{"text", "json"}
	case "otlp-protocol":
		values = []string{"http/protobuf", "grpc"}
	}
	return values
}

// orchestrations returns the names that are known without calling Setup.
func (a *app) orchestrations() []string {
	reg := a.reg
	if reg == nil {
		reg = task.NewRegistry()
	}
	if a.codeless(samples.None) {
		samples.Register(reg, samples.All)
	}
	return inside.Of(reg).Orchestrations()
}

// addCompletion has cmd and the commands below it complete their flags and arguments,
// by the names that their help gives them.
func (a *app) addCompletion(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if kind, _ := pflag.UnquoteUsage(f); kind == "FILE" || kind == "STORE" {
			return // the shell does these
		}
		// It fails only for a flag that is unknown, or has been through this already.
		_ = cmd.RegisterFlagCompletionFunc(f.Name, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			earlier := typed[:strings.LastIndex(typed, ",")+1] // of a list
			values := a.choices(cmd.Name(), f.Name)
			for i := range values {
				values[i] = earlier + values[i]
			}
			return offer(slices.Values(values), typed)
		})
	})
	if cmd.ValidArgs == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = a.completeArgument
	}
	for _, child := range cmd.Commands() {
		a.addCompletion(child)
	}
}

func (a *app) completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	name, parent := "", cmd.Parent().Name()
	if names := strings.Fields(cmd.Use)[1:]; len(args) < len(names) {
		name = strings.Trim(names[len(args)], "[]")
	}
	switch {
	case name == "FILE":
		return nil, cobra.ShellCompDirectiveDefault
	case strings.Contains(name, "@FILE") && strings.HasPrefix(typed, "@"):
		return offerFiles(typed)
	case name == "NAME" && parent != "entity":
		return offer(slices.Values(a.orchestrations()), typed)
	case name == "ID":
		return offer(a.storedIDs(cmd, typed, parent == "deadletter"), typed)
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// storedIDs yields IDs of instances or of dead letters, and none if the store does not answer in time.
func (a *app) storedIDs(cmd *cobra.Command, prefix string, dead bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		ctx, cancel := context.WithTimeout(cmd.Context(), offerTime)
		defer cancel()
		a.log = zap.NewNop()
		if a.applyEnvironment(cmd) != nil {
			return
		}
		_ = a.withHub(ctx, taskhub.Options{MustExist: true}, func(hub *taskhub.Hub) error {
			if dead {
				for d, err := range hub.DeadLetters(ctx, nil) {
					if err != nil || !yield(d.ID) {
						break
					}
				}
				return nil
			}
			for in, err := range hub.List(ctx, tracking.Query{IDPrefix: prefix}, &taskhub.ListOptions{OmitPayloads: true}) {
				if err != nil || !yield(in.ID) {
					break
				}
			}
			return nil
		})
	}
}

// offerFiles completes @FILE, which a shell does not take for a path.
func offerFiles(typed string) ([]string, cobra.ShellCompDirective) {
	folder, _ := filepath.Split(typed[1:])
	entries, _ := os.ReadDir(filepath.Clean(folder)) // there is nothing to offer in one that cannot be read
	var paths []string
	for _, e := range entries {
		path := "@" + folder + e.Name()
		if e.IsDir() {
			path += "/"
		}
		paths = append(paths, path)
	}
	offers, directive := offer(slices.Values(paths), typed)
	if len(offers) == 1 && strings.HasSuffix(offers[0], "/") {
		directive |= cobra.ShellCompDirectiveNoSpace
	}
	return offers, directive
}

func offer(words iter.Seq[string], typed string) (offers []string, _ cobra.ShellCompDirective) {
	for word := range words {
		if strings.HasPrefix(word, typed) && plainWord.MatchString(word) {
			offers = append(offers, word)
		}
		if len(offers) == mostOffers {
			// With what was typed among them, the shell does not fill in a start that only these have in common.
			offers = append(offers, typed)
			break
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}
