// Package storage is the seam between the engine and its back ends. A back end
// stores, leases and delivers, and states its limits; it knows no orchestration rule.
//
// Unless a method says otherwise it is safe for concurrent use and safe to
// repeat, a write that has returned is durable, and after an error that is not
// one of the named ones the write may or may not have happened.
package storage

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"
	"unicode/utf16"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/tracking"
)

// The errors that the engine acts on, beside those of package tracking.
var (
	ErrNoHub = errors.New("hub does not exist")
	// ErrNoPlace comes together with ErrNoHub if the store can tell that the hub could not be created either.
	ErrNoPlace  = errors.New("the place of the hub does not exist")
	ErrClosed   = errors.New("hub is closed")
	ErrNoBlob   = errors.New("blob does not exist")
	ErrLockLost = errors.New("message is gone or locked by another reader")
)

// Store is a place where hubs are kept. It is opaque so that users can pass one
// around but need nothing from this package.
type Store struct {
	open Opener
	// traits is nil unless they are known before a hub is opened.
	traits *Traits
}

// Opener opens a hub, creating it first if the spec asks for that. Many may
// create the same hub at once: all get the winner's. Without Create it writes
// nothing and fails with ErrNoHub.
type Opener func(ctx context.Context, spec Spec) (*Hub, error)

// NewStore returns a store that opens hubs with open.
func NewStore(open Opener) Store { return Store{open: open} }

// WithTraits returns s with the traits that its hubs will have, so that options can be checked before one is created.
func WithTraits(s Store, traits Traits) Store {
	s.traits = &traits
	return s
}

// WithSpec returns a store that opens the hubs of s under a changed spec.
func WithSpec(s Store, change func(*Spec)) Store {
	changed := s
	changed.open = func(ctx context.Context, spec Spec) (*Hub, error) {
		change(&spec)
		return Open(ctx, s, spec)
	}
	return changed
}

// TraitsOf returns what was given to [WithTraits], or else traits that bound no option.
func TraitsOf(s Store) Traits {
	if s.traits == nil {
		return Traits{MaxDelay: math.MaxInt64}
	}
	return *s.traits
}

// Open opens a hub in s.
func Open(ctx context.Context, s Store, spec Spec) (*Hub, error) {
	if s.open == nil {
		return nil, errors.New("no storage was given; pass one such as sqlite.File(path)")
	}
	if spec.Telemetry == nil {
		spec.Telemetry = telemetry.Discard()
	}
	hub, err := s.open(ctx, spec)
	if err != nil {
		return nil, err
	}
	hub.Telemetry = spec.Telemetry
	return hub, nil
}

// Spec says which hub to open, and what to record if it is created.
type Spec struct {
	Info
	Create bool
	// PastFence opens a hub even if it has a fence, and has the handle ignore that.
	PastFence bool
	// Fence is what a hub that is created begins with. It needs PastFence.
	Fence Fence
	Log   *zap.Logger
	// Telemetry is told of every request. It may be nil.
	Telemetry *telemetry.Recorder
}

// A hub has this name and this many partitions unless its creator asks for others.
const (
	DefaultName       = "taskhub"
	DefaultPartitions = 4
)

// Info is fixed when a hub is created.
type Info struct {
	// Name compares without regard to case.
	Name       string
	Partitions int
	// CustomTracking says that the instances are in a store of the user's.
	CustomTracking bool
	CreatedAt      time.Time
}

