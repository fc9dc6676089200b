package queue

import (
	"context"
	"sync"
	"time"
)

// A message that kills its process takes every other message in hand down with it, so a count of deliveries cannot tell
// which one is to blame. Instead, a message that was in hand at several deaths becomes a suspect. Suspects start one at
// a time. Before one starts, a crash is counted in its envelope, and that is taken back if the worker survives. Only
// those counts make a message poison.
const (
	// SuspectAfter is the number of deaths from which a message is a suspect.
	SuspectAfter = 2
	// MaxCrashes is the number of workers that a suspect may kill.
	MaxCrashes = 5
	// firstIsolation is how long a suspect keeps the other suspects waiting. It is short, since most deaths are no
	// message's fault. It grows sixteenfold with each crash, so that a slow, innocent message gets to finish.
	firstIsolation = 20 * time.Millisecond
)

func (d *Delivery) isSuspect() bool {
	d.lock()
	defer d.unlock()
	deaths := d.item.Deliveries - 1 - d.counts.Returns
	return d.answerRoute == nil && deaths >= SuspectAfter
}

// IsPoison reports whether running the message has killed too many workers to try again.
func (d *Delivery) IsPoison() bool {
	d.lock()
	defer d.unlock()
	return d.answerRoute == nil && !d.crashCounted && d.counts.Crashes >= MaxCrashes
}

// uncountCrash takes back the crash that was counted for a locked delivery, which has not killed this worker.
func (d *Delivery) uncountCrash() {
	if d.crashCounted {
		d.counts.Crashes--
	}
}

// Isolate must be called before users' code runs for the deliveries, and done after it. Isolate returns at once unless
// one of them is a suspect.
func (k *LockKeeper) Isolate(ctx context.Context, deliveries ...*Delivery) (done func(), _ error) {
	var suspects []*Delivery
	for _, d := range deliveries {
		if d.isSuspect() {
			suspects = append(suspects, d)
		}
	}
	if len(suspects) == 0 {
		return func() {}, nil
	}
	select {
	case k.isolated <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	endIsolation := sync.OnceFunc(func() { <-k.isolated })

	earlierCrashes, err := k.countCrash(ctx, suspects)
	if err != nil {
		endIsolation()
		return nil, err
	}
	timer := time.AfterFunc(firstIsolation<<(4*earlierCrashes), endIsolation)
	return func() {
		timer.Stop()
		endIsolation()
	}, nil
}

// countCrash stores one more crash on each suspect. It returns the most crashes that any had before.
func (k *LockKeeper) countCrash(ctx context.Context, suspects []*Delivery) (earlier int, _ error) {
	held := claim(suspects...)
	defer held.unlock()
	for _, d := range held {
		if !d.crashCounted {
			d.crashCounted = true
			d.counts.Crashes++
			k.Client.writeCountsToBody(d)
		}
		earlier = max(earlier, d.counts.Crashes-1)
	}
	return min(earlier, MaxCrashes), k.renew(ctx, held)
}
