package main

import (
	"bytes"
	"fmt"
	"io"
)

// The chart's measures are in pixels.
const (
	rowHeight  = 22
	barLeft    = 110
	longestBar = 460
)

// chartFormat takes the chart's height and its rows.
const chartFormat = `<svg xmlns="http://www.w3.org/2000/svg" width="660" height="%d" ` +
	`font-family="sans-serif" font-size="13" fill="#0f172a">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="22" fill="#475569">On SQLite, with every commit synced. A longer bar is faster.</text>
%s</svg>
`

// chart draws a group of bars for each race on SQLite that has peers. A bar's length is its speed, as a share of the
// highest.
func (all results) chart() []byte {
	engines := []string{ours, dbosName, workflowsName}
	var rows bytes.Buffer
	y := 30
	for _, r := range races {
		if r.isOnPostgres() || !all.has(r.name, dbosName) {
			continue
		}
		fastest := 0.0
		for _, name := range engines {
			s, _ := all.median(r.name, name)
			fastest = max(fastest, s.speed(r.Unit))
		}
		y += rowHeight
		fmt.Fprintf(&rows, `<text x="12" y="%d" font-weight="600">%s</text>`+"\n", y, r.title())
		for _, name := range engines {
			s, ran := all.median(r.name, name)
			if !ran {
				continue
			}
			y += rowHeight
			length := max(longestBar*s.speed(r.Unit)/fastest, 1)
			drawBar(&rows, y, name, length, s.in(r.Unit))
		}
		y += rowHeight / 2
	}
	return fmt.Appendf(nil, chartFormat, y+6, &rows)
}

// speed turns a time into a rate, so that more is always faster.
func (s score) speed(unit string) float64 {
	if unit == "/s" || s.value == 0 {
		return s.value
	}
	return 1 / s.value
}

func drawBar(w io.Writer, y int, contestant string, length float64, label string) {
	colour := "#94a3b8"
	if contestant == ours {
		colour = "#2563eb"
	}
	fmt.Fprintf(w, `<text x="12" y="%d">%s</text>`, y, contestant)
	fmt.Fprintf(w, `<rect x="%d" y="%d" width="%.0f" height="16" fill="%s"/>`, barLeft, y-13, length, colour)
	fmt.Fprintf(w, `<text x="%.0f" y="%d">%s</text>`+"\n", barLeft+length+8, y, label)
}
