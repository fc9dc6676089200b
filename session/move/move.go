package move

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/headroom"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/tracking"
)

// Config describes a move. Both hubs must be opened past their fences.
type Config struct {
	Source *commit.Store
	// TargetName is the name of the target hub.
	TargetName string
	// OpenTarget opens the target. With a fence it creates a missing target with so many partitions, and without one it
	// fails with storage.ErrNoHub. The caller of this package closes all that it has opened.
	OpenTarget func(ctx context.Context, create storage.Fence, partitions int) (*commit.Store, error)
	// Partitions is the number that the target must have, or zero if any will do.
	Partitions int
	// HasCodec says that both hubs are opened with one.
	HasCodec bool
	DryRun   bool
	// DropHidden lets the move leave behind the hidden messages that it cannot account for.
	DropHidden bool
	// OnProgress is called one call at a time. A total of zero is not known.
	OnProgress func(stage Stage, done, total int)
}

// Stage is a part of a move that takes time.
type Stage string

// These are the stages, in their order. Waiting counts seconds, and the others count records, messages and blobs.
const (
	Checking  Stage = "Checking"
	Waiting   Stage = "Waiting"
	Copying   Stage = "Copying"
	Verifying Stage = "Verifying"
)

// Report says what a move has carried, or would carry.
type Report struct {
	Counts
	// Location describes the target. It is empty after a dry run that has found no hub there.
	Location string
	// Partitions is the target's number.
	Partitions int
	// WasCopied says that an earlier run has made the copy, so this one has counted nothing.
	WasCopied bool
}

// mover is one run of a move or of an undo.
type mover struct {
	Config
	// fence is that of the source, as this run has last read or written it.
	fence storage.Fence
}

func newMover(ctx context.Context, cfg Config) (*mover, error) {
	fence, err := cfg.Source.Hub.Fences.Read(ctx)
	if err != nil {
		return nil, err
	}
	if fence.State != "" && !fence.IsOfSource() {
		return nil, &storage.FencedError{Fence: fence}
	}
	return &mover{Config: cfg, fence: fence}, nil
}

// Run moves a hub, or goes on with a move that was cut off. After an error that matches limit.ErrInvalid or
// codec.ErrNoKey, the source runs as before if it did so when Run was called.
func Run(ctx context.Context, cfg Config) (Report, error) {
	headroom.Heap()
	m, err := newMover(ctx, cfg)
	if err != nil {
		return Report{}, err
	}
	if m.fence.State == storage.Copied || m.fence.State == storage.Moved {
		return m.resumeAfterCopy(ctx)
	}
	report, err := m.check(ctx)
	if err != nil || m.DryRun {
		return report, err
	}

	report, err = m.copyAndOpen(ctx, report.total())
	switch {
	case err == nil:
		return report, nil
	case isRefusal(err) && m.fence.State == storage.Leaving:
		if undoErr := m.undoBeforeCommit(ctx); undoErr != nil {
			const format = "%s; undoing the move has failed too, so undo it again: %w"
			return Report{}, fmt.Errorf(format, err.Error(), undoErr)
		}
		return Report{}, err
	default:
		return Report{}, fmt.Errorf("%w; nothing is lost, but the hub may stay closed until you run the move again "+
			"or undo it", err)
	}
}

func isRefusal(err error) bool {
	return errors.Is(err, limit.ErrInvalid) || errors.Is(err, codec.ErrNoKey)
}

// check is step 1.
func (m *mover) check(ctx context.Context) (Report, error) {
	source := m.Source.Hub
	if err := m.refuseIfEncrypted(ctx, source); err != nil {
		return Report{}, err
	}
	if m.fence.State == "" {
		if err := refuseLiveWorkers(ctx, source, "the hub"); err != nil {
			return Report{}, err
		}
	}
	report, err := m.checkTarget(ctx)
	if err != nil {
		return Report{}, err
	}
	report.Counts, err = m.readAll(ctx)
	if errors.Is(err, errHidden) {
		// Most such messages are only locked, or left for a later try.
		if err := m.wait(ctx, time.Now().Add(longestHiding)); err != nil {
			return Report{}, err
		}
		report.Counts, err = m.readAll(ctx)
	}
	return report, err
}

// refuseIfEncrypted fails if a hub is encrypted and the move has no codec.
func (m *mover) refuseIfEncrypted(ctx context.Context, hub *storage.Hub) error {
	if m.HasCodec {
		return nil
	}
	return hub.AdmitWrite(ctx) // Without a codec this only reads.
}

// readAll goes through the source as a copy would, and changes nothing.
func (m *mover) readAll(ctx context.Context) (Counts, error) {
	p := m.newPass(nil, Checking, 0)
	err := p.run(ctx)
	return p.counts, err
}

