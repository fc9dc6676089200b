package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// The names of the contestants.
const (
	ours          = "taskhub"
	dbosName      = "DBOS"
	queuedName    = "DBOS, queued"
	workflowsName = "go-workflows"
	floorName     = "floor"
)

// opener opens a contestant on a SQLite file or a PostgreSQL URL. End closes it.
type opener func(ctx context.Context, store string) (_ workload.Engine, end func() error, _ error)

var onSQLite = map[string]opener{
	ours:          openHub,
	dbosName:      openDBOS,
	workflowsName: openWorkflows,
	floorName:     openFloor,
}

var onPostgres = map[string]opener{
	ours:       openPostgresHub,
	dbosName:   openPostgresDBOS,
	queuedName: openQueuedDBOS,
	floorName:  openPostgresFloor,
}

func openHub(ctx context.Context, path string) (workload.Engine, func() error, error) {
	return openWithWorker(ctx, sqlite.File(path))
}

func openPostgresHub(ctx context.Context, url string) (workload.Engine, func() error, error) {
	return openWithWorker(ctx, postgres.URL(url))
}

func (r race) openGivingIDs(ctx context.Context, store string) (workload.Engine, func() error, error) {
	engine, end, err := openWithWorker(ctx, r.storageAt(store))
	engine.GivesIDs = true
	return engine, end, err
}

func openWithWorker(ctx context.Context, store taskhub.Storage) (workload.Hub, func() error, error) {
	hub, err := taskhub.Open(ctx, store, nil)
	if err != nil {
		return workload.Hub{}, nil, err
	}
	engine, err := workload.StartWorker(ctx, hub)
	if err != nil {
		return workload.Hub{}, nil, errors.Join(err, hub.Close())
	}
	return engine, hub.Close, nil
}

// race is a workload with the contestants that run it.
type race struct {
	name string
	workload.Workload
	contestants []string
	// stored is how many finished instances the store is to hold beforehand.
	stored int
	// workers is how many worker processes run apart from the client. With none, one process is both.
	workers int
	// onReplicas says that the race runs as realistic.go describes.
	onReplicas bool
	// givesIDs says that the client names each instance.
	givesIDs bool
}

// isOnPostgres is false for a race on SQLite.
func (r race) isOnPostgres() bool { return strings.HasPrefix(r.name, "pg-") }

func (r race) opener(contestant string) opener {
	switch {
	case r.onReplicas:
		return func(ctx context.Context, store string) (workload.Engine, func() error, error) {
			return r.openReplicas(ctx, contestant, store)
		}
	case r.workers > 0:
		return r.openApart
	case r.givesIDs:
		return r.openGivingIDs
	case r.isOnPostgres():
		return onPostgres[contestant]
	default:
		return onSQLite[contestant]
	}
}

var (
	onlyOurs      = []string{ours}
	allOnPostgres = []string{ours, dbosName, queuedName, floorName}
)

var races = []race{
	{name: "rate", Workload: workload.Rate(64), contestants: []string{ours, dbosName, workflowsName, floorName}},
	{name: "given-ids", Workload: workload.Rate(64), contestants: onlyOurs, givesIDs: true},
	{name: "one-worker", Workload: workload.Rate(64), contestants: onlyOurs, workers: 1},
	{name: "idle-apart", Workload: workload.IdleLatency(), contestants: onlyOurs, workers: 1},
	{name: "idle", Workload: workload.IdleLatency(), contestants: onlyOurs},
	{name: "latency", Workload: workload.Latency(), contestants: []string{ours, dbosName, workflowsName, floorName}},
	{name: "fan-out", Workload: workload.FanOut(10_000), contestants: []string{dbosName, workflowsName, ours}},
	{name: "fan-out-10x", Workload: workload.FanOut(100_000), contestants: onlyOurs},
	{name: "chain", Workload: workload.Chain(1000), contestants: []string{workflowsName, floorName, dbosName, ours}},
	{name: "chain-10x", Workload: workload.Chain(10_000), contestants: onlyOurs},
	{name: "realistic", Workload: realisticRate(), contestants: []string{ours, dbosName}, onReplicas: true},
	{name: "signals", Workload: workload.Signals(64), contestants: onlyOurs},
	{name: "stored", Workload: workload.Rate(64), contestants: onlyOurs, stored: 20_000},
	{name: "stored-10x", Workload: workload.Rate(64), contestants: onlyOurs, stored: 200_000},

	{name: "pg-stored", Workload: workload.Rate(64), contestants: onlyOurs, stored: 1_000_000},
	{name: "pg-rate", Workload: workload.Rate(64), contestants: allOnPostgres},
	{name: "pg-given-ids", Workload: workload.Rate(64), contestants: onlyOurs, givesIDs: true},
	{name: "pg-one-worker", Workload: workload.Rate(64), contestants: onlyOurs, workers: 1},
	{name: "pg-four-workers", Workload: workload.Rate(64), contestants: onlyOurs, workers: 4},
	{name: "pg-realistic", Workload: realisticRate(), contestants: []string{ours, dbosName}, onReplicas: true},
	{name: "pg-latency", Workload: workload.Latency(), contestants: allOnPostgres},
	{name: "pg-idle", Workload: workload.IdleLatency(), contestants: onlyOurs},
	{name: "pg-idle-apart", Workload: workload.IdleLatency(), contestants: onlyOurs, workers: 1},
	{name: "pg-fan-out", Workload: workload.FanOut(10_000), contestants: onlyOurs},
	{name: "pg-fan-out-10x", Workload: workload.FanOut(100_000), contestants: onlyOurs},
}

// score is a measurement, or the median of several. The zero score stands for one that took too long.
type score struct{ value, peakMiB float64 }

// runAll has every race in every round, so that a machine whose speed drifts favours no contestant.
func runAll(ctx context.Context, chosen []race, s *stores) (results, error) {
	for _, r := range chosen {
		if r.stored == 0 {
			continue
		}
		fmt.Fprintf(os.Stderr, "%s: storing %d instances\n", r.name, r.stored)
		if err := s.fill(ctx, r); err != nil {
			return nil, fmt.Errorf("%s: %w", r.name, err)
		}
	}
	all := results{}
	for round := range *rounds {
		for _, r := range chosen {
			if err := r.runRound(ctx, round, s, all); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// runRound adds a score for each contestant, unless that contestant has taken too long in an earlier round.
func (r race) runRound(ctx context.Context, round int, from *stores, all results) error {
	for _, name := range r.contestants {
		e := entry{r.name, name}
		if slices.Contains(all[e], score{}) {
			continue
		}
		s, err := r.measure(ctx, name, from)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s: %s: %w", r.name, name, err)
		}
		all[e] = append(all[e], s)
		fmt.Fprintf(os.Stderr, "round %d, %s: %s %s\n", round+1, r.name, name, s.in(r.Unit))
	}
	return nil
}
