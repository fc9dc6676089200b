package main

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/workload"
)

func TestEveryContestantCountsItsSteps(t *testing.T) {
	for name, open := range onSQLite {
		t.Run(name, func(t *testing.T) { countSteps(t, name, open, filepath.Join(t.TempDir(), "bench.db")) })
	}
	server := pgtest.NewServer(t)
	for name, open := range onPostgres {
		t.Run(name+" on PostgreSQL", func(t *testing.T) {
			url, drop, err := (&stores{server: server}).newDatabase()
			if err != nil {
				t.Fatal(err)
			}
			defer drop()
			countSteps(t, name, open, url)
		})
	}
}

func countSteps(t *testing.T, name string, open opener, store string) {
	engine, end, err := open(t.Context(), store)
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range []workload.Workload{workload.Rate(4), workload.Chain(5), workload.FanOut(5)} {
		_, err := w.Run(t.Context(), engine, 0)
		floorLacksIt := name == floorName && errors.Is(err, errors.ErrUnsupported)
		if err != nil && !floorLacksIt {
			t.Errorf("%s: %v", w.Name, err)
		}
	}
	if err := end(); err != nil {
		t.Error(err)
	}
}

func TestARatioIsTakenWithinEachRound(t *testing.T) {
	var table strings.Builder
	results{
		{"rate", ours}:          {{100, 1}, {900, 2}, {300, 3}},
		{"rate", dbosName}:      {{50, 1}, {100, 1}, {10, 1}},
		{"rate", workflowsName}: {{5, 1}, {}},
	}.print(&table)
	got := strings.Join(strings.Fields(table.String()), " ")
	for _, want := range []string{"300/s, 2 MiB 50/s, 1 MiB over 30s", "DBOS's 9.00 2.00 to 30.00 12 or more"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
