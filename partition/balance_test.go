package partition

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBalanceSettlesFromAnyStart(t *testing.T) {
	for seed := range uint64(3000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		owners := make([]string, 1+rng.IntN(64))
		workers := make([]string, 1+rng.IntN(12))
		for i := range workers {
			workers[i] = fmt.Sprint("w", i)
		}
		holders := append([]string{""}, workers[:rng.IntN(len(workers)+1)]...)
		for p := range owners {
			owners[p] = holders[rng.IntN(len(holders))]
		}

		moved := true
		for round := 0; moved; round++ {
			moved = false
			if round > 2*len(owners) {
				t.Fatalf("seed %d: still moving after %d rounds: %v", seed, round, owners)
			}
			for _, i := range rng.Perm(len(workers)) {
				claims, steal, stealing := balance(workers[i], owners, rng)
				for _, p := range claims {
					if owners[p] != "" {
						t.Fatalf("seed %d: claimed partition %d of %s", seed, p, owners[p])
					}
				}
				if stealing {
					claims = append(claims, steal)
				}
				for _, p := range claims {
					owners[p] = workers[i]
					moved = true
				}
			}
		}
		shares := make([]int, len(workers))
		for _, owner := range owners {
			if owner == "" {
				t.Fatalf("seed %d: a partition is left over: %q", seed, owners)
			}
			shares[slices.Index(workers, owner)]++
		}
		if slices.Max(shares)-slices.Min(shares) > 1 {
			t.Fatalf("seed %d: settled on shares %v", seed, shares)
		}
	}
}
