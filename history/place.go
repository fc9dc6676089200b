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
	// Lender is the incarnation of an instance that holds a place under the same key, and that waits for whoever asks.
	Lender string `json:"lender,omitzero"`
	// Granted is when an activity was sent to its queue. It tells that work item from an earlier one for the same
	// place.
	Granted time.Time `json:"granted,omitzero"`
	// Paced says that the limit has a rate, and so must hear when the activity begins.
	Paced bool `json:"paced,omitzero"`
}
