package tracking

import (
	"encoding/json"
	"fmt"
	"time"
)

// WaitKind says what a [Wait] is for. Later releases may add kinds.
type WaitKind string

// The kinds of wait. Each comment lists the fields that the kind uses.
const (
	ForActivity  WaitKind = "activity"  // Name, Attempt, Since, LastError; Queue, Ahead and Progress if known
	ForLimit     WaitKind = "limit"     // Limit, Key, Ahead, Holder, RateUsedUpUntil; those of an activity
	ForChild     WaitKind = "child"     // Name, Attempt, InstanceID, Since, LastError; at times those of ForLimit
	ForRetry     WaitKind = "retry"     // Name, Attempt (the next), Since, Until, LastError, Progress
	ForTimer     WaitKind = "timer"     // Since, Until
	ForEvent     WaitKind = "event"     // Name
	ForRequest   WaitKind = "request"   // Name
	ForOperation WaitKind = "operation" // Name, InstanceID (the entity), Holder if known, Since
	ForLock      WaitKind = "lock"      // InstanceID (the entity), Holder if known, Since
	ForUnlock    WaitKind = "unlock"    // Holder; only an entity waits for this
	ForStart     WaitKind = "start"     // Until
	ForResume    WaitKind = "resume"    // no fields
	ForWorker    WaitKind = "worker"    // no fields; the instance has something to do
)

// Wait is one thing that a live instance is waiting for. No store keeps it.
//
//json:label output/wait
type Wait struct {
	For        WaitKind `json:"for"`
	Name       string   `json:"name,omitzero"`
	Attempt    int      `json:"attempt,omitzero"`
	InstanceID string   `json:"instanceId,omitzero"`
	// Holder is the instance that has the lock, or that has held a place under the key for longest.
	Holder string `json:"holder,omitzero"`
	// Queue is the queue of an activity, if that is a named one or the activity is waiting there.
	Queue string `json:"queue,omitzero"`
	// Limit and Key say where the activity, the child or the instance itself waits for a place.
	Limit string `json:"limit,omitzero"`
	Key   string `json:"key,omitzero"`
	// Ahead counts those that wait in front of it: under the same key, or for the same activity in its queue.
	Ahead int `json:"ahead,omitzero"`
	// RateUsedUpUntil is when the rate of the key next lets something begin, unless it does so now.
	RateUsedUpUntil time.Time `json:"rateUsedUpUntil,omitzero"`
	// Stalled is why the activity, the limit, the child or the entity cannot advance, if that is known.
	Stalled string    `json:"stalled,omitzero"`
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until,omitzero"`
	// LastError is the text of the error of the call's latest attempt that has failed.
	LastError string `json:"lastError,omitzero"`
	// Progress is nil unless an attempt of the activity has reported any.
	Progress *Progress `json:"progress,omitzero"`
}

// Progress is the latest value that an activity has reported. Its JSON form is stored.
//
//json:label stored/progress
type Progress struct {
	Value json.RawMessage `json:"value"`
	// Time is zero if Value is only a placeholder, because its key is missing.
	Time time.Time `json:"time"`
}

// String completes "waiting for" for a person. Its wording may change.
func (w Wait) String() string {
	text := w.what()
	if w.Progress != nil {
		text += fmt.Sprintf("; progress %.200s", w.Progress.Value)
	}
	if w.Progress != nil && !w.Progress.Time.IsZero() {
		text += " at " + formatTime(w.Progress.Time)
	}
	if w.LastError != "" {
		text += fmt.Sprintf("; last error: %.300s", w.LastError)
	}
	if w.Stalled != "" {
		text += "; that is stalled: " + w.Stalled
	}
	return text
}

func (w Wait) what() string {
	holder := ""
	if w.Holder != "" {
		holder = ", which " + w.Holder + " holds"
	}
	since := formatTime(w.Since)
	until := formatTime(w.Until)
	switch w.For {
	case ForActivity:
		return fmt.Sprintf("activity %s, attempt %d, since %s%s", w.Name, w.Attempt, since, w.inQueue())
	case ForLimit:
		if w.Name == "" {
			return w.place()
		}
		return fmt.Sprintf("%s, for activity %s, attempt %d, since %s", w.place(), w.Name, w.Attempt, since)
	case ForChild:
		child := fmt.Sprintf("child %s (%s), attempt %d, since %s", w.Name, w.InstanceID, w.Attempt, since)
		if w.Limit == "" {
			return child
		}
		return child + ", which waits for " + w.place()
	case ForRetry:
		return fmt.Sprintf("attempt %d of %s, at %s", w.Attempt, w.Name, until)
	case ForTimer:
		return "a timer, until " + until
	case ForEvent:
		return "event " + w.Name
	case ForRequest:
		return "request " + w.Name
	case ForOperation:
		return fmt.Sprintf("operation %s of %s%s, since %s", w.Name, w.InstanceID, holder, since)
	case ForLock:
		return fmt.Sprintf("the lock on %s%s, since %s", w.InstanceID, holder, since)
	case ForUnlock:
		return w.Holder + " to unlock it"
	case ForStart:
		return "its start time, " + until
	case ForWorker:
		return "a worker to run it"
	default:
		return "a " + string(w.For)
	}
}

func (w Wait) place() string {
	place := fmt.Sprintf("a place under limit %s, key %q, with %d ahead", w.Limit, w.Key, w.Ahead)
	if w.Holder != "" {
		place += " (" + w.Holder + " holds a place)"
	}
	if !w.RateUsedUpUntil.IsZero() {
		place += " (the rate is used up until " + formatTime(w.RateUsedUpUntil) + ")"
	}
	return place
}

func formatTime(t time.Time) string { return t.UTC().Format(time.DateTime + "Z") }

func (w Wait) inQueue() string {
	switch {
	case w.Queue == "":
		return ""
	case w.Ahead == 0:
		return ", in queue " + w.Queue
	default:
		return fmt.Sprintf(", in queue %s with %d ahead", w.Queue, w.Ahead)
	}
}
