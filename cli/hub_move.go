package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/session/move"
	"github.com/taskhub-go/durable/taskhub"
)

// moveFlags are those of 'hub move'.
type moveFlags struct {
	to          string
	options     taskhub.MoveOptions
	undo, force bool
}

func (a *app) hubMoveCommand() *cobra.Command {
	var f moveFlags
	cmd := &cobra.Command{
		Use:   "move",
		Short: "Move the hub, with its live instances, to another store or partition count",
		Long: `Move the hub, with all that it holds, to another store, name or partition count.
Stop the workers first, and afterwards start them on the new hub.

The hub keeps its data in the old place, but tells whoever opens it there that it has
moved. The new hub opens only once it is complete and checked. If the command is cut
off, run it again, or run it with --undo.

With --encryption-key, all that is moved is encrypted under the first key.`,
		Example: a.examples(
			"hub move --store shop.db --to postgres://shop@db/shop --dry-run",
			"hub move --store shop.db --to postgres://shop@db/shop --partitions 16",
			"hub move --hub orders --to-hub orders2 --partitions 16",
			"hub move --store shop.db --to postgres://shop@db/shop --undo"),
		Args:    argsFromUse,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return f.check(cmd) },
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.moveOrUndo(cmd.Context(), f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "", "the `STORE` to move to, written as for --store (default: the same store)")
	flags.StringVar(&f.options.TargetName, "to-hub", "", "the `NAME` of the new hub (default: the same name)")
	flags.IntVar(&f.options.TargetPartitions, "partitions", 0,
		"`N` control queues for the new hub, 1 to 64 (default: as many)")
	flags.BoolVar(&f.options.DryRun, "dry-run", false, "read the whole hub and check the target, and change nothing")
	flags.BoolVar(&f.options.DropHidden, "drop-hidden", false,
		"from Azure, leave behind the hidden messages that may be delayed signals of release 1.0")
	flags.BoolVar(&f.undo, "undo", false, "let the hub run again after a move that was cut off, and delete the copy")
	flags.BoolVar(&f.force, "force", false, "with --undo, go back although the new hub has run; delete that one first")
	return cmd
}

func (f *moveFlags) check(cmd *cobra.Command) error {
	switch {
	case f.to == "" && f.options.TargetName == "":
		return refusef("the hub needs a place to move to; give --to, --to-hub or both")
	case cmd.Flags().Changed("partitions") && f.options.TargetPartitions == 0:
		return refusef("the partition count is 0; use 1 to %d", limit.Partitions)
	case f.undo && f.options.DryRun:
		return refusef("an undo has no dry run; give --undo or --dry-run")
	case f.force && !f.undo:
		return refusef("--force is only for an undo; give --undo too, or leave it out")
	default:
		return nil
	}
}

func (a *app) moveOrUndo(ctx context.Context, f moveFlags) error {
	from, fromErr := a.storage()
	to, toErr := a.storageAt("--to", cmp.Or(f.to, a.store), "")
	codec, codecErr := a.codec()
	custom, trackingErr := a.openTracking(ctx)
	if err := cmp.Or(fromErr, toErr, codecErr, trackingErr); err != nil {
		return err
	}
	o := f.options
	o.Hub = taskhub.Options{Name: a.hub, Logger: a.log, Codec: codec, Tracking: custom}
	var err error
	if f.undo {
		err = a.undoMove(ctx, from, to, taskhub.UndoMoveOptions{Hub: o.Hub, TargetName: o.TargetName, Force: f.force})
	} else {
		err = a.move(ctx, from, to, o)
	}
	if errors.Is(err, taskhub.ErrNoHub) {
		return fmt.Errorf("%w; check --store and --hub", err)
	}
	return err
}

func (a *app) undoMove(ctx context.Context, from, to taskhub.Storage, o taskhub.UndoMoveOptions) error {
	undone, err := taskhub.UndoMove(ctx, from, to, &o)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("The move is undone, and hub %s can run again.", a.hub)
	if !undone {
		text = fmt.Sprintf("Hub %s has no move to undo, and can run.", a.hub)
	}
	return printResult(a, map[string]bool{"undone": undone}, text)
}

