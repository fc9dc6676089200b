package worker

import (
	"maps"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// A worker takes over from another as far as a mistake would be harmless, and further only if the other has surely
// died. To take a live worker's partitions costs a replay, since a checkpoint's revision check keeps one writer. To
// take its work items would repeat the activities that it is running.
//
// The end of a connection is no proof of a death: a proxy that restarts looks the same to the server. So it moves only
// partitions, and only after the worker has had some time to connect again. The work items move too if the observer is
// the worker's replacement: it has started on the same host after the connection had ended, reaches the store by the
// same address, and finds that the process is gone.

// A sign whose connection has ended is looked at so many times in a row, and with such pauses, before anything moves.
const (
	looksInDoubt = 5
	pauseInDoubt = 100 * time.Millisecond
)

// verdict is what a worker does about another's sign.
type verdict int

const (
	leaveAlone verdict = iota
	takePartitions
	// takeEverything takes the partitions and the work items, and removes the sign.
	takeEverything
	// removeSign only tidies up.
	removeSign
)

// observation is what a worker has seen of another's sign.
type observation struct {
	state storage.SignState
	// wasAlive says that some look has found the sign alive.
	wasAlive bool
	// badLooks counts the looks in a row that have not found the sign alive. The first of them was at badSince.
	badLooks int
	badSince time.Time
	// partitionsTaken says that takePartitions has been carried out since then.
	partitionsTaken bool
}

// after returns the observation after one more look.
func (o observation) after(state storage.SignState, now time.Time) observation {
	if state == storage.Alive {
		return observation{state: state, wasAlive: true}
	}
	o.state = state
	if o.badLooks == 0 {
		o.badSince = now
	}
	o.badLooks++
	return o
}

func (o observation) hasLostConnection() bool {
	return o.state == storage.Disconnected || o.state == storage.Missing
}

func (o observation) isInDoubt() bool { return o.hasLostConnection() && o.badLooks < looksInDoubt }

// judge holds the rules that do not change while a worker runs.
type judge struct {
	// sharingIsHarmless says that no activity is repeated if two workers serve one partition for a moment.
	sharingIsHarmless bool
	// patience is the time after which a dead worker's leases and locks have run out by themselves.
	patience time.Duration
}

func (j judge) verdictOn(o observation, now time.Time) verdict {
	switch {
	case o.state == storage.Alive || o.isInDoubt():
		return leaveAlone
	case o.state == storage.Dead:
		return takeEverything
	case o.state == storage.Missing && !o.wasAlive:
		return takeEverything
	case o.hasLostConnection() && j.sharingIsHarmless && !o.partitionsTaken:
		return takePartitions
	case now.Sub(o.badSince) > j.patience:
		return removeSign
	default:
		return leaveAlone
	}
}

// observations holds an observation for the sign of each other worker.
type observations map[storage.Sign]observation

// add notes one look at the signs. It reports whether a sign has gone since the look before.
func (all observations) add(states map[storage.Sign]storage.SignState, now time.Time) (someHaveGone bool) {
	before := len(all)
	maps.DeleteFunc(all, func(sign storage.Sign, _ observation) bool {
		_, listed := states[sign]
		return !listed
	})
	someHaveGone = len(all) < before
	for sign, state := range states {
		all[sign] = all[sign].after(state, now)
	}
	return someHaveGone
}

func (all observations) notePartitionsTaken(sign storage.Sign) {
	o := all[sign]
	o.partitionsTaken = true
	all[sign] = o
}

// restartDoubts is for a look that has failed. The other workers may have been unable to reach the store too.
func (all observations) restartDoubts() {
	for sign, o := range all {
		o.badLooks = 0
		all[sign] = o
	}
}

func (all observations) anyInDoubt() bool {
	for _, o := range all {
		if o.isInDoubt() {
			return true
		}
	}
	return false
}
