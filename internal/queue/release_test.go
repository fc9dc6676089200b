package queue

import (
	"bytes"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
)

func TestAMessageThatWasNeverOpenedGoesBackWithItsCounts(t *testing.T) {
	c := &Client{Hub: &storage.Hub{EnvelopeFormat: storage.JSON{}}}
	body, err := c.Hub.EnvelopeFormat.Encode(storage.Envelope{
		Message: history.Message{
			ID: "m", To: history.Address{InstanceID: "a"}, Event: history.Event{Kind: history.Wake},
		},
		Counts: storage.Counts{Returns: 5, Tries: 5, Crashes: 2},
	})
	d := &Delivery{item: storage.Item{Body: body}, counts: storage.Counts{Returns: 1}}
	c.writeCountsToBody(d)
	if err != nil || !bytes.Equal(d.item.Body, body) {
		t.Errorf("%s became %s: %v", body, d.item.Body, err)
	}
}
