package words

import (
	"errors"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
)

func FuzzTimes(f *testing.F) {
	now := time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)
	corpus.Fuzz(f, func(t *testing.T, text string) {
		at, err := TimeParser{}.Parse(text, now)
		if err != nil && !errors.Is(err, limit.ErrInvalid) {
			t.Fatal(err)
		}
		d, isAge := ParseAge(text)
		if again, ok := ParseAge(Age(d)); isAge && (!ok || again != d || at.After(now)) {
			t.Fatalf("an age of %v is written as %s, and ends at %v", d, Age(d), at)
		}
	}, "2030-01-31", "2030-01-31 09:00:00+01:00", "90m", "7d", "1d12h", "1h0m10s", "10ms", "2111112h")
}