// copyAndOpen takes the steps from 2 on. Total is the number of things to copy.
func (m *mover) copyAndOpen(ctx context.Context, total int) (Report, error) {
	if err := m.beginAttempt(ctx); err != nil {
		return Report{}, err
	}
	fencedAt := time.Now()
	target, err := m.prepareTarget(ctx)
	if err != nil {
		return Report{}, err
	}
	if err := m.awaitQuietSource(ctx, fencedAt); err != nil {
		return Report{}, err
	}

	p := m.newPass(newWriter(target), Copying, total)
	if err := p.run(ctx); err != nil {
		return Report{}, err
	}
	if err := p.verify(ctx); err != nil {
		return Report{}, err
	}
	if err := m.setFence(ctx, m.fence.In(storage.Copied)); err != nil {
		return Report{}, err
	}
	report := Report{Counts: p.counts, Location: target.Hub.Location, Partitions: target.Hub.Partitions}
	return report, m.openTarget(ctx, target.Hub, m.arrivingFence())
}

// beginAttempt is step 2.
func (m *mover) beginAttempt(ctx context.Context) error {
	next := m.fence // It names the target of the attempt before, which is yet to be deleted.
	if next.State == "" {
		next = storage.Fence{State: storage.Leaving, Move: ids.New(), Hub: m.TargetName}
	}
	next.Attempt = ids.New()
	return m.setFence(ctx, next)
}

// openTarget takes steps 6 and 7. Arriving is the fence that the target has.
func (m *mover) openTarget(ctx context.Context, target *storage.Hub, arriving storage.Fence) error {
	if err := swapFence(ctx, target, arriving, storage.Fence{}); err != nil {
		return err
	}
	return m.setFence(ctx, m.fence.In(storage.Moved))
}

// resumeAfterCopy finishes a move that has passed its commit point.
func (m *mover) resumeAfterCopy(ctx context.Context) (Report, error) {
	target, fence, err := m.findTarget(ctx)
	if err != nil {
		return Report{}, err
	}
	// A target that is itself the source of a move has opened too.
	hasOpened := target != nil && (fence.State == "" || fence.IsOfSource()) && m.isRecordedTarget(target.Hub)
	switch {
	case m.isOfThisAttempt(fence, storage.Abandoned):
		return Report{}, limit.Refuse("an undo of this move was cut off; undo the move again first")
	case !hasOpened && !m.isOfThisAttempt(fence, storage.Arriving):
		return Report{}, fmt.Errorf("%w: it has been copied to %s, which is not the target that was given; "+
			"give that one", storage.ErrMoved, m.fence.Other())
	case m.Partitions != 0 && m.Partitions != target.Hub.Partitions:
		return Report{}, limit.Refuse(fmt.Sprintf("it has been copied already, with %d partitions; "+
			"leave the count out, and afterwards move the new hub to change it", target.Hub.Partitions))
	}

	report := Report{Location: target.Hub.Location, Partitions: target.Hub.Partitions, WasCopied: true}
	switch {
	case m.DryRun:
		return report, nil
	case hasOpened:
		return report, m.setFence(ctx, m.fence.In(storage.Moved))
	default:
		return report, m.openTarget(ctx, target.Hub, fence)
	}
}

// arrivingFence returns the fence that the target of this attempt has until it opens.
func (m *mover) arrivingFence() storage.Fence {
	source := m.Source.Hub
	return storage.Fence{
		State:    storage.Arriving,
		Move:     m.fence.Move,
		Attempt:  m.fence.Attempt,
		Hub:      source.Name,
		Location: source.Location,
	}
}

// isOfThisAttempt reports whether a target's fence is in a state, and is of the attempt that the source records. It
// ignores the location in the fence, since this run may reach the source by another address.
func (m *mover) isOfThisAttempt(fence storage.Fence, state storage.FenceState) bool {
	return fence.State == state && fence.Attempt == m.fence.Attempt
}

func (m *mover) isRecordedTarget(hub *storage.Hub) bool {
	return strings.EqualFold(hub.Name, m.fence.Hub) && hub.Location == m.fence.Location
}

// setFence replaces the fence of the source.
func (m *mover) setFence(ctx context.Context, next storage.Fence) error {
	if err := swapFence(ctx, m.Source.Hub, m.fence, next); err != nil {
		return err
	}
	m.fence = next
	return nil
}

var errRival = errors.New("another move or undo of this hub has come in between")

// checkOwnFence fails if another move or undo has replaced the fence of the source.
func (m *mover) checkOwnFence(ctx context.Context) error {
	current, err := m.Source.Hub.Fences.Read(ctx)
	if err == nil && current != m.fence {
		return errRival
	}
	return err
}

func swapFence(ctx context.Context, hub *storage.Hub, old, next storage.Fence) error {
	err := hub.Fences.Swap(ctx, old, next)
	if errors.Is(err, tracking.ErrConflict) {
		return errRival
	}
	return err
}

// wait sleeps until a time, and reports its progress every second.
func (m *mover) wait(ctx context.Context, until time.Time) error {
	total := int((time.Until(until) + time.Second - 1) / time.Second)
	for done := range total {
		if err := poll.Sleep(ctx, time.Second); err != nil {
			return err
		}
		m.OnProgress(Waiting, done+1, total)
	}
	return nil
}
