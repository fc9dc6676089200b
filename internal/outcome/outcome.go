// Package outcome holds the refusals that depend on the state of an instance.
// The engine makes them, and package taskhub gives them to users.
package outcome

import (
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/tracking"
)

// The refusals.
var (
	ErrExists        = errors.New("instance already exists")
	ErrNotFound      = errors.New("not found")
	ErrFinished      = errors.New("instance has finished")
	ErrLive          = errors.New("instance has not finished")
	ErrNotRewindable = errors.New("instance cannot be rewound")
	ErrNotResettable = errors.New("instance cannot be reset")
	ErrBusy          = errors.New("instance has too many requests")
	ErrNoReply       = errors.New("request has no reply")
)

// ErrNoInstance is ErrNotFound for an instance.
var ErrNoInstance = fmt.Errorf("instance %w", ErrNotFound)

// ErrNoSchedule is ErrNotFound for a schedule.
var ErrNoSchedule = fmt.Errorf("%w; list the schedules to see their names", ErrNotFound)

// ErrReplaced is ErrNotFound for a run that a client has been following.
var ErrReplaced = fmt.Errorf("the run was replaced by a later one: %w", ErrNotFound)

// RewindStopped starts the reason of a stall that a forced rewind ends.
const RewindStopped = "its rewind has stopped: "

// Exists is ErrExists with the instance that is in the way.
type Exists struct {
	Instance tracking.Instance
	// SameKey says that an earlier start with the caller's key has made the instance.
	SameKey bool
}

func (e *Exists) Error() string {
	return fmt.Sprintf("%v (%s, %s)", ErrExists, e.Instance.Name, e.Instance.Status)
}

func (e *Exists) Unwrap() error { return ErrExists }
