package follow

import (
	"math/bits"
	"time"
)

const (
	// shortestPause is the least time between two polls of an instance.
	shortestPause = 5 * time.Millisecond
	// longestFirstPause bounds the first pause of a wait for a status.
	longestFirstPause = 250 * time.Millisecond
	// Where one cheap read polls many instances, the pause of a follower grows only to idlePause, or to
	// pausePerInstance for each polled instance if that is more.
	idlePause        = 1 << 26 // This is 67 ms.
	pausePerInstance = 150 * time.Microsecond

	// Where news comes without polls, the polls only make up for news that is lost. The idle instances then take turns,
	// with about so many in each poll interval. So their polls cost the same, however many they are.
	cheapPollsPerInterval = 500
	readsPerInterval      = 100
)

// pollConditions is what decides the time of the next poll of an instance.
type pollConditions struct {
	// idle is how long the client has had nothing new, and longest is the hub's longest poll interval.
	idle, longest time.Duration
	// isWait says that the client waits for a status, and not for a reply or the items of a stream.
	isWait bool
	// isTold says that news of the instance comes without a poll, unless something fails.
	isTold bool
	// isCheap says that one read polls many instances.
	isCheap   bool
	instances int
}

// pause lets a poll be late by about a quarter of the idle time. One that only makes up for lost news may be late by
// the whole idle time.
func (c pollConditions) pause() time.Duration {
	if turns := c.turns(); turns > 1 {
		return time.Duration(turns) * c.longest
	}
	shortest, longest := max(shortestPause, c.longest/128), c.longest
	switch {
	case c.isTold:
		shortest = c.longest / 4
	case c.isWait:
		return max(min(min(c.longest/8, longestFirstPause)+c.idle/4, c.longest), 1)
	case c.isCheap:
		longest = min(longest, max(idlePause, time.Duration(c.instances)*pausePerInstance))
	}
	return max(min(c.idle/4, longest), shortest, 1)
}

// turns returns among how many poll intervals the instances take turns. They take none if that is less than two.
func (c pollConditions) turns() int64 {
	if !c.isTold {
		return 1
	}
	perInterval := readsPerInterval
	if c.isCheap {
		perInterval = cheapPollsPerInterval
	}
	return min(int64(c.instances/perInterval), int64(c.idle/c.longest))
}

// next returns the time of the next poll, which is at most one pause away. Both times count from one moment for all
// instances. Seed is a random number that tells instances apart.
func (c pollConditions) next(now time.Duration, seed uint32) time.Duration {
	pause := c.pause()
	if c.isWait && !c.isCheap && c.turns() < 2 {
		// Each of these polls is a read of its own, and nothing bounds their number, so they must not fall together.
		return now + pause - pause/1024*time.Duration(seed%128)
	}
	if pause < c.longest {
		pause = 1 << (bits.Len64(uint64(pause)) - 1) // With powers of two, the polls of many instances fall together.
	}
	ownTurn := int64(seed) % max(c.turns(), 1)
	shift := time.Duration(ownTurn) * c.longest
	return (now + shift).Truncate(pause) + pause - shift
}