func (a *app) move(ctx context.Context, from, to taskhub.Storage, o taskhub.MoveOptions) error {
	stages := stageProgress{app: a}
	o.OnProgress = stages.show
	report, err := taskhub.Move(ctx, from, to, &o)
	stages.end()
	if ctx.Err() != nil && err != nil && !o.DryRun {
		a.say("The move was cut off. Nothing is lost, but the hub may be closed until you run the command again, " +
			"or run it with --undo.")
	}
	if err != nil {
		return err
	}
	v := viewMove(report, o.DryRun)
	return printResult(a, v, v.String())
}

// stageProgress shows each stage of a move as a progress of its own.
type stageProgress struct {
	app  *app
	last taskhub.MoveProgress
	bar  *progress
}

func (s *stageProgress) show(p taskhub.MoveProgress) {
	if s.bar == nil || p.Stage != s.last.Stage || p.Done < s.last.Done {
		s.end()
		title := p.Stage
		if p.Stage == string(move.Waiting) {
			title = "Waiting for Azure's clients and hidden messages, in seconds"
		}
		s.bar = s.app.progress(title, cmp.Or(p.Total, unknownTotal))
		s.last.Done = 0
		if p.Total == 0 && !isTerminal(s.app.stderr) {
			s.app.say(p.Stage + "…")
		}
	}
	s.bar.add(p.Done - s.last.Done)
	s.last = p
}

func (s *stageProgress) end() {
	if s.bar != nil {
		s.bar.end()
	}
}

//json:label cli/move
type moveView struct {
	DryRun      bool   `json:"dryRun"`
	Name        string `json:"name"`
	Store       string `json:"store,omitzero"`
	Partitions  int    `json:"partitions"`
	WasCopied   bool   `json:"wasCopied"`
	Instances   int    `json:"instances"`
	Live        int    `json:"live"`
	Entities    int    `json:"entities"`
	Schedules   int    `json:"schedules"`
	LimitKeys   int    `json:"limitKeys"`
	Messages    int    `json:"messages"`
	DeadLetters int    `json:"deadLetters"`
	Blobs       int    `json:"blobs"`
	Dropped     int    `json:"dropped"`
}

func viewMove(r taskhub.MoveReport, dryRun bool) moveView {
	return moveView{
		DryRun:      dryRun,
		Name:        r.Name,
		Store:       r.Location,
		Partitions:  r.Partitions,
		WasCopied:   r.WasCopied,
		Instances:   r.Instances,
		Live:        r.Live,
		Entities:    r.Entities,
		Schedules:   r.Schedules,
		LimitKeys:   r.LimitKeys,
		Messages:    r.Messages,
		DeadLetters: r.DeadLetters,
		Blobs:       r.Blobs,
		Dropped:     r.Dropped,
	}
}

func (v moveView) String() string {
	fields := []field{{"Hub", v.Name}, {"Store", v.Store}, {"Partitions", fmt.Sprint(v.Partitions)}}
	if !v.WasCopied {
		fields = append(fields, []field{
			{"Instances", fmt.Sprintf("%d (%d live)", v.Instances, v.Live)},
			{"Entities", fmt.Sprint(v.Entities)},
			{"Schedules", fmt.Sprint(v.Schedules)},
			{"Keys of limits", fmt.Sprint(v.LimitKeys)},
			{"Messages", fmt.Sprint(v.Messages)},
			{"Dead letters", fmt.Sprint(v.DeadLetters)},
			{"Blobs", fmt.Sprint(v.Blobs)},
		}...)
	}
	if v.Dropped > 0 {
		left := words.Plural(v.Dropped, "hidden message") + " that no instance waits for"
		fields = append(fields, field{"Left behind", left})
	}
	return formatFields(fields) + "\n" + v.outcome()
}

func (v moveView) outcome() string {
	switch {
	case v.DryRun && v.WasCopied:
		return "An earlier run has copied the hub. This dry run has changed nothing."
	case v.DryRun:
		return "The hub can be moved. This dry run has changed nothing."
	case v.WasCopied:
		return "An earlier run has copied the hub, and the move is finished. Start the workers on the new hub."
	default:
		return "The hub has moved. Start the workers on the new hub."
	}
}
