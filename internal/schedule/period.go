package schedule

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
)

// Period is the time after one instant, up to and including another.
//
//json:label stored/schedule-period
type Period struct {
	After time.Time `json:"after"`
	Last  time.Time `json:"last"`
}

// between returns the period that includes both of two times.
func between(first, last time.Time) Period {
	wholeSecond := first.UTC().Add(-time.Nanosecond).Truncate(time.Second)
	return Period{After: wholeSecond, Last: last.UTC().Truncate(time.Second)}
}

// periods are in order, and no two of them touch.
type periods []Period

// with returns the periods together with one more.
func (ps periods) with(added Period) periods {
	var all periods
	for _, p := range ps {
		touches := !p.Last.Before(added.After) && !added.Last.Before(p.After)
		if touches {
			added = Period{After: earlier(p.After, added.After), Last: ids.Later(p.Last, added.Last)}
		} else {
			all = append(all, p)
		}
	}
	i, _ := slices.BinarySearchFunc(all, added, func(a, b Period) int { return a.After.Compare(b.After) })
	return slices.Insert(all, i, added)
}

// atMost returns at most n periods. It closes the oldest gaps, so all that was within a period still is.
func (ps periods) atMost(n int) periods {
	excess := len(ps) - n
	if excess <= 0 {
		return ps
	}
	ps[excess].After = ps[0].After
	return ps[excess:]
}

// gapsIn returns the parts of a period that are in none of the periods.
func (ps periods) gapsIn(whole Period) (gaps periods) {
	for _, p := range ps {
		end := earlier(p.After, whole.Last)
		if end.After(whole.After) {
			gaps = append(gaps, Period{After: whole.After, Last: end})
		}
		whole.After = ids.Later(whole.After, p.Last)
	}
	if whole.Last.After(whole.After) {
		gaps = append(gaps, whole)
	}
	return gaps
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
