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

// change is a command that does something to one instance, or to all that match filters.
type change struct {
	verb, doing, done, kind string // as in purge, Purging, Purged, finished instance
	// count names the field that --json gives the count in.
	count string
	all   func(ctx context.Context, hub *taskhub.Hub, q tracking.Query, r round) (int, error)

	filters            filters
	every, dryRun, yes bool
	recursive          bool
	resume             string
}

// round is one pass of a change over the matches.
type round struct {
	dryRun bool
	token  string
	step   func(id string)
}

// widen has a command that takes an ID take filters in its place.
func (a *app) widen(cmd *cobra.Command, c *change) {
	cmd.Use = c.verb + " [ID]"
	c.filters.addTo(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&c.every, "all", false, "every "+c.kind)
	flags.BoolVar(&c.dryRun, "dry-run", false, "count, and change nothing")
	flags.BoolVar(&c.yes, "yes", false, "do not ask first")
	resumeFlag(cmd, &c.resume)
	one := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch many := c.filters.given() || c.every; {
		case len(args) == 1 && (many || c.dryRun || c.resume != ""):
			return limit.Refuse("an ID cannot go with filters, --all, --dry-run or --resume; give one or the other")
		case len(args) == 1:
			return one(cmd, args)
		case !many:
			return limit.Refuse(fmt.Sprintf("say what to %s: an ID, some filters, or --all", c.verb))
		}
		q, err := c.filters.query()
		if err != nil {
			return err
		}
		return a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error { return a.changeAll(ctx, hub, c, q) })(cmd, args)
	}
}

func resumeFlag(cmd *cobra.Command, token *string) {
	cmd.Flags().StringVar(token, "resume", "", "go on from the `TOKEN` that this command gave when it stopped early")
}

func (a *app) changeAll(ctx context.Context, hub *taskhub.Hub, c *change, q tracking.Query) error {
	run := func(title string, total int, dryRun bool) (int, error) {
		bar := a.progress(title, total)
		defer bar.end()
		return c.all(ctx, hub, q, round{dryRun, c.resume, func(string) { bar.step() }})
	}
	total := -1 // unknown
	if c.dryRun || !c.yes {
		var err error
		total, err = run("Counting", total, true)
		if err != nil {
			// The token of a count would have the change itself pass over what was only counted.
			if stopped, ok := errors.AsType[*taskhub.Interrupted](err); ok {
				return stopped.Err
			}
			return err
		}
		matched := words.Plural(total, c.kind)
		if c.recursive {
			matched += " with all descendants"
		}
		if c.dryRun {
			return result(a, map[string]int{c.count: 0, "instancesMatched": total}, fmt.Sprintf("Would %s %s.", c.verb, matched))
		} else if total == 0 {
			return result(a, map[string]int{c.count: 0}, c.done+" 0 instances.")
		} else if err := a.confirm(ctx, fmt.Sprintf("%s %s in hub %s?", strings.ToUpper(c.verb[:1])+c.verb[1:], matched, a.hub)); err != nil {
			return err
		}
	}
	n, err := run(c.doing, total, false)
	if err = a.ended(n, strings.ToLower(c.done), err); err != nil || !a.json {
		return err
	}
	return writeJSON(a.stdout, map[string]int{c.count: n})
}

// ended says on standard error how far a stream has got. It returns err.
func (a *app) ended(n int, done string, err error) error {
	_, interrupted := errors.AsType[*taskhub.Interrupted](err)
	outcome := "Stopped early"
	switch {
	case err == nil:
		outcome = "Done"
	case errors.Is(err, taskhub.ErrInvalid):
		return err
	case errors.Is(err, tracking.ErrCorrupt) && !interrupted:
		outcome = "Incomplete"
	}
	a.say(fmt.Sprintf("%s: %s %s.", outcome, words.Plural(n, "instance"), done))
	return err
}
