package tracking

import (
	"time"

	"github.com/taskhub-go/durable/history"
)

// Instance is the status of one orchestration or entity. Times are UTC, in whole
// microseconds. An entity's ID starts with @, and its Input is its state. It is
// Running while it has state, a lock or work waiting, and Completed otherwise.
//
// Later releases add fields, so a store should keep its JSON form, and copy
// into columns of its own only what it needs for queries.
//
//json:label stored/instance
type Instance struct {
	ID      string         `json:"id,omitzero"`
	Name    string         `json:"name,omitzero"`
	Version string         `json:"version,omitzero"`
	Status  history.Status `json:"status,omitzero"`
	// Stalled says why a live instance cannot advance. It is empty while all is well.
	Stalled string `json:"stalled,omitzero"`
	// CancelRequested says that the instance has been asked to cancel.
	CancelRequested bool `json:"cancelRequested,omitzero"`
	// LockedBy is the instance that has an entity's lock. Backlog counts the
	// messages that an entity has taken in and not got to yet.
	LockedBy string `json:"lockedBy,omitzero"`
	Backlog  int    `json:"backlog,omitzero"`
	// Unread counts the events and requests that have reached an orchestration and that its code has not taken,
	// under at most 100 names. That of a request has "request " in front. Their values are in its history.
	Unread map[string]int `json:"unread,omitzero"`
	// Requests counts the requests that have reached an orchestration and have no reply.
	Requests int `json:"requests,omitzero"`

	// Incarnation identifies the run, and changes when the ID is reused. ExecutionID also changes on continue-as-new.
	// An instance that the Durable Task Framework wrote last has no Incarnation.
	Incarnation string `json:"incarnation,omitzero"`
	ExecutionID string `json:"executionId,omitzero"`

	Input history.Payload `json:"input,omitzero"`
	// Output is the result, or for a terminated instance the reason as plain text.
	Output       history.Payload  `json:"output,omitzero"`
	CustomStatus history.Payload  `json:"customStatus,omitzero"`
	Failure      *history.Failure `json:"failure,omitzero"`

	Tags   map[string]string `json:"tags,omitzero"`
	Parent *history.Parent   `json:"parent,omitzero"`

	// Priority is that of the instance's steps, unless they have their own.
	Priority int `json:"priority,omitzero"`
	// Limit is the key under which the instance needs a place before it runs, or nil.
	Limit *history.LimitKey `json:"limit,omitzero"`
	// TimeLimit is nil unless the instance has one.
	TimeLimit *TimeLimit `json:"timeLimit,omitzero"`
	// Queue is that of the instance's activities, unless they name their own. It is empty for the default queue.
	Queue string `json:"queue,omitzero"`
	// Scheduled is nil unless the instance stands for a time of a schedule.
	Scheduled *history.Scheduled `json:"scheduled,omitzero"`
	// Origin is nil unless the instance is a restart of another under a new ID, or a copy that a reset has made.
	Origin *history.Origin `json:"origin,omitzero"`

	CreatedAt time.Time `json:"createdAt,omitzero"`
	// StartAt is the time before which the instance does not run, if one was asked for.
	StartAt    time.Time `json:"startAt,omitzero"`
	UpdatedAt  time.Time `json:"updatedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

// TimeLimit says how long an orchestration may take.
//
//json:label stored/time-limit
type TimeLimit struct {
	// Timeout and Grace are as the start gave them, with the default in place of no grace.
	Timeout time.Duration `json:"timeout"`
	Grace   time.Duration `json:"grace"`
	// CancelAt is when the instance is canceled, unless it has finished.
	CancelAt time.Time `json:"cancelAt"`
	// TerminateAt is when its grace period ends. It is zero until that period begins.
	TerminateAt time.Time `json:"terminateAt,omitzero"`
}
