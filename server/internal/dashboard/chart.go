package dashboard

import (
	"fmt"
	"math"
	"time"

	"github.com/taskhub-go/durable/internal/maintenance"
)

// chart has a column for each slot that is known. It is 100 high, and a slot is 1 wide.
type chart struct {
	Columns []column
	Peak    int
}

type column struct {
	X int
	// Part is the height of the share that stands out.
	Height, Part float64
	Title        string
	value, part  int
}

// draw asks for each of the last slots, which may be unknown.
func draw(now time.Time, at func(slot int64) (value, part int, title string, known bool)) (c chart) {
	first := maintenance.SlotOf(now) - maintenance.Slots + 1
	for x := range maintenance.Slots {
		slot := first + int64(x)
		if value, part, title, known := at(slot); known {
			c.Columns = append(c.Columns, column{X: x, Title: startOf(slot).Format("15:04:05Z") + ": " + title, value: value, part: part})
			c.Peak = max(c.Peak, value)
		}
	}
	height := func(n int) float64 {
		if n == 0 {
			return 0
		}
		return max(3, math.Round(100*float64(n)/float64(c.Peak)))
	}
	for i := range c.Columns {
		col := &c.Columns[i]
		col.Height, col.Part = height(col.value), height(col.part)
	}
	return c
}

func startOf(slot int64) time.Time {
	return time.Unix(slot*int64(maintenance.Slot/time.Second), 0).UTC()
}

type throughput struct {
	chart
	maintenance.Ends
	PerMinute int
}

// throughputOf takes its rate from the last minute that every worker has reported, which ended lag ago.
func throughputOf(ended maintenance.Throughput, now time.Time, lag time.Duration) (t throughput) {
	rate, end := 0.0, now.Add(-lag)
	t.chart = draw(now, func(slot int64) (int, int, string, bool) {
		e, from := ended[slot], startOf(slot)
		t.All, t.Failed = t.All+e.All, t.Failed+e.Failed
		length := min(maintenance.Slot, now.Sub(from)+1)
		within := min(length, end.Sub(from)+1) - max(0, end.Add(-time.Minute).Sub(from))
		rate += float64(e.All) * float64(max(within, 0)) / float64(length)
		return e.All, e.Failed, fmt.Sprintf("%s finished, %s failed", count(e.All), count(e.Failed)), e.All > 0
	})
	t.PerMinute = int(math.Round(rate))
	return t
}

// backlogOf lets a reading stand for the next slot too, since readings come about a slot apart.
func backlogOf(readings map[int64]int, now time.Time) chart {
	return draw(now, func(slot int64) (int, int, string, bool) {
		n, known := readings[slot]
		if !known {
			n, known = readings[slot-1]
		}
		return n, 0, count(n) + " waiting", known
	})
}
