package dashboard

import (
	"fmt"
	"math"
	"time"

	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/words"
)

// A chart is chartHeight high, and each slot of time is 1 wide.
const (
	chartHeight = 100
	// minColumnHeight keeps a small value visible.
	minColumnHeight = 3
)

// chart has a column for each of the latest slots of time that has a reading.
type chart struct {
	Columns []column
	Peak    int
}

type column struct {
	reading
	X int
	// Part is the height of the share that stands out.
	Height, Part float64
	Title        string
}

// reading is what a chart shows for one slot.
type reading struct {
	value int
	// part is the share of the value that stands out.
	part int
	text string
}

// firstSlot returns the earliest slot that a chart shows.
func firstSlot(now time.Time) int64 { return maintenance.SlotOf(now) - maintenance.Slots + 1 }

func startOf(slot int64) time.Time {
	return time.Unix(slot*int64(maintenance.Slot/time.Second), 0).UTC()
}

// add appends the column of a slot.
func (c *chart) add(x int, slot int64, r reading) {
	title := words.FormatTime(startOf(slot)) + ": " + r.text
	c.Columns = append(c.Columns, column{reading: r, X: x, Title: title})
	c.Peak = max(c.Peak, r.value)
}

// scale sets the heights, once the chart has all its columns.
func (c *chart) scale() {
	height := func(n int) float64 {
		if n == 0 {
			return 0
		}
		return max(minColumnHeight, math.Round(chartHeight*float64(n)/float64(c.Peak)))
	}
	for i := range c.Columns {
		col := &c.Columns[i]
		col.Height = height(col.value)
		col.Part = height(col.part)
	}
}

// throughput shows the executions that have ended.
type throughput struct {
	chart
	maintenance.Ends
	PerMinute int
}

// throughputOf takes its rate from the last minute that every worker has reported, which ended lag ago.
func throughputOf(ended maintenance.Throughput, now time.Time, lag time.Duration) (t throughput) {
	perMinute := 0.0
	for x := range maintenance.Slots {
		slot := firstSlot(now) + int64(x)
		e := ended[slot]
		if e.All == 0 {
			continue
		}
		text := fmt.Sprintf("%s finished, %s failed", count(e.All), count(e.Failed))
		t.add(x, slot, reading{value: e.All, part: e.Failed, text: text})
		t.All += e.All
		t.Failed += e.Failed
		perMinute += float64(e.All) * shareInMinute(slot, now.Add(-lag), now)
	}
	t.scale()
	t.PerMinute = int(math.Round(perMinute))
	return t
}

// shareInMinute returns how much of a slot, as far as it has passed, lies in the minute that ends at minuteEnd.
func shareInMinute(slot int64, minuteEnd, now time.Time) float64 {
	// These times count from the start of the slot. The extra nanosecond gives a length to a slot that has just begun.
	start := startOf(slot)
	passed := min(maintenance.Slot, now.Sub(start)+time.Nanosecond)
	from := max(0, minuteEnd.Add(-time.Minute).Sub(start))
	to := min(passed, minuteEnd.Sub(start)+time.Nanosecond)
	return float64(max(to-from, 0)) / float64(passed)
}

// backlogOf lets a reading stand for the next slot too, since readings come only about a slot apart.
func backlogOf(bySlot map[int64]int, now time.Time) (c chart) {
	for x := range maintenance.Slots {
		slot := firstSlot(now) + int64(x)
		n, known := bySlot[slot]
		if !known {
			n, known = bySlot[slot-1]
		}
		if known {
			c.add(x, slot, reading{value: n, text: count(n) + " waiting"})
		}
	}
	c.scale()
	return c
}
