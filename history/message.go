package history

import "time"

// Message carries an event through a queue.
//
//json:label stored/message
type Message struct {
	// ID is the same on every copy of a message, which is how a receiver knows a duplicate.
	ID string `json:"id,omitzero"`
	// To is the receiving instance; for an activity, the instance that scheduled it.
	To Address `json:"to,omitzero"`
	// From is the sending instance, or zero for a client.
	From  Address `json:"from,omitzero"`
	Event Event   `json:"event,omitzero"`
	// Due is the time before which the message must not take effect.
	Due time.Time `json:"due,omitzero"`
	// Keyed marks an ID derived from a caller's key: the caller may send it again.
	Keyed bool `json:"keyed,omitzero"`
	// Unordered marks a message that was moved here from a store which may repeat messages, and change their order.
	Unordered bool `json:"unordered,omitzero"`
	// After is the ID of a message that must reach the same entity first.
	After string `json:"after,omitzero"`
	// With is set for a client that raises an event or else starts a run. On the event it is the start to make if no
	// run is live. On a start it is the event, with the ID of that event's message as its RequestID.
	With *Event `json:"with,omitzero"`
	// Batch is set on an activity's items for streams, and on the outcome of an activity that has written any.
	Batch *Batch `json:"batch,omitzero"`
}

// Batch numbers the messages in which one delivery of an activity sends its items for streams.
//
//json:label stored/batch
type Batch struct {
	// Sent is the time on the activity's message, and WorkItem is the key of that message in its queue. Delivery counts
	// its deliveries.
	Sent     time.Time `json:"sent"`
	WorkItem string    `json:"workItem,omitzero"`
	Delivery int       `json:"delivery,omitzero"`
	// Number counts the batches that the same delivery has sent before this message.
	Number int `json:"number,omitzero"`
}
