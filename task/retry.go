package task

import (
	"cmp"
	"math"
	"time"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
)

// Retry repeats a failed call, after a durable timer. It does not repeat one
// whose error is [NonRetriable]. A call without it is tried once.
//
// Each delay varies by up to a fifth, so that calls which fail together do not return
// together. It stays between FirstDelay and MaxDelay, so setting those equal gives a fixed delay.
//
// A policy may change under live instances. The retries that they have decided on stand.
type Retry struct {
	// MaxAttempts counts the first attempt too. The default is 3, or no limit if MaxElapsed is set.
	MaxAttempts int
	// FirstDelay is the wait before the second attempt. The default is a second, or a tenth
	// of MaxElapsed if that is shorter.
	FirstDelay time.Duration
	// Backoff multiplies the delay after each attempt. The default is 2.
	Backoff float64
	// MaxDelay caps the delay. The default is an hour, or 100 times FirstDelay if that is longer.
	MaxDelay time.Duration
	// MaxElapsed, if set, allows no attempt to begin later than this after the first began.
	// An attempt that is still waiting for a worker then never runs.
	MaxElapsed time.Duration
	// If, if set, says whether a failure is worth another attempt. It must depend on nothing else.
	If func(error) bool
}

// spread is the share by which a delay may be longer or shorter than the policy's own.
const spread = 0.2

func (r Retry) applyToChild(c *call) { r.applyToActivity(c) }

func (r Retry) applyToActivity(c *call) {
	if r.MaxAttempts < 0 || r.FirstDelay < 0 || r.MaxDelay < 0 || r.MaxElapsed < 0 || (r.Backoff != 0 && !(r.Backoff >= 1)) {
		c.invalid = limit.Refuse("its retry policy is invalid: no field may be negative, and Backoff must be at least 1")
	}
	c.retry = r.withDefaults()
}

// withDefaults chooses each default so that it leaves the fields that are set their meaning.
func (r Retry) withDefaults() Retry {
	attempts, firstDelay := 3, time.Second
	if r.MaxElapsed > 0 {
		attempts, firstDelay = math.MaxInt, min(firstDelay, max(r.MaxElapsed/10, 1))
	}
	r.MaxAttempts = cmp.Or(r.MaxAttempts, attempts)
	r.FirstDelay = cmp.Or(r.FirstDelay, firstDelay)
	r.Backoff = cmp.Or(r.Backoff, 2)
	r.MaxDelay = cmp.Or(r.MaxDelay, max(time.Hour, scaled(r.FirstDelay, 100)))
	return r
}

// allows reports whether another attempt may follow one that has failed so long after the first began.
func (r Retry) allows(f *Failure, attempt int, elapsed time.Duration) bool {
	if f.NonRetriable || executor.IsEngines(f, executor.NotBegun) || attempt >= r.MaxAttempts {
		return false
	}
	return r.MaxElapsed == 0 || r.delay(attempt) <= r.MaxElapsed-max(elapsed, 0)
}

// delay returns the wait after the given attempt has failed, before it is spread.
func (r Retry) delay(attempt int) time.Duration {
	return min(scaled(r.FirstDelay, math.Pow(r.Backoff, float64(attempt-1))), r.MaxDelay)
}

// spreadDelay returns a wait near the policy's. Share, from 0 up to 1, chooses which.
func (r Retry) spreadDelay(attempt int, elapsed time.Duration, share float64) time.Duration {
	d := r.delay(attempt)
	longest := min(scaled(d, 1+spread), r.MaxDelay)
	if r.MaxElapsed > 0 {
		// Half of the time that is left over stays for the attempt to reach a worker.
		longest = min(longest, d+max(r.MaxElapsed-max(elapsed, 0)-d, 0)/2)
	}
	shortest := d
	if d == r.MaxDelay { // The cap leaves no room above.
		shortest = max(scaled(d, 1-spread), min(r.FirstDelay, d))
	}
	return shortest + scaled(longest-shortest, share)
}

// scaled multiplies a duration, and gives the longest one in place of an overflow.
func scaled(d time.Duration, factor float64) time.Duration {
	product := float64(d) * factor
	if product >= math.MaxInt64 {
		return math.MaxInt64
	}
	return time.Duration(product)
}
