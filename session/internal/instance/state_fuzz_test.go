package instance

import (
	"errors"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
	"github.com/taskhub-go/durable/tracking"
)

// A stored state is named as damaged or as a later release's, or else is read back as it was stored.
func FuzzHeadState(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		state, err := decodeState(history.TextPayload(text))
		if errors.Is(err, tracking.ErrCorrupt) || errors.Is(err, ErrLaterRelease) {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		stored, err := state.encode()
		if err != nil {
			t.Fatal(err)
		}
		readBack, err := decodeState(stored)
		if err != nil {
			t.Fatalf("it is stored as %s: %v", stored.Text(), err)
		}
		storedAgain, err := readBack.encode()
		if err != nil || storedAgain.Text() != stored.Text() {
			t.Fatalf("it is stored as %s, and then as %s: %v", stored.Text(), storedAgain.Text(), err)
		}
	},
		`{"needs":2,"series":"s","requests":{"r":{"name":"Ask"}},"streams":{"a":{"length":1,"tail":{"offset":1}}}}`,
		`{"limit":{"key":{"name":"a"},"holders":[{"id":"e:1"}]},"schedule":{"runs":[{"id":"a"}]},"timedOut":true}`,
		`{"script":{"reset":{"step":1}},"wasReset":true,"nextRun":{"start":{"kind":"ExecutionStarted"}}}`)
}
