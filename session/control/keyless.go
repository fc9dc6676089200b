package control

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/commit"
)

// A terminate below the codec follows the ordinary rules: it releases locks and places, and tells the parent and the
// children. The encoded values of the record are carried along as they are.

// reasonWithoutKey takes the place of an operator's reason, which would otherwise be stored in clear.
const reasonWithoutKey = "the reason was not stored, because the key was missing"

// Storable returns a terminate as s may store it. Below the codec it holds nothing of its sender's text.
func Storable(s *commit.Store, request history.Event) history.Event {
	if s.IsBelowCodec() && request.Payload.Text() != "" {
		request.Payload = history.TextPayload(reasonWithoutKey)
	}
	return request
}

// TerminateWithoutKey carries out a message that is a terminate, and deletes it. It leaves any other message alone.
func TerminateWithoutKey(ctx context.Context, s *commit.Store, d *queue.Delivery) error {
	if !isTerminate(d.Message) {
		return nil
	}
	stored := s.AsStored()
	request := d.Message
	request.Event = Storable(stored, request.Event)
	r, err := loadReceiver(ctx, stored, request)
	if err != nil || !r.IsLive() {
		return err // The terminate may have overtaken its start.
	}
	if err := commitRequest(ctx, stored, r, request); err != nil || (r.IsLive() && !r.IsEntity()) {
		return err
	}
	return s.Queues.Delete(ctx, d)
}