// Hub is one open hub: a set of parts, so that any can be wrapped or replaced.
type Hub struct {
	Info
	// Location describes the store to a person. It holds no secret.
	Location       string
	Traits         Traits
	EnvelopeFormat EnvelopeFormat
	Queues         Queues
	Leases         Leases
	TimedLeases    TimedLeases
	Blobs          Blobs
	Board          Board
	Fences         Fences
	// MayLackCopies says that the queues hide messages, and that an earlier release or the Durable Task Framework has
	// created the hub or run on it. Those keep no copies of delayed messages; see package queue.
	MayLackCopies bool
	// Format is nil if no release that knows only format version 1 can have the hub open.
	Format Format
	// Folders is nil unless the back end may keep folders for its blobs.
	Folders Folders
	// File is nil unless the back end is one.
	File File
	// Database is nil unless the back end is one.
	Database Database
	// KeptResults is nil unless the back end is a database.
	KeptResults KeptResults
	// Notifier is nil unless the back end can wake other processes.
	Notifier Notifier
	// Signs is nil unless the back end can tell that a worker's process has ended.
	Signs Signs
	// Telemetry is that of the spec.
	Telemetry *telemetry.Recorder
	// A back end sets one of Tracking and Atomic. Where both are set, because
	// the user supplied a store, the instances are in Tracking.
	Tracking tracking.Store
	Atomic   Atomic
	// Completions is nil unless Atomic is set, and lists the instances that are in Atomic.
	Completions Completions
	// RowTimes is nil unless the back end has it for the rows that are in Tracking.
	RowTimes RowTimes
	// Encoding and Stored are set by package codec, and by no back end. See [Hub.AsStored].
	Encoding Encoding
	Stored   *Hub

	// Delete removes the hub and all that it holds. On handles that are still open,
	// Leases.List then fails with ErrNoHub, even if the hub is created again, and
	// from that call at the latest so do writes.
	Delete func(ctx context.Context) error
	// Close frees the handle. Calls made afterwards fail with ErrClosed.
	Close func() error

	// Skew, unless nil, returns how far the hub's time is ahead of this machine's clock. It is for a store that keeps
	// the time for all its processes, and lets one test have several clocks.
	Skew func() time.Duration
}

// Now returns the time for anything that is stored, or compared with what is. It is in whole microseconds, since a
// store may be unable to filter by a finer time.
func (h *Hub) Now() time.Time {
	return ids.Now().Add(h.skew())
}

// Until returns how long it takes for [Hub.Now] to reach t. It counts the part of a microsecond that Now leaves out, so
// on a fake clock a wait of that length ends at exactly that moment.
func (h *Hub) Until(t time.Time) time.Duration {
	reached := t.Add(time.Microsecond - 1).Truncate(time.Microsecond)
	return reached.Sub(time.Now().Add(h.skew()))
}

func (h *Hub) skew() time.Duration {
	if h.Skew == nil {
		return 0
	}
	return h.Skew().Truncate(time.Microsecond)
}

// Traits are a back end's limits, and the timings that suit it.
type Traits struct {
	// MessageBytes and PayloadBytes are the sizes past which a queue message and
	// a tracked payload go to a blob.
	MessageBytes, PayloadBytes int
	// PayloadUnits, unless zero, bounds a tracked payload in UTF-16 code units too.
	PayloadUnits int
	// ReceiveBatch is the most messages that one receive returns.
	ReceiveBatch int
	// PeekLimit, unless zero, says that Peek and Gauge see only messages that can be
	// received, and no more than so many.
	PeekLimit int
	// Sorts says that the queues choose which messages to deliver, as order.go describes. Otherwise each queue is one
	// line, first come first served.
	Sorts bool
	// ControlLocksYield says that a reader of a control queue takes the messages that another has locked.
	ControlLocksYield bool
	// ReceiptsChange says that each update of a message is a request of its own, which replaces the receipt.
	ReceiptsChange bool
	// BillsRequests says that each request costs money, so that a short pause is better than a poll that finds nothing.
	BillsRequests bool
	// MaxDelay is the longest that a message can be hidden at a time.
	MaxDelay time.Duration
	// DelayStep, unless zero, is the unit to which delays and locks are rounded up.
	DelayStep time.Duration
	// FenceDelay is how long a handle that is open may go on writing after its hub has got a fence.
	FenceDelay time.Duration
	// MinTimedLease and MaxTimedLease, unless zero, bound the time for which a timed lease can be taken.
	MinTimedLease, MaxTimedLease time.Duration
	// The defaults of the options of the same names.
	LeaseDuration, LockDuration, MaxPollInterval time.Duration
}

// TimedLeaseDuration returns the nearest duration to d for which a timed lease can be taken.
func (t Traits) TimedLeaseDuration(d time.Duration) time.Duration {
	longest := cmp.Or(t.MaxTimedLease, d)
	return min(max(d, t.MinTimedLease), longest)
}

// Holds reports whether a payload is small enough to be tracked as it is.
func (t Traits) Holds(text string) bool {
	return len(text) <= t.PayloadBytes && (t.PayloadUnits == 0 || Units(text) <= t.PayloadUnits)
}

// Units returns the length of text in UTF-16 code units.
func Units(text string) (n int) {
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

// Round returns the delay that the back end makes of d.
func (t Traits) Round(d time.Duration) time.Duration {
	if t.DelayStep == 0 {
		return d
	}
	return (d + t.DelayStep - 1).Truncate(t.DelayStep)
}
