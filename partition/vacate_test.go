package partition_test

import (
	"maps"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/partition"
)

func withSign(sign storage.Sign) func(*partition.Config) {
	return func(cfg *partition.Config) { cfg.Sign = sign }
}

// vacate gives up the partitions of a sign, and counts those that each worker then holds or has asked for.
func (f *fleet) vacate(sign storage.Sign) map[string]int {
	hub := f.open(f.store)
	if err := partition.Vacate(f.Context(), hub, f.kind, sign); err != nil {
		f.Fatal(err)
	}
	_, leases, err := partition.Survey(f.Context(), hub)
	if err != nil {
		f.Fatal(err)
	}
	counts := map[string]int{}
	for _, l := range leases {
		counts[l.Owner]++
		counts[l.NextOwner]++
	}
	delete(counts, "")
	return counts
}

func TestVacatingLeavesTheLeasesOfOtherSignsAndOfWorkersWithoutOne(t *testing.T) {
	onEachKind(t, 6, func(f *fleet) {
		dead := f.join("app-dead", withSign(1))
		f.join("app-other", withSign(2))
		f.join("app-unsigned")
		time.Sleep(10 * lease)
		dead.dead.Store(true)
		want := map[string]int{"app-other": 2, "app-unsigned": 2}
		if got := f.vacate(1); !maps.Equal(got, want) {
			f.Errorf("the shares are %v, want %v", got, want)
		}
	})
}

func TestVacatingWithdrawsARequest(t *testing.T) {
	onEachKind(t, 2, func(f *fleet) {
		owner := f.join("app-owner", withSign(1))
		time.Sleep(lease)
		defer owner.freeze()()
		dead := f.join("app-dead", withSign(2))
		time.Sleep(lease / 10)
		dead.dead.Store(true)
		if got := f.vacate(3); got["app-dead"] != 1 {
			f.Fatalf("the shares are %v, so no partition has been asked for", got)
		}
		if got := f.vacate(2); got["app-dead"] != 0 {
			f.Errorf("the shares are %v", got)
		}
	})
}
