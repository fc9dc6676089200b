package partition

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

func TestBalanceSettlesFromAnyStart(t *testing.T) {
	for seed := range uint64(3000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		owners, workers := make([]string, 1+rng.IntN(64)), make([]string, 1+rng.IntN(12))
		for i := range workers {
			workers[i] = fmt.Sprint("w", i)
		}
		holders := append([]string{""}, workers[:rng.IntN(len(workers)+1)]...)
		for p := range owners {
			owners[p] = holders[rng.IntN(len(holders))]
		}

		for round, moved := 0, true; moved; round++ {
			if moved = false; round > 2*len(owners) {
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
					owners[p], moved = workers[i], true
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

func TestPlan(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	since, soon, renewed := now.Add(-time.Hour), now.Add(time.Second), now.Add(10*time.Second)
	mine := func(next string, draining bool) storage.Lease {
		return storage.Lease{Owner: "me", NextOwner: next, Draining: draining, Since: since, Renewed: now, Expires: renewed}
	}
	aging := storage.Lease{Owner: "me", Since: since, Renewed: now.Add(-9 * time.Second), Expires: soon}
	claimed := storage.Lease{Owner: "me", Since: now, Renewed: now, Expires: renewed}
	released := func(next string) storage.Lease {
		return storage.Lease{NextOwner: next, Since: since, Renewed: now, Expires: renewed}
	}
	for name, c := range map[string]struct {
		row            storage.Lease
		busy, stopping bool
		want           []storage.Lease
	}{
		"claim a free one":               {row: storage.Lease{}, want: []storage.Lease{claimed}},
		"claim an expired one":           {row: storage.Lease{Owner: "a", NextOwner: "b", Draining: true, Expires: now}, want: []storage.Lease{claimed}},
		"claim one promised to me":       {row: released("me"), want: []storage.Lease{claimed}},
		"leave one promised to another":  {row: released("a")},
		"leave one until it has drained": {row: storage.Lease{}, busy: true},
		"leave a namesake's":             {row: storage.Lease{Owner: "me", Since: now.Add(-time.Minute), Expires: soon}},
		"leave a fresh lease":            {row: mine("", false), busy: true},
		"renew an aging one":             {row: aging, busy: true, want: []storage.Lease{mine("", false)}},
		"drain on request":               {row: mine("a", false), busy: true, want: []storage.Lease{mine("a", true)}},
		"hand over once drained":         {row: mine("a", true), want: []storage.Lease{released("a")}},
		"renew while stopping":           {row: aging, busy: true, stopping: true, want: []storage.Lease{mine("", true)}},
		"release once stopped":           {row: mine("", true), stopping: true, want: []storage.Lease{released("")}},
		"withdraw a request":             {row: released("me"), stopping: true, want: []storage.Lease{released("")}},
		"claim nothing while stopping":   {row: storage.Lease{}, stopping: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := standing{
				self: "me", now: now, duration: 10 * time.Second, stopping: c.stopping,
				claimed: map[int]time.Time{0: since}, busy: map[int]bool{0: c.busy},
			}
			if got := plan(s, []storage.Lease{c.row}, rand.New(rand.NewPCG(1, 1))); !slices.Equal(got, c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}
