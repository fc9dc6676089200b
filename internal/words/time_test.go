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

func TestTimeCoversTheUnitThatItIsWrittenIn(t *testing.T) {
	now := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	const layout = "02 15:04:05.999999"
	for text, want := range map[string][2]string{
		"2030-01-30":                    {"30 00:00:00", "30 23:59:59.999999"},
		"2030-01-30 09:15":              {"30 09:15:00", "30 09:15:59.999999"},
		"2030-01-30T09:15+01:00":        {"30 08:15:00", "30 08:15:59.999999"},
		" 2030-01-30 09:15:07Z\n":       {"30 09:15:07", "30 09:15:07.999999"},
		"2030-01-30 09:15:07.250Z":      {"30 09:15:07.25", "30 09:15:07.250999"},
		"2030-01-30T09:15:07.1234567Z":  {"30 09:15:07.123456", "30 09:15:07.123456"},
		"Wed 2030-01-30 09:15:07+01:00": {"30 08:15:07", "30 08:15:07.999999"},
		"2030-01-30 09:15:07 01:00":     {"30 08:15:07", "30 08:15:07.999999"},
		" Now ":                         {"31 12:00:00", "31 12:00:00"},
		"just now":                      {"31 12:00:00", "31 12:00:00"},
		" 90m ":                         {"31 10:30:00", "31 10:30:00"},
		"5 min ago":                     {"31 11:55:00", "31 11:55:00"},
		"2 d ago":                       {"29 12:00:00", "29 12:00:00"},
		"1,096 d ago":                   {"31 12:00:00", "31 12:00:00"},
		"in 3 h":                        {"31 15:00:00", "31 15:00:00"},
	} {
		first, firstErr := TimeParser{}.Parse(text, now)
		last, lastErr := TimeParser{EndOfDay: true}.Parse(text, now)
		got := [2]string{first.UTC().Format(layout), last.UTC().Format(layout)}
		if err := errors.Join(firstErr, lastErr); err != nil || got != want {
			t.Errorf("%q covers %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"", "ago", "in 3 h ago", "1,5 h ago", "1 5m", "Wed", "Wed 09:15", "-5m ago"} {
		if got, err := (TimeParser{}).Parse(text, now); err == nil {
			t.Errorf("%q is read as %v", text, got)
		}
	}
}
