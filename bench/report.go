package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/taskhub-go/durable/internal/words"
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
		values = append(values, s.value)
		peaks = append(peaks, s.peakMiB)
	}
	if len(values) == 0 {
		return score{}, false
	}
	return score{workload.Median(values), workload.Median(peaks)}, true
}

// ratios returns the ratio of two entries in each round, in order of size, or none if a measurement took too long.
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

var columns = []string{ours, dbosName, queuedName, workflowsName, floorName}

func (r race) title() string {
	title := r.Title
	if r.isOnPostgres() {
		title = "PostgreSQL: " + title
	}
	if r.stored > 0 {
		title += fmt.Sprintf(", %d stored", r.stored)
	}
	if r.givesIDs {
		title += ", with given IDs"
	}
	if r.workers > 0 {
		title += ", " + words.Plural(r.workers, "worker") + " apart"
	}
	return title
}

func (s score) in(unit string) string {
	if s.value == 0 {
		return fmt.Sprint("over ", *patience)
	}
	return workload.Format(s.value, unit)
}

// targets are ratios of taskhub's score in a race to another score.
var targets = []struct{ what, race, otherRace, other, target string }{
	{"rate, to DBOS's", "rate", "rate", dbosName, "12 or more"},
	{"rate, to the floor's", "rate", "rate", floorName, ""},
	{"time alone, to DBOS's", "latency", "latency", dbosName, "0.6 or less"},
	{"time of the fan-out, to DBOS's", "fan-out", "fan-out", dbosName, "0.1 or less"},
	{"time of the chain, to DBOS's", "chain", "chain", dbosName, "1 or less"},
	{"time of ten times the fan-out", "fan-out-10x", "fan-out", ours, "12 or less"},
	{"time of ten times the chain", "chain-10x", "chain", ours, "12 or less"},
	{"time on an idle hub with the client apart", "idle-apart", "idle", ours, "5 or less"},
	{"the same, to the time of one after another in one process", "idle-apart", "latency", ours, "5 or less"},
	{"rate with given IDs", "given-ids", "rate", ours, ""},
	{"rate with one worker apart", "one-worker", "rate", ours, "0.75 or more"},
	{"realistic rate, to DBOS's", "realistic", "realistic", dbosName, ""},
	{"rate with ten times as many stored", "stored-10x", "stored", ours, "0.8 or more"},

	{"PostgreSQL: rate, to DBOS's", "pg-rate", "pg-rate", dbosName, "8 or more"},
	{"PostgreSQL: rate, to DBOS's with its queue", "pg-rate", "pg-rate", queuedName, ""},
	{"PostgreSQL: rate, to the floor's", "pg-rate", "pg-rate", floorName, ""},
	{"PostgreSQL: time alone, to DBOS's", "pg-latency", "pg-latency", dbosName, "0.65 or less"},
	{"PostgreSQL: time on an idle hub with the client apart", "pg-idle-apart", "pg-idle", ours, "5 or less"},
	{"PostgreSQL: realistic rate, to DBOS's", "pg-realistic", "pg-realistic", dbosName, ""},
	{"PostgreSQL: rate with a million stored", "pg-stored", "pg-rate", ours, "0.8 or more"},
	{"PostgreSQL: rate with given IDs", "pg-given-ids", "pg-rate", ours, ""},
	{"PostgreSQL: rate with one worker apart", "pg-one-worker", "pg-rate", ours, ""},
	{"PostgreSQL: rate with four workers apart", "pg-four-workers", "pg-rate", ours, "0.8 or more"},
	{"PostgreSQL: the same, to the rate with one apart", "pg-four-workers", "pg-one-worker", ours, "0.8 or more"},
	{"PostgreSQL: time of ten times the fan-out", "pg-fan-out-10x", "pg-fan-out", ours, "12 or less"},
}

func (all results) has(race, contestant string) bool { return all[entry{race, contestant}] != nil }

func (all results) print(to io.Writer) {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	all.printMedians(w)
	all.printRatios(w)
	_ = w.Flush() // There is nowhere to report the error.
}

func (all results) printMedians(w io.Writer) {
	fmt.Fprintf(w, "\nMedian of %d", *rounds)
	for _, name := range columns {
		fmt.Fprintf(w, "\t%s", name)
	}
	for _, r := range races {
		hasRun := slices.ContainsFunc(columns, func(name string) bool { return all.has(r.name, name) })
		if !hasRun {
			continue
		}
		fmt.Fprintf(w, "\n%s", r.title())
		for _, name := range columns {
			fmt.Fprintf(w, "\t%s", all.cell(r, name))
		}
	}
}

func (all results) cell(r race, contestant string) string {
	s, ran := all.median(r.name, contestant)
	if !ran {
		return ""
	}
	text := s.in(r.Unit)
	if s.value > 0 && contestant != floorName {
		text += fmt.Sprintf(", %.0f MiB", s.peakMiB)
	}
	return text
}

func (all results) printRatios(w io.Writer) {
	fmt.Fprintf(w, "\n\nRatio within a round\tMedian\tRange\tTarget\n")
	for _, t := range targets {
		r := all.ratios(entry{t.race, ours}, entry{t.otherRace, t.other})
		if len(r) > 0 {
			fmt.Fprintf(w, "%s\t%.2f\t%.2f to %.2f\t%s\n", t.what, workload.Median(r), r[0], r[len(r)-1], t.target)
		}
	}
}
