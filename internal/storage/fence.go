package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/tracking"
)

// Fences keeps the fence of a hub.
//
// While a hub has a fence, it opens only with Spec.PastFence. On any other handle, Leases.List then fails with a
// *FencedError at once, and so does every write once Traits.FenceDelay has passed. Reads fail soon after that.
type Fences interface {
	// Read returns the zero Fence if the hub has none.
	Read(ctx context.Context) (Fence, error)
	// Swap replaces the fence, and moves the hub to LatestFormat, so that no earlier release opens it.
	// It fails with tracking.ErrConflict unless old is the stored fence.
	Swap(ctx context.Context, old, next Fence) error
}

// FenceState says how far the move of a hub has come.
type FenceState string

// Package session/move has the protocol in which these states follow each other.
const (
	// Leaving marks a source that is being copied.
	Leaving FenceState = "leaving"
	// Copied marks a source whose target is complete, and may have opened.
	Copied FenceState = "copied"
	// Moved marks a source whose target has opened.
	Moved FenceState = "moved"
	// Arriving marks a target that has not opened yet.
	Arriving FenceState = "arriving"
	// Abandoned marks a target that will never open.
	Abandoned FenceState = "abandoned"
)

// Fence keeps a hub from running during a move, and the source of a move for good. The zero Fence stands for none.
//
//json:label stored/fence
type Fence struct {
	State FenceState `json:"state"`
	// Move is the same on the source and on the target. Attempt is new for each run of that move.
	Move    string `json:"move"`
	Attempt string `json:"attempt"`
	// Hub and Location name the other hub of the move. A source has no Location before its target is created.
	Hub      string `json:"hub"`
	Location string `json:"location,omitzero"`
}

// IsOfSource reports whether the fence is that of a hub which is moved, and not that of a target.
func (f Fence) IsOfSource() bool { return f.State == Leaving || f.State == Copied || f.State == Moved }

// In returns the fence in another state.
func (f Fence) In(state FenceState) Fence {
	f.State = state
	return f
}

// Text returns the stored form of a fence, which is empty for none. Equal fences have equal texts.
func (f Fence) Text() string {
	if f.State == "" {
		return ""
	}
	text, _ := json.Marshal(f) // Strings always encode.
	return string(text)
}

// ParseFence is the inverse of [Fence.Text].
func ParseFence(text string) (f Fence, _ error) {
	if text == "" {
		return Fence{}, nil
	}
	if err := json.Unmarshal([]byte(text), &f); err != nil {
		return Fence{}, fmt.Errorf("%w: the record of the hub's move: %w", tracking.ErrCorrupt, err)
	}
	if f.State == "" {
		return Fence{}, fmt.Errorf("%w: the record of the hub's move has no state", tracking.ErrCorrupt)
	}
	return f, nil
}

// CheckFence returns a *FencedError if the stored text is that of a fence.
func CheckFence(text string) error {
	fence, err := ParseFence(text)
	if err != nil || fence.State == "" {
		return err
	}
	return &FencedError{fence}
}

// ErrMoved matches every [FencedError].
var ErrMoved = errors.New("hub has moved, or is being moved")

// FencedError refuses a call on a hub that has a fence.
type FencedError struct{ Fence Fence }

// Is reports whether target is [ErrMoved].
func (e *FencedError) Is(target error) bool { return target == ErrMoved }

func (e *FencedError) Error() string {
	const remedy = "if the move was cut off, run it again or undo it"
	switch f := e.Fence; f.State {
	case Moved:
		return fmt.Sprintf("the hub has moved, and is now %s; use that one", f.Other())
	case Leaving, Copied:
		return fmt.Sprintf("the hub is being moved, to become %s; %s", f.Other(), remedy)
	default:
		return fmt.Sprintf("the hub is the target of a move from %s, which has not finished; %s, "+
			"and if that move has been given up, delete this copy", f.Other(), remedy)
	}
}

// Other describes the other hub of the move for a person.
func (f Fence) Other() string {
	if f.Location == "" {
		return "hub " + f.Hub + " in another place"
	}
	return "hub " + f.Hub + " at " + f.Location
}

// KeptResults is the results that a [Database] keeps for activities which have committed writes of their own.
type KeptResults interface {
	// List returns at most limit results that come after one, which is zero for the first page. A page also ends
	// after a few megabytes, so only an empty one shows the end.
	List(ctx context.Context, after KeptResult, limit int) ([]KeptResult, error)
	// Put stores results that no work item is waiting to report.
	Put(ctx context.Context, results []KeptResult) error
}

// KeptResult is the result of one activity. Key is the activity's idempotency key.
type KeptResult struct {
	Instance, Key string
	Result        []byte
	// Unreported says that the activity's work item still exists, so the instance has not had the result.
	Unreported bool
}
