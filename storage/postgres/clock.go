package postgres

import (
	"sync/atomic"
	"time"
)

// clockTolerance is how far the hub's time may be from the server's before it is corrected. So the hub's time does not
// jitter, and is the machine's own wherever the clocks are kept in step.
const clockTolerance = 5 * time.Millisecond

// serverClock follows the server's clock, which every transaction reads.
type serverClock struct {
	// ahead is how far the server's clock is ahead of this machine's, as a time.Duration.
	ahead atomic.Int64
}

// clockReading is a time of the server's, which it has read between two times of this machine.
type clockReading struct{ asked, server, answered time.Time }

func (c *serverClock) skew() time.Duration { return time.Duration(c.ahead.Load()) }

func (c *serverClock) observe(r clockReading) { c.ahead.Store(int64(r.correct(c.skew()))) }

// correct returns the skew that fits the reading and is nearest to the one so far.
func (r clockReading) correct(skew time.Duration) time.Duration {
	least := r.server.Sub(r.answered)
	most := r.server.Sub(r.asked)
	fitting := min(max(skew, least), most)
	if (fitting - skew).Abs() <= clockTolerance {
		return skew
	}
	return fitting.Truncate(time.Microsecond)
}
