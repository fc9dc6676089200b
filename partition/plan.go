package partition

import (
	"math/rand/v2"
	"slices"
	"time"
)

// verb is what a worker does to a partition's lease.
type verb int

const (
	claim    verb = iota // Take a partition that nobody owns.
	ask                  // Request another worker's partition. The legacy scheme takes it at once.
	withdraw             // Take a request back.
	renew                // Prolong a lease or a request.
	drain                // Renew, and show that the partition will be released.
	release              // Give a partition up, to the next owner if there is one.
)

type move struct {
	verb      verb
	partition int
}

// takes reports whether the move would add to the worker's share.
func (m move) takes() bool { return m.verb == claim || m.verb == ask }

func anyTakes(moves []move) bool { return slices.ContainsFunc(moves, move.takes) }

// ownState is what a worker knows of itself in one pass.
type ownState struct {
	self, app string
	duration  time.Duration
	// leaving says that the worker should hold nothing.
	leaving bool
	// busy holds the partitions that are being served, or have yet to drain.
	busy map[int]bool
	// fresh holds the partitions whose leases need no renewal yet.
	fresh map[int]bool
}

// keeps reports whether the worker should be serving the partition.
func (own ownState) keeps(l State) bool { return l.mine && !own.leaving && l.NextOwner == "" }

// seesOwnerLeave reports whether another worker is giving the partition up, to nobody in particular.
func (own ownState) seesOwnerLeave(l State) bool {
	if !l.isOwned() || l.mine || l.NextOwner != "" {
		return false
	}
	ofAnotherApp := l.app != "" && l.app != own.app
	return l.draining || ofAnotherApp
}

// countsFor returns the worker to whose share a partition belongs, or "" if there is none.
func (own ownState) countsFor(l State) string {
	switch {
	case l.NextOwner != "":
		return l.NextOwner
	case own.seesOwnerLeave(l):
		// An owner that leaves is due no share, or one slow drain would leave its other partitions idle.
		return ""
	default:
		return l.Owner
	}
}

// plan returns the worker's moves, given one read of the leases.
func plan(own ownState, leases []State, rng *rand.Rand) []move {
	var moves []move
	for p, l := range leases {
		if v, needed := own.maintain(p, l); needed {
			moves = append(moves, move{v, p})
		}
	}
	if own.leaving {
		return moves
	}

	owners := make([]string, len(leases))
	for p, l := range leases {
		owners[p] = own.countsFor(l)
	}
	claims, steal, stealing := balance(own.self, owners, rng)
	for _, p := range claims {
		if !own.busy[p] && leases[p].isFree() {
			moves = append(moves, move{claim, p})
		}
	}
	if stealing && leases[steal].NextOwner == "" {
		moves = append(moves, move{ask, steal})
	}
	return moves
}

// maintain returns the move, if one is needed, for a partition that the worker holds or has asked for.
func (own ownState) maintain(p int, l State) (v verb, needed bool) {
	busy := own.busy[p]
	stale := !own.fresh[p]
	switch {
	case own.keeps(l):
		// A renewal also resumes a partition that has paused, and clears the mark of a drain that was called off.
		return renew, stale || !busy || l.draining
	case l.mine && busy:
		return drain, stale || !l.draining
	case l.mine:
		return release, true
	case own.leaving:
		return withdraw, l.promised
	case !l.isOwned() && !busy:
		return claim, l.promised
	default:
		return renew, l.promised && stale
	}
}

// pause returns how long the worker can wait before its next pass. The wait is short while a partition is moving.
func pause(own ownState, leases []State, moves []move) time.Duration {
	soon := own.duration / 20
	wait := renewalInterval(own.duration)
	if anyTakes(moves) {
		wait = soon
	}
	if own.leaving {
		return wait
	}
	for _, l := range leases {
		if l.mine {
			continue
		}
		moving := l.promised || l.draining || l.isFree() || own.seesOwnerLeave(l)
		if moving {
			wait = min(wait, soon)
		} else if l.recheck > 0 {
			wait = min(wait, l.recheck)
		}
	}
	return wait
}
