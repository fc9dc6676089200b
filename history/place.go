package history

import "time"

// LimitKey names one key of a limit. Each key has a count of its own.
//
//json:label stored/limit-key
type LimitKey struct {
	Name string `json:"name"`
	Key  string `json:"key,omitzero"`
}

// Place is what one attempt of an activity, or one instance, holds or waits for under a [LimitKey].
//
//json:label stored/place
type Place struct {
	// ID is the same in all the messages about the place.
	ID string `json:"id"`
	// Lenders lists the incarnations whose places the asker may borrow, with spaces between them.
	Lenders string `json:"lenders,omitzero"`
	// Family is that of an activity's caller. The activity takes its turns in its queue as one of that family.
	Family string `json:"family,omitzero"`
	// Granted is when an activity was sent to its queue. It tells that work item from an earlier one for the same
	// place.
	Granted time.Time `json:"granted,omitzero"`
	// Paced says that the limit has a rate, and so must hear when the activity begins.
	Paced bool `json:"paced,omitzero"`
	// ReleaseAtOnce tells an instance that its limit does not count what runs, so the instance need not keep the place.
	ReleaseAtOnce bool `json:"releaseAtOnce,omitzero"`
}
