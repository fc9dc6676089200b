package storage

import (
	"encoding/json"
	"errors"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/stored"
)

// Envelope is a message as it lies in a queue.
//
//json:label stored/envelope
type Envelope struct {
	history.Message
	// Blob, if set, holds the whole envelope, and Message here only identifies it.
	Blob string `json:"blob,omitzero"`
	// Sequence is for an envelope format that numbers what it encodes. Encoding again keeps it.
	Sequence int64 `json:"-"`
	Counts
}

// Counts is what became of a message's earlier deliveries.
//
//json:label stored/delivery-counts
type Counts struct {
	// Returns counts deliveries that ended in a release. Any others ended
	// because a worker died or froze.
	Returns int `json:"returns,omitzero"`
	// Tries counts the releases of a message that could not be handled yet.
	Tries int `json:"tries,omitzero"`
	// Crashes counts the times that it was run under suspicion of killing workers.
	Crashes int `json:"strikes,omitzero"`
	// Begun marks an activity that a worker may have had without the queue counting that.
	Begun bool `json:"begun,omitzero"`
}

// EnvelopeFormat is a back end's format for envelopes.
type EnvelopeFormat interface {
	Encode(e Envelope) ([]byte, error)
	Decode(body []byte) (Envelope, error)
}

// JSON is the envelope format of back ends that have no other to follow.
type JSON struct{}

// self is stored for a sender that is also the receiver, as with every activity. That makes such envelopes a third
// shorter.
var self = history.Address{ExecutionID: "self"}

// Encode implements [EnvelopeFormat].
func (JSON) Encode(e Envelope) ([]byte, error) {
	if e.From == e.To {
		e.From = self
	}
	if e.Blob != "" || e.Counts != (Counts{}) {
		return json.Marshal(e)
	}
	// The usual envelope has nothing beside its message, for which there is a quicker way.
	const usualBytesBesidePayload = 340
	return stored.AppendMessage(make([]byte, 0, usualBytesBesidePayload+len(e.Event.Payload.Text())), &e.Message)
}

// Decode implements [EnvelopeFormat].
func (JSON) Decode(body []byte) (Envelope, error) {
	var e Envelope
	if err := stored.Decode(body, &e); err != nil {
		return Envelope{}, err
	}
	if e.ID == "" || e.To.InstanceID == "" || e.Event.Kind == "" {
		return Envelope{}, errors.New("it lacks an ID, an instance or an event")
	}
	if e.From == self {
		e.From = e.To
	}
	return e, nil
}
