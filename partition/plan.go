package partition

import (
	"math/rand/v2"
	"time"
)

// verb is what a worker does to a partition's lease.
type verb int

const (
	claim    verb = iota // take one that nobody owns
	ask                  // steal another's: by request, where the scheme has one
	withdraw             // take a request back
	renew                // prolong what it holds, a request included
	drain                // renew, and show that it is on its way out
	release              // give it up, to the next owner if there is one
)

type move struct {
	verb      verb
	partition int
}

func (m move) takes() bool { return m.verb == claim || m.verb == ask }

// standing is what a worker knows of itself in one pass.
type standing struct {
	self, app string
	duration  time.Duration
	// leaving says that it should hold nothing.
	leaving bool
	// busy holds the partitions that are being served, or have yet to drain.
	busy map[int]bool
	// fresh holds those whose leases it wrote too lately to renew them.
	fresh map[int]bool
}

// keeps reports whether the worker should be serving the partition.
func (s standing) keeps(l State) bool { return l.mine && !s.leaving && l.NextOwner == "" }

// departs reports whether a partition's owner is giving it up, to nobody in particular.
// Such an owner is due no share, or one slow drain would leave its other partitions idle.
func (s standing) departs(l State) bool {
	return owned(l) && !l.mine && l.NextOwner == "" && (l.draining || (l.app != "" && l.app != s.app))
}

// plan returns the worker's moves, given one read of the leases.
func plan(s standing, leases []State, rng *rand.Rand) (moves []move) {
	owners := make([]string, len(leases))
	for p, l := range leases {
		owners[p] = l.NextOwner
		if l.NextOwner == "" && !s.departs(l) {
			owners[p] = l.Owner
		}
		if v, needed := s.maintain(p, l); needed {
			moves = append(moves, move{v, p})
		}
	}
	if s.leaving {
		return moves
	}
	claims, steal, stealing := balance(s.self, owners, rng)
	for _, p := range claims {
		if !s.busy[p] && leases[p].free() {
			moves = append(moves, move{claim, p})
		}
	}
	if stealing && leases[steal].NextOwner == "" {
		moves = append(moves, move{ask, steal})
	}
	return moves
}

// maintain decides on a lease that the worker holds or has asked for.
func (s standing) maintain(p int, l State) (v verb, needed bool) {
	busy, stale := s.busy[p], !s.fresh[p]
	switch {
	case s.keeps(l):
		return renew, stale || !busy || l.draining
	case l.mine && busy:
		return drain, stale || !l.draining
	case l.mine:
		return release, true
	case s.leaving:
		return withdraw, l.promised
	case l.Owner == "" && !busy:
		return claim, l.promised
	default:
		return renew, l.promised && stale
	}
}

// pause returns how long the worker can wait before its next pass.
func pause(s standing, leases []State, moves []move) time.Duration {
	wait, soon := s.duration/3, s.duration/20
	for _, m := range moves {
		if m.takes() {
			wait = soon
		}
	}
	for _, l := range leases {
		switch {
		case l.mine || s.leaving:
		case l.promised || l.draining || l.free() || s.departs(l):
			wait = min(wait, soon)
		case l.recheck > 0:
			wait = min(wait, l.recheck)
		}
	}
	return wait
}
