package partition

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

func TestPlan(t *testing.T) {
	mine := State{Owner: "me", mine: true}
	asked := State{Owner: "me", mine: true, NextOwner: "a"}
	draining := State{Owner: "me", mine: true, NextOwner: "a", draining: true}
	left := State{NextOwner: "me", promised: true}
	awaited := State{Owner: "a", NextOwner: "me", promised: true}
	for name, c := range map[string]struct {
		lease                State
		busy, stale, leaving bool
		want                 []verb
	}{
		"claim a free one":               {want: []verb{claim}},
		"claim one left to me":           {lease: left, want: []verb{claim}},
		"leave one left to another":      {lease: State{NextOwner: "a"}},
		"leave one until it has drained": {busy: true},
		"leave a namesake's":             {lease: State{Owner: "me"}, stale: true},
		"leave a fresh lease":            {lease: mine, busy: true},
		"renew a stale one":              {lease: mine, busy: true, stale: true, want: []verb{renew}},
		"resume a paused one":            {lease: mine, want: []verb{renew}},
		"drain on request":               {lease: asked, busy: true, want: []verb{drain}},
		"wait for a drain":               {lease: draining, busy: true},
		"renew during a drain":           {lease: draining, busy: true, stale: true, want: []verb{drain}},
		"hand over once drained":         {lease: draining, want: []verb{release}},
		"wait for a handover":            {lease: awaited},
		"keep up a request":              {lease: awaited, stale: true, want: []verb{renew}},
		"drain when leaving":             {lease: mine, busy: true, leaving: true, want: []verb{drain}},
		"release when leaving":           {lease: mine, leaving: true, want: []verb{release}},
		"withdraw when leaving":          {lease: left, leaving: true, want: []verb{withdraw}},
		"claim nothing when leaving":     {leaving: true},
	} {
		t.Run(name, func(t *testing.T) {
			own := ownState{
				self:    "me",
				leaving: c.leaving,
				busy:    map[int]bool{0: c.busy},
				fresh:   map[int]bool{0: !c.stale},
			}
			var got []verb
			for _, m := range plan(own, []State{c.lease}, rand.New(rand.NewPCG(1, 1))) {
				got = append(got, m.verb)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestAWritersClockIsBelievedOnlyIfItFits(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for age, want := range map[int]int{0: 30, 7: 23, 13: 17, 14: 30, 40: 30, -1: 30, -30: 30} {
		renewed := now.Add(-time.Duration(age) * time.Second)
		lease := storage.Lease{Renewed: renewed, Expires: renewed.Add(30 * time.Second)}
		if got := remaining(lease, now, 10*time.Second); got != time.Duration(want)*time.Second {
			t.Errorf("a lease stamped %d s ago has %v left, want %d s", age, got, want)
		}
	}
}
