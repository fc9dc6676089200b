package partition

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// balance decides which partitions self should take. Owners gives, for each
// partition, the live worker that it counts for, or "" if it is free.
//
// With P partitions and W workers, self included, a fair share is P/W or one
// more. Self takes free partitions while it is below P/W, or at it while nobody
// has fewer. If none is free it asks for one partition at most, from a worker
// above P/W+1 or, only when itself below P/W, from one at P/W+1. Each such move
// narrows a gap of two or more, so a hub settles and then stays still.
func balance(self string, owners []string, rng *rand.Rand) (claims []int, steal int, stealing bool) {
	shares := map[string][]int{self: nil}
	var free []int
	for p, owner := range owners {
		if owner == "" {
			free = append(free, p)
		} else {
			shares[owner] = append(shares[owner], p)
		}
	}
	fair, mine := len(owners)/len(shares), len(shares[self])
	delete(shares, self)
	fewest, richest := len(owners), []int(nil)
	for _, owner := range slices.Sorted(maps.Keys(shares)) {
		fewest = min(fewest, len(shares[owner]))
		if len(shares[owner]) > len(richest) {
			richest = shares[owner]
		}
	}
	wants := func() bool { return mine < fair || (mine == fair && fewest >= fair) }

	rng.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	for ; len(free) > 0 && wants(); mine++ {
		claims, free = append(claims, free[0]), free[1:]
	}
	if wants() && (len(richest) > fair+1 || (len(richest) == fair+1 && mine < fair)) {
		return claims, richest[rng.IntN(len(richest))], true
	}
	return claims, 0, false
}
