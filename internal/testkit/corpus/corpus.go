// Package corpus runs a property of a parser as a fuzz test, whose seeds make it a property test in an ordinary run.
package corpus

import (
	"flag"
	"math/rand/v2"
	"testing"
)

// awkward holds what parsers tend to trip over.
var awkward = []string{
	"", " ", "\n", "\r\n", "\x00", "\x7f", "\u0085", "\xff", "\uFEFF", "\uFFFF", "\uD7FF", "😀", "é", `"`, "'", `\`, "/", ".", "..", "^", "@", "%27", "#", "?", "&", "<",
	"=", ";", ",", ":", "{", "}", "[", "]", "null", "0", "-1", "4294967296", "1e999", "$type",
}

// Fuzz checks a property of the samples, and of 2,000 random edits of them that are the same each time.
func Fuzz(f *testing.F, property func(t *testing.T, text string), samples ...string) {
	r := rand.New(rand.NewPCG(1, 2))
	edited := make([]string, 2000)
	for i := range edited {
		text := samples[i%len(samples)]
		for range 1 + r.IntN(3) {
			from := r.IntN(len(text) + 1)
			to := min(from+r.IntN(2)*r.IntN(8), len(text))
			text = text[:from] + awkward[r.IntN(len(awkward))] + text[to:]
		}
		edited[i] = text
	}
	// One seed stands for all the edits, or each would be a test of its own.
	const all = "(the edits)"
	if flag.Lookup("test.fuzz").Value.String() == "" { // the fuzzer makes its own, and takes a slow seed for a hang
		f.Add(all)
	}
	for _, text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		texts := []string{text}
		if text == all {
			texts = edited
		}
		defer func() {
			if t.Failed() {
				t.Logf("the text was %q", text)
			}
		}()
		for i := 0; i < len(texts) && !t.Failed(); i++ {
			text = texts[i]
			property(t, text)
		}
	})
}
