package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// bulkChange is what a command needs to change all the instances that match filters, in place of one.
type bulkChange struct {
	// The command's own flags set the options of the change.
	bulk.Change
	// previewOne, unless nil, is what --dry-run does with an ID.
	previewOne func(cmd *cobra.Command, args []string) error

	// The flags of the bulk form set the rest.
	filters filters
	all     bool
	dryRun  bool
	yes     bool
	resume  string
}

func newBulkChange(verb *bulk.Verb) *bulkChange { return &bulkChange{Change: bulk.Change{Verb: verb}} }

// addBulkForm lets a command that takes an ID take filters in its place.
func (a *app) addBulkForm(cmd *cobra.Command, c *bulkChange) {
	cmd.Use = c.Verb.Name + " [ID]"
	c.filters.addTo(cmd)
	flags := cmd.Flags()
	flags.Lookup("status").Usage = "any of these `STATUSES`: " + c.Verb.StatusesInWords()
	flags.BoolVar(&c.all, "all", false, "every "+c.Verb.Subject)
	flags.BoolVar(&c.dryRun, "dry-run", false, "count, and change nothing")
	yesFlag(cmd, &c.yes)
	resumeFlag(cmd, &c.resume)

	changeOne := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		hasID := len(args) == 1
		selectsMany := c.filters.given() || c.all
		switch {
		case hasID && (selectsMany || c.resume != ""):
			return limit.Refuse("an ID cannot go with filters, --all or --resume; give one or the other")
		case hasID && c.dryRun && c.previewOne == nil:
			return limit.Refuse("an ID cannot go with --dry-run, which counts what filters select")
		case hasID && c.dryRun:
			return c.previewOne(cmd, args)
		case hasID:
			return changeOne(cmd, args)
		case !selectsMany:
			return refusef("say what to %s: an ID, some filters, or --all", c.Verb.Name)
		}
		q, err := c.filters.query()
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		return a.withExistingHub(ctx, func(hub *taskhub.Hub) error { return a.changeAll(ctx, hub, c, q) })
	}
}

// countField returns the name under which --json gives the count, such as instancesRewound.
func (c *bulkChange) countField() string {
	if c.Verb == bulk.Purge {
		return "instancesDeleted" // The HTTP API has this name from Durable Functions.
	}
	return "instances" + capitalize(c.Verb.Done)
}

func capitalize(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

// describe says what a change takes, and how, as in "3 live instances with all descendants".
func (c *bulkChange) describe(total int) string {
	matched := words.Plural(total, c.Verb.Subject)
	switch {
	case c.Recursive:
		return matched + " with all descendants"
	case c.Force:
		return matched + " by force"
	case c.Replace:
		return matched + " in place of their present runs"
	case c.Verb == bulk.Restart:
		return matched + " under new IDs"
	default:
		return matched
	}
}

// changeAll counts the matches and asks, unless it has --yes, and then changes them.
func (a *app) changeAll(ctx context.Context, hub *taskhub.Hub, c *bulkChange, q tracking.Query) error {
	if c.yes && !c.dryRun {
		return a.applyChange(ctx, hub, c, q, nil)
	}
	matches, total, err := a.countMatches(ctx, hub, c, q)
	if err != nil {
		return err
	}
	if c.dryRun {
		counts := map[string]int{c.countField(): 0, "instancesMatched": total}
		return printResult(a, counts, fmt.Sprintf("Would %s %s.", c.Verb.Name, c.describe(total)))
	}
	if total == 0 {
		return printResult(a, map[string]int{c.countField(): 0}, capitalize(c.Verb.Done)+" 0 instances.")
	}
	question := fmt.Sprintf("%s %s in hub %s?", capitalize(c.Verb.Name), c.describe(total), a.hub)
	if err := a.confirm(ctx, question); err != nil {
		return err
	}
	return a.applyChange(ctx, hub, c, q, matches)
}

// countMatches also returns the IDs of the matches, unless the command is a dry run, which needs no memory for them.
func (a *app) countMatches(
	ctx context.Context, hub *taskhub.Hub, c *bulkChange, q tracking.Query,
) (matches map[string]bool, total int, _ error) {
	bar := a.progress("Counting", unknownTotal)
	defer bar.end()
	matches = map[string]bool{}
	onMatch := func(id, _ string) {
		bar.step()
		if !c.dryRun {
			matches[id] = true
		}
	}
	total, err := c.ApplyToAll(ctx, hub, q, bulk.Pass{DryRun: true, Token: c.resume, OnChanged: onMatch})
	// The token of a count is dropped, since a change that resumed from it would skip what was only counted.
	if stopped, ok := errors.AsType[*taskhub.Interrupted](err); ok {
		return nil, 0, stopped.Err
	}
	return matches, total, err
}

// applyChange changes the confirmed instances, or every match if confirmed is nil.
func (a *app) applyChange(
	ctx context.Context, hub *taskhub.Hub, c *bulkChange, q tracking.Query, confirmed map[string]bool,
) error {
	total := unknownTotal
	if confirmed != nil {
		total = len(confirmed)
	}
	bar := a.progress(c.Verb.Doing, total)
	n, err := c.ApplyToAll(ctx, hub, q, bulk.Pass{
		Token:     c.resume,
		Confirmed: confirmed,
		OnChanged: func(_, _ string) { bar.step() },
		OnRefused: func(r bulk.Refusal) {
			bar.clear()
			a.sayf("Not %s: %s: %s", c.Verb.Done, words.Printable(r.ID), words.Printable(r.Why))
			bar.step()
		},
	})
	bar.end()
	a.sayOutcome(n, c.Verb.Done, err)
	if err != nil || !a.json {
		return err
	}
	return writeJSON(a.stdout, map[string]int{c.countField(): n})
}
