package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/taskhub-go/durable/taskhub"
)

// plan is all that a seed decides beforehand.
type plan struct {
	seed uint64
	settings
	faultRates
	// scripts holds, by instance ID, the rounds that its client goes through.
	scripts map[string][]round
	// Move is nil unless the hub is moved.
	Move *move
}

type settings struct {
	Store                        storeKind
	Workers, Partitions          int
	Cache, Threshold, Activities int
	Manager                      taskhub.PartitionManager
	// Searchable lets the cloud store find an instance's messages and sort its queues, as SQLite can and Azure cannot.
	Searchable bool
	// Routes says that the programs use queues, priorities and limits.
	Routes bool
	// Talks adds the clients that make requests, read streams, raise or start, and set a time limit.
	Talks bool
	// Schedules adds the client of a schedule.
	Schedules bool
	// Resets adds the client that resets an instance, and copies it.
	Resets bool
}

// faultRates says how often each fault occurs. The rates are per storage call that writes.
type faultRates struct {
	Storm                   time.Duration
	Errors, Crashes, Freeze float64
	// Disorder is the rate of slow, copied and reordered messages, and of short pages.
	Disorder float64
	Skew     time.Duration
	Outage   time.Duration
	// Deploys has the code change back and forth during the storm.
	Deploys bool
}

// fate is what a client does to a run.
type fate string

const (
	leave     fate = "leave"
	suspend   fate = "suspend"
	cancel    fate = "cancel"
	terminate fate = "terminate"
	rewind    fate = "rewind"
)

type round struct {
	program program
	fate    fate
	// rivals start it at the same time, and with purging one more purges the ID meanwhile.
	rivals           int
	purging, replace bool
	purgeAfter       bool
	recursive        bool
	pause            time.Duration
	routing          routing
}

// endsFamily says that the client terminates the run with all its descendants.
func (r round) endsFamily() bool { return r.fate == terminate && r.recursive }

func planOf(seed uint64) plan {
	r := rand.New(rand.NewPCG(seed, 0))
	p := plan{seed: seed, scripts: map[string][]round{}}
	p.settings = settings{
		Store:   oneOf(r, cloud, cloud, cloud, cloud, cloud, cloud, cloud, file, file, custom),
		Workers: 2 + r.IntN(3), Partitions: oneOf(r, 1, 2, 4),
		Cache: oneOf(r, 0, 0, -1, 2), Threshold: oneOf(r, 0, 0, 0, 2500, 2500, 1), Activities: oneOf(r, 0, 0, 3, 2),
		Manager: oneOf(r, taskhub.TableManager, taskhub.TableManager, taskhub.BlobManager, taskhub.LegacyBlobManager),
	}
	// A fault that is absent lets the others reach states that it would cut short.
	p.faultRates = faultRates{
		Storm:    time.Minute,
		Errors:   oneOf(r, 0, 0.01, 0.05, 0.15),
		Crashes:  oneOf(r, 0, 0.002, 0.01),
		Freeze:   oneOf(r, 0, 0.002, 0.01),
		Disorder: oneOf(r, 0, 0.05, 0.3),
		Skew:     oneOf(r, 0, 0, time.Second, 20*time.Second),
		Outage:   oneOf(r, 0, 0, 2*time.Second, time.Minute),
	}
	p.Searchable, p.Deploys = r.IntN(3) == 0, r.IntN(3) == 0
	a := &author{Rand: r}
	for i := range 4 {
		id := fmt.Sprint("i", i)
		for range 1 + r.IntN(3) {
			p.scripts[id] = append(p.scripts[id], a.round())
		}
	}
	p.Talks = seed%5 == 0
	p.Schedules = seed%5 == 1
	p.Resets = seed%5 == 2
	p.Routes = r.IntN(3) == 0
	if p.Routes {
		p.addRouting(r)
	}
	return p
}

func (a *author) round() round {
	r := round{
		fate:       oneOf(a.Rand, leave, leave, leave, suspend, cancel, terminate, rewind, rewind),
		rivals:     oneOf(a.Rand, 1, 1, 2, 3),
		purging:    a.IntN(4) == 0,
		replace:    a.IntN(2) == 0,
		purgeAfter: a.IntN(2) == 0,
		recursive:  a.IntN(2) == 0,
		pause:      oneOf(a.Rand, 0, 20*time.Millisecond, time.Second, 5*time.Second),
	}
	r.recursive = r.recursive || (r.fate == terminate && a.IntN(2) == 0)
	if r.fate == leave && a.IntN(2) == 0 {
		// This program needs no client, and so can race its own start.
		r.program = a.program(scope{depth: 2})
		return r
	}
	r.program = a.program(scope{top: true, frail: r.fate == rewind, lingers: r.endsFamily()})
	last := &r.program[len(r.program)-1]
	*last = append(*last, a.next(gate))
	return r
}
