package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/cli/internal/samples"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

//json:label cli/replay
type replayView struct {
	InstanceID string `json:"instanceId"`
	Name       string `json:"name"`
	Version    string `json:"version,omitzero"`
	OK         bool   `json:"ok"`
	Problem    string `json:"problem,omitzero"`
}

type historyStream = iter.Seq2[[]history.Event, error]

type replayFlags struct {
	filters filters
	files   []string
	samples samples.Set
}

func (a *app) replayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay [ID]",
		Short: "Check histories against this program's code",
		Long: `Check that this program's code can carry on where histories leave off. Run it from
a new build before deploying that. It changes nothing, and runs no activity.

It checks one instance, the files that 'history --json' or 'export --history' wrote,
or all that match the filters: without --status, the live ones. The exit status is 1 if any does not fit.`,
		Example: a.examples(
			"replay",
			"replay order-17",
			"replay --name Checkout --status completed --since 7d",
			"replay --file order-17.jsonl",
		),
		Args: argsFromUse,
		RunE: func(cmd *cobra.Command, args []string) error { return a.runReplay(cmd.Context(), &f, args) },
	}
	f.filters.addTo(cmd)
	cmd.Flags().StringArrayVar(&f.files, "file", nil,
		"a `FILE` of exported events, or - for standard input; can be repeated")
	samplesFlag(cmd, &f.samples, "also use the code of the samples")
	return cmd
}

func (a *app) runReplay(ctx context.Context, f *replayFlags, args []string) error {
	q, err := f.filters.query()
	if err != nil {
		return err
	}
	hasID := len(args) > 0
	hasFiles := len(f.files) > 0
	hasFilters := f.filters.given()
	if (hasID && hasFiles) || (hasID && hasFilters) || (hasFiles && hasFilters) {
		return limit.Refuse("give only one of an ID, --file and filters")
	}

	if a.hasNoCode(f.samples) {
		a.say("This program has no code to run; pass --samples, or build your own on cli.Main.")
	}
	reg, cleanup, err := a.setUpCode(ctx, f.samples)
	if err != nil {
		return err
	}
	defer cleanup()
	code := inside.Of(reg)
	if q.Name != "" {
		if _, known := code.Orchestration(q.Name, code.DefaultVersion(q.Name)); !known {
			return fmt.Errorf("this program has no orchestration %q; check --name", q.Name)
		}
	}

	if hasFiles {
		return a.checkHistories(code, a.historiesInFiles(ctx, f.files))
	}
	return a.withExistingHub(ctx, func(hub *taskhub.Hub) error {
		if !hasID {
			return a.checkHistories(code, historiesInHub(ctx, hub, q))
		}
		events, err := readHistory(ctx, hub, args[0])
		if err != nil {
			return err
		}
		return a.checkHistories(code, streamOf([][]history.Event{events}))
	})
}

func (a *app) historiesInFiles(ctx context.Context, files []string) historyStream {
	return func(yield func([]history.Event, error) bool) {
		for _, path := range files {
			histories, err := readFile(ctx, a, path, replay.Read)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, events := range histories {
				if !yield(events, nil) {
					return
				}
			}
		}
	}
}

// historiesInHub yields the histories of the orchestrations that match. If the query names no status, those are the
// live ones whose code has run.
func historiesInHub(ctx context.Context, hub *taskhub.Hub, q tracking.Query) historyStream {
	if len(q.WithoutCause().Statuses) == 0 {
		q.Statuses = []history.Status{history.Running, history.Suspended}
	}
	return func(yield func([]history.Event, error) bool) {
		for in, err := range hub.List(ctx, q, &taskhub.ListOptions{OmitPayloads: true}) {
			if err != nil {
				yield(nil, err)
				return
			}
			if ids.IsEntity(in.ID) {
				continue
			}
			events, err := readHistory(ctx, hub, in.ID)
			if errors.Is(err, taskhub.ErrNotFound) {
				continue // The instance was purged after it was listed.
			}
			if !yield(events, err) {
				return
			}
		}
	}
}

func readHistory(ctx context.Context, hub *taskhub.Hub, id string) ([]history.Event, error) {
	var events []history.Event
	for e, err := range hub.History(codec.WithoutPlaceholders(ctx), id, nil) {
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, nil
}

// checkHistories prints the histories that do not fit the code, or under --json all of them.
func (a *app) checkHistories(code executor.Executor, histories historyStream) error {
	var checked, unfit int
	for events, err := range histories {
		if err != nil {
			return err
		}
		start := replay.StartEvent(events)
		if start.Kind == "" {
			continue // No code has run yet, so any code fits.
		}
		checked++
		v := replayView{InstanceID: start.Target.InstanceID, Name: start.Name, Version: start.Version, OK: true}
		if err := replay.Check(code, events); err != nil {
			v.OK = false
			v.Problem = err.Error()
			unfit++
		}
		if v.OK && !a.json {
			continue
		}
		if err := printResult(a, v, fmt.Sprintf("%s (%s): %s", v.InstanceID, v.Name, v.Problem)); err != nil {
			return err
		}
	}
	if unfit > 0 {
		const remedy = "keep the old code, behind ctx.Patched or as a version of its own"
		return fmt.Errorf("the code does not fit %d of %s; %s", unfit, words.Plural(checked, "instance"), remedy)
	}
	a.say(words.Plural(checked, "instance") + " replayed; no mismatch")
	return nil
}
