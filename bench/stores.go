package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/workload"
)

// stores gives each measurement a SQLite file or a PostgreSQL database.
type stores struct {
	folder string
	// server has default settings. It is nil unless a race needs it.
	server *pgtest.Server
	// filled holds, by race, the stores that have finished instances.
	filled map[string]string
}

func newStores(withServer bool) (*stores, error) {
	folder, err := os.MkdirTemp(*dir, "bench-")
	if err != nil {
		return nil, err
	}
	s := &stores{folder: folder, filled: map[string]string{}}
	if withServer {
		s.server, err = pgtest.Start()
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

func (s *stores) remove() {
	if s.server != nil {
		s.server.Remove()
	}
	_ = os.RemoveAll(s.folder) // There is nowhere to report the error.
}

// take returns the path or the URL for one measurement.
func (s *stores) take(r race) (store string, remove func(), _ error) {
	filled, isFilled := s.filled[r.name]
	switch {
	case r.isOnPostgres() && isFilled:
		// A copy would take longer than the measurement, so each round adds its instances to the same database.
		return filled, s.checkpoint, nil
	case r.isOnPostgres():
		return s.newDatabase()
	}
	folder, err := os.MkdirTemp(s.folder, "")
	if err != nil {
		return "", nil, err
	}
	path := filepath.Join(folder, "bench.db")
	if isFilled {
		err = copyFile(filled, path)
	}
	return path, func() { _ = os.RemoveAll(folder) }, err
}

// checkpoint has the server write out what it holds, so that the next measurement does not pay for that. Dropping a
// database does so too.
func (s *stores) checkpoint() { _ = pgtest.Exec(s.server.URL("postgres"), "CHECKPOINT") }

func (s *stores) newDatabase() (url string, drop func(), _ error) {
	name := "bench" + ids.New()
	admin := s.server.URL("postgres")
	drop = func() { _ = pgtest.Exec(admin, "DROP DATABASE "+name+" (FORCE)") } // It goes with the server at the latest.
	return s.server.URL(name), drop, pgtest.Exec(admin, "CREATE DATABASE "+name)
}

// copyFile syncs, so that the measurement does not pay for the copy.
func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = target.ReadFrom(source)
	return errors.Join(err, target.Sync(), target.Close())
}

// fill has a child process store the finished instances of a race.
func (s *stores) fill(ctx context.Context, r race) error {
	store, _, err := s.take(r)
	if err != nil {
		return err
	}
	s.filled[r.name] = store
	return job{Race: r.name, Store: store, Role: filling}.command(ctx).Run()
}

// fill leaves about r.stored instances in a store.
func (r race) fill(ctx context.Context, store string) error {
	if !r.isOnPostgres() {
		return runMany(ctx, openHub, store, r.stored)
	}
	if err := runMany(ctx, openPostgresHub, store, 1); err != nil {
		return err
	}
	for _, sql := range []string{fmt.Sprintf(copyInstancesSQL, r.stored), "VACUUM ANALYZE", "CHECKPOINT"} {
		if err := pgtest.Exec(store, sql); err != nil {
			return err
		}
	}
	return nil
}

// copyInstancesSQL copies one instance with its history, which is far quicker than running as many. The copies have
// earlier times, and IDs of the usual length that sort before all new ones, as those of earlier runs would.
const copyInstancesSQL = `SET search_path = taskhub_taskhub;
	CREATE TEMP TABLE model AS SELECT * FROM instances LIMIT 1;
	CREATE TEMP TABLE episodes AS SELECT position, events FROM history WHERE instance = (SELECT id FROM model);
	CREATE TEMP TABLE copies AS SELECT n, lpad(to_hex(n), 32, '0')::bytea AS new_id FROM generate_series(1, %[1]d) n;
	INSERT INTO instances SELECT revision, created - 1000::bigint * (%[1]d - n),
		finished - 1000::bigint * (%[1]d - n), position, length, entity, stalled, new_id, name, status, tags, head
		FROM copies, model ORDER BY n;
	INSERT INTO history SELECT position, new_id, events FROM copies, LATERAL (SELECT *, n FROM episodes OFFSET 0) e`

// runMany runs about n orchestrations.
func runMany(ctx context.Context, open opener, store string, n int) error {
	const burst = time.Second / 4
	engine, end, err := open(ctx, store)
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
