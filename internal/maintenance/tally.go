package maintenance

import (
	"maps"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
)

// The board also tells of the hub's throughput, since no store can list what has ended lately.
// It is for a person to watch: a crash loses a little of it, and a lost reply counts a little twice.

// Ends are counted by the Slot, and kept for so many Slots.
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
		sum[slot] = Ends{sum[slot].All + e.All, sum[slot].Failed + e.Failed}
	}
	maps.DeleteFunc(sum, func(slot int64, _ Ends) bool { return max(slot-SlotOf(now), SlotOf(now)-slot) > Slots })
	return sum
}

// Tally holds what a process has counted until a scheduler adds it to the board.
type Tally struct {
	mu   sync.Mutex
	ends Throughput
}

// Count notes the end of an orchestration.
func (t *Tally) Count(status history.Status, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, known := t.ends[SlotOf(now)]
	if !known {
		t.ends = t.ends.plus(nil, now)
	}
	e.All++
	if status == history.Failed {
		e.Failed++
	}
	t.ends[SlotOf(now)] = e
}

func (t *Tally) take() (ends Throughput) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ends, t.ends = t.ends, nil
	return ends
}

func (t *Tally) putBack(ends Throughput, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ends = t.ends.plus(ends, now)
}

func (t *Tally) empty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.ends) == 0
}
