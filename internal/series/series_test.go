package series

import (
	"testing"
	"unicode/utf8"

	"github.com/taskhub-go/durable/internal/testkit/corpus"
)

// The name of a blob gives back its instance, so that no sweep takes the blob for another instance's.
func FuzzNamesOfSeries(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		if blob, isOfSeries := Parse(text); isOfSeries && blob.Name() != text {
			t.Fatalf("as the name of a blob, it is taken for %+v", blob)
		}
		if text == "" || !utf8.ValidString(text) {
			return
		}
		want := Blob{InstanceID: text, Series: "s", File: "f.json"}
		if got, isOfSeries := Parse(want.Name()); !isOfSeries || got != want {
			t.Fatalf("its blob %q is taken for %+v", want.Name(), got)
		}
	}, "order-17", "a/series/s/f.json", "a.", "^0")
}
