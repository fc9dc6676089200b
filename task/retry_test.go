package task

import (
	"math"
	"testing"
	"time"
)

func TestDefaultsLeaveTheFieldsThatAreSetTheirMeaning(t *testing.T) {
	const day = 24 * time.Hour
	overflowing := Retry{MaxAttempts: 5, FirstDelay: math.MaxInt64, Backoff: math.Inf(1)}
	for name, c := range map[string]struct {
		policy   Retry
		attempts int           // the number of attempts, if each fails at once
		last     time.Duration // the last delay
	}{
		"nothing":                 {Retry{}, 3, 2 * time.Second},
		"a long MaxElapsed":       {Retry{MaxElapsed: 14 * day}, 347, time.Hour},
		"a short MaxElapsed":      {Retry{MaxElapsed: 500 * time.Millisecond}, 4, 200 * time.Millisecond},
		"a long FirstDelay":       {Retry{FirstDelay: 2 * time.Hour, Backoff: 3}, 3, 6 * time.Hour},
		"a short MaxDelay":        {Retry{MaxDelay: time.Millisecond}, 3, time.Millisecond},
		"both bounds":             {Retry{MaxAttempts: 2, MaxElapsed: day}, 2, time.Second},
		"delays that would burst": {overflowing, 5, math.MaxInt64},
	} {
		r := c.policy.withDefaults()
		attempts := 1
		var elapsed, last time.Duration
		for ; r.allows(&Failure{}, attempts, elapsed); attempts++ {
			last = r.delay(attempts)
			elapsed += last
		}
		if attempts != c.attempts || last != c.last {
			t.Errorf("%s: %d attempts, the last after %v; want %d and %v", name, attempts, last, c.attempts, c.last)
		}
	}
}

func TestSpreadKeepsWithinTheFields(t *testing.T) {
	nearlyOver := Retry{FirstDelay: 10 * time.Second, MaxElapsed: 12 * time.Second}
	for name, c := range map[string]struct {
		policy      Retry
		attempt     int
		least, most time.Duration
	}{
		"below the cap":  {Retry{FirstDelay: 10 * time.Second}, 2, 20 * time.Second, 24 * time.Second},
		"at the cap":     {Retry{MaxDelay: 10 * time.Second}, 9, 8 * time.Second, 10 * time.Second},
		"a fixed delay":  {Retry{FirstDelay: time.Minute, MaxDelay: time.Minute}, 3, time.Minute, time.Minute},
		"near the end":   {nearlyOver, 1, 10 * time.Second, 11 * time.Second},
		"the very limit": {Retry{FirstDelay: math.MaxInt64}, 1, math.MaxInt64, math.MaxInt64},
	} {
		r := c.policy.withDefaults()
		least := r.spreadDelay(c.attempt, 0, 0)
		most := r.spreadDelay(c.attempt, 0, 1)
		if least != c.least || most != c.most {
			t.Errorf("%s: from %v to %v, want %v to %v", name, least, most, c.least, c.most)
		}
	}
}

func TestPanicInAPolicyFailsOnlyItsOrchestration(t *testing.T) {
	drive(t, func(ctx *Context) (string, error) {
		_, err := work.Call(ctx, 0, Retry{If: func(error) bool { panic("boom") }}).Await()
		return "went on", err
	}).play(failed(0)).expect("Failed Panic: boom")
}
