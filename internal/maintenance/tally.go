package maintenance

import (
	"maps"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
)

// The board also holds the hub's throughput, since no store can list what has ended lately. The figures are for a
// person to watch, and are not exact: a crash loses a few ends, and a write whose reply is lost counts a few twice.

// Ends are counted in slots of time. Slot is the length of one, and Slots is how many are kept.
const (
	Slot  = 10 * time.Second
	Slots = 90
)

// SlotOf numbers the slots since 1970.
func SlotOf(t time.Time) int64 { return t.Unix() / int64(Slot/time.Second) }

// Ends counts the orchestrations that have ended in one slot. All includes Failed.
//
//json:label stored/board-ends
type Ends struct {
	All    int `json:"all"`
	Failed int `json:"failed,omitzero"`
}

// Throughput has the ends by slot.
type Throughput map[int64]Ends

// plus returns the sum, without the slots that are far from now.
func (t Throughput) plus(more Throughput, now time.Time) Throughput {
	sum := Throughput{}
	maps.Copy(sum, t)
	for slot, e := range more {
		sum[slot] = Ends{All: sum[slot].All + e.All, Failed: sum[slot].Failed + e.Failed}
	}
	current := SlotOf(now)
	maps.DeleteFunc(sum, func(slot int64, _ Ends) bool { return slot < current-Slots || slot > current+Slots })
	return sum
}

// Tally holds what a process has counted until a scheduler adds it to the board.
type Tally struct {
	mu   sync.Mutex
	ends Throughput
	// hasStall is set by NoteStall.
	hasStall bool
}

// Count notes the end of an orchestration.
func (t *Tally) Count(status history.Status, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	slot := SlotOf(now)
	e, known := t.ends[slot]
	if !known {
		t.ends = t.ends.plus(nil, now) // This drops the old slots, and makes the map if there is none.
	}
	e.All++
	if status == history.Failed {
		e.Failed++
	}
	t.ends[slot] = e
}

// NoteStall notes that the status row of a stalled instance may have been written.
func (t *Tally) NoteStall() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hasStall = true
}

// take empties the tally, and returns what it held.
func (t *Tally) take() (ends Throughput, hasStall bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ends, hasStall = t.ends, t.hasStall
	t.ends = nil
	t.hasStall = false
	return ends, hasStall
}

// putBack undoes a take, after the board could not be written.
func (t *Tally) putBack(ends Throughput, hasStall bool, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ends = t.ends.plus(ends, now)
	t.hasStall = t.hasStall || hasStall
}

func (t *Tally) empty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.ends) == 0 && !t.hasStall
}
