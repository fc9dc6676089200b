package storage

import (
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
	"github.com/taskhub-go/durable/tracking"
)

func FuzzKeys(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, id string) {
		if owner, file, ok := BlobOwner(id); ok && BlobPrefix(owner)+file != id {
			t.Fatalf("as the name of a blob, it is taken for %+v", owner)
		}
		if id == "" || !utf8.ValidString(id) {
			return
		}
		key := EscapeID(id)
		isSafe := !strings.ContainsAny(key, forbidden) && !strings.ContainsFunc(key, unicode.IsControl)
		if back, ok := UnescapeID(key); !ok || back != id || !isSafe {
			t.Fatalf("its key is %q, which stands for %q", key, back)
		}
		want := history.Address{InstanceID: id, Incarnation: "1"}
		if got, file, ok := BlobOwner(BlobPrefix(want) + "f"); !ok || got != want || file != "f" {
			t.Fatalf("its blob is taken for %+v's", got)
		}
	}, "order-17", "a/b/c", "a.", "^0")
}

func FuzzEnvelope(f *testing.F) {
	const (
		start  = `{"id":"m","to":{"instanceId":"a"},"event":`
		raised = `{"kind":"EventRaised","time":"2030-01-31T09:00:00Z","payload":"1","tags":{"a":"b"}}`
		failed = `{"kind":"TaskFailed","payload":{"blob":"b"},"failure":{"message":"m","cause":{}}}`
	)
	corpus.Fuzz(f, func(t *testing.T, text string) {
		first, err := JSON{}.Decode([]byte(text))
		if err != nil {
			return
		}
		body, err := JSON{}.Encode(first)
		if err != nil {
			return // Such a message is released as it came.
		}
		if second, err := (JSON{}).Decode(body); err != nil || !cmp.Equal(first, second, cmpopts.EquateEmpty()) {
			t.Fatalf("%v: %s", err, cmp.Diff(first, second))
		}
	}, start+raised+`,"tries":1}`, start+failed+`,"blob":"b"}`)
}

// A fence that is damaged keeps its hub closed, and one that is sound is stored as it was read.
func FuzzFence(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		first, err := ParseFence(text)
		refusal := CheckFence(text)
		if err != nil {
			if !errors.Is(refusal, tracking.ErrCorrupt) {
				t.Fatalf("the check of a damaged fence gives %v", refusal)
			}
			return
		}
		if text == "" {
			return
		}
		if !errors.Is(refusal, ErrMoved) || !strings.Contains(refusal.Error(), first.Other()) {
			t.Fatalf("the check gives %v", refusal)
		}
		if second, err := ParseFence(first.Text()); err != nil || second != first {
			t.Fatalf("%+v is read back as %+v: %v", first, second, err)
		}
	}, `{"state":"moved","move":"m","attempt":"a","hub":"shop","location":"shop.db"}`, `{"state":"arriving"}`)
}
