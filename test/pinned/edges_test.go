package pinned

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/taskhub"
)

// secondLifeOfEdges finishes the instances of format1-edges, each by the decisions that its history holds.
//
// In the first life "no value" got an event without one, and "wrong type" one with a string. "Tags" had
// 100 KiB of its own. "Holder" locked the entity that "flood" then signaled, on SQLite
// more often than the entity's queue had room for. "Orders" failed.
func secondLifeOfEdges(t *testing.T, store taskhub.Storage) {
	time.Sleep(time.Hour)
	l := open(t, store, taskhub.Options{Name: "Pinned", MustExist: true})
	var mu sync.Mutex
	var runs []string
	reg := edges(false, func(what string) {
		mu.Lock()
		defer mu.Unlock()
		runs = append(runs, what)
	})
	w, err := l.hub.StartWorker(l.ctx(), reg, nil)
	l.ok(err)
	results := map[string]string{
		"gave up":      "activity Refuse: attempt 3 <nil>!",
		"no value":     "false false!",
		"wrong type":   "false true!",
		"bytes":        "caf\uFFFD<nil>!",
		"wrong result": "0 true!",
		"far":          "true true!",
		"patched":      "true!",
		"tags":         "<nil>!",
		"dead timer":   "!",
		"holder":       "<nil>!",
		"flood":        "!",
	}
	for id := range results {
		l.raise(id, "!")
	}
	l.raise("backing off", "!")
	l.ok(l.hub.Rewind(l.ctx(), "orders", "", nil))
	results["orders"], results["unawaited"] = "", ""
	l.checkResults(results)
	settle()
	settle() // The signals that were put back come within a minute.
	full, err := taskhub.GetEntity(l.ctx(), l.hub, Count.Key("full"), nil)
	l.ok(err)
	same(l, "the signals that ran in order", fmt.Sprintf(`"flood %d"`, full.State), l.status("flood").Input.Text())

	// In a dump of Azure, each message that was hidden stays hidden for a week.
	for _, pause := range []time.Duration{8 * day, 8 * time.Hour} {
		same(l, "the retries go on", l.status("backing off").Status.Live(), true)
		l.ok(w.Stop(l.ctx()))
		time.Sleep(pause)
		w, err = l.hub.StartWorker(l.ctx(), reg, nil)
		l.ok(err)
		settle()
	}
	l.checkResults(map[string]string{"backing off": "activity Refuse: attempt 3!"})
	mu.Lock()
	defer mu.Unlock()
	slices.Sort(runs)
	same(l, "the runs", fmt.Sprintf("%q", runs), fmt.Sprintf("%q", []string{
		`book {"currency":"EUR","step":"ship0"}`, `book {"currency":"EUR","step":"ship1"}`,
		"notify early", "notify last", "refuse backing off", "refuse backing off",
	}))
	_, err = l.hub.Doctor(l.ctx(), &taskhub.DoctorOptions{OnProblem: func(p taskhub.Problem) { t.Error(p) }})
	l.ok(err)
}
