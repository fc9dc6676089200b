package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// The names of the contestants.
const (
	ours          = "taskhub"
	dbosName      = "DBOS"
	workflowsName = "go-workflows"
	floorName     = "floor"
)

// opener opens a contestant on a SQLite file. End closes it.
type opener func(ctx context.Context, path string) (_ workload.Engine, end func() error, _ error)

var contestants = map[string]opener{
	ours:          openHub,
	dbosName:      openDBOS,
	workflowsName: openWorkflows,
	floorName:     openFloor,
}

func openHub(ctx context.Context, path string) (workload.Engine, func() error, error) {
	hub, err := taskhub.Open(ctx, sqlite.File(path), nil)
	if err != nil {
		return nil, nil, err
	}
	engine, err := workload.StartWorker(ctx, hub)
	if err != nil {
		return nil, nil, errors.Join(err, hub.Close())
	}
	return engine, hub.Close, nil
}

// race is a workload with the contestants that run it.
type race struct {
	name string
	workload.Workload
	contestants []string
	// stored is how many finished instances the file is to hold beforehand.
	stored int
}

var races = []race{
	{"rate", workload.Rate(64), []string{ours, dbosName, workflowsName, floorName}, 0},
	{"latency", workload.Latency(), []string{ours, dbosName, workflowsName, floorName}, 0},
	{"fan-out", workload.FanOut(10_000), []string{dbosName, workflowsName, ours}, 0},
	{"fan-out-10x", workload.FanOut(100_000), []string{ours}, 0},
	{"chain", workload.Chain(1000), []string{workflowsName, floorName, dbosName, ours}, 0},
	{"chain-10x", workload.Chain(10_000), []string{ours}, 0},
	{"signals", workload.Signals(64), []string{ours}, 0},
	{"stored", workload.Rate(64), []string{ours}, 20_000},
	{"stored-10x", workload.Rate(64), []string{ours}, 200_000},
}

// score is a measurement, or the median of several. The zero score stands for one that took too long.
type score struct{ value, peakMiB float64 }

// runAll has every race in every round, so that a machine whose speed drifts favours no contestant.
func runAll(ctx context.Context, chosen []race, folder string) (results, error) {
	for _, r := range chosen {
		if r.stored == 0 {
			continue
		}
		fmt.Fprintf(os.Stderr, "%s: storing %d instances\n", r.name, r.stored)
		filling := job{Race: r.name, Path: r.storedIn(folder)}
		if err := filling.command(ctx).Run(); err != nil {
			return nil, fmt.Errorf("%s: %w", r.name, err)
		}
	}
	all := results{}
	for round := range *rounds {
		for _, r := range chosen {
			if err := r.runRound(ctx, round, folder, all); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// runRound adds a score for each contestant, unless that contestant has taken too long in an earlier round.
func (r race) runRound(ctx context.Context, round int, folder string, all results) error {
	for _, name := range r.contestants {
		e := entry{r.name, name}
		if slices.Contains(all[e], score{}) {
			continue
		}
		s, err := r.measure(ctx, name, folder)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s: %s: %w", r.name, name, err)
		}
		all[e] = append(all[e], s)
		fmt.Fprintf(os.Stderr, "round %d, %s: %s %s\n", round+1, r.name, name, s.in(r.Unit))
	}
	return nil
}

func (r race) storedIn(folder string) string { return filepath.Join(folder, r.name+".db") }

// fill runs about n orchestrations in a file.
func fill(ctx context.Context, path string, n int) error {
	const burst = time.Second / 4
	engine, end, err := openHub(ctx, path)
	if err != nil {
		return err
	}
	done := 0.0
	for done < float64(n) {
		rate, err := workload.Rate(256).Run(ctx, engine, burst)
		if err != nil {
			return errors.Join(err, end())
		}
		done += rate * burst.Seconds()
	}
	return end()
}
