package scale

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAdvice(t *testing.T) {
	var idle Queue
	late := Queue{Backlog: 40, Oldest: 3 * time.Second}
	running := Queue{InProgress: 2}
	fresh := Queue{Backlog: 1, Oldest: 500 * time.Millisecond}
	steady := func(items Queue, control ...Queue) []Look {
		return slices.Repeat([]Look{{WorkItems: items, Control: control}}, Looks)
	}
	for _, c := range []struct {
		looks                   []Look
		workers, wanted, change int
		reason                  string
	}{
		{steady(idle, idle), 0, 0, 0, "nothing to do"},
		{steady(idle, fresh), 0, 1, +1, "no worker"},
		{steady(idle, idle), 1, 0, -1, "idle"},
		{steady(late, idle), 9, 4, +1, "waited for 3s"},
		{steady(idle, late, late), 3, 2, -1, "more workers than partitions"},
		{steady(idle, late, late, fresh), 1, 2, +1, "late in 2 partitions"},
		{steady(idle, late, late, idle), 2, 2, 0, "no more partitions"},
		{steady(idle, fresh, idle, idle), 2, 1, -1, "busy partitions"},
		{steady(running, idle), 3, 1, -1, "more workers than running activities"},
		{steady(running, idle), 2, 1, 0, "keeping up"},
		// An idle worker may take a whole poll to notice a first message.
		{append(steady(idle, idle)[1:], Look{WorkItems: late, Control: []Queue{idle}}), 1, 4, 0, "keeping up"},
		{append(steady(running, idle)[:1], steady(idle, idle)[1:]...), 1, 0, 0, "keeping up"},
	} {
		wanted := c.looks[Looks-1].Wanted(10)
		change, reason := Advise(c.looks, c.workers, wanted, 9*time.Second)
		if wanted != c.wanted || change != c.change || !strings.Contains(reason, c.reason) {
			t.Errorf("%d workers on %v: wanted %d, %+d, %q; want %d, %+d, %q",
				c.workers, c.looks[Looks-1], wanted, change, reason, c.wanted, c.change, c.reason)
		}
	}
}

func TestShareNeverRulesOutWhatItHasNotSeen(t *testing.T) {
	all := Queue{Backlog: 90, InProgress: 10}
	for _, c := range []struct {
		theirs, seen int
		full         bool
		want         int
	}{{0, 100, false, 0}, {30, 100, false, 30}, {0, 90, false, 10}, {8, 32, true, 25}, {0, 32, true, 1}} {
		if q := all.Share(c.theirs, c.seen, c.full); q.Backlog+q.InProgress != c.want {
			t.Errorf("%+v: the share is %+v", c, q)
		}
	}
}
