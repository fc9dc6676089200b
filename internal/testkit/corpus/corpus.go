// Package corpus runs a property of a parser as a fuzz test, whose seeds make it a property test in an ordinary run.
package corpus

import (
	"flag"
	"math/rand/v2"
	"testing"
)

// awkward holds the texts that parsers tend to trip over.
var awkward = []string{
	"", " ", "\n", "\r\n", "\x00", "\x7f", "\u0085", "\xff", "\uFEFF", "\uFFFF", "\uD7FF", "😀", "é",
	`"`, "'", `\`, "/", ".", "..", "^", "@", "%27", "#", "?", "&", "<", "=", ";", ",", ":", "{", "}", "[", "]",
	"null", "0", "-1", "4294967296", "1e999", "$type",
}

// allEdits is the one seed that stands for all the edits. As a seed of its own, each edit would be a subtest.
const allEdits = "(the edits)"

// Fuzz checks a property of the samples, and of 2,000 random edits of them that are the same each time.
func Fuzz(f *testing.F, property func(t *testing.T, text string), samples ...string) {
	edited := edit(samples)
	// The fuzzer makes edits of its own, and would take such a slow seed for a hang.
	isFuzzing := flag.Lookup("test.fuzz").Value.String() != ""
	if !isFuzzing {
		f.Add(allEdits)
	}
	for _, text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, seed string) {
		texts := []string{seed}
		if seed == allEdits {
			texts = edited
		}
		for _, text := range texts {
			check(t, property, text)
			if t.Failed() {
				return
			}
		}
	})
}

// check logs the text if the property fails, even if the property ends the test.
func check(t *testing.T, property func(t *testing.T, text string), text string) {
	defer func() {
		if t.Failed() {
			t.Logf("the text was %q", text)
		}
	}()
	property(t, text)
}

// edit returns copies of the samples, in each of which awkward texts replace up to three short stretches.
func edit(samples []string) []string {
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
	return edited
}
