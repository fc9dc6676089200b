package world

import (
	"maps"
	"sync"
)

// Tally counts the runs of activities, or anything else, by key. It is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// Add counts one more for a key, and returns the new count.
func (t *Tally) Add(key string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[key]++
	return t.counts[key]
}

// All returns a copy of the counts.
func (t *Tally) All() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}
