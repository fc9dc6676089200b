// Bench runs taskhub and its peers side by side on SQLite and on PostgreSQL, and prints a table of medians and ratios.
//
// Each measurement has a process and a file or a database of its own, and the contestants take turns.
// It is a module of its own, so that the peers stay out of taskhub's dependencies.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"
)

var (
	rounds   = flag.Int("rounds", 7, "how often to take each measurement")
	duration = flag.Duration("duration", 3*time.Second, "how long to measure a rate or a median")
	patience = flag.Duration("patience", 30*time.Second, "when to give up on a measurement")
	only     = flag.String("only", "", "a `pattern` for the names of the races to run")
	skip     = flag.String("skip", "^$", "a `pattern` for the contestants to leave out")
	dir      = flag.String("dir", ".", "the `folder` for the SQLite files, which must be on a real disk")
	chart    = flag.String("chart", "", "the `path` of an SVG chart to write")
	profile  = flag.String("profile", "", "the `path` of a CPU profile to write, of taskhub's last measurement")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if job := os.Getenv(jobVariable); job != "" {
		return runJob(ctx, job)
	}
	chosen, err := chooseRaces()
	if err != nil {
		return err
	}
	from, err := newStores(slices.ContainsFunc(chosen, race.isOnPostgres))
	if err != nil {
		return err
	}
	defer from.remove()
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	all, err := runAll(ctx, chosen, from)
	if err != nil {
		return err
	}
	all.print(os.Stdout)
	if *chart == "" {
		return nil
	}
	return os.WriteFile(*chart, all.chart(), 0o644)
}

// chooseRaces applies -only and -skip.
func chooseRaces() ([]race, error) {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	unwanted, err := regexp.Compile(*skip)
	if err != nil {
		return nil, fmt.Errorf("-skip: %w", err)
	}
	var chosen []race
	for _, r := range races {
		if wanted.MatchString(r.name) {
			r.contestants = slices.DeleteFunc(slices.Clone(r.contestants), unwanted.MatchString)
			chosen = append(chosen, r)
		}
	}
	if len(chosen) == 0 || *rounds < 1 {
		return nil, errors.New("there is nothing to run; give -rounds 1 or more, " +
			"and -only a pattern such as 'rate|latency|fan-out|chain|signals|stored|^pg-'")
	}
	return chosen, nil
}
