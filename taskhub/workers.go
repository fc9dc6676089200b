package taskhub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/partition"
)

// WorkerInfo describes a live worker, in any process.
type WorkerInfo struct {
	ID, Host string
	// Release is the version of taskhub that the worker is built with.
	Release string
	App     string
	// StandsBy says that another app holds the hub, so that the worker runs nothing.
	StandsBy  bool
	StartedAt time.Time
	// SeenAt is when the worker last said that it is live.
	SeenAt time.Time
	// Partitions has the numbers of those that the worker holds.
	Partitions []int
	// Code is what the worker has in Go.
	Code WorkerCode
	// SDKWorkers are those that are connected to the worker's server.
	SDKWorkers []SDKWorker
}

// WorkerCode names what a worker can run. Its lists are in order.
type WorkerCode struct {
	// Queues are those from which the worker takes activities.
	Queues []string
	// Orchestrations holds the versions of each name, where "" is the code without a version. An SDK's worker that
	// takes every version of a name has no versions here.
	Orchestrations map[string][]string
	Activities     []string
	// Entities has names in lower case.
	Entities []string
}

// SDKWorker describes a worker of a Durable Task SDK.
type SDKWorker struct {
	// Address is the far end of the worker's connection, and Library is its gRPC user agent.
	Address, Library string
	ConnectedAt      time.Time
	// Unlisted says that the worker has not said what it has, and so is offered anything. Code then has only Queues.
	Unlisted bool
	// IgnoresCase says that the worker also takes other spellings of its names, as those of .NET do.
	IgnoresCase bool
	Code        WorkerCode
}

// WorkersOptions configures [Hub.Workers]. It has no fields yet.
type WorkersOptions struct{ _ growing }

// Workers returns the hub's live workers by ID, with what each can run. It takes one read for each.
//
// A worker is listed from just after its start until it has stopped. One that is killed or frozen is listed for up to
// 30 seconds more, or 90 on Azure. On SQLite and PostgreSQL most deaths are noticed at once.
func (h *Hub) Workers(ctx context.Context, _ *WorkersOptions) ([]WorkerInfo, error) {
	workers, err := h.liveWorkers(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the workers of hub %s: %w", h.store.Name, err)
	}
	return workers, nil
}

func (h *Hub) liveWorkers(ctx context.Context) (workers []WorkerInfo, _ error) {
	present, err := presence.List(ctx, h.store)
	if err != nil {
		return nil, err
	}
	_, leases, err := partition.Survey(ctx, h.store)
	if err != nil {
		return nil, err
	}
	appLease, err := h.store.TimedLeases.App(ctx)
	if err != nil {
		return nil, err
	}
	for _, w := range latestOfEachID(present, h.store.Now()) {
		info := describeWorker(w)
		info.StandsBy = appLease.Held && appLease.Holder != w.App
		for number, lease := range leases {
			if lease.Owner == w.ID {
				info.Partitions = append(info.Partitions, number)
			}
		}
		workers = append(workers, info)
	}
	return workers, nil
}

// latestOfEachID returns the live workers by ID. A worker that was killed gives way to its successor of the same ID.
func latestOfEachID(all []presence.Worker, now time.Time) []presence.Worker {
	live := slices.DeleteFunc(all, func(w presence.Worker) bool { return !now.Before(w.LiveUntil) })
	slices.SortFunc(live, func(a, b presence.Worker) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), b.StartedAt.Compare(a.StartedAt))
	})
	return slices.CompactFunc(live, func(a, b presence.Worker) bool { return a.ID == b.ID })
}

func describeWorker(w presence.Worker) WorkerInfo {
	info := WorkerInfo{
		ID:        w.ID,
		Host:      w.Host,
		Release:   w.Release,
		App:       w.App,
		StartedAt: w.StartedAt,
		SeenAt:    w.SeenAt,
		Code:      describeCode(w.Inventory.Go),
	}
	for _, sdk := range w.Inventory.SDKs {
		info.SDKWorkers = append(info.SDKWorkers, SDKWorker{
			Address:     sdk.Address,
			Library:     sdk.Library,
			ConnectedAt: sdk.ConnectedAt,
			Unlisted:    sdk.Unlisted,
			IgnoresCase: sdk.IgnoresCase,
			Code:        describeCode(sdk.Code),
		})
	}
	return info
}

func describeCode(listing executor.Listing) WorkerCode {
	code := WorkerCode(listing)
	code.Queues = nil
	for _, name := range listing.Queues {
		code.Queues = append(code.Queues, cmp.Or(name, storage.DefaultQueueName))
	}
	slices.Sort(code.Queues)
	return code
}
