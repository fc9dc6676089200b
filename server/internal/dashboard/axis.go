package dashboard

import (
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
)

const (
	axisParts = 4
	// maxBars bounds the bars of one lane, which keeps its first and its latest.
	maxBars = 40
	// minBarPercent keeps a short bar visible.
	minBarPercent = 0.5
)

// axis is the time that some lanes span, in equal parts.
type axis struct {
	From time.Time
	// Ticks holds the label at the start of each part.
	Ticks []string
}

// layOut places the bars on an axis. The parts of the axis have a round length, which also holds the axis still
// as time passes.
func layOut(lanes []*lane) axis {
	for _, l := range lanes {
		if excess := len(l.Bars) - maxBars; excess > 0 {
			l.Bars = slices.Delete(l.Bars, maxBars/2, maxBars/2+excess)
		}
	}
	from, to := timeSpanned(lanes)
	part := roundUp(to.Sub(from) / axisParts)
	a := axis{From: from, Ticks: []string{"0"}}
	for i := 1; i < axisParts; i++ {
		a.Ticks = append(a.Ticks, span(time.Duration(i)*part))
	}

	percent := func(d time.Duration) float64 { return 100 / axisParts * float64(d) / float64(part) }
	for _, l := range lanes {
		for i := range l.Bars {
			b := &l.Bars[i]
			width := max(percent(b.To.Sub(b.From)), minBarPercent)
			x := min(percent(b.From.Sub(from)), 100-width)
			b.X = fmt.Sprintf("%.2f%%", x)
			b.Width = fmt.Sprintf("%.2f%%", width)
		}
	}
	return a
}

// timeSpanned returns the start of the earliest bar and the end of the latest.
func timeSpanned(lanes []*lane) (from, to time.Time) {
	if len(lanes) > 0 {
		from = lanes[0].Bars[0].From
	}
	for _, l := range lanes {
		for _, b := range l.Bars {
			if b.From.Before(from) {
				from = b.From
			}
			to = ids.Later(to, b.To)
		}
	}
	return from, to
}

// roundUp returns the least length, from d up, that is a round number of d's unit.
func roundUp(d time.Duration) time.Duration {
	unitLength := float64(unitOf(d).length)
	for scale := 1.0; ; scale *= 10 {
		for _, n := range []float64{1, 1.5, 2, 2.5, 3, 4, 5, 6, 8} {
			if round := n * scale * unitLength; round >= float64(d) {
				return time.Duration(round)
			}
		}
	}
}
