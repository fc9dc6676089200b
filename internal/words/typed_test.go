package words

import (
	"maps"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/corpus"
)

func FuzzFormattedTextIsReadBack(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		if got := ParseText(" " + FormatText(text) + "\t"); got != text {
			t.Fatalf("%q is written as %q, and read as %q", text, FormatText(text), got)
		}
	}, " a", "a ", " ", `"`, `""`, `"a"`, `" a"`, `"" a""`, `" `, "\u00a0a")
}

func TestSpacesAroundATagCountOnlyInQuotesOrFromAProgram(t *testing.T) {
	pairs := []string{" region = far north ", `" a" = "b "`, `title="Dune"`}
	got, err := ParseTags("tag", pairs)
	const spacedKey = " a"
	want := map[string]string{"region": "far north", spacedKey: "b ", "title": `"Dune"`}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("a person's tags are %q, %v; want %q", got, err, want)
	}
	got, err = ParseExactTags("tag", pairs[:1])
	if err != nil || got[" region "] != " far north " {
		t.Errorf("a program's tags are %q, %v", got, err)
	}
}
