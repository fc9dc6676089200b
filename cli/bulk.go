package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// bulkChange is what a command needs to change all the instances that match filters, in place of one.
type bulkChange struct {
	// These words go into the help and the messages.
	verb    string // "purge"
	doing   string // "Purging"
	done    string // "Purged"
	subject string // "finished instance"
	// countField is the name under which --json gives the count.
	countField string
	// apply makes one pass over the matches, and returns their number.
	apply func(ctx context.Context, hub *taskhub.Hub, q tracking.Query, pass bulkPass) (int, error)

	// The flags set the rest.
	filters   filters
	all       bool
	dryRun    bool
	yes       bool
	recursive bool
	resume    string
}

// bulkPass is one pass over the matches, which either counts or changes them.
type bulkPass struct {
	dryRun bool
	token  string
	onEach func(id string)
}

// addBulkForm lets a command that takes an ID take filters in its place.
func (a *app) addBulkForm(cmd *cobra.Command, c *bulkChange) {
	cmd.Use = c.verb + " [ID]"
	c.filters.addTo(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&c.all, "all", false, "every "+c.subject)
	flags.BoolVar(&c.dryRun, "dry-run", false, "count, and change nothing")
	yesFlag(cmd, &c.yes)
	resumeFlag(cmd, &c.resume)

	changeOne := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		hasID := len(args) == 1
		selectsMany := c.filters.given() || c.all
		hasBulkFlag := selectsMany || c.dryRun || c.resume != ""
		switch {
		case hasID && hasBulkFlag:
			return limit.Refuse("an ID cannot go with filters, --all, --dry-run or --resume; give one or the other")
		case hasID:
			return changeOne(cmd, args)
		case !selectsMany:
			return refusef("say what to %s: an ID, some filters, or --all", c.verb)
		}
		q, err := c.filters.query()
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		return a.withExistingHub(ctx, func(hub *taskhub.Hub) error { return a.changeAll(ctx, hub, c, q) })
	}
}

// changeAll counts the matches and asks, unless it has --yes, and then changes them.
func (a *app) changeAll(ctx context.Context, hub *taskhub.Hub, c *bulkChange, q tracking.Query) error {
	if c.yes && !c.dryRun {
		return a.applyChange(ctx, hub, c, q, unknownTotal)
	}
	total, err := a.countMatches(ctx, hub, c, q)
	if err != nil {
		return err
	}
	matched := words.Plural(total, c.subject)
	if c.recursive {
		matched += " with all descendants"
	}
	if c.dryRun {
		counts := map[string]int{c.countField: 0, "instancesMatched": total}
		return printResult(a, counts, fmt.Sprintf("Would %s %s.", c.verb, matched))
	}
	if total == 0 {
		return printResult(a, map[string]int{c.countField: 0}, c.done+" 0 instances.")
	}
	capitalVerb := strings.ToUpper(c.verb[:1]) + c.verb[1:]
	if err := a.confirm(ctx, fmt.Sprintf("%s %s in hub %s?", capitalVerb, matched, a.hub)); err != nil {
		return err
	}
	return a.applyChange(ctx, hub, c, q, total)
}

func (a *app) countMatches(ctx context.Context, hub *taskhub.Hub, c *bulkChange, q tracking.Query) (int, error) {
	bar := a.progress("Counting", unknownTotal)
	defer bar.end()
	total, err := c.apply(ctx, hub, q, bulkPass{dryRun: true, token: c.resume, onEach: bar.stepFor})
	// The token of a count is dropped, since a change that resumed from it would skip what was only counted.
	if stopped, ok := errors.AsType[*taskhub.Interrupted](err); ok {
		return 0, stopped.Err
	}
	return total, err
}

func (a *app) applyChange(ctx context.Context, hub *taskhub.Hub, c *bulkChange, q tracking.Query, total int) error {
	bar := a.progress(c.doing, total)
	n, err := c.apply(ctx, hub, q, bulkPass{token: c.resume, onEach: bar.stepFor})
	bar.end()
	a.sayOutcome(n, strings.ToLower(c.done), err)
	if err != nil || !a.json {
		return err
	}
	return writeJSON(a.stdout, map[string]int{c.countField: n})
}
