package main

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// openApart returns a client, once worker processes share all the partitions between them.
func (r race) openApart(ctx context.Context, store string) (workload.Engine, func() error, error) {
	hub, err := taskhub.Open(ctx, r.storageAt(store), nil)
	if err != nil {
		return nil, nil, err
	}
	// A worker that is left behind by an error ends with this process, which closes its input.
	var stops []func() error
	for range r.workers {
		cmd := job{Race: r.name, Store: store, Role: working}.command(ctx)
		input, err := cmd.StdinPipe()
		if err != nil {
			return nil, nil, err
		}
		if err := cmd.Start(); err != nil {
			return nil, nil, err
		}
		stops = append(stops, input.Close, cmd.Wait)
	}
	end := func() (err error) {
		for _, stop := range append(stops, hub.Close) {
			err = errors.Join(err, stop())
		}
		return err
	}
	return workload.Hub{Hub: hub}, end, awaitOwners(ctx, hub, r.workers)
}

// storageAt takes the path of a SQLite file or a PostgreSQL URL, whichever the race is on.
func (r race) storageAt(store string) taskhub.Storage {
	if r.isOnPostgres() {
		return postgres.URL(store)
	}
	return sqlite.File(store)
}

func awaitOwners(ctx context.Context, hub *taskhub.Hub, workers int) error {
	for {
		info, err := hub.Info(ctx, nil)
		if err != nil {
			return err
		}
		owners := map[string]bool{}
		moving := false
		for _, p := range info.Partitions {
			owners[p.Owner] = true
			moving = moving || p.Owner == "" || p.NextOwner != ""
		}
		if len(owners) == workers && !moving {
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// work runs a worker until the standard input closes.
func (r race) work(ctx context.Context, store string) error {
	_, end, err := openWithWorker(ctx, r.storageAt(store))
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, end())
}
