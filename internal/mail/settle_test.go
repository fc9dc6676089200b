package mail

import (
	"bytes"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
)

func TestAMessageThatWasNeverOpenedGoesBackWithItsCounts(t *testing.T) {
	o := &Office{Hub: &storage.Hub{EnvelopeFormat: storage.JSON{}}}
	body, err := o.Hub.EnvelopeFormat.Encode(storage.Envelope{
		Message: history.Message{ID: "m", To: history.Address{InstanceID: "a"}, Event: history.Event{Kind: history.Wake}},
		Counts:  storage.Counts{Returns: 5, Tries: 5, Crashes: 2},
	})
	d := &Delivery{item: storage.Item{Body: body}, counts: storage.Counts{Returns: 1}}
	if o.rewrite(d); err != nil || !bytes.Equal(d.item.Body, body) {
		t.Errorf("%s became %s: %v", body, d.item.Body, err)
	}
}
