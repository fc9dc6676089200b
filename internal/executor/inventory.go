package executor

import (
	"maps"
	"slices"
	"time"
)

// Inventory lists the code of a worker, for a person. Its JSON form is stored.
//
//json:label stored/inventory
type Inventory struct {
	Go   Listing     `json:"go"`
	SDKs []SDKWorker `json:"sdks,omitzero"`
}

// Listing names some code. Its lists are in order. Its JSON form is stored.
//
//json:label stored/listing
type Listing struct {
	// Queues are those from which the activities are taken. The default queue has the empty name.
	Queues []string `json:"queues,omitzero"`
	// Orchestrations holds the versions of each name. A name without any stands for all its versions.
	Orchestrations map[string][]string `json:"orchestrations,omitzero"`
	Activities     []string            `json:"activities,omitzero"`
	Entities       []string            `json:"entities,omitzero"`
}

// SDKWorker is a worker of an SDK that is connected to a server. Its JSON form is stored.
//
//json:label stored/sdk-worker
type SDKWorker struct {
	Address     string    `json:"address"`
	Library     string    `json:"library,omitzero"`
	ConnectedAt time.Time `json:"connectedAt"`
	// Unlisted says that the worker has named no code, and so is offered any.
	Unlisted bool `json:"unlisted,omitzero"`
	// IgnoresCase says that the worker also runs code whose name differs from a listed one only in case.
	IgnoresCase bool    `json:"ignoresCase,omitzero"`
	Code        Listing `json:"code"`
}

// Inventory implements [Code].
func (c registryCode) Inventory() Inventory {
	c.mu.RLock()
	defer c.mu.RUnlock()
	versions := map[string][]string{}
	for key := range c.orchestrations {
		versions[key.name] = append(versions[key.name], key.version)
	}
	for _, list := range versions {
		slices.Sort(list)
	}
	return Inventory{Go: Listing{
		Queues:         slices.Sorted(slices.Values(c.queues)),
		Orchestrations: versions,
		Activities:     slices.Sorted(maps.Keys(c.activities)),
		Entities:       slices.Sorted(maps.Keys(c.entities)),
	}}
}
