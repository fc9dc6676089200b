package remote

import (
	"maps"
	"slices"

	"github.com/taskhub-go/durable/internal/executor"
)

// This file has the pool's part of [executor.Activities].

// Queues returns those of the Go code and those of the connected workers.
func (p *Pool) Queues() []string {
	queues := slices.Clone(p.own.Queues())
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		queues = append(queues, w.queues...)
	}
	slices.Sort(queues)
	return slices.Compact(queues)
}

// Names returns those of the Go code, those that the workers have listed, those that may have a late result, and
// those that have been seen while a worker took any spelling.
func (p *Pool) Names() []string {
	names := p.own.Names()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		if w.hasFilters() {
			names = slices.AppendSeq(names, maps.Keys(w.filters[activity]))
		}
	}
	names = append(names, p.lastLateResult.Keys()...)
	names = append(names, p.seenActivityNames.Keys()...)
	slices.Sort(names)
	return slices.Compact(names)
}

// Capacity adds up the slots of the workers that claim an activity. One that they turn out to lack is still received,
// since a worker may lack only one of its versions.
func (p *Pool) Capacity(queue, name string) int {
	if own := p.own.Capacity(queue, name); own > 0 {
		return own
	}
	slots := p.slotsFor(code{kind: activity, name: name, queue: queue})
	if slots == 0 && p.mayHaveLateResult(name) {
		return executor.Unbounded
	}
	if slots == 0 && name == "" && p.hasWorkerForAnySpelling(queue) {
		return 1
	}
	return slots
}

func (p *Pool) slotsFor(c code) (slots int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c = p.withSpellingRule(c)
	for _, w := range p.workers {
		if w.claims(c) {
			slots = min(slots+w.slots[activity], executor.Unbounded)
		}
	}
	return slots
}

// Find prefers the Go code.
func (p *Pool) Find(queue, name, version string) (executor.Activity, bool) {
	if a, ok := p.own.Find(queue, name, version); ok {
		return a, true
	}
	p.recordActivityName(queue, name)
	// An activity that has a late result needs no worker.
	wanted := code{kind: activity, name: name, version: version, queue: queue}
	return p.runActivity, p.mayHaveLateResult(name) || p.anyWorkerHas(wanted)
}
