package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/move"
)

// MoveOptions configures [Move].
type MoveOptions struct {
	// Hub is as for [Open], and names the hub to move. The target is opened with the same options, but for its name
	// and its partitions. With a Codec, all that is moved is encoded anew, what was stored in clear too.
	Hub Options
	// TargetName is the hub's name in its new place. By default the hub keeps its name.
	TargetName string
	// TargetPartitions is the number of partitions there, from 1 to 64. By default a new target has as many as the hub.
	TargetPartitions int
	// DryRun reads the whole hub and checks the target, and changes nothing.
	DryRun bool
	// DropHidden is for a hub on Azure that release 1.0 has used. Azure does not show a message before it is due, and
	// that release kept no copies of its delayed signals. So Move refuses hidden messages that nothing accounts for,
	// unless this is set.
	DropHidden bool
	// OnProgress is called one call at a time, and must be quick.
	OnProgress func(MoveProgress)

	_ growing
}

// MoveProgress says how far a move has got.
type MoveProgress struct {
	// Stage is a word for a person, such as "Copying".
	Stage string
	// Done counts from zero in each stage. Total is zero if it is not known.
	Done, Total int
}

// MoveReport says what [Move] has carried, or on a dry run would carry.
type MoveReport struct {
	// Name, Location and Partitions describe the target. A dry run knows the Location only of a hub that exists.
	Name, Location string
	Partitions     int
	// WasCopied says that an earlier run has copied the hub. The counts are then zero.
	WasCopied bool
	// Instances counts the orchestrations, and Live those of them that have not finished.
	Instances, Live int
	// LimitKeys counts the keys of limits that have been in use.
	Entities, Schedules, LimitKeys int
	// Messages includes timers and activities. Blobs hold large payloads, replies, streams and progress.
	Messages, DeadLetters, Blobs int
	// Dropped counts the messages that Azure hides and that nothing accounts for, such as the timers of purged
	// instances. They are left behind.
	Dropped int
}

// Move moves a hub, with its live instances, to another store, name or number of partitions. The hub's workers must be
// stopped, and the target must be missing or empty.
//
// The hub keeps its data in the old place, but fails there with [ErrMoved] from now on. The target opens once it is
// complete and checked, so the two never both run. If Move is cut off, call it again, or call [UndoMove]. An error that
// matches [ErrInvalid] or [ErrNoKey] says what cannot be carried, and leaves the hub as it was before the call.
func Move(ctx context.Context, from, to Storage, options *MoveOptions) (MoveReport, error) {
	o := orZero(options)
	var report move.Report
	err := withMove(ctx, from, to, o, func(cfg move.Config) (err error) {
		report, err = move.Run(ctx, cfg)
		return err
	})
	if err != nil {
		return MoveReport{}, fmt.Errorf("move hub %s: %w", o.sourceName(), err)
	}
	return MoveReport{
		Name:        o.targetName(),
		Location:    report.Location,
		Partitions:  report.Partitions,
		WasCopied:   report.WasCopied,
		Instances:   report.Instances,
		Live:        report.Live,
		Entities:    report.Entities,
		Schedules:   report.Schedules,
		LimitKeys:   report.LimitKeys,
		Messages:    report.Messages,
		DeadLetters: report.DeadLetters,
		Blobs:       report.Blobs,
		Dropped:     report.Dropped,
	}, nil
}

// UndoMoveOptions configures [UndoMove].
type UndoMoveOptions struct {
	// Hub is as for [Open], and names the hub that was to move.
	Hub Options
	// TargetName is as it was in [MoveOptions].
	TargetName string
	// Force undoes a move whose target has opened, and has been deleted since. The hub then goes on from where it was
	// before the move, so whatever has run in the target runs again. A target that exists is never forced.
	Force bool

	_ growing
}

// UndoMove lets a hub run again whose move was cut off, and deletes the unfinished target. It refuses once the target
// has opened. It reports false if there was no move to undo, and can be called again if it is cut off itself.
func UndoMove(ctx context.Context, from, to Storage, options *UndoMoveOptions) (undone bool, _ error) {
	o := orZero(options)
	moveOptions := MoveOptions{Hub: o.Hub, TargetName: o.TargetName}
	err := withMove(ctx, from, to, moveOptions, func(cfg move.Config) (err error) {
		undone, err = move.Undo(ctx, cfg, o.Force)
		return err
	})
	if err != nil {
		return false, fmt.Errorf("undo the move of hub %s: %w", moveOptions.sourceName(), err)
	}
	return undone, nil
}

// DeleteMoved deletes what a move has left closed: the hub in its old place, or a target that has never opened.
// The options are as for [Open].
func DeleteMoved(ctx context.Context, s Storage, options *Options) error {
	o := orZero(options)
	hub, err := openPastFence(ctx, s, o, storage.Fence{})
	if err == nil {
		err = errors.Join(move.Delete(ctx, hub.store), hub.Close())
	}
	if err != nil {
		return fmt.Errorf("delete hub %s: %w", cmp.Or(o.Name, storage.DefaultName), err)
	}
	return nil
}

func (o MoveOptions) sourceName() string { return cmp.Or(o.Hub.Name, storage.DefaultName) }

func (o MoveOptions) targetName() string { return cmp.Or(o.TargetName, o.sourceName()) }

// withMove opens the source, calls do, and closes every hub that has been opened.
func withMove(ctx context.Context, from, to Storage, o MoveOptions, do func(move.Config) error) error {
	if o.Hub.Tracking != nil {
		return limit.Refuse("its instances are in a custom tracking store, which a move cannot fence; " +
			"only a hub that keeps its own instances can be moved")
	}
	if err := limit.CheckHub(o.targetName(), o.TargetPartitions); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	source, err := openPastFence(ctx, from, o.Hub, storage.Fence{})
	if err != nil {
		return err
	}
	opened := []*Hub{source}
	defer func() {
		for _, hub := range opened {
			if err := hub.Close(); err != nil {
				hub.log.Warn("cannot close the hub", zap.Error(err))
			}
		}
	}()

	openTarget := func(ctx context.Context, create storage.Fence, partitions int) (*commit.Store, error) {
		targetOptions := o.Hub
		targetOptions.Name = o.targetName()
		targetOptions.Partitions = 0 // An empty hub that exists may have any number.
		target, err := openPastFence(ctx, creatingWith(to, partitions), targetOptions, create)
		if err != nil {
			return nil, err
		}
		opened = append(opened, target)
		return target.instances, nil
	}
	return do(move.Config{
		Source:     source.instances,
		TargetName: o.targetName(),
		OpenTarget: openTarget,
		Partitions: o.TargetPartitions,
		HasCodec:   o.Hub.Codec != nil,
		DryRun:     o.DryRun,
		DropHidden: o.DropHidden,
		OnProgress: o.reportProgress,
	})
}

func (o MoveOptions) reportProgress(stage move.Stage, done, total int) {
	if o.OnProgress != nil {
		o.OnProgress(MoveProgress{Stage: string(stage), Done: done, Total: total})
	}
}

// openPastFence opens a hub whatever its fence. It creates a missing hub only if it is given a fence for that.
func openPastFence(ctx context.Context, s Storage, o Options, create storage.Fence) (*Hub, error) {
	o.MustExist = create.State == ""
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	return open(ctx, storage.WithSpec(s, func(spec *storage.Spec) {
		spec.PastFence = true
		spec.Fence = create
	}), o)
}

// creatingWith returns a store that gives a new hub so many partitions.
func creatingWith(s Storage, partitions int) Storage {
	return storage.WithSpec(s, func(spec *storage.Spec) { spec.Partitions = partitions })
}
