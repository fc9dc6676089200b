package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/taskhub-go/durable/internal/azurite"
)

var (
	from  = flag.Uint64("from", 1, "the first seed")
	seeds = flag.Uint64("seeds", 100, "how many seeds to run")
)

func TestMain(m *testing.M) { os.Exit(azurite.Main{M: m}.Run()) }

func TestSeeds(t *testing.T) {
	var mu sync.Mutex
	counts := map[string]int{}
	t.Run("all", func(t *testing.T) {
		for seed := *from; seed < *from+*seeds; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				s := simulate(t, planOf(seed))
				mu.Lock()
				defer mu.Unlock()
				for what, n := range s.counts {
					counts[what] += n
				}
			})
		}
	})
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%8d %s", counts[what], what)
	}
}
