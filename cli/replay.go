package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/cli/internal/samples"
	"github.com/taskhub-go/durable/history"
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

func (a *app) replayCommand() *cobra.Command {
	var f filters
	var files []string
	var withSamples samples.Set
	cmd := &cobra.Command{
		Use: "replay [ID]", Short: "Check histories against this program's code", Args: takes,
		Long: `Check that this program's code can carry on where histories leave off. Run it from
a new build before deploying that. It changes nothing, and runs no activity.

It checks one instance, the files that 'history --json' or 'export --history' wrote,
or all that match the filters: without --status, the live ones. The exit status is 1 if any does not fit.`,
		Example: a.examples("replay", "replay order-17", "replay --name Checkout --status completed --since 7d", "replay --file order-17.jsonl"),
	}
	f.addTo(cmd)
	cmd.Flags().StringArrayVar(&files, "file", nil, "a `FILE` of exported events, or - for standard input; can be repeated")
	cmd.Flags().VarPF(&withSamples, "samples", "", "also use the code of the samples").NoOptDefVal = "all"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		q, err := f.query()
		if err != nil {
			return err
		}
		if (len(args) > 0 && len(files) > 0) || (f.given() && len(args)+len(files) > 0) {
			return limit.Refuse("give only one of an ID, --file and filters")
		}
		if a.codeless(withSamples) {
			a.say("This program has no code to run; pass --samples, or build your own on cli.Main.")
		}
		reg, cleanup, err := a.registry(ctx, withSamples)
		if err != nil {
			return err
		}
		defer cleanup()
		code := inside.Of(reg)
		if _, known := code.Orchestration(q.Name, code.DefaultVersion(q.Name)); q.Name != "" && !known {
			return fmt.Errorf("this program has no orchestration %q; check --name", q.Name)
		}
		if len(files) > 0 {
			return a.checkAll(code, a.exported(ctx, files))
		}
		return a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			if len(args) == 0 {
				return a.checkAll(code, stored(ctx, hub, q))
			}
			return a.checkAll(code, func(yield func([]history.Event, error) bool) { yield(wholeHistory(ctx, hub, args[0])) })
		})(cmd, args)
	}
	return cmd
}

func (a *app) exported(ctx context.Context, files []string) iter.Seq2[[]history.Event, error] {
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

func stored(ctx context.Context, hub *taskhub.Hub, q tracking.Query) iter.Seq2[[]history.Event, error] {
	if len(q.Statuses) == 0 {
		q.Statuses = []history.Status{history.Running, history.Suspended}
	}
	return func(yield func([]history.Event, error) bool) {
		for in, err := range hub.List(ctx, q, &taskhub.ListOptions{OmitPayloads: true}) {
			var events []history.Event
			if err == nil && !ids.IsEntity(in.ID) {
				events, err = wholeHistory(ctx, hub, in.ID)
			}
			if !errors.Is(err, taskhub.ErrNotFound) && !yield(events, err) {
				return
			}
		}
	}
}

func wholeHistory(ctx context.Context, hub *taskhub.Hub, id string) (events []history.Event, err error) {
	for e, err := range hub.History(ctx, id, nil) {
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, nil
}

// checkAll prints the histories that do not fit the code, or under --json all.
func (a *app) checkAll(code executor.Executor, histories iter.Seq2[[]history.Event, error]) error {
	checked, unfit := 0, 0
	for events, err := range histories {
		if err != nil {
			return err
		}
		start := replay.Start(events)
		if start.Kind == "" {
			continue // no code has run, so any fits
		}
		v := replayView{InstanceID: start.Target.InstanceID, Name: start.Name, Version: start.Version, OK: true}
		if err := replay.Check(code, events); err != nil {
			v.OK, v.Problem = false, err.Error()
			unfit++
		}
		checked++
		if a.json || !v.OK {
			if err := result(a, v, fmt.Sprintf("%s (%s): %s", v.InstanceID, v.Name, v.Problem)); err != nil {
				return err
			}
		}
	}
	if unfit > 0 {
		return fmt.Errorf("the code does not fit %d of %s; keep the code that they ran, behind ctx.Patched or as a version of its own", unfit, words.Plural(checked, "instance"))
	}
	a.say(words.Plural(checked, "instance") + " replayed; no mismatch")
	return nil
}
