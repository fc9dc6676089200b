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
	"github.com/taskhub-go/durable/internal/schedule"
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

// addCompletion has cmd and the commands below it complete their flags and arguments. What is offered follows from the
// placeholders in their help, such as ID and FILE.
func (a *app) addCompletion(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		placeholder, _ := pflag.UnquoteUsage(f)
		if placeholder == "FILE" || placeholder == "STORE" {
			return // The shell completes paths by itself.
		}
		// Registering fails only for a flag that is unknown, or that is registered already.
		_ = cmd.RegisterFlagCompletionFunc(f.Name, a.flagCompleter(cmd.Name(), f.Name))
	})
	if cmd.ValidArgs == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = a.completeArgument
	}
	for _, child := range cmd.Commands() {
		a.addCompletion(child)
	}
}

// flagCompleter completes a flag's value, or the last item if the value is a list.
func (a *app) flagCompleter(command, flag string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		earlierItems := typed[:strings.LastIndex(typed, ",")+1]
		var values []string
		for _, choice := range a.choices(command, flag) {
			values = append(values, earlierItems+choice)
		}
		return offer(slices.Values(values), typed)
	}
}

// choices returns the values of a flag that takes one of a few.
func (a *app) choices(command, flag string) []string {
	switch flag {
	case "status":
		return statusChoices(command)
	case "if-exists":
		return []string{string(taskhub.Refuse), string(taskhub.Join), string(taskhub.Replace)}
	case "overlap":
		return []string{schedule.OverlapSkip, schedule.OverlapQueue, schedule.OverlapAllow, schedule.OverlapReplace}
	case "partition-manager":
		return []string{string(taskhub.TableManager), string(taskhub.BlobManager), string(taskhub.LegacyBlobManager)}
	case "name":
		return a.orchestrationNames()
	case "samples":
		return []string{samples.All.String(), samples.Orders.String(), samples.Shipments.String()}
	case "grpc", "http":
		return []string{"off"}
	case "log-level":
		return []string{"debug", "info", "warn", "error"}
	case "log-format":
		return []string{"text", "json"}
	case "otlp-protocol":
		return otlpProtocols
	}
	return nil
}

func statusChoices(command string) []string {
	var names []string
	for _, s := range limit.Statuses {
		if command != "purge" || s.Finished() {
			names = append(names, strings.ToLower(string(s)))
		}
	}
	return names
}

// orchestrationNames returns the names that are known without calling Setup.
func (a *app) orchestrationNames() []string {
	reg := a.registryOrEmpty()
	if a.hasNoCode(samples.None) {
		samples.Register(reg, samples.All)
	}
	return inside.Of(reg).Orchestrations()
}

func (a *app) completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	placeholder := ""
	if all := placeholders(cmd); len(args) < len(all) {
		placeholder = strings.Trim(all[len(args)], "[]")
	}
	parent := cmd.Parent().Name()
	switch {
	case placeholder == "FILE":
		return nil, cobra.ShellCompDirectiveDefault
	case strings.Contains(placeholder, "@FILE") && strings.HasPrefix(typed, "@"):
		return offerFiles(typed)
	case placeholder == "NAME" && parent == "schedule":
		return a.offerFromHub(cmd, typed, scheduleNames)
	case placeholder == "NAME" && parent != "entity", placeholder == "ORCHESTRATION":
		return offer(slices.Values(a.orchestrationNames()), typed)
	case placeholder == "ID" && parent == "deadletter":
		return a.offerFromHub(cmd, typed, deadLetterIDs)
	case placeholder == "ID":
		return a.offerFromHub(cmd, typed, instanceIDs)
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// idLister yields IDs until the first error. It may leave out those that lack the prefix.
type idLister func(ctx context.Context, hub *taskhub.Hub, prefix string) iter.Seq[string]

func scheduleNames(ctx context.Context, hub *taskhub.Hub, prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for info, err := range hub.ListSchedules(ctx, &taskhub.ListSchedulesOptions{NamePrefix: prefix}) {
			if err != nil || !yield(info.Name) {
				return
			}
		}
	}
}

// offerFromHub offers stored IDs, and none if the store does not answer in time.
func (a *app) offerFromHub(cmd *cobra.Command, typed string, list idLister) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), offerTime)
	defer cancel()
	// Cobra does not call the root's PersistentPreRunE with the command that it completes.
	a.log = zap.NewNop()
	if err := a.applyEnvironment(cmd); err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var offers []string
	_ = a.withExistingHub(ctx, func(hub *taskhub.Hub) error { // A press of Tab has nowhere to show an error.
		offers, _ = offer(list(ctx, hub, typed), typed)
		return nil
	})
	return offers, cobra.ShellCompDirectiveNoFileComp
}

func instanceIDs(ctx context.Context, hub *taskhub.Hub, prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for in, err := range hub.List(ctx, tracking.Query{IDPrefix: prefix}, &taskhub.ListOptions{OmitPayloads: true}) {
			if err != nil || !yield(in.ID) {
				return
			}
		}
	}
}

func deadLetterIDs(ctx context.Context, hub *taskhub.Hub, _ string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for d, err := range hub.DeadLetters(ctx, nil) {
			if err != nil || !yield(d.ID) {
				return
			}
		}
	}
}

// offerFiles completes @FILE, which a shell does not take for a path.
func offerFiles(typed string) ([]string, cobra.ShellCompDirective) {
	folder, _ := filepath.Split(typed[1:])
	entries, _ := os.ReadDir(filepath.Clean(folder)) // A folder that cannot be read has nothing to offer.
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

// offer returns the plain candidates that begin with what was typed.
func offer(candidates iter.Seq[string], typed string) ([]string, cobra.ShellCompDirective) {
	var offers []string
	for word := range candidates {
		if strings.HasPrefix(word, typed) && plainWord.MatchString(word) {
			offers = append(offers, word)
		}
		if len(offers) == mostOffers {
			// The shell fills in the prefix that all offers share, which the candidates left out may lack. Offering
			// the typed text too keeps it from doing so.
			offers = append(offers, typed)
			break
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}
