package partition

import (
	"math/rand/v2"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// standing is what a worker knows of itself in one pass.
type standing struct {
	self     string
	now      time.Time
	duration time.Duration
	stopping bool
	// claimed holds the Since of each lease that this process wrote. A row with
	// its name and another Since is a namesake's, or from before a restart.
	claimed map[int]time.Time
	// busy holds the partitions that are being served, or have yet to drain.
	busy map[int]bool
}

func (s standing) owns(l storage.Lease) bool {
	return l.Owner == s.self && l.Since.Equal(s.claimed[l.Partition])
}

// keeps reports whether the worker should be serving the partition.
func (s standing) keeps(l storage.Lease) bool { return s.owns(l) && !s.stopping && l.NextOwner == "" }

// plan returns the rows that the worker should write, given one read of the table.
//
// A steal is a request: the thief sets NextOwner, the owner drains and clears
// Owner, and the thief then claims the row. Any row is free once it has expired.
func plan(s standing, leases []storage.Lease, rng *rand.Rand) []storage.Lease {
	var writes []storage.Lease
	owners := make([]string, len(leases))
	for p, l := range leases {
		if s.owns(l) || s.now.Before(l.Expires) {
			if owners[p] = l.NextOwner; l.NextOwner == "" {
				owners[p] = l.Owner
			}
		}
		switch promised := l.NextOwner == s.self && owners[p] == s.self; {
		case s.owns(l):
			if next, changed := s.maintain(l); changed {
				writes = append(writes, next)
			}
		case promised && s.stopping:
			l.NextOwner = ""
			writes = append(writes, l)
		case promised && l.Owner == "" && !s.busy[p]:
			writes = append(writes, s.claim(l))
		}
	}
	if s.stopping {
		return writes
	}
	claims, steal, stealing := balance(s.self, owners, rng)
	for _, p := range claims {
		if !s.busy[p] {
			writes = append(writes, s.claim(leases[p]))
		}
	}
	if l := leases[steal]; stealing && l.NextOwner == "" {
		l.NextOwner = s.self
		writes = append(writes, l)
	}
	return writes
}

func (s standing) claim(l storage.Lease) storage.Lease {
	return storage.Lease{
		Partition: l.Partition, Version: l.Version,
		Owner: s.self, Since: s.now, Renewed: s.now, Expires: s.now.Add(s.duration),
	}
}

// maintain renews, drains or releases a lease that the worker owns.
func (s standing) maintain(l storage.Lease) (next storage.Lease, changed bool) {
	leaving, busy := !s.keeps(l), s.busy[l.Partition]
	if age := s.now.Sub(l.Renewed); busy && l.Draining == leaving && age >= 0 && age < s.duration/5 {
		return l, false
	}
	// On a release the new expiry is the time that NextOwner has to claim it.
	l.Draining, l.Renewed, l.Expires = leaving && busy, s.now, s.now.Add(s.duration)
	if leaving && !busy {
		l.Owner = ""
	}
	return l, true
}

// pause returns how long the worker can wait before its next pass.
func pause(s standing, leases []storage.Lease) time.Duration {
	wait := s.duration / 3
	for _, l := range leases {
		switch left := l.Expires.Sub(s.now); {
		case s.owns(l):
		case left > 0 && (l.NextOwner == s.self || l.Draining):
			wait = min(wait, s.duration/20)
		case left > 0 && l.Owner != "":
			wait = min(wait, left+time.Millisecond)
		}
	}
	return wait
}
