package main

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/taskhub-go/durable/internal/workload"
)

// results holds the scores of each round.
type results map[entry][]score

type entry struct{ race, contestant string }

func (all results) median(race, contestant string) (_ score, ran bool) {
	var values, peaks []float64
	for _, s := range all[entry{race, contestant}] {
		if s.value == 0 {
			return score{}, true
		}
		values, peaks = append(values, s.value), append(peaks, s.peakMiB)
	}
	if len(values) == 0 {
		return score{}, false
	}
	return score{workload.Median(values), workload.Median(peaks)}, true
}

// ratios returns those of each round, in order of size, or none if a measurement took too long.
func (all results) ratios(of, to entry) (ratios []float64) {
	for i := range min(len(all[of]), len(all[to])) {
		a, b := all[of][i].value, all[to][i].value
		if a == 0 || b == 0 {
			return nil
		}
		ratios = append(ratios, a/b)
	}
	slices.Sort(ratios)
	return ratios
}

var columns = []string{ours, dbosName, workflowsName, floorName}

func (r race) title() string {
	if r.stored > 0 {
		return fmt.Sprintf("%s, %d stored", r.Title, r.stored)
	}
	return r.Title
}

func (s score) in(unit string) string {
	if s.value == 0 {
		return fmt.Sprint("over ", *patience)
	}
	return workload.Format(s.value, unit)
}

// targets are ratios of taskhub's score in a race to another score.
var targets = []struct{ what, race, otherRace, other, target string }{
	{"rate, to DBOS's", "rate", "rate", dbosName, "10 or more"},
	{"rate, to the floor's", "rate", "rate", floorName, ""},
	{"time alone, to DBOS's", "latency", "latency", dbosName, "0.75 or less"},
	{"time of the fan-out, to DBOS's", "fan-out", "fan-out", dbosName, "0.1 or less"},
	{"time of the chain, to DBOS's", "chain", "chain", dbosName, "1 or less"},
	{"time of ten times the fan-out", "fan-out-10x", "fan-out", ours, "12 or less"},
	{"time of ten times the chain", "chain-10x", "chain", ours, "12 or less"},
	{"rate with ten times as many stored", "stored-10x", "stored", ours, "0.8 or more"},
}

func (all results) print(to io.Writer) {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\nMedian of %d", *rounds)
	for _, name := range columns {
		fmt.Fprintf(w, "\t%s", name)
	}
	for _, r := range races {
		if !slices.ContainsFunc(columns, func(name string) bool { return all[entry{r.name, name}] != nil }) {
			continue
		}
		fmt.Fprintf(w, "\n%s", r.title())
		for _, name := range columns {
			cell := ""
			if s, ran := all.median(r.name, name); ran {
				cell = s.in(r.Unit)
				if s.value > 0 && name != floorName {
					cell += fmt.Sprintf(", %.0f MiB", s.peakMiB)
				}
			}
			fmt.Fprintf(w, "\t%s", cell)
		}
	}
	fmt.Fprintf(w, "\n\nRatio within a round\tMedian\tRange\tTarget\n")
	for _, t := range targets {
		if r := all.ratios(entry{t.race, ours}, entry{t.otherRace, t.other}); len(r) > 0 {
			fmt.Fprintf(w, "%s\t%.2f\t%.2f to %.2f\t%s\n", t.what, workload.Median(r), r[0], r[len(r)-1], t.target)
		}
	}
	_ = w.Flush() // there is nowhere to report that
}

// chart draws a group of bars for each race that has peers. A bar's length is speed, as a share of the fastest's.
func (all results) chart() []byte {
	const row, left, width = 22, 110, 460
	var bars bytes.Buffer
	y := 30
	for _, r := range races {
		if all[entry{r.name, dbosName}] == nil {
			continue
		}
		engines, scores, speeds := columns[:3], make([]score, 3), make([]float64, 3)
		for i, name := range engines {
			scores[i], _ = all.median(r.name, name)
			speeds[i] = scores[i].value
			if r.Unit != "/s" && speeds[i] > 0 {
				speeds[i] = 1 / speeds[i]
			}
		}
		y += row
		fmt.Fprintf(&bars, `<text x="12" y="%d" font-weight="600">%s</text>`+"\n", y, r.title())
		for i, name := range engines {
			if all[entry{r.name, name}] == nil {
				continue
			}
			length := max(width*speeds[i]/slices.Max(speeds), 1)
			y += row
			fmt.Fprintf(&bars, `<text x="12" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="16" fill="%s"/><text x="%.0f" y="%[1]d">%[8]s</text>`+"\n",
				y, name, left, y-13, length, []string{"#2563eb", "#94a3b8"}[min(i, 1)], left+length+8, scores[i].in(r.Unit))
		}
		y += row / 2
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="660" height="%d" font-family="sans-serif" font-size="13" fill="#0f172a">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="22" fill="#475569">On SQLite, with every commit synced. A longer bar is faster.</text>
%s</svg>
`, y+6, &bars)
}
