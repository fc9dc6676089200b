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
	// [Forever] sets no limit.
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

// Forever is the MaxAttempts of a [Retry] that never gives up. Each attempt adds to the history, so a call that is
// retried about 60,000 times fails its execution with [ErrHistoryLimit].
const Forever = math.MaxInt

// spread is the share by which a delay may be longer or shorter than the policy's own.
const spread = 0.2

func (r Retry) applyToChild(c *call) { r.applyToActivity(c) }

func (r Retry) applyToActivity(c *call) {
	if !r.isValid() {
		c.invalid = limit.Refuse(
			"its retry policy is invalid: no field may be negative, and Backoff must be at least 1")
	}
	c.retry = r.withDefaults()
}

func (r Retry) isValid() bool {
	hasNegativeField := r.MaxAttempts < 0 || r.FirstDelay < 0 || r.MaxDelay < 0 || r.MaxElapsed < 0
	hasValidBackoff := r.Backoff == 0 || r.Backoff >= 1 // NaN is neither.
	return !hasNegativeField && hasValidBackoff
}

// withDefaults fills in the fields that are not set. No default cuts short what a field that is set asks for.
func (r Retry) withDefaults() Retry {
	attempts := 3
	firstDelay := time.Second
	if r.MaxElapsed > 0 {
		attempts = Forever
		firstDelay = min(firstDelay, max(r.MaxElapsed/10, time.Nanosecond))
	}
	r.MaxAttempts = cmp.Or(r.MaxAttempts, attempts)
	r.FirstDelay = cmp.Or(r.FirstDelay, firstDelay)
	r.Backoff = cmp.Or(r.Backoff, 2)
	r.MaxDelay = cmp.Or(r.MaxDelay, max(time.Hour, scaled(r.FirstDelay, 100)))
	return r
}

// allows reports whether another attempt may follow one that has failed. Elapsed is the time since the first began.
func (r Retry) allows(f *Failure, attempt int, elapsed time.Duration) bool {
	if f.NonRetriable || executor.IsEngineFailure(f, executor.NotBegun) || attempt >= r.MaxAttempts {
		return false
	}
	return r.MaxElapsed == 0 || cmp.Or(f.RetryAfter, r.delay(attempt)) <= r.timeLeft(elapsed)
}

// timeLeft returns what is left of MaxElapsed. Elapsed can be negative, since workers' clocks need not agree.
func (r Retry) timeLeft(elapsed time.Duration) time.Duration { return r.MaxElapsed - max(elapsed, 0) }

// delay returns the wait after the given attempt has failed, before it is spread.
func (r Retry) delay(attempt int) time.Duration {
	return min(scaled(r.FirstDelay, math.Pow(r.Backoff, float64(attempt-1))), r.MaxDelay)
}

// spreadDelay returns a wait from a range around the policy's delay. Share, from 0 up to 1, is the place in that range.
func (r Retry) spreadDelay(attempt int, elapsed time.Duration, share float64) time.Duration {
	delay := r.delay(attempt)
	longest := min(scaled(delay, 1+spread), r.MaxDelay)
	if r.MaxElapsed > 0 {
		// Half of the spare time stays for the attempt to reach a worker.
		spare := max(r.timeLeft(elapsed)-delay, 0)
		longest = min(longest, delay+spare/2)
	}
	shortest := delay
	if delay == r.MaxDelay { // The cap leaves no room above the delay, so the range is below it.
		shortest = max(scaled(delay, 1-spread), min(r.FirstDelay, delay))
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
