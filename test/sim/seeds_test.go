package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/outside"
)

var (
	soak  = os.Getenv("SOAK") != ""
	from  = flag.Uint64("from", 1, "the first seed")
	seeds = flag.Uint64("seeds", defaultSeeds(), "how many seeds to run")
)

func defaultSeeds() uint64 {
	if soak {
		return 10_000
	}
	return 800
}

func TestMain(m *testing.M) { os.Exit(outside.Main{M: m}.Run()) }

// must lists what a few hundred seeds always bring about. If one is missing, the simulation no longer covers it.
var must = []string{
	"crash", "freeze", "stop", "outage", "error", "delay", "lost reply", "late write", "repeated call",
	"impatient client", "copy of a message", "slow message", "reordering", "short page",
	"end: Completed", "end: Failed", "end: Canceled", "end: Terminated", "suspension", "rewound instance",
	"forced rewind", "reused ID", "refused start", "refused child",
	"start that was taken over", "lock", "repeated activity",
	"called-off activity", "called-off child", "called-off operation", "withdrawn activity",
	"activity that outlasts its execution", "event for a finished instance", "replaced stranger", "deploy", "rollback",
	"descendant to terminate", "descendant to purge", "wait for a place", "borrowed place",
	"reset of a stream", "progress of an earlier run", "end by a time limit",
	"start that is stored with its first episode",
	"run of a schedule", "skipped time: overlap", "skipped time: missed", "skipped time: paused",
	"reset of a live instance", "reset of a finished instance", "reset of a copy",
}

func TestSeeds(t *testing.T) {
	var mu sync.Mutex
	var next atomic.Uint64
	var runners sync.WaitGroup
	counts := map[string]int{}
	var failures []string
	tally := func(s *sim) {
		mu.Lock()
		defer mu.Unlock()
		counts["seed"]++
		for what, n := range s.counts {
			counts[what] += n
		}
		if s.reason != "" {
			failures = append(failures, s.reason)
		}
	}
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for n := next.Add(1); n <= *seeds; n = next.Add(1) {
				p := planOf(*from + n - 1)
				t.Run(fmt.Sprint(p.seed), func(t *testing.T) {
					s := newSim(p)
					defer tally(s) // A run that fails does not return.
					s.run(t)
				})
			}
		})
	}
	runners.Wait()
	if t.Failed() {
		// A failure seldom comes back, and a long log may be kept only in its last lines.
		t.Fatalf("these seeds have failed:\n%s", strings.Join(failures, "\n"))
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%8d %s", counts[what], what)
	}
	for _, what := range must {
		if counts[what] == 0 && counts["seed"] >= 500 {
			t.Errorf("no seed has had a %s", what)
		}
	}
}

// The emulator is too slow for more than a few seeds, of one script each.
func TestSeedsOnAzurite(t *testing.T) {
	for seed := *from; seed <= *from+*seeds/400; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p := planOf(seed)
			p.Store = emulator
			p.Workers = 2
			p.Partitions = 1
			p.Storm /= 3
			p.scripts = map[string][]round{"i0": p.scripts["i0"]}
			simulate(t, p)
		})
	}
}

// A seed takes many times as long on a server as on a file.
func TestSeedsOnPostgreSQL(t *testing.T) {
	for seed := *from; seed <= *from+*seeds/100; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			p := planOf(seed)
			p.Store = database
			simulate(t, p)
		})
	}
}

// No round has rivals or a purge here, so that its outcome owes nothing to timing.
func TestOutcomesDoNotDependOnStoreOrSettings(t *testing.T) {
	others := []settings{
		{Store: file, Partitions: 1, Cache: -1},
		{Store: file, Partitions: 7, Cache: 1, Threshold: 1},
		{Store: cloud, Partitions: 1, Cache: -1, Threshold: 1},
		{Store: cloud, Partitions: 7},
		{Store: custom, Partitions: 2, Cache: 1, Threshold: 2500},
	}
	for seed := *from; seed <= *from+*seeds/100; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p := planOf(seed)
			for _, rounds := range p.scripts {
				for i := range rounds {
					r := &rounds[i]
					r.rivals, r.purging = 1, false
					if r.fate == rewind {
						r.program = program{{{Kind: broken, N: 1000 + i}}}
					} else {
						r.fate = leave
					}
				}
			}
			outcomes := func(with settings) map[string]string {
				with.Routes = p.Routes
				p.settings, p.faultRates = with, faultRates{}
				p.Workers = 2
				return simulate(t, p).outcomes()
			}
			want, all := outcomes(settings{Store: file, Partitions: 4}), others
			if seed%(*seeds/100+1) == 1 {
				all = append(all[:len(all):len(all)], settings{Store: emulator, Partitions: 2})
			}
			for _, with := range all {
				if diff := cmp.Diff(want, outcomes(with)); diff != "" || len(want) < len(p.scripts) {
					t.Errorf("of %d outcomes, with %+v (-default +that):\n%s", len(want), with, diff)
				}
			}
		})
	}
}

// outcomes names each instance by the first step of its program, which no two have in common.
func (s *sim) outcomes() map[string]string {
	all := map[string]string{}
	for _, l := range s.audit.lives {
		if l.inst.Status == history.Completed && s.audit.runs[l.run].program.alwaysStarts(l.n) {
			name := fmt.Sprint(s.audit.runs[l.run].id, " from step ", l.program[0][0].N)
			all[name] = fmt.Sprint(l.output.Said, len(l.output.Mail))
		}
	}
	return all
}
