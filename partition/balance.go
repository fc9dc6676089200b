package partition

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// balance decides which partitions self should take. Owners gives, for each partition, the live worker that it counts
// for, or "" if it is free.
//
// With P partitions and W workers, self included, a fair share is P/W or one more. Self claims free partitions while it
// is below P/W, or at P/W while nobody has fewer. If none is free it asks for one partition at most, from a worker
// above P/W+1 or, only when itself below P/W, from one at P/W+1. Each such move narrows a gap of two or more, so a hub
// settles and then stays still.
func balance(self string, owners []string, rng *rand.Rand) (claims []int, steal int, stealing bool) {
	var free []int
	held := 0
	others := map[string][]int{}
	for p, owner := range owners {
		switch owner {
		case "":
			free = append(free, p)
		case self:
			held++
		default:
			others[owner] = append(others[owner], p)
		}
	}
	fair := len(owners) / (len(others) + 1)

	fewest := len(owners)
	var largestShare []int
	for _, owner := range slices.Sorted(maps.Keys(others)) {
		share := others[owner]
		fewest = min(fewest, len(share))
		if len(share) > len(largestShare) {
			largestShare = share
		}
	}
	target := fair
	if fewest >= fair {
		target++
	}

	rng.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	missing := max(target-held, 0)
	claims = free[:min(missing, len(free))]
	held += len(claims)

	narrowsGap := len(largestShare) > fair+1 || (len(largestShare) == fair+1 && held < fair)
	if held < target && narrowsGap {
		return claims, largestShare[rng.IntN(len(largestShare))], true
	}
	return claims, 0, false
}
