package remote

import (
	"maps"
	"slices"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/words"
)

// maxLibraryChars bounds a text that the worker chooses.
const maxLibraryChars = 200

// Inventory implements [executor.Code]. It adds the connected workers to the Go code.
func (p *Pool) Inventory() executor.Inventory {
	inventory := p.own.Inventory()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		if !w.away {
			inventory.SDKs = append(inventory.SDKs, w.describe())
		}
	}
	return inventory
}

// describe needs Pool.mu.
func (w *worker) describe() executor.SDKWorker {
	described := executor.SDKWorker{
		Address:     w.origin.Peer,
		Library:     words.Shorten(w.origin.UserAgent, maxLibraryChars),
		ConnectedAt: w.joinedAt.UTC(),
		Unlisted:    !w.hasFilters(),
		IgnoresCase: w.takesAnySpelling(),
		Code:        executor.Listing{Queues: sortedSet(w.queues)},
	}
	if !w.hasFilters() {
		return described
	}
	described.Code.Orchestrations = map[string][]string{}
	for name, versions := range w.filters[turn] {
		described.Code.Orchestrations[name] = sortedSet(versions)
	}
	described.Code.Activities = slices.Sorted(maps.Keys(w.filters[activity]))
	described.Code.Entities = slices.Sorted(maps.Keys(w.filters[batch]))
	return described
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
